"""Runs a test program that is written with cmocka, and reads its verdicts as TAP."""

import re

import pytest

from support.places import BUILD, execute


def run_cmocka(program, *arguments, env=None, **options):
    """Every test that the program announces must report, and pass. Returns the names that did."""
    if "cuda" in program and not (BUILD / program).exists():
        pytest.skip("this build has no GPU code")
    env = {"CMOCKA_MESSAGE_OUTPUT": "TAP", **(env or {})}
    said = execute(BUILD / program, *arguments, env=env, **options).stdout
    announced = sum(map(int, re.findall(r"^1\.\.(\d+)$", said, re.MULTILINE)))
    passed = re.findall(r"^ok \d+ - (.+)$", said, re.MULTILINE)
    assert passed and len(passed) == announced, said
    return passed
