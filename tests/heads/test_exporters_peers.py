"""What the real exporters write, with seeded weights, against their own predictions."""

import numpy as np
import pytest
import torch
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.exporters import (
    PICTURES,
    assert_alike,
    enlarged,
    exported_yolo,
    predicted,
    ultralytics,
    without_metadata,
)
from support.pictures import picture
from support.references import field, mask_iou, masks_of
from torch import nn
from transformer_networks import with_seeded_weights

CONF = 0.3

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
    ("yolov8n-seg", {"nms": True, "conf": 0.01}, "yolo-end2end"),
    ("yolo26n-seg", {"nms": False}, "yolo-end2end"),
    ("yolov8n-pose", {}, "yolov8"),
    ("yolov8n-pose", {"nms": True, "dynamic": True, "batch": 2}, "yolo-end2end"),
    ("yolo26n-pose", {"nms": False}, "yolo-end2end"),
    ("yolov8n-obb", {}, "yolov8"),
    ("yolov8n-obb", {"nms": True, "conf": 0.01, "iou": 0.4}, "yolo-end2end"),
    ("yolov8n-obb", {"nms": True, "conf": 0.01, "agnostic_nms": True, "opset": 12}, "yolo-end2end"),
    ("yolo26n-obb", {"nms": False}, "yolo-end2end"),
]


def assert_fields(engine, found, wanted, result):
    """Those of the best few of their boxes."""
    order = [np.abs(np.array(rows_of(found)) - row).sum(1).argmin() for row in wanted[:5]]
    if result.keypoints is not None:
        ours, points = field(engine, "KEYPOINTS")[order], result.keypoints.data[:5].numpy()
        np.testing.assert_allclose(ours[..., 2], points[..., 2], atol=0.02)
        limits = result.orig_shape[::-1]
        np.testing.assert_allclose(
            ours[..., :2].clip(0, limits), points[..., :2].clip(0, limits), atol=2
        )
    if result.obb is not None:
        ours, boxes = field(engine, "ORIENTED_BOXES")[order], result.obb.xywhr[:5].numpy()
        np.testing.assert_allclose(ours[:, :4], boxes[:, :4], atol=0.5, rtol=0.005)
        np.testing.assert_allclose(ours[:, 4], boxes[:, 4], atol=0.005)
    if result.masks is not None:
        ours = masks_of(engine, *result.orig_shape)[order]
        assert mask_iou(ours, result.masks.data[:5].numpy() > 0) > 0.9


@pytest.mark.parametrize("name, options, family", EXPORTS, ids=str)
def test_ultralytics(device, tmp_path, monkeypatch, name, options, family):
    path = exported_yolo(name, tmp_path, monkeypatch, **options)
    theirs = ultralytics.YOLO(path)
    pictures = PICTURES[: 1 if "dynamic" in options else None]
    answers = [predicted(theirs, pixels, retina_masks=True) for pixels in pictures]
    for model in (Model(path), Model(without_metadata(path), width=160, height=128)):
        assert model.info.head.decode().split(":")[0] == family
        assert b"CPU" not in model.info.nms
        engine = Engine(model, device, precision="PRECISION_FP32")
        for pixels, (wanted, threshold, result) in zip(pictures, answers):
            (found,) = engine.set(score_threshold=threshold).detect(pixels)
            if name.endswith("seg"):  # Ultralytics drops the boxes whose masks are empty.
                assert not unmatched(wanted[:5], rows_of(found), 0, 0.002, 0.98)
            else:
                assert_alike(rows_of(found), wanted)
            assert_fields(engine, found, wanted, result)


@pytest.mark.parametrize("name", ["yolo26n-cls", "yolo26n-sem", "yolo26n-depth"])
def test_ultralytics_without_boxes(device, tmp_path, monkeypatch, name):
    path = exported_yolo(name, tmp_path, monkeypatch)
    engine, theirs = Engine(Model(path), device, precision="PRECISION_FP32"), ultralytics.YOLO(path)
    asked = {"task": "depth"} if name.endswith("depth") else {}  # No graph shows that task.
    assert Model(without_metadata(path), **asked).info.task == engine.model.info.task
    stretched = [PICTURES[0], enlarged(PICTURES[0], 2, 3)]
    for pixels in stretched if name.endswith("depth") else PICTURES:
        (result,) = theirs.predict(pixels[..., ::-1].copy())
        engine.detect(pixels)
        if name.endswith("cls"):
            np.testing.assert_allclose(field(engine, "CLASS_SCORES"), result.probs.data, rtol=0.02)
        elif name.endswith("sem"):
            wanted = result.semantic_mask.data.numpy()
            assert len(np.unique(wanted)) > 3
            assert (field(engine, "CLASS_MAP") == wanted).mean() > 0.995
        else:
            wanted = result.depth.data.numpy()
            assert np.abs(field(engine, "DEPTH") - wanted).mean() < 0.003 * np.ptp(wanted)


