"""Programs that were built against an earlier library keep working."""

import re

import pytest
from support import abi, headers
from support.places import BUILD


def test_nothing_recorded_is_broken():
    assert abi.breaks(abi.RECORD.read_text().splitlines(), abi.interface()) == []


def test_everything_is_recorded():
    unrecorded = set(abi.interface()) - set(abi.RECORD.read_text().splitlines())
    assert not unrecorded, "the interface has grown; record that with `make abi`"


def test_what_counts_as_a_break():
    sized, fixed = "besra_a: 8 bytes; struct_size@0 x@4", "besra_b: 4 bytes; x@0"
    assert (
        abi.breaks([sized], ["besra_a: 12 bytes; struct_size@0 x@4 y@8", "besra_f() -> int"]) == []
    )
    assert abi.breaks([sized], ["besra_a: 12 bytes; struct_size@0 y@4 x@8"]) == [sized]
    assert abi.breaks([fixed, "BESRA_OK = 0"], ["besra_b: 8 bytes; x@0 y@4"]) == [
        fixed,
        "BESRA_OK = 0",
    ]


@pytest.mark.parametrize(
    ("library", "files"),
    [("libbesra.so", headers.CORE), ("libbesra.a", headers.CORE), ("libbesra-kit.so", headers.KIT)],
    ids=["shared", "static", "kit"],
)
def test_a_library_exports_its_headers_functions_alone(library, files):
    code = re.sub(r"/\*.*?\*/", "", "".join(file.read_text() for file in files), flags=re.S)
    assert abi.exported(BUILD / library) == set(re.findall(r"\w+", code)) & set(abi.declared())
