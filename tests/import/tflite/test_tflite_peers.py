"""Single operators from TensorFlow's converter, against its Lite interpreter."""

import sys

import numpy as np
import pytest
from support.engine import Engine, Model, shaped_for
from support.places import ROOT, execute

# The interpreter rounds the activations of the last four, and Besra does not.
TOLERANCES = {
    "float": 1e-5,
    "fp16": 1e-5,
    "dynamic": 0.03,
    "int8": 0.03,
    "uint8": 0.03,
    "int16": 1e-3,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    script = ROOT / "tests/networks/lite_operators.py"
    execute(sys.executable, script, folder, *TOLERANCES, env={"TF_CPP_MIN_LOG_LEVEL": "3"})
    return folder


@pytest.mark.parametrize("form", TOLERANCES)
def test_operators(form, folder, device):
    wanted = dict(np.load(folder / f"{form}.npz"))
    inputs = wanted.pop("x"), wanted.pop("y")
    model = Model(folder / f"{form}.tflite")
    engine = Engine(model, device, precision="PRECISION_FP32", **shaped_for(*inputs))
    wrong = {}
    for (name, theirs), ours in zip(wanted.items(), engine.run(*inputs), strict=True):
        assert (name, ours.shape, ours.dtype) == (name, theirs.shape, theirs.dtype)
        error = np.linalg.norm(np.float64(ours) - theirs) / np.linalg.norm(theirs)
        if not error <= TOLERANCES[form]:
            wrong[name] = error
    assert not wrong