def test_a_rectangle_with_too_few_rows_for_the_top_k(tmp_path, monkeypatch):
    model = Model(exported_yolo("yolo26n", tmp_path, monkeypatch, nms=False, dynamic=True))
    strip, size = PICTURES[0][:24], {"width": model.info.width, "height": model.info.height}
    (found,) = Engine(model, "cpu").set(score_threshold=0.001).detect(strip)
    (wanted,) = Engine(model, "cpu", **size).set(score_threshold=0.001).detect(strip)
    assert rows_of(found) == rows_of(wanted) != []


def test_a_rectangle_whose_rows_are_mostly_an_exports_padding(tmp_path, monkeypatch):
    path = exported_yolo("yolov8n-obb", tmp_path, monkeypatch, nms=True, dynamic=True, conf=0.01)
    strip = PICTURES[0][:32]
    wanted, threshold, _ = predicted(ultralytics.YOLO(path), strip)
    (found,) = Engine(Model(path), "cpu").set(score_threshold=threshold).detect(strip)
    assert_alike(rows_of(found), wanted)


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


@pytest.mark.parametrize(
    "name, options",
    [
        ("yolov8n", {"batch": 2}),
        ("yolov8n", {"dynamic": True}),
        ("yolov8n-obb", {"batch": 2}),
        ("yolov8n-seg", {"dynamic": True, "batch": 3}),
    ],
    ids=str,
)
def test_an_exported_nms_reads_each_picture_of_a_batch(
    device, tmp_path, monkeypatch, name, options
):
    path = exported_yolo(name, tmp_path, monkeypatch, nms=True, conf=0.4, **options)
    assert Model(path).info.score_threshold == pytest.approx(0.4)
    engine = Engine(Model(path), device, batch=2).set(score_threshold=0.01)
    first, second = engine.detect(*PICTURES[::2])
    swapped = engine.detect(*PICTURES[::-2])
    assert rows_of(first) == rows_of(swapped[1]) != rows_of(second) == rows_of(swapped[0]) != []


@pytest.mark.parametrize("class_count", [1, 3])
def test_ultralytics_rt_detr(device, tmp_path, class_count):
    side, pictures = 160, [picture(160, 160)[0], enlarged(picture(160, 160, 1)[0], 2, 3)]
    torch.manual_seed(0)
    seeded = ultralytics.RTDETR("rtdetr-l.yaml")
    network = ultralytics.nn.tasks.RTDETRDetectionModel("rtdetr-l.yaml", nc=class_count)
    network.args, network.task = seeded.model.args, "detect"
    network.pt_path = str(tmp_path / "model.pt")  # The export goes beside it.
    seeded.model = with_seeded_weights(network, picture(side, side)[1])
    path = seeded.export(format="onnx", imgsz=side, simplify=False)
    theirs = ultralytics.RTDETR(path)
    engine = Engine(Model(path), device, precision="PRECISION_FP32")
    assert engine.model.info.class_count == class_count
    for pixels in pictures:
        wanted, threshold, _ = predicted(theirs, pixels, imgsz=side)
        assert_alike(rows_of(engine.set(score_threshold=threshold).detect(pixels)[0]), wanted)


@pytest.mark.parametrize("name", ["RFDETRNano", "RFDETRSegNano"])
def test_rf_detr(device, tmp_path, name):
    import rfdetr

    torch.manual_seed(0)
    theirs = getattr(rfdetr, name)(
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
    model = Model(path, task="detect")
    assert model.info.head.startswith(b"rf-detr")
    engine, whole = (
        Engine(one, device, precision="PRECISION_FP32").set(score_threshold=CONF)
        for one in (model, Model(path))
    )
    for pixels, answer in zip(pictures, answers):
        boxes = answer.xyxy.clip(0, pixels.shape[1::-1] * 2)
        wanted = np.column_stack([answer.class_id, answer.confidence, boxes])
        assert_alike(rows_of(engine.detect(pixels)[0]), wanted)
        if answer.mask is None:
            continue
        (found,) = whole.detect(pixels)
        for row, ours in zip(rows_of(found), masks_of(whole, *pixels.shape[:2])[:5]):
            theirs = answer.mask[np.abs(wanted - row).sum(1).argmin()]
            x1, y1, x2, y2 = np.ceil(row[2:]).astype(int)  # Besra cuts a mask to its box.
            assert mask_iou(ours[y1:y2, x1:x2], theirs[y1:y2, x1:x2]) > 0.95
        assert len(found) >= 5
