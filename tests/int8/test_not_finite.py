"""Rounding to INT8 must not hide an infinity or a NaN of an earlier layer."""

import numpy as np
import pytest
from PIL import Image
from support import models
from support.engine import Engine, Model
from support.library import BesraError
from support.places import besra

WIDTH, HEIGHT, CHANNELS = 64, 48, 128


def conv(filters, size=1, groups=1):
    keys = f"size={size}\npad=1\ngroups={groups}\nactivation=linear"
    return f"[convolutional]\nfilters={filters}\n{keys}\n"


NET = f"[net]\nwidth={WIDTH}\nheight={HEIGHT}\nchannels=3\n"
HEAD = "[yolo]\nmask=0,1\nanchors=10,14,23,27\nclasses=3\nnum=2\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Any blue overflows the grouped layer. The calibration's pictures have none."""
    folder = tmp_path_factory.mktemp("overflow")
    sections = [NET, conv(CHANNELS), conv(CHANNELS, groups=CHANNELS // 2)]
    sections += [conv(CHANNELS, 3)] * 4 + [conv(16), HEAD]  # Enough for INT8 to pay on any GPU.
    stem, gains = np.zeros((CHANNELS, 3)), np.ones((CHANNELS, 2)) / 2
    stem[1:, 0], stem[0, 2], gains[0] = 1, 1e19, 1e21
    random, none = np.random.default_rng(0), np.zeros(CHANNELS)
    arrays = [none, stem, none, gains]
    for filters, taps in [(CHANNELS, 9)] * 4 + [(16, 1)]:
        arrays += [none[:filters], random.normal(0, 0.03, (filters, CHANNELS, taps))]
    models.write_model(folder, "".join(sections), *arrays, name="for_fp32")
    stem[0, 2] = gains[0] = 6e4
    models.write_model(folder, "".join(sections), *arrays, name="for_fp16")
    for i in range(4):
        Image.new("RGB", (WIDTH, HEIGHT), (60 * i, 0, 0)).save(folder / f"{i}.png")
    for name in "for_fp32", "for_fp16":
        flags = ["--images", folder, "--agreement", 0, "--device", "cpu"]
        besra("calibrate", "-m", folder / f"{name}.cfg", *flags, "-o", folder / f"{name}.int8")
    return folder


def in_int8(folder, device, batch):
    name = "for_fp32" if device == "cpu" else "for_fp16"
    engine = Engine(
        Model(folder / f"{name}.cfg"),
        device,
        precision="PRECISION_INT8",
        calibration_path=folder / f"{name}.int8",
        batch=batch,
    )
    assert engine.info.int8_flops > 0.9 * engine.info.flops
    return engine


def test_an_overflow_is_an_error_for_its_frame_alone(folder, device):
    engine = in_int8(folder, device, 3)
    good = np.full((HEIGHT, WIDTH, 3), (200, 0, 0), "u1")
    bad = good.copy()
    bad[HEIGHT - 1, WIDTH - 1, 2] = 255
    before = engine.detect(good, good, good)
    with pytest.raises(BesraError, match="infinity or a NaN.* frame 2"):
        engine.detect(good, good, bad)
    # The third image of the batch still holds the bad picture.
    assert engine.detect(good, good)[1].tobytes() == before[1].tobytes()
    with pytest.raises(BesraError, match="infinity or a NaN.* frame 0"):
        engine.detect(bad, good)


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_a_tensor_that_is_not_finite_is_an_error(folder, device, number):
    engine, x = in_int8(folder, device, 2), np.zeros((2, 3, HEIGHT, WIDTH), "f4")
    x[1, 0, 5, 7] = number
    with pytest.raises(BesraError, match="infinity or a NaN"):
        engine.run(x)
    assert np.isfinite(engine.run(np.zeros_like(x))[0]).all()
