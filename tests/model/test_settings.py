"""The settings file beside a model."""

import json

import numpy as np
import pytest
from support.engine import Model
from support.library import BesraError, constant
from support.models import ultraface_priors
from support.places import besra

# As users of version 1 store it. Every later release must read this text.
VERSION_1 = """version = 1
# A comment.
head = ssd
size = 320x240
resize = stretch
channels = rgb
mean = 127, 127, 127
std = 128, 128, 128
pad = 0
conf = 0.9
iou = 0.3
priors = "my priors.npy"
variances = 0.1, 0.1, 0.2, 0.2
names = faces.txt
"""
VERSION_2 = """version = 2
task = matte
resize = centre-crop
crop_fraction = 0.875
interpolation = bicubic
channels = rgb
mean = 0, 0, 0
std = 255, 255, 255
"""
FLAGS = [
    "--resize",
    "stretch",
    "--mean",
    "127,127,127",
    "--std",
    "128,128,128",
    "--conf",
    "0.9",
    "--iou",
    "0.3",
]


@pytest.fixture
def faces(data, tmp_path):
    (tmp_path / "m.onnx").symlink_to(data / "onnx/ultraface-rfb-320-raw.onnx")
    expected = json.loads((data / "onnx/ultraface-rfb-320-raw.expected.json").read_text())
    np.save(tmp_path / "my priors.npy", ultraface_priors(expected["priors"]))
    (tmp_path / "faces.txt").write_text("face\n")
    photos = [data / path for path in expected["images"]]

    def detect(*flags):
        return besra("detect", "-m", tmp_path / "m.onnx", "--device", "cpu", *photos, *flags).stdout

    return detect


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_version_1_equals_the_flags(faces, tmp_path, encoding):
    files = ["--priors", tmp_path / "my priors.npy", "--names", tmp_path / "faces.txt"]
    expected, lenient = faces(*FLAGS, *files), faces(*FLAGS, *files, "--conf", 0.1)
    assert "face" in expected and lenient != expected
    (tmp_path / "m.besra").write_text(VERSION_1, encoding, newline="\r\n")
    assert faces() == expected
    assert faces("--conf", 0.1) == lenient


def test_version_2(data, tmp_path):
    (tmp_path / "m.onnx").symlink_to(data / "tasks/selfie-segmentation.onnx")
    (tmp_path / "m.besra").write_text(VERSION_2)
    info = Model(tmp_path / "m.onnx").info
    assert (info.task, info.resize) == (constant("TASK_MATTE"), constant("RESIZE_CENTRE_CROP"))
    assert (info.interpolation, info.crop_fraction) == (b"bicubic", 0.875)
    info = Model(tmp_path / "m.onnx", task="depth", interpolation="area").info
    assert (info.task, info.interpolation) == (constant("TASK_DEPTH"), b"area")


def test_it_applies_to_darknet_models(spotter):
    spotter.with_suffix(".besra").write_text("version = 1\nsize = 96x64\n")
    info = Model(spotter).info
    assert (info.width, info.height) == (96, 64)


@pytest.mark.parametrize(
    "text, message",
    [
        ("conf = 0.5", "line 1.*expected `version = 2`"),
        ("", "holds no settings"),
        ("version = 3", "reads up to version 2"),
        ("version = 2\ntask = masks", "line 2.*expected detect|pose"),
        ("version = 2\ntask = pose", "shows that it is `detect`"),
        ("version = 2\ncamera = 1, 2, 3, 4", "12 numbers"),
        ("version = 2\ncamera = 0,0,0,0, 0,1,0,0, 0,0,1,0", "focal lengths above 0"),
        ("version = 2\ncamera = 1,0,0,0, 0,1,0,0, 0,0,1,0", "leave out `camera`"),
        ("version = 2\ncrop_fraction = 224", "from 0.1 to 1"),
        ("version = 2\ncrop_fraction = 0.9", "are not cropped"),
        ("version = 2\ninterpolation = lanczos", "expected bilinear"),
        ("version = 1\ncnof = 0.5", "line 2.*`cnof`"),
        ("version = 1\nconf = 0,5", "line 2.*`0,5`"),
        ("version = 1\nconf = 50", "from 0 to 1"),
        ("version = 1\nconf = 0.5\nconf = 0.6", "line 3.*again"),
        ("version = 1\nstd = 1, 0, 1", "above 0"),
    ],
)
def test_mistakes(spotter, text, message):
    spotter.with_suffix(".besra").write_text(text)
    with pytest.raises(BesraError, match=message):
        Model(spotter)
