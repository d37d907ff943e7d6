import functools
import os
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from support import models
from support.engine import Buffer, Engine
from support.library import BesraError, call, query
from support.places import BUILD, DATA
from support.post import Post
from support.videos import write_videos

sys.path.insert(0, str(BUILD / "python"))


def pytest_ignore_collect(collection_path, config):
    """Tests that need peers or sanitizers run only when their marker or their file is named."""
    if not collection_path.name.startswith("test_") or collection_path.suffix != ".py":
        return None
    wanted = config.option.markexpr
    if collection_path.stem.endswith("_peers") != ("peers" in wanted):
        return True
    return "sanitizers" in collection_path.stem and "sanitizers" not in wanted or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test with what it needs."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        place = parameters.get("device") or parameters.get("target") or ""
        needs = {
            "gpu": "gpu" in item.fixturenames or str(place).startswith("cuda"),
            "data": "data" in item.fixturenames,
            "peers": item.path.stem.endswith("_peers"),
            "sanitizers": "sanitizers" in item.path.stem,
        }
        for marker, is_needed in needs.items():
            if is_needed:
                item.add_marker(marker)


@functools.cache
def gpu_or_reason():
    """A buffer, which keeps the GPU's context alive between tests."""
    try:
        call("cuda_check")
    except BesraError as error:
        return str(error)
    return Buffer("cuda", np.zeros(1))


def require_gpu():
    if isinstance(gpu_or_reason(), str):
        pytest.skip("needs a GPU")


@pytest.fixture
def gpu():
    require_gpu()
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        require_gpu()
    return request.param


@dataclass
class Target:
    device: str
    kernels: str
    precision: str

    def engine(self, model, **options):
        return Engine(
            model, self.device, precision="PRECISION_" + self.precision.upper(), **options
        )

    def within(self, fp32, fp16):
        return fp16 if self.precision == "fp16" else fp32


TARGETS = [
    "cpu-portable-fp32",
    "cpu-avx2-fp32",
    "cpu-avx512-fp32",
    "cpu-neon-fp32",
    "cuda-simt-fp32",
    "cuda-simt-fp16",
    "cuda-mma75-fp16",
    "cuda-mma-fp16",
    "cuda-wgmma-fp16",
]


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    """Each kernel family of each device, in turn."""
    chosen = Target(*request.param.split("-"))
    on_gpu = chosen.device == "cuda"
    if on_gpu:
        require_gpu()
    if (
        chosen.kernels
        not in query("device_get_info", "device_info", int(on_gpu)).kernels.decode().split()
    ):
        pytest.skip(f"this {chosen.device} cannot run the {chosen.kernels} kernels")
    monkeypatch.setenv("BESRA_CUDA_FAMILY" if on_gpu else "BESRA_CPU_KERNELS", chosen.kernels)
    return chosen


@pytest.fixture
def post(device):
    return Post(device)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs the reference data in ../shared, or in $BESRA_SHARED")
    return DATA


@pytest.fixture
def spotter(tmp_path):
    return models.write_spotter(tmp_path)


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("videos"))
