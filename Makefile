# A thin layer over CMake. Pass its options as: make CMAKE_FLAGS='-DBESRA_CUDA_ARCHITECTURES=86'
BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
PEERS = $(BUILD)/peers
MAKEFLAGS += --no-print-directory

.PHONY: all test test-builds test-peers peers demo clean

all:
	@scripts/install-packages build || echo "Building with the packages that are here."
	cmake -S . -B $(BUILD) $(CMAKE_FLAGS)
	cmake --build $(BUILD) --parallel $(JOBS)

test:
	@scripts/install-packages build test
	$(MAKE) all CMAKE_FLAGS='-DBESRA_TESTS=ON $(subst ','\'',$(CMAKE_FLAGS))'
	BESRA_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest tests --ignore tests/peers \
		--ignore tests/builds $(PYTEST_FLAGS)

test-builds:
	@scripts/install-packages build test
	$(PYTHON) -m pytest tests/builds $(PYTEST_FLAGS)

peers: $(PEERS)/installed
$(PEERS)/installed: tests/peers/requirements.txt
	@scripts/install-packages peers
	$(PYTHON) -m venv --system-site-packages $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	touch $@

test-peers: all peers
	BESRA_BUILD=$(abspath $(BUILD)) $(PEERS)/bin/python -m pytest tests/peers $(PYTEST_FLAGS)

# With the default model and a bundled photo, unless MODEL and IMAGE name others.
demo: all
	$(BUILD)/besra detect $(if $(MODEL),-m "$(MODEL)") "$(or $(IMAGE),examples/coffee.jpg)" --save out

clean:
	rm -rf $(BUILD)
