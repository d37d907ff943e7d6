"""Runs the tests that are written in C."""

import pytest
from support import models
from support.library import query
from support.places import BUILD, execute


@pytest.fixture(scope="module")
def comma_locale(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    execute("localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8")
    return {"LOCPATH": str(folder)}


@pytest.fixture(scope="module")
def kernel_verdicts():
    return execute(BUILD / "test_cpu_kernels").stdout.splitlines()


@pytest.mark.parametrize("kernels", ["portable", "avx2", "avx512", "neon"])
def test_cpu_kernels(kernel_verdicts, kernels):
    if kernels not in query("device_get_info", "device_info", 0).kernels.decode().split():
        pytest.skip(f"this cpu cannot run the {kernels} kernels")
    assert f"{kernels}: passed" in kernel_verdicts


def test_cpu_frames_and_threads(tmp_path):
    assert execute(BUILD / "test_cpu_parts", cwd=tmp_path).stdout.count(" OK ") == 3


def test_passes():
    assert execute(BUILD / "test_passes").stdout.count(" OK ") == 2


def test_every_mix_of_int8_has_gpu_kernels(data):
    if not (BUILD / "test_cuda_choices").exists():
        pytest.skip("this build has no GPU code")
    names = ["darknet/cfg/yolov4-tiny.cfg", "onnx/yolov5n-fp16.onnx", "onnx/nanodet-m-320.onnx"]
    assert " OK " in execute(BUILD / "test_cuda_choices", *(data / name for name in names)).stdout


def test_cuda_kernels(gpu):
    assert "[       OK ]" in execute(BUILD / "test_cuda_kernels").stdout


def test_as_a_guest(device, comma_locale):
    done = execute(
        BUILD / "test_host", device, env=comma_locale | {"ASAN_OPTIONS": "detect_leaks=1"}
    )
    assert "SKIPPED" not in done.stdout


def test_fuzz_target_takes_cut_files(spotter, tmp_path):
    whole = spotter.read_bytes() + b"\0" + models.HEADER
    for length in range(len(whole)):
        (tmp_path / f"{length}.cut").write_bytes(whole[:length])
    assert execute(BUILD / "fuzz_darknet", *tmp_path.glob("*.cut")).stderr == ""
