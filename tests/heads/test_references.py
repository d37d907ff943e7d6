"""The trained ONNX models of every task, and what `task` may say about them."""

import json

import numpy as np
import pytest
from PIL import Image
from support.engine import Engine, Model
from support.library import BesraError, constant
from support.places import besra
from support.references import assert_reference, field, unpacked
from support.task_models import write_smooth_pictures, write_task_model

REFERENCES = {
    "yolo11n-pose-w8": {},
    "yunet-s-dynamic": {},
    "yolov8n-seg-int8": {},
    "yolo26n-obb-w8": {},
    "mobilenet-v1-0.25-128-w8": {},
    "road-segmentation-adas": {},
    "tcmonodepth-small": {"task": "depth"},
    "selfie-segmentation": {"task": "matte"},
}


def model_of(data, name, folder):
    reference = json.loads((data / "tasks" / f"{name}.expected.json").read_text())
    return unpacked(data, reference, folder)


@pytest.mark.parametrize("name", REFERENCES)
def test_a_reference(data, device, tmp_path, name):
    assert_reference(data, name, device, tmp_path, **REFERENCES[name])


def test_detect_gives_a_segmenters_boxes_alone(data, device, tmp_path):
    path = model_of(data, "yolov8n-seg-int8", tmp_path)
    pixels = np.asarray(Image.open(data / "images/dog.jpg"))
    whole, boxes = (Engine(Model(path, **o), device) for o in ({}, {"task": "detect"}))
    assert boxes.model.info.task == constant("TASK_DETECT")
    (wanted,), (found,) = whole.detect(pixels), boxes.detect(pixels)
    assert len(wanted)
    np.testing.assert_allclose(found["box"], wanted["box"], atol=0.5)
    assert field(boxes, "MASK_WINDOWS") is None
    whole_flops, box_flops = (sum(one.flops for one in e.layers()) for e in (whole, boxes))
    assert box_flops < 0.8 * whole_flops


def test_detect_gives_the_boxes_that_enclose_oriented_ones(device, tmp_path):
    path = write_task_model(tmp_path, "obb")
    pixels = np.asarray(Image.open(write_smooth_pictures(tmp_path, 1) / "0.jpg"))
    whole, boxes = (Engine(Model(path, **o), device) for o in ({}, {"task": "detect"}))
    assert boxes.model.info.task == constant("TASK_DETECT")
    (wanted,), (found,) = whole.detect(pixels), boxes.detect(pixels)
    assert len(wanted) > 2 and found.tobytes() == wanted.tobytes()
    assert field(boxes, "ORIENTED_BOXES") is None


@pytest.mark.parametrize("name", ["yolo11n-pose-w8", "yolo26n-obb-w8"])
def test_the_graphs_own_decode_of_all_rows_does_not_run(data, device, tmp_path, name):
    layers = Engine(Model(model_of(data, name, tmp_path)), device).layers()
    names = [layer.name.decode() for layer in layers]
    assert not [name for name in names if name == "output0" or "/dfl/" in name or "/Cos" in name]


@pytest.mark.parametrize(
    "name, task, message",
    [
        ("yolo26n-obb-w8", "pose", "says that it is `obb`"),
        ("yunet-s-dynamic", "segment", "shows that it is `pose`"),
        ("yunet-s-dynamic", "depth", "shows that it is `pose`"),
        ("mobilenet-v1-0.25-128-w8", "detect", "shows that it is `classify`"),
        ("road-segmentation-adas", "depth", "shows that it is `semantic`"),
        ("tcmonodepth-small", "matte", "do not suit the task `matte`.*`task=depth`"),
        ("selfie-segmentation", "classify", "do not suit the task `classify`.*`task=matte`"),
        ("selfie-segmentation", "mask", "expected detect|pose"),
    ],
)
def test_a_task_that_contradicts_the_file(data, tmp_path, name, task, message):
    with pytest.raises(BesraError, match=message):
        Model(model_of(data, name, tmp_path), task=task)


def test_a_sigmoid_map_needs_its_task(data):
    model = data / "tasks/selfie-segmentation.onnx"
    done = besra("detect", "-m", model, data / "images/dog.jpg", expect=1)
    assert "--task depth" in done.stderr and "--task matte" in done.stderr
