"""An Ultralytics export with an open size, against Ultralytics' own predict on the same file."""

import os

import numpy as np
import pytest
import torch
from PIL import Image
from support.engine import Engine, Model, frame_of
from support.library import call, out

os.environ["YOLO_OFFLINE"] = "true"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Seeded, with batch norms fitted to noise, so that its output depends on its input."""
    folder = tmp_path_factory.mktemp("open-size")
    os.environ["YOLO_CONFIG_DIR"] = str(folder)
    from ultralytics import YOLO

    torch.manual_seed(0)
    yolo = YOLO("yolov8n.yaml")
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        yolo.model.train()(torch.rand(4, 3, 160, 160))
    yolo.save(folder / "seeded.pt")
    path = YOLO(folder / "seeded.pt").export(format="onnx", dynamic=True, imgsz=160, simplify=False)
    return path, YOLO(path, task="detect")


@pytest.mark.parametrize(
    ("size", "input_size"),
    [
        ((160, 107), (160, 128)),
        ((320, 193), (160, 96)),
        ((70, 160), (96, 160)),
        ((160, 96), (160, 96)),
        ((160, 160),) * 2,
    ],
)
def test_the_smallest_rectangle_gives_ultralytics_boxes(export, size, input_size):
    path, theirs = export
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), "u1")
    tolerance = 1 if max(size) == 160 else 30  # OpenCV resizes in fixed point.
    (result,) = theirs.predict(
        Image.fromarray(pixels), imgsz=160, conf=1e-5, iou=0.7, max_det=10, device="cpu"
    )
    engine = Engine(Model(path)).set(score_threshold=1e-5, iou_threshold=0.7, max_detections=10)
    width, height = out("uint32_t"), out("uint32_t")
    call("engine_input_size", engine.handle, frame_of(pixels), width, height)
    assert (width[0], height[0]) == input_size
    (found,) = engine.detect(pixels)
    assert len(found) == 10
    np.testing.assert_allclose(found["score"], result.boxes.conf, rtol=1e-3 * tolerance)
    if tolerance == 1:
        np.testing.assert_allclose(found["box"], result.boxes.xyxy, atol=0.1)
