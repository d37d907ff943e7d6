import pytest
from support.cmocka import run_cmocka


@pytest.mark.parametrize("program", ["test_rewrites", "test_lowering"])
def test_passes(program):
    run_cmocka(program)
