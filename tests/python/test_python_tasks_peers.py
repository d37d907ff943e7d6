"""Every task's outputs, as supervision, pycocotools, Ultralytics and PyTorch read them."""

import json

import besra
import numpy as np
import pytest
import supervision
import torch
from numpy.testing import assert_allclose, assert_array_equal
from pycocotools import mask as coco_masks
from support.binding import made_result
from support.frame_tasks import BANDS, CLASS_MAP, OPTIONS, write_frame_model
from support.program import detect
from support.references import mask_iou, unpacked
from ultralytics.data.utils import polygon2mask, verify_image_label
from ultralytics.utils.ops import xywhr2xyxyxyxy

GREY = np.full((37, 70, 3), 128, "u1")


@pytest.fixture
def result(spotter):
    return made_result(spotter, GREY, [[1, 2, 30, 20], [40, 5, 60, 30], [0, 0, 70, 37]], [0, 2, 1])


def test_masks_are_encoded_as_pycocotools_does(result):
    dense = np.random.default_rng(0).random((3, 37, 70)) < np.array([0, 0.5, 1])[:, None, None]
    result.masks = besra.Masks.from_array(dense)
    theirs = coco_masks.encode(np.asfortranarray(dense.transpose(1, 2, 0), "u1"))
    expected = [one | {"counts": one["counts"].decode()} for one in theirs]
    assert [one["mask"] for one in result.to_dict()["detections"]] == expected
    assert_array_equal(torch.from_dlpack(result.masks), dense)
    assert_array_equal(result.to_supervision().mask, dense)


def test_supervision_takes_each_field_of_a_detection(result):
    result.track_ids = np.array([4, 0, 9])
    result.oriented_boxes = np.float32([[9, 8, 7, 3, 0.4], [50, 20, 9, 20, -1], [1, 2, 3, 4, 2]])
    result.keypoints = np.arange(18, dtype="f4").reshape(3, 2, 3)
    found = result.to_supervision()
    assert found.tracker_id.tolist() == [4, -1, 9]
    assert_allclose(found.data["xyxyxyxy"], xywhr2xyxyxyxy(result.oriented_boxes), atol=1e-5)
    assert (supervision.OrientedBoxAnnotator().annotate(GREY.copy(), found) != GREY).any()
    points = result.to_supervision(keypoints=True)
    assert_array_equal(points.xy, result.keypoints[..., :2])
    assert points.class_id.tolist() == [0, 2, 1]
    assert len(result[:0].to_supervision()) == len(result[:0].to_supervision(keypoints=True)) == 0


def test_supervision_takes_the_results_of_a_frame(tmp_path, device):
    def converted(task):
        model = write_frame_model(tmp_path, task)
        return besra.Detector(model, task=task, device=device, **OPTIONS)(BANDS).to_supervision()

    assert converted("classify").get_top_k(2)[0].tolist() == [2, 1]
    regions = converted("semantic")
    assert_array_equal(regions.mask, regions.class_id[:, None, None] == CLASS_MAP)
    assert len(regions) == 3
    assert_array_equal(converted("matte").mask, [CLASS_MAP == 1])
    with pytest.raises(besra.ArgumentError, match="no class for a depth map"):
        converted("depth")


@pytest.mark.parametrize("name", ["yolov8n-seg-int8", "yolo11n-pose-w8", "yolo26n-obb-w8"])
def test_ultralytics_loads_the_label_files(data, tmp_path, device, name):
    reference = json.loads((data / "tasks" / f"{name}.expected.json").read_text())
    # A copy, since the loader may rewrite a picture.
    photo = tmp_path / "a.jpg"
    photo.write_bytes((data / reference["results"][0]["image"]).read_bytes())
    model = unpacked(data, reference, tmp_path)
    (line,) = detect("-m", model, photo, "--device", device, "--save-labels", tmp_path)
    is_pose = reference["task"] == "pose"
    arguments = str(photo), str(tmp_path / "a.txt"), "", is_pose, 80, 17, 3, False
    _, labels, size, outlines, keypoints, *_, message = verify_image_label(arguments)
    assert not message and labels[:, 0].tolist() == [one["class_id"] for one in line["detections"]]
    assert keypoints.shape[1:] == (17, 3) if is_pose else len(outlines) == len(labels)
    if reference["task"] == "segment":
        filled = polygon2mask(size, [(outlines[0] * size[::-1]).ravel()])
        assert mask_iou(filled > 0, coco_masks.decode(line["detections"][0]["mask"]) > 0) > 0.9
