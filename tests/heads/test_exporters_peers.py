"""What the real exporters write, with seeded weights, against their own predictions."""

import os
import tempfile

os.environ.update(
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="0",
    YOLO_VERBOSE="0",
    YOLO_CONFIG_DIR=tempfile.mkdtemp(prefix="ultralytics-"),
    HF_HUB_DISABLE_TELEMETRY="1",
)

import numpy as np
import onnx
import pytest
import torch
import ultralytics
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.library import BesraError
from support.pictures import picture
from torch import nn
from ultralytics.data.augment import LetterBox

ultralytics.settings.update(sync=False)

SIZE = (128, 160)


def enlarged(pixels, down, across):
    """Resizing undoes this exactly. A new network would magnify a grey level's difference."""
    return pixels.repeat(down, 0).repeat(across, 1)


PICTURES = [picture(*SIZE)[0], picture(101, 160, 1)[0], enlarged(picture(128, 75, 2)[0], 3, 3)]
CONF = 0.3


def enliven(network, example):
    """A new network gives every picture nearly the same scores, until its norms are fitted."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            nn.init.constant_(module.weight, 0.5)
    with torch.no_grad():
        network.train()(example)
    network.eval()


def seeded_yolo(name):
    torch.manual_seed(0)
    model = ultralytics.YOLO(name + ".yaml")
    letterbox = LetterBox(SIZE)
    example = np.stack([letterbox(image=pixels) for pixels in PICTURES])
    enliven(model.model, torch.tensor(example).permute(0, 3, 1, 2) / 255)
    head = model.model.model[-1]
    for branches in ("cv3", "one2one_cv3"):
        for branch in getattr(head, branches, None) or []:
            nn.init.normal_(branch[-1].weight, 0, 0.3)
            nn.init.constant_(branch[-1].bias, -3 if head.nc > 1 else 0)
    return model


def exported_yolo(name, folder, monkeypatch, **options):
    monkeypatch.chdir(folder)
    options = {"simplify": False} | options
    return folder / seeded_yolo(name).export(format="onnx", imgsz=SIZE, **options)


def predicted(model, pixels):
    """Its best few boxes, the threshold that gives those, and the whole result."""
    (result,) = model.predict(pixels[..., ::-1].copy(), imgsz=SIZE, conf=0.001, max_det=20)
    boxes = result.boxes
    wanted = np.column_stack([boxes.cls, boxes.conf, boxes.xyxy])
    return wanted, float(wanted[-1, 1]) * 0.999, result


def assert_alike(found, wanted):
    above = wanted[:, 1].min() * 1.001
    assert wanted[:, 1].max() > above
    assert unmatched(wanted, found, above, 0.002, 0.98) == []
    assert unmatched(found, wanted, above, 0.002, 0.98) == []


EXPORTS = [
    ("yolo11n", {"simplify": True}, "yolov8"),
    ("yolov8n", {"dynamic": True, "opset": 12}, "yolov8"),
    ("yolov8n", {"nms": True, "conf": 0.01, "iou": 0.5, "max_det": 20}, "yolo-end2end"),
    (
        "yolov8n",
        {"nms": True, "conf": 0.01, "agnostic_nms": True, "simplify": True},
        "yolo-end2end",
    ),
    ("yolov10n", {"nms": False}, "yolo-end2end"),
    ("yolo26n", {}, "yolov8"),
    ("yolo26n", {"nms": False, "agnostic_nms": True}, "yolo-end2end"),
    ("yolov8n-seg", {}, "yolov8"),
    ("yolov8n-pose", {}, "yolov8"),
    ("yolov8n-pose", {"nms": True}, "yolo-end2end"),
    ("yolo26n-pose", {"nms": False}, "yolo-end2end"),
]


@pytest.mark.parametrize("name, options, family", EXPORTS, ids=str)
def test_ultralytics(device, tmp_path, monkeypatch, name, options, family):
    path = exported_yolo(name, tmp_path, monkeypatch, **options)
    model, theirs = Model(path), ultralytics.YOLO(path)
    assert model.info.head.decode().split(":")[0] == family
    assert b"CPU" not in model.info.nms
    engine = Engine(model, device, precision="PRECISION_FP32")
    for pixels in PICTURES[: 1 if "dynamic" in options else None]:
        wanted, threshold, result = predicted(theirs, pixels)
        (found,) = engine.set(score_threshold=threshold).detect(pixels)
        if name.endswith("seg"):  # Ultralytics drops the boxes whose masks are empty.
            assert len(wanted) and not unmatched(wanted[:3], rows_of(found), 0, 0.02, 0.95)
            continue
        assert_alike(rows_of(found), wanted)
        if name.endswith("pose"):
            best = np.abs(np.array(rows_of(found)) - wanted[0]).sum(1).argmin()
            ours, points = engine.results.keypoints(0)[best], result.keypoints.data[0].numpy()
            np.testing.assert_allclose(ours[:, 2], points[:, 2], atol=0.02)
            limits = pixels.shape[1::-1]
            np.testing.assert_allclose(
                ours[:, :2].clip(0, limits), points[:, :2].clip(0, limits), atol=2
            )


def test_the_thresholds_replace_those_of_an_exported_nms(device, tmp_path, monkeypatch):
    plain = exported_yolo("yolov8n", tmp_path, monkeypatch).rename(tmp_path / "plain.onnx")
    with_nms = exported_yolo("yolov8n", tmp_path, monkeypatch, nms=True, conf=0.6, iou=0.3)
    model = Model(with_nms)
    assert (model.info.score_threshold, model.info.iou_threshold) == pytest.approx((0.6, 0.3))
    options = {"score_threshold": 0.001, "iou_threshold": 0.8, "max_detections": 100}
    found = Engine(model, device, batch=2).set(**options).detect(*PICTURES[1::-1])
    wanted = Engine(Model(plain), device, batch=2).set(**options).detect(*PICTURES[1::-1])
    assert rows_of(found[1]) == rows_of(wanted[1])
    assert min(row[1] for row in rows_of(found[1])) < 0.6


@pytest.mark.parametrize("options", [{"batch": 2}, {"dynamic": True}], ids=str)
def test_an_exported_nms_reads_each_picture_of_a_batch(device, tmp_path, monkeypatch, options):
    path = exported_yolo("yolov8n", tmp_path, monkeypatch, nms=True, **options)
    engine = Engine(Model(path), device, batch=2).set(score_threshold=0.01)
    first, second = engine.detect(*PICTURES[::2])
    swapped = engine.detect(*PICTURES[::-2])
    assert rows_of(first) == rows_of(swapped[1]) != rows_of(second) == rows_of(swapped[0]) != []


@pytest.mark.parametrize("name, options", [("yolov8n-obb", {}), ("yolo26n-obb", {"nms": False})])
def test_rotated_boxes_are_refused_without_their_metadata_too(tmp_path, monkeypatch, name, options):
    path = exported_yolo(name, tmp_path, monkeypatch, **options)
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    with pytest.raises(BesraError, match="rotated boxes"):
        Engine(Model(path)).detect(PICTURES[0])


def test_rf_detr(device, tmp_path):
    import rfdetr

    torch.manual_seed(0)
    theirs = rfdetr.RFDETRNano(
        pretrain_weights=None,
        num_classes=3,
        resolution=192,
        num_queries=50,
        num_select=50,
        device="cpu",
    )
    network = theirs.model.model
    nn.init.normal_(network.class_embed.weight, 0, 0.1)
    nn.init.constant_(network.class_embed.bias, -1)
    nn.init.normal_(network.bbox_embed.layers[-1].weight, 0, 0.05)
    pictures = [picture(192, 192)[0], enlarged(picture(192, 192, 1)[0], 2, 3)]
    answers = [theirs.predict(pixels.copy(), threshold=CONF) for pixels in pictures]
    theirs.export(output_dir=str(tmp_path), verbose=False)
    (path,) = tmp_path.glob("*.onnx")
    model = Model(path)
    assert model.info.head.startswith(b"rf-detr")
    engine = Engine(model, device, precision="PRECISION_FP32").set(score_threshold=CONF)
    for pixels, answer in zip(pictures, answers):
        boxes = answer.xyxy.clip(0, pixels.shape[1::-1] * 2)
        wanted = np.column_stack([answer.class_id, answer.confidence, boxes])
        assert_alike(rows_of(engine.detect(pixels)[0]), wanted)
