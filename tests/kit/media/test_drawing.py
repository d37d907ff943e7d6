"""Keypoints are drawn where the model finds them."""

import numpy as np
import pytest
from PIL import Image
from support.places import execute
from support.program import detect

DOTS = np.array([[255, 56, 56], [255, 225, 0], [40, 220, 60], [255, 60, 225], [40, 90, 255]])


@pytest.mark.parametrize("kind", ["png", "mp4"])
def test_each_keypoint_of_a_face_gets_a_dot_of_its_own_colour(data, tmp_path, kind):
    source = tmp_path / f"face.{kind}"
    enlarge = ["-vf", "crop=200:200:345:100,scale=960:960"]
    execute("ffmpeg", "-v", "error", "-i", data / "coco/images/000000357888.jpg", *enlarge, source)
    model = ["-m", data / "onnx/yunet-s-dynamic.onnx", "--size", "160x160", "--device", "cpu"]
    (line,) = detect(*model, source, "--save", tmp_path / "out")
    (saved,) = (tmp_path / "out").glob(f"*.{kind}")
    execute("ffmpeg", "-v", "error", "-i", saved, tmp_path / "drawn.png")
    drawn = np.array(Image.open(tmp_path / "drawn.png"))
    colours = [drawn[int(y), int(x)] for x, y, _ in line["detections"][0]["keypoints"]]
    assert np.abs(colours - DOTS).max() <= (1 if kind == "png" else 30)
