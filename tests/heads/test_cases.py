"""The exports in data/heads: with their flags they give their boxes, and never other boxes."""

import json
import subprocess

import numpy as np
import pytest
from support.boxes import rows_of, unmatched
from support.places import BUILD, DATA, besra
from support.program import detect

CASES = sorted(path.parent.name for path in DATA.glob("heads/*/case.json"))
CASES = [name for name in CASES if name != "v8-obb"]  # It lists no boxes, and has its own test.
# These are refused without their flags, since their families take several kinds of input.
NEED_FLAGS = [
    "mmdeploy-dets-labels",
    "ppyoloe-plus-unit-input",
    "yolo-nas-boxes-scores",
    "yolov5-lite-e",
    "yolox-legacy",
]
REFUSALS = {"v5-raw-rows": "18 widths and heights.*--anchors"}
V5_ANCHORS = "10,13,16,30,33,23,30,61,128,128,59,119,128,128,156,198,373,326"


def case_of(data, name):
    folder = data / "heads" / name
    case = json.loads((folder / "case.json").read_text())
    picture = folder / case["picture"]
    case["arguments"] = ["-m", folder / case["model"], "--conf", case["conf"]]
    case["arguments"].append(picture if picture.exists() else data / case["picture"])
    return case


def assert_boxes(line, wanted, conf, score=0.05, overlap=0.9):
    found, wanted = rows_of(line["detections"]), rows_of(wanted)
    assert unmatched(wanted, found, conf + score, score, overlap) == []
    assert unmatched(found, wanted, conf + score, score, overlap) == []
    assert found


def refusal(*arguments):
    command = [str(part) for part in (BUILD / "besra", "detect", *arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode in (1, 2)
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_a_case_with_its_flags(data, device, name):
    case = case_of(data, name)
    # The trained models' references differ from Besra in how they resize.
    conf = case["conf"] - 0.05 * ("preprocess" in case)
    (line,) = detect(*case["arguments"], *case["flags"], "--conf", conf, "--device", device)
    assert_boxes(line, case["detections"], case["conf"])


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_a_case_without_its_flags(data, name):
    case = case_of(data, name)
    if name in NEED_FLAGS:
        assert "--anchors" in refusal(*case["arguments"]) or "--std" in refusal(*case["arguments"])
        return
    (line,) = detect(*case["arguments"], "--conf", case["conf"] - 0.05 * ("preprocess" in case))
    assert_boxes(line, case["detections"], case["conf"], overlap=0.85)


@pytest.mark.parametrize("name", [name for name in CASES if name not in REFUSALS])
def test_the_second_picture_of_a_batch_gets_the_same_boxes(data, device, name):
    case = case_of(data, name)
    *arguments, picture = case["arguments"]
    arguments += [*case["flags"], "--conf", case["conf"] - 0.05, "--device", device]
    (alone,) = detect(*arguments, picture)
    _, second = detect(*arguments, "--batch", 2, data / "images" / "person.jpg", picture)
    assert_boxes(second, alone["detections"], case["conf"] - 0.05, 0.005, 0.99)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_says_what_is_missing(data, name):
    case = case_of(data, name)
    with pytest.raises(ValueError, match=REFUSALS[name]):
        raise ValueError(refusal(*case["arguments"], *case["flags"]))


def test_an_angle_beside_an_upright_decode(data, device):
    """Its network finds the same squares as another case's, and gives them an eighth of a turn."""
    (line,) = detect(*case_of(data, "v8-obb")["arguments"], "--device", device)
    boxes = np.array([one["obb"] for one in line["detections"]])
    squares = np.array([one["box"] for one in case_of(data, "v8-rockchip-levels")["detections"]])
    centres = (squares[:, :2] + squares[:, 2:]) / 2
    np.testing.assert_allclose(sorted(boxes[:, :2].tolist()), sorted(centres.tolist()), atol=1)
    np.testing.assert_allclose(boxes[:, 4], np.pi / 4, atol=0.01)


def test_the_anchors_that_a_refusal_asks_for_give_the_boxes(data):
    decoded = case_of(data, "pytorch-yolov4-boxes-confs")
    (line,) = detect(*case_of(data, "v5-raw-rows")["arguments"], "--anchors", V5_ANCHORS)
    assert_boxes(line, decoded["detections"], 0.25)


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("v5-face", ["--anchors", V5_ANCHORS], "leave out --anchors"),
        ("darknet-pytorch-header", ["--anchors", V5_ANCHORS], "describes its own head"),
        ("scrfd", ["--variances", "0.1,0.1,0.2,0.2"], "leave out --variances"),
        ("deepstream-v8-rows", ["--head", "yolov5"], "not those of a yolov5 head, but of a yolov8"),
        ("deepstream-v8-rows", ["--head", "yolox"], "not those of a yolox head"),
        ("yolo-nas-boxes-scores", ["--head", "ssd"], "not those of a ssd head"),
        ("yolox-legacy", ["--head", "yolov8"], "not those of a yolov8 head, but of a yolox"),
        ("darknet-pytorch-header", ["--head", "yolov8"], "describes its own head"),
    ],
)
def test_an_option_against_the_evidence_is_an_error(data, name, options, message):
    assert message in refusal(*case_of(data, name)["arguments"], *options)


@pytest.mark.parametrize(
    "name, columns",
    [
        ("deepstream-v8-rows", "0 left, 1 top, 2 right, 3 bottom, 4 best score, 5 class index"),
        ("v5-face", "3 height, 4 objectness, 5-14 keypoint, 15 class score"),
        ("v8-rockchip-levels", '"box16" 1x64x16x16: 0-63 box offset'),
        ("ppyoloe-plus-unit-input", "0 class index, 1 class score, 2 left"),
        ("retinaface", "0 background, 1 class score"),
        ("v9-two-branches", '"output0" 1x7x1344: not read'),
    ],
)
def test_inspect_names_the_columns(data, name, columns):
    case = case_of(data, name)
    assert columns in besra("inspect", *case["arguments"][:2], *case["flags"]).stdout


@pytest.mark.parametrize(
    "name", ["edgeai-rows-with-nms", "mmdeploy-dets-labels", "ppyoloe-plus-unit-input"]
)
def test_the_thresholds_reach_an_exported_nms(data, device, name):
    case = case_of(data, name)
    arguments = [*case["arguments"], *case["flags"], "--device", device]
    (loose,) = detect(*arguments, "--iou", 0.95)
    assert len(loose["detections"]) > len(case["detections"])
    (low,) = detect(*arguments, "--conf", 1e-8)
    assert min(one["score"] for one in low["detections"]) < 0.25
    assert "on the CPU" not in besra("inspect", *case["arguments"][:2], *case["flags"]).stdout


@pytest.mark.parametrize(
    "name, count",
    [("blazeface-tf2onnx", 6), ("retinaface", 5), ("scrfd", 5), ("hyperlpr-plate", 4)],
)
def test_landmarks_lie_in_their_boxes(data, device, name, count):
    case = case_of(data, name)
    (line,) = detect(*case["arguments"], *case["flags"], "--conf", 0.7, "--device", device)
    assert line["detections"]
    for one in line["detections"]:
        x1, y1, x2, y2 = one["box"]
        margin = (x2 - x1) / 10
        xs, ys, scores = zip(*one["keypoints"])
        assert scores == (1,) * count
        assert x1 - margin < min(xs) and max(xs) < x2 + margin and max(xs) - min(xs) > 2 * margin
        assert y1 - margin < min(ys) and max(ys) < y2 + margin
