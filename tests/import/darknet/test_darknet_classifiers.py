"""Darknet's classifiers, against NumPy."""

import numpy as np
import pytest
from support.engine import Engine, Model
from support.library import BesraError, constant
from support.models import write_model
from support.references import field

CFG = """[net]
width=8
height=8
channels=3

[crop]
crop_width=4
crop_height=6
noadjust={noadjust}

[connected]
output=7
batch_normalize=1
activation=relu

[dropout]

[connected]
output=5
activation=linear

[softmax]

[cost]
"""


def write_classifier(folder, noadjust=0):
    """Returns the cfg, and a function from 0..1 CHW pixels to the scores."""
    random = np.random.default_rng(0)
    shapes = [7, (7, 72), 7, 7, 7, 5, (5, 7)]
    arrays = [random.normal(0, 0.5, shape) for shape in shapes]
    arrays[4] = np.abs(arrays[4]) + 0.5
    bias, weights, scale, mean, variance, last_bias, last_weights = arrays

    def scores(x):
        x = x[:, 1:7, 2:6].flatten()
        x = x if noadjust else 2 * x - 1
        hidden = (weights @ x - mean) / np.sqrt(variance + 1e-5) * scale + bias
        shares = np.exp(last_weights @ np.maximum(hidden, 0) + last_bias)
        return shares / shares.sum()

    return write_model(folder, CFG.format(noadjust=noadjust), *arrays), scores


@pytest.mark.parametrize("noadjust", [0, 1])
def test_it_classifies_the_middle_of_a_picture(device, tmp_path, noadjust):
    path, scores = write_classifier(tmp_path, noadjust)
    model = Model(path)
    assert (model.info.task, model.info.class_count) == (constant("TASK_CLASSIFY"), 5)
    pictures = np.random.default_rng(1).integers(0, 256, (2, 8, 15, 3), "u1")
    engine = Engine(model, device, batch=2, precision="PRECISION_FP32")
    engine.detect(*pictures)
    for frame, pixels in enumerate(pictures):
        wanted = scores(pixels[:, 3:11].transpose(2, 0, 1) / 255)
        np.testing.assert_allclose(field(engine, "CLASS_SCORES", frame), wanted, rtol=1e-4)


def test_a_connected_layer_keeps_its_input_size(tmp_path):
    cfg = "[net]\nwidth=2\nheight=2\nchannels=3\n[connected]\noutput=2\n[softmax]\n"
    model = Model(write_model(tmp_path, cfg, np.zeros(2 + 2 * 12)))
    with pytest.raises(BesraError, match="weights for 12 inputs, and gets 48"):
        Engine(model, width=4, height=4)
