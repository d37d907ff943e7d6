"""The trained ONNX models, against ONNX Runtime's detections."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.library import BesraError, call
from support.models import ultraface_priors
from support.places import ROOT, besra

HEADS = {
    "yolov5n-fp16": "yolov5",
    "yolo11n-320-int8": "yolov8",
    "yolox-nano": "yolox",
    "nanodet-m-320": "nanodet",
    "ultraface-rfb-320-raw": "ssd",
    "yunet-s-dynamic": "yunet",
}


def load(data, name):
    expected = json.loads((data / f"onnx/{name}.expected.json").read_text())
    options = {}
    if "priors" in expected:
        priors = ultraface_priors(expected["priors"])
        options = {"priors": priors, "prior_count": len(priors)}
        options |= {"mean": np.full(3, 127, "f4"), "std": np.full(3, 128, "f4")}
    return Model(data / f"onnx/{name}.onnx", **options), expected


def pictures_of(data, expected):
    return [np.asarray(Image.open(data / path).convert("RGB")) for path in expected["images"]]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", HEADS)
def test_detections(data, target, name, batch):
    model, expected = load(data, name)
    assert model.info.head.decode().split(":")[0] == HEADS[name]
    engine, threshold = target.engine(model, batch=batch), expected["thresholds"]["score"]
    if "priors" in expected:
        engine.set(score_threshold=threshold, iou_threshold=expected["thresholds"]["nms_iou"])
    pictures = pictures_of(data, expected)
    results = engine.detect(*pictures) if batch > 1 else [engine.detect(one)[0] for one in pictures]
    listed = expected.get("float_variant_detections", expected["detections"])
    for path, found in zip(expected["images"], results, strict=True):
        fields = ["class_id", "score", "x1", "y1", "x2", "y2"]
        wanted = [[one[field] for field in fields] for one in listed if one["image"] == path]
        assert len(wanted) > 0
        assert unmatched(wanted, rows_of(found), threshold + 0.05) == []
        assert unmatched(rows_of(found), wanted, threshold + 0.05) == []


@pytest.mark.parametrize("name", HEADS)
def test_only_attention_runs_on_reference_ops(data, name):
    engine = Engine(load(data, name)[0])
    slow = {layer.name.decode() for layer in engine.layers() if layer.kernel == b"reference"}
    assert {tensor for tensor in slow if "/attn/" not in tensor} == set()
    assert engine.info.host_node_count == 0


def test_spelled_out_layers_are_fused(data):
    ops = [layer.op.decode() for layer in Engine(load(data, "yolox-nano")[0]).layers()]
    assert ops[0] == "conv 6x6/2 from 3 swish"
    assert not [op for op in ops if op.startswith(("activation", "binary", "copy"))]


def test_class_names_come_from_the_metadata(data):
    assert call("model_class_name", load(data, "yolov5n-fp16")[0].handle, 16) == b"dog"


def test_a_fixed_size_is_not_changed(data):
    with pytest.raises(BesraError, match="exported for an input of 416x416, and cannot take 320x"):
        Engine(load(data, "yolox-nano")[0], width=320, height=320)


def test_an_ssd_asks_for_its_priors_and_takes_them(data, tmp_path):
    name = "ultraface-rfb-320-raw"
    _, expected = load(data, name)
    detect = "detect", "-m", data / f"onnx/{name}.onnx", data / expected["images"][0]
    assert "4420 priors" in besra(*detect, expect=1).stderr
    np.save(tmp_path / "priors.npy", ultraface_priors(expected["priors"]).astype("f8", order="F"))
    detect += "--priors", tmp_path / "priors.npy", "--format", "jsonl"
    refusal = besra(*detect, expect=1).stderr
    advice = re.search(r"For UltraFace[^.]*, give (.*?)\. ", refusal)[1]
    assert advice == "--channels rgb --mean 127,127,127 --std 128,128,128"
    done = besra(*detect, *advice.split())
    assert json.loads(done.stdout)["detections"][0]["box"][0] == pytest.approx(411.5, abs=2)


def test_the_operator_page_is_current():
    table = besra("inspect", "--operators").stdout
    assert "| Conv |" in table and table in (ROOT / "docs/operators.md").read_text()
