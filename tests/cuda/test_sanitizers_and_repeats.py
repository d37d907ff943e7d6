"""The GPU checks that take too long for `make test`. One test to a case, so they can run apart."""

import shutil
import sys

import numpy as np
import pytest
from support.places import BUILD, ROOT, execute
from support.plain_nms import crowd
from support.post import Post

KERNEL_TEST = BUILD / "test_cuda_kernels"
CHAIN_TEST = BUILD / "test_cuda_chains"
CASES = range(int(execute(KERNEL_TEST, "--count").stdout) if KERNEL_TEST.exists() else 0)
CLEAN = {"memcheck": "ERROR SUMMARY: 0 errors", "racecheck": "SUMMARY: 0 hazards displayed"}


@pytest.fixture(params=CLEAN)
def tool(request, gpu):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs the CUDA toolkit's compute-sanitizer")
    return request.param


def sanitize(tool, *command):
    # Tests of bad arguments make the driver refuse calls on purpose.
    sanitizer = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no"]
    printed = execute(*sanitizer, *command, cwd=ROOT).stdout
    assert CLEAN[tool] in printed, printed[:6000]
    return printed


@pytest.mark.parametrize("case", CASES)
def test_network_kernels_are_clean(tool, case):
    assert f"case {case}:" in sanitize(tool, KERNEL_TEST, 0, case, case + 1)


def test_chains_are_clean(tool):
    assert "graph 0:" in sanitize(tool, CHAIN_TEST, 0)


@pytest.mark.parametrize("subject", ["engine/test_engine", "post/test_post_steps", "post/test_nms"])
def test_kernels_around_the_network_are_clean(tool, subject):
    too_slow = "change_no_bit" + " or thousand or random_cases" * (tool == "racecheck")
    chosen = [f"tests/{subject}.py", "-k", f"cuda and not ({too_slow})"]
    assert " passed" in sanitize(tool, sys.executable, "-m", "pytest", *chosen)


@pytest.mark.parametrize("case", CASES)
def test_a_thousand_runs_give_equal_bits(gpu, case):
    assert f"case {case}:" in execute(KERNEL_TEST, 1000, case, case + 1).stdout


def test_a_thousand_runs_of_chains_give_equal_bits(gpu):
    assert "graph 0:" in execute(CHAIN_TEST, 1000).stdout


@pytest.mark.parametrize(
    "limits", [{}, {"top_k": 3000}, {"top_k_per_class": 600}, {"max_per_class": 99}], ids=str
)
def test_a_thousand_runs_of_nms_give_equal_bits(gpu, limits):
    rng, post = np.random.default_rng(0), Post(gpu)
    boxes, scores = crowd(rng, (2, 3000), 300), np.round(rng.random((2, 3000, 3), "f4"), 2)
    runs = (post.nms(boxes, scores, max_detections=1000, **limits) for _ in range(1000))
    first = next(runs)
    assert first["counts"].min() > 100
    assert all(run[name].tobytes() == first[name].tobytes() for run in runs for name in first)
