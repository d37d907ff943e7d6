"""Calibration files that a release wrote give what that release found."""

import json

import pytest
from support.library import query
from support.places import besra


@pytest.mark.parametrize(
    "model, calibration",
    [
        ("darknet/yolo-fastest-1.1-xl.cfg", "yolo-fastest-1.1-xl.int8"),
        ("onnx/yolov5n-fp16.onnx", "yolov5n-fp16.int8"),
    ],
)
def test_released_calibrations(data, model, calibration):
    path = data / "released" / calibration
    flags = ["-m", data / model, "--precision", "int8", "--calibration", path, "--device", "cpu"]
    stored = [line.split()[0] for line in path.read_text().splitlines()].count("int8")
    assert besra("inspect", *flags, "--layers").stdout.count("conv int8") == stored

    # A last bit changes a rounding, and that changes all later ones. So the results are compared
    # on the instruction set that the release made them on.
    if b"avx2" not in query("device_get_info", "device_info", 0).kernels:
        pytest.skip("the released results are AVX2's")
    picture = data / "images/dog.jpg"
    said = besra(
        "detect", *flags, picture, "--format=jsonl", env={"BESRA_CPU_KERNELS": "avx2"}
    ).stdout
    found = json.loads(said)["detections"]
    expected = json.loads(path.with_suffix(".int8.jsonl").read_text())["detections"]
    assert [one["class_id"] for one in found] == [one["class_id"] for one in expected]
    for one, other in zip(found, expected, strict=True):
        assert one["score"] == pytest.approx(other["score"], abs=0.04)
        assert one["box"] == pytest.approx(other["box"], abs=4)
