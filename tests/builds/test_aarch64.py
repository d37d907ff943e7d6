"""The 64-bit Arm build, cross-compiled and run under qemu-user."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.models import relative_error
from support.places import CORES, ROOT, execute

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
SETS = ["neon", "fhm", "dotprod", "i8mm"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {COMPILER} and {EMULATOR}")
    folder = tmp_path_factory.mktemp("aarch64")
    execute(ROOT / "scripts/fetch-arm-libraries", folder / "libraries")
    toolchain = ["--toolchain", ROOT / "cmake/aarch64.cmake"]
    toolchain.append(f"-DBESRA_ARM_LIBRARIES={folder}/libraries")
    execute("cmake", ROOT, *toolchain, "-DBESRA_WERROR=ON", "-DBESRA_CUDA=OFF", cwd=folder)
    execute("make", f"-j{CORES}", "besra_program", cwd=folder)
    return folder


def emulate(*command):
    return execute(EMULATOR, "-L", "/usr/aarch64-linux-gnu", *command).stdout


def test_kernels(folder):
    sources = [ROOT / "tests/cpu/test_cpu_kernels.c", *ROOT.glob("tests/support/kernel_*.c")]
    flags = [
        "-O2",
        "-DWITHOUT_CMOCKA",
        "-I",
        ROOT / "include",
        "-I",
        ROOT / "src",
        "-I",
        ROOT / "tests",
    ]
    execute(COMPILER, *flags, *sources, "libbesra_internal.a", "-lm", "-o", "kernels", cwd=folder)
    for kernels in SETS:
        assert f"{kernels}: passed" in emulate(folder / "kernels", kernels)


def test_darknet_layers(folder, data, tmp_path):
    cases = data / "darknet/layers"
    for case in json.loads((cases / "index.json").read_text())["cases"]:
        model, x = cases / f"{case['name']}.cfg", cases / case["input"]
        emulate(folder / "besra", "run", "-m", model, "--input", x, "--output-dir", tmp_path)
        for i, name in enumerate(case["outputs"]):
            assert (
                relative_error(np.load(tmp_path / f"output{i}.npy"), np.load(cases / name)) < 1e-4
            )


@pytest.mark.parametrize(
    "name, precision, score",
    [
        ("darknet/yolo-fastest-1.1.cfg", "fp32", 1e-3),
        ("onnx/nanodet-m-320.onnx", "fp32", 1e-3),
        ("darknet/yolo-fastest-1.1.cfg", "fp16", 1e-2),
    ],
)
def test_detections_equal_this_processors(folder, data, name, precision, score):
    picture = Image.open(data / "images/dog.jpg").convert("RGB")
    flags = ["-m", data / name, "--conf", "0.2", "--format", "jsonl", data / "images/dog.jpg"]
    flags += ["--precision", precision]
    found = rows_of(json.loads(emulate(folder / "besra", "detect", *flags))["detections"])
    engine = Engine(Model(data / name)).set(score_threshold=0.2)
    expected = rows_of(engine.detect(np.asarray(picture))[0])
    slack = {"score": score, "overlap": 0.99}
    assert len(expected) >= 2
    assert (
        unmatched(found, expected, 0.25, **slack) + unmatched(expected, found, 0.25, **slack) == []
    )
