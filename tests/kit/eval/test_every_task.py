"""compare, calibrate and bench, for each task."""

import json

import numpy as np
import pytest
from PIL import Image
from support.places import besra
from support.program import detect
from support.references import decoded_rle, mask_iou
from support.task_models import PIXELS, TASKS, write_smooth_pictures, write_task_model

EVERY_TASK = [*TASKS, "depth", "matte"]


def read_map(line):
    path = line["map"]
    return np.load(path) if path.endswith(".npy") else np.float64(Image.open(path))


def differences(task, tested, reference):
    """What compare should say of one picture, from what detect gives on each side."""
    if task == "classify":
        a, b = (
            [x["score"] for x in sorted(side["classes"], key=str)] for side in (tested, reference)
        )
        agreement = np.minimum(a, b).sum() / np.maximum(a, b).sum()
        return {"max_score_difference": abs(np.subtract(a, b)).max(), "agreement": agreement}
    if "map" in tested:
        a, b = read_map(tested), read_map(reference)
        if task == "semantic":
            ious = [
                mask_iou(a == i, b == i) for i in range(3) if ((a == i) | (b == i)).mean() > 0.01
            ]
            return {"same_class": (a == b).mean(), "agreement": np.mean(ious)}
        if task == "matte":
            agreement = np.minimum(a, b).sum() / np.maximum(a, b).sum()
            return {"max_map_difference": abs(a - b).max() / 255, "agreement": agreement}
        agreement = 1 / (1 + abs(a - b).sum() / abs(b - b.mean()).sum())
        return {"max_map_difference": abs(a - b).max(), "agreement": agreement}
    pairs = [
        (a, b)
        for a in tested["detections"]
        for b in reference["detections"]
        if a["class_id"] == b["class_id"] and abs(np.subtract(a["box"], b["box"])).max() < 5
    ]
    if task == "segment":
        return {
            "min_mask_iou": min(mask_iou(*(decoded_rle(x["mask"]) for x in pair)) for pair in pairs)
        }
    distances = [
        np.linalg.norm(np.subtract(a["keypoints"], b["keypoints"]), axis=1) for a, b in pairs
    ]
    return {"max_keypoint_distance": np.max(distances)}


@pytest.mark.parametrize("task", ["segment", "pose", "classify", "semantic", "depth", "matte"])
def test_compare_measures_each_tasks_results(tmp_path, task):
    picture = write_smooth_pictures(tmp_path / "in", 1)
    models = [write_task_model(tmp_path, task, gain) for gain in (1.2, 1)]
    common = picture, "--device", "cpu", "--task", task, *PIXELS
    lines = []
    for model in models:
        maps = ["--save-maps", tmp_path / model.stem] if task in EVERY_TASK[-3:] else []
        lines += detect("-m", model, *common, *maps)
    command = "compare", "-m", models[0], "--reference-model", models[1], *common
    found, expected = json.loads(besra(*command, "--json").stdout), differences(task, *lines)
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    assert 0.5 < found["agreement"] < 0.999
    assert f"{found['agreement']:.6g}" in besra(*command).stdout


def test_compare_needs_one_task(tmp_path):
    models = [write_task_model(tmp_path, task) for task in ("classify", "detect")]
    command = "compare", "-m", models[0], "--reference-model", models[1]
    said = besra(*command, write_smooth_pictures(tmp_path / "in", 1), expect=1).stderr
    assert "task is classify, and the reference's is detect" in said


@pytest.mark.parametrize("task", EVERY_TASK)
def test_calibrating_and_timing(tmp_path, device, task):
    model = "-m", write_task_model(tmp_path, task), "--task", task, "--device", device, *PIXELS
    pictures = write_smooth_pictures(tmp_path / "in", size=(600, 300))
    command = "calibrate", *model, "--images", pictures, "-o", tmp_path / "scales", "--json"
    calibrated = json.loads(besra(*command, "--agreement", 0.7).stdout)
    assert 0.7 < calibrated["agreement"] < 1 and calibrated["int8_layers"] > 0
    model += "--precision", "int8", "--calibration", tmp_path / "scales"
    compared = json.loads(besra("compare", *model, pictures / "3.jpg", "--json").stdout)
    assert compared["agreement"] >= calibrated["agreement"] - 0.05
    timed = json.loads(besra("bench", *model, "--runs", 2, "--profile", "--json").stdout)
    assert len(timed["layers"]) > 2
