"""Each fuzz target takes its seeds, whole and damaged. Under the sanitizers this finds faults in
memory too."""

import random

import pytest
from fuzz.seeds import SEEDS, write_seeds
from support.places import BUILD, execute

DAMAGED_FILES = 240


@pytest.mark.parametrize("target", SEEDS)
def test_seeds_whole_and_damaged(target, tmp_path):
    write_seeds(target, tmp_path)
    whole = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    assert whole and all(whole)
    chance = random.Random(target)
    for number in range(DAMAGED_FILES):
        seed = whole[number % len(whole)]
        at = chance.randrange(len(seed))
        rest = chance.randbytes(1) + seed[at + 1 :] if number % 4 else b""
        (tmp_path / f"damaged{number}").write_bytes(seed[:at] + rest)
    assert execute(BUILD / f"fuzz_{target}", *tmp_path.iterdir()).stderr == ""
