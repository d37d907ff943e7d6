"""The CPU's kernel table, and which of its sets a processor's features allow."""

import pytest
from support.cmocka import case_by_case
from support.engine import Engine, Model
from support.library import BesraError, query
from support.places import BUILD, execute


def require_kernels(kernels):
    if kernels not in query("device_get_info", "device_info", 0).kernels.decode().split():
        pytest.skip(f"this cpu cannot run the {kernels} kernels")


@pytest.fixture(scope="module")
def kernel_verdicts():
    return execute(BUILD / "test_cpu_kernels").stdout.splitlines()


AMX_AND_AVX512 = ["avx512_bf16", "amx_bf16", "avx512_vnni", "amx_int8"]
OTHER_SETS = ["portable", "avx2", "avx512", "avx_vnni", "neon", "fhm", "dotprod", "i8mm"]


@pytest.mark.parametrize("kernels", OTHER_SETS + AMX_AND_AVX512)
def test_cpu_kernels(kernel_verdicts, kernels):
    require_kernels(kernels)
    assert f"{kernels}: passed" in kernel_verdicts


@pytest.mark.parametrize("kernels", AMX_AND_AVX512)
def test_kernels_over_plain_c(kernels):
    require_kernels("avx2")
    assert execute(BUILD / "stand_in_kernels", kernels).stdout == f"{kernels}: passed\n"


test_cpu_parts = case_by_case("test_cpu_parts")


@pytest.mark.parametrize(
    "needed, limits, expected",
    [
        ("portable", "portable", "portable"),
        ("avx2", "-avx512f", "avx2"),
        ("avx2", "avx2,-neon", "avx2"),
        ("avx2", "-fma", "portable"),
        ("avx2", "avx512,-avx2", "portable"),
        ("neon", "-neon", "portable"),
    ],
)
def test_features_are_taken_away_one_by_one(spotter, monkeypatch, needed, limits, expected):
    require_kernels(needed)
    monkeypatch.setenv("BESRA_CPU_KERNELS", limits)
    assert Engine(Model(spotter)).info.kernels.decode() == expected


@pytest.mark.parametrize("limits", ["avx", "fma", "-", "portable,,-fma"])
def test_unknown_kernels_are_refused(spotter, monkeypatch, limits):
    monkeypatch.setenv("BESRA_CPU_KERNELS", limits)
    with pytest.raises(BesraError, match=f"BESRA_CPU_KERNELS is `{limits}`; expected"):
        Engine(Model(spotter))
