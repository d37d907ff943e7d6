"""Programs that were built against an earlier library keep working."""

import pytest
from support import abi
from support.library import SIGNATURES
from support.places import BUILD


def test_the_interface_is_as_recorded():
    recorded, current = abi.RECORD.read_text().splitlines(), abi.interface()
    assert abi.breaks(recorded, current) == []
    assert current == recorded, "the interface has grown; record that with `make abi`"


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


@pytest.mark.parametrize("library", ["libbesra.so", "libbesra.a"])
def test_a_library_exports_the_headers_functions_alone(library):
    assert abi.exported(BUILD / library) == set(SIGNATURES)
