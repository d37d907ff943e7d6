"""Builds the library as users do. The tests share one folder, so that each compiles little."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.places import CORES, ROOT, execute

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")
PROGRAM = """
#include <besra/post.h>
#include <stdio.h>
int main(void) {
    besra_post *post;
    if (besra_post_create("cpu", &post, NULL) != BESRA_OK) return 1;
    besra_post_destroy(post);
    return printf("[%s]", besra_cuda_architectures()) < 0;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("build")


def build(folder, **options):
    flags = [f"-D{name}={value}" for name, value in options.items()]
    execute("cmake", ROOT, "-DBESRA_WERROR=ON", "-DBESRA_KIT=OFF", *flags, cwd=folder)
    return execute("make", f"-j{CORES}", "besra", "besra_static", cwd=folder).stdout


def linked_programs_print(folder):
    (folder / "user.c").write_text(PROGRAM)
    printed = set()
    for library in ([folder / "libbesra.so"], [folder / "libbesra.a", "-lm", "-lpthread", "-ldl"]):
        execute("cc", "-I", ROOT / "include", "user.c", *library, "-o", "user", cwd=folder)
        printed.add(execute(folder / "user", env={"LD_LIBRARY_PATH": str(folder)}).stdout)
    return printed


def test_the_default_build_is_optimised(tmp_path):
    execute("cmake", ROOT, "-DBESRA_KIT=OFF", cwd=tmp_path)
    assert " -O3 " in (tmp_path / "compile_commands.json").read_text()


@pytest.mark.parametrize("cuda", ["OFF", pytest.param("ON", marks=needs_nvcc)])
@pytest.mark.parametrize("kind", ["Debug", "MinSizeRel"])
def test_both_libraries_link(folder, kind, cuda):
    """In the build types that inline least. Every other test uses the default one."""
    build(folder, CMAKE_BUILD_TYPE=kind, BESRA_CUDA=cuda, BESRA_CUDA_ARCHITECTURES=75)
    assert linked_programs_print(folder) == {"[sm_75]" if cuda == "ON" else "[]"}


@needs_nvcc
def test_other_architectures_rebuild_every_kernel(folder):
    build(folder, BESRA_CUDA="ON", BESRA_CUDA_ARCHITECTURES=75)
    rebuilt = re.findall(r"GPU kernels (\w+)", build(folder, BESRA_CUDA_ARCHITECTURES="80-ptx"))
    assert set(rebuilt) == {source.stem for source in Path(ROOT, "src").rglob("*.cu")}
    assert linked_programs_print(folder) == {"[compute_80]"}


@needs_nvcc
def test_default_architectures(tmp_path):
    said = execute("cmake", ROOT, cwd=tmp_path).stdout
    assert "GPU code for sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_80" in said


@pytest.mark.skipif("BESRA_NVCC_12" not in os.environ, reason="needs CUDA 12 in $BESRA_NVCC_12")
def test_old_gpus_compile(tmp_path):
    nvcc = os.environ["BESRA_NVCC_12"]
    build(tmp_path, BESRA_NVCC=nvcc, BESRA_CUDA_ARCHITECTURES="61;72;87", CMAKE_BUILD_TYPE="Debug")
    assert linked_programs_print(tmp_path) == {"[sm_61 sm_72 sm_87]"}
