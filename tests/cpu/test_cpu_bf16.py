"""BF16 on whole models: on this processor if it has it, and over the plain C of stand_in/."""

import json
import sys
from functools import partial

import numpy as np
import pytest
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.library import BesraError, query
from support.models import relative_error
from support.places import BUILD, ROOT, besra, execute

BF16 = ["--precision", "bf16"]
# Each layer that has a 16-bit kernel, with channels that fill no vector; a grouped layer, which has
# none; and maps that are large enough for chains.
LAYERS = """[net]\nwidth=150\nheight=122\nchannels=3
[convolutional]\nfilters=40\nsize=3\npad=1\nactivation=mish
[convolutional]\nfilters=40\ngroups=40\nsize=5\nstride=2\npad=1\nactivation=leaky
[convolutional]\nfilters=32\nsize=1\nactivation=swish
[maxpool]\nsize=2\nstride=2
[convolutional]\nfilters=12\nsize=1\nactivation=relu
[convolutional]\nfilters=32\nsize=3\npad=1\nactivation=swish
[shortcut]\nfrom=-3\nactivation=linear
[convolutional]\nfilters=70\nsize=3\nstride=2\npad=1\nactivation=leaky
[convolutional]\nfilters=20\ngroups=2\nsize=3\npad=1\nactivation=leaky
[convolutional]\nfilters=70\nsize=1\nactivation=leaky
[upsample]\nstride=4
[convolutional]\nfilters=20\nsize=3\npad=1\nactivation=leaky
[route]\nlayers=-1,-2
[convolutional]\nfilters=9\nsize=1\nactivation=linear
"""


def kernel_sets():
    return query("device_get_info", "device_info", 0).kernels.decode().split()


@pytest.fixture
def stand_in():
    if "avx2" not in kernel_sets():
        pytest.skip("the stand-in needs AVX2")
    return partial(execute, BUILD / "stand_in_besra")


@pytest.fixture(params=["stand-in", "avx512_bf16", "amx_bf16"])
def program(request):
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in")
    if request.param not in kernel_sets():
        pytest.skip(f"this cpu cannot run the {request.param} kernels")
    return partial(besra, env={"BESRA_CPU_KERNELS": request.param})


@pytest.fixture
def layers(tmp_path):
    (tmp_path / "layers.cfg").write_text(LAYERS)
    return ["-m", tmp_path / "layers.cfg", "--random-weights", "--device", "cpu"]


def test_results_are_near_fp32s_and_equal_on_any_threads(program, layers, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((2, 3, 122, 150), "f4"))

    def run(name, *flags):
        files = ["--input", tmp_path / "x.npy", "--output-dir", tmp_path / name]
        program("run", *layers, *files, *flags)
        return np.load(tmp_path / name / "output0.npy")

    alone, shared = (run(f"on{count}", *BF16, "--threads", count) for count in (1, 6))
    assert alone.dtype == np.float32 and np.array_equal(alone, shared)
    assert 1e-4 < relative_error(alone, run("fp32")) < 2e-2


def test_maps_are_narrow_and_none_is_copied_to_convert_it(program, layers):
    listing = (
        "inspect",
        *layers,
        "--layers",
        "--threads",
        1,
    )  # With many threads, chains do not pay.
    wide, narrow = (program(*listing, *flags).stdout for flags in ([], BF16))
    assert "bf16" not in wide and "amx" not in wide
    assert "gemm_chained" in narrow and "reference" not in narrow
    assert narrow.count(" copy ") <= wide.count(" copy ")

    def arena(text):
        return float(text.split("arena ")[1].split()[0])

    assert arena(narrow) < 0.7 * arena(wide)


@pytest.mark.parametrize("name", ["darknet/yolo-fastest-1.1.cfg", "onnx/nanodet-m-320.onnx"])
def test_trained_models_find_what_fp32_finds(program, data, name):
    flags = ["-m", data / name, "--device", "cpu", "--conf", "0.3", "--format", "jsonl"]
    wide, narrow = (
        rows_of(
            json.loads(program("detect", *flags, data / "images/dog.jpg", *more).stdout)[
                "detections"
            ]
        )
        for more in ([], BF16)
    )
    slack = {"score": 0.03, "overlap": 0.95}
    assert len(wide) >= 3
    assert unmatched(narrow, wide, 0.35, **slack) + unmatched(wide, narrow, 0.35, **slack) == []


def test_doctor_and_bench_tell_of_the_gain(stand_in, spotter):
    report = stand_in("doctor", "--device", "cpu").stdout
    assert "known-answer test in bf16: passed" in report and "--precision bf16" in report
    bench = partial(stand_in, "bench", "-m", spotter, "--device", "cpu", "--runs", 2)
    assert "with --precision bf16 (amx_bf16 kernels): median" in bench().stdout
    assert "with --precision" not in bench("--precision", "fp32").stdout


@pytest.mark.parametrize(
    "limits, expected", [("-amx_int8", "amx_bf16"), ("-amx", "avx512_bf16"), ("avx512_bf16",) * 2]
)
def test_features_are_taken_away_one_by_one(stand_in, layers, limits, expected):
    report = stand_in("inspect", *layers, *BF16, env={"BESRA_CPU_KERNELS": limits}).stdout
    assert f"bf16, {expected} kernels" in report


def test_a_processor_without_bf16_says_so(spotter, monkeypatch):
    monkeypatch.setenv("BESRA_CPU_KERNELS", "portable")
    with pytest.raises(BesraError, match="bf16 needs a processor with AVX-512 BF16.*use fp32"):
        Engine(Model(spotter), "auto", precision="PRECISION_BF16")
    assert "no 16-bit arithmetic" in besra("doctor", "--device", "cpu").stdout


def test_a_gpu_refuses_bf16(spotter, gpu):
    with pytest.raises(BesraError, match="bf16 is for CPUs.*use fp16"):
        Engine(Model(spotter), gpu, precision="PRECISION_BF16")


ASKS_FOR_TILES = """
import ctypes, sys
from support.engine import Engine, Model
ARCH_PRCTL, GET_PERMITTED, TILE_DATA = 158, 0x1022, 18
for precision in "FP32", "BF16":
    Engine(Model(sys.argv[1]), "cpu", precision="PRECISION_" + precision)
    state = ctypes.c_uint64()
    ctypes.CDLL(None).syscall(ARCH_PRCTL, GET_PERMITTED, ctypes.byref(state))
    print(state.value >> TILE_DATA & 1)
"""


def test_only_an_engine_that_uses_amx_asks_for_it(spotter):
    if "amx_bf16" not in kernel_sets():
        pytest.skip("this cpu has no AMX")
    done = execute(sys.executable, "-c", ASKS_FOR_TILES, spotter, cwd=ROOT / "tests")
    assert done.stdout.split() == ["0", "1"]
