"""Runs a test program that is written with cmocka, and reads its verdicts as TAP."""

import functools
import os
import re
import subprocess
import tempfile

import pytest

from support.places import BUILD, ROOT, execute

TAP = {"CMOCKA_MESSAGE_OUTPUT": "TAP"}
PASSED = re.compile(r"^ok \d+ - (.+)$", re.MULTILINE)
# A case's name is its function's. That of a row of test_rewrites.c is "PASS on RECIPE".
CASE = re.compile(r"cmocka_unit_test\w*\(\s*(\w+)|^ +REWRITE\((\w+), (\w+)", re.MULTILINE)


def skip_if_not_built(program):
    if "cuda" in program and not (BUILD / program).exists():
        pytest.skip("this build has no GPU code")


def count_announced(said):
    return sum(map(int, re.findall(r"^1\.\.(\d+)$", said, re.MULTILINE)))


def run_cmocka(program, *arguments, env=None, **options):
    """Every test that the program announces must report, and pass. Returns the names that did."""
    skip_if_not_built(program)
    said = execute(BUILD / program, *arguments, env={**TAP, **(env or {})}, **options).stdout
    passed = PASSED.findall(said)
    assert passed and len(passed) == count_announced(said), said
    return passed


def cases_of(program):
    (source,) = (ROOT / "tests").rglob(f"{program}.c")
    return [" on ".join(filter(None, words)) for words in CASE.findall(source.read_text())]


@functools.cache
def run_once(program):
    with tempfile.TemporaryDirectory() as folder:
        options = {"capture_output": True, "text": True, "timeout": 600}
        return subprocess.run([BUILD / program], cwd=folder, env=os.environ | TAP, **options)


def case_by_case(program):
    """A test with a row for each case of a program that takes no arguments. It runs only once."""
    cases = cases_of(program)

    @pytest.mark.parametrize("case", cases)
    def test(case):
        skip_if_not_built(program)
        done = run_once(program)
        passed = PASSED.findall(done.stdout)
        assert count_announced(done.stdout) == len(cases), done.stdout + done.stderr
        assert case in passed, done.stdout + done.stderr
        # A leak or a failed teardown shows only in the status.
        assert done.returncode == 0 or len(passed) < len(cases), done.stdout + done.stderr

    assert cases, f"{program}.c has no cases"
    return test
