"""What cmake/cuda.cmake makes of each toolkit. A script stands in for nvcc."""

import pytest
from support.places import ROOT, execute

CUDA_11 = "11.8", "35 37 50 52 53 60 61 62 70 72 75 80 86 87 89 90"
CUDA_12 = "12.2", "50 52 53 60 61 62 70 72 75 80 86 87 89 90"
CUDA_12_9 = "12.9", "50 52 53 60 61 62 70 72 75 80 86 87 89 90 100 101 103 120 121"
CUDA_13 = "13.0", "75 80 86 87 88 89 90 100 110 103 120 121"

PROJECT = """cmake_minimum_required(VERSION 3.18)
project(toolkit NONE)
set(BESRA_CUDA ON)
set(CMAKE_SYSTEM_PROCESSOR {processor})
function(besra_objects name)
  add_library(${{name}} INTERFACE)
  list(FILTER ARGN INCLUDE REGEX absent)
  message(STATUS "stand-in: [${{ARGN}}]")
endfunction()
function(target_include_directories)
endfunction()
function(target_compile_definitions)
endfunction()
include({root}/cmake/cuda.cmake)
"""


def configure(folder, toolkit, processor):
    version, numbers = toolkit
    for part in "bin", "include":
        (folder / part).mkdir()
    (folder / "include/cuda.h").touch()
    nvcc = folder / "bin/nvcc"
    nvcc.write_text(
        '#!/bin/sh\ncase "$1" in\n'
        f'--version) echo "Cuda compilation tools, release {version}, V{version}.89";;\n'
        f"--list-gpu-code) printf 'sm_%s\\n' {numbers};;\nesac\n"
    )
    nvcc.chmod(0o755)
    (folder / "CMakeLists.txt").write_text(PROJECT.format(processor=processor, root=ROOT))
    done = execute("cmake", "-S", folder, "-B", folder / "build", f"-DBESRA_NVCC={nvcc}")
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    "toolkit, processor, numbers",
    [
        (CUDA_12, "x86_64", "75 80 86 90"),
        (CUDA_13, "x86_64", "75 80 86 90 100 120"),
        (CUDA_12, "aarch64", "72 75 80 86 87 90"),
        (CUDA_12_9, "arm64", "72 75 80 86 87 90 100 101 120 121"),
        (CUDA_13, "aarch64", "75 80 86 87 88 90 100 110 120 121"),
    ],
)
def test_arm_builds_have_tegras_code(tmp_path, toolkit, processor, numbers):
    code = " ".join(f"sm_{number}" for number in numbers.split())
    said = configure(tmp_path, toolkit, processor)
    assert f"GPU code for {code} compute_80 -- stand-in: []" in said


@pytest.mark.parametrize("toolkit", [CUDA_11, ("10.1", ""), ("", "")])
def test_an_old_toolkit_gives_a_cpu_build(tmp_path, toolkit):
    said = configure(tmp_path, toolkit, "x86_64")
    assert "CPU only" in said and "CUDA 12 or later" in said and "absent.c]" in said
    assert f"is CUDA {toolkit[0] or 'of no known version'}," in said
