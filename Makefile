# A thin layer over CMake. Pass its options as: make CMAKE_FLAGS='-DBESRA_CUDA_ARCHITECTURES=86'
BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
PEERS = $(BUILD)/peers
WHEEL_TOOLS = $(BUILD)/wheel-tools
# A file's tests stay in one process, since they share what is costly to make.
SIDE_BY_SIDE = --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile
MAKEFLAGS += --no-print-directory

.PHONY: all with-tests test test-gpu test-emulated test-builds test-peers test-packages abi references peers package wheel portable-wheel demo clean

all:
	@scripts/install-packages --check build
	cmake -S . -B $(BUILD) $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $(JOBS)

with-tests:
	@scripts/install-packages build test
	$(MAKE) all CMAKE_FLAGS='-DBESRA_TESTS=ON $(subst ','\'',$(CMAKE_FLAGS))'

test: with-tests
	BESRA_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests $(SIDE_BY_SIDE) $(PYTEST_FLAGS)

test-gpu: with-tests
	BESRA_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests/cuda -m sanitizers $(PYTEST_FLAGS)

# The GPU's tests on the CPU. EMULATED names them. pytest's usual capture would swallow a fault's report.
EMULATED ?= $(shell cat tests/cuda/emulator/quick_tests.txt)
test-emulated: with-tests
	cmake --build $(BUILD) --parallel $(JOBS) --target cuda_emulator
	export LD_LIBRARY_PATH=$(abspath $(BUILD))/emulator BESRA_BUILD=$(abspath $(BUILD)) && \
		$(BUILD)/besra doctor --device cuda && \
		$(PYTHON) -m pytest $(EMULATED) -m gpu --capture=sys $(PYTEST_FLAGS)

test-builds:
	@scripts/install-packages build test cross
	$(PYTHON) -m pytest tests/builds $(PYTEST_FLAGS)

# pip compiles nothing, since tests import few of its modules. Python must then keep what it compiles.
test-peers test-packages: export PYTHONDONTWRITEBYTECODE =
peers: $(PEERS)/installed
$(PEERS)/installed: tests/requirements.txt
	@scripts/install-packages peers
	$(PYTHON) -m venv --system-site-packages $(PEERS)
	$(PEERS)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

test-peers: all peers
	BESRA_BUILD=$(abspath $(BUILD)) $(PEERS)/bin/python -m pytest tests -m peers $(PYTEST_FLAGS)

# Installs what `all` built, and builds a wheel: unoptimised and without GPU code, unless FULL=1.
test-packages: all peers
	@scripts/install-packages package shells
	BESRA_BUILD=$(abspath $(BUILD)) BESRA_FULL=$(FULL) $(PEERS)/bin/python -m pytest tests/packages \
		$(PYTEST_FLAGS)

abi: all
	BESRA_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -m support.abi

references: all
	$(BUILD)/besra manual --format markdown >docs/commands.md
	PYTHONPATH=tests $(PYTHON) -m support.python_reference >docs/python-reference.md

package: all
	@scripts/install-packages package
	cd $(BUILD) && cpack

wheel:
	@scripts/install-packages build wheel
	$(PYTHON) -m venv $(WHEEL_TOOLS)
	rm -f $(BUILD)/packages/besra-*-linux_*.whl
	CMAKE_ARGS='$(subst ','\'',$(CMAKE_FLAGS))' $(WHEEL_TOOLS)/bin/pip wheel --no-deps --wheel-dir $(BUILD)/packages .

# With the libraries that it needs inside it.
portable-wheel: wheel
	$(WHEEL_TOOLS)/bin/pip install --quiet auditwheel patchelf
	PATH="$(abspath $(WHEEL_TOOLS))/bin:$$PATH" auditwheel repair --wheel-dir $(BUILD)/packages \
		$(BUILD)/packages/besra-*-linux_*.whl

# With the default model and a bundled photo, unless MODEL and IMAGE name others.
demo:
	@scripts/install-packages build || echo "Building with the packages that are here."
	$(MAKE) all
	$(BUILD)/besra detect $(if $(MODEL),-m "$(MODEL)") "$(or $(IMAGE),examples/coffee.jpg)" --save out

clean:
	rm -rf $(BUILD)
