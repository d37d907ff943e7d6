"""Other programs read what --save-dataset writes, and find the results in it."""

import os
import tempfile

os.environ.update(
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="0",
    YOLO_VERBOSE="0",
    YOLO_CONFIG_DIR=tempfile.mkdtemp(prefix="ultralytics-"),
)

import numpy as np
import pytest
import supervision as sv
import ultralytics
from pycocotools.coco import COCO
from support.program import detect
from support.references import decoded_rle, mask_iou
from support.task_models import NAMES, TASKS, write_smooth_pictures, write_task_model
from ultralytics.data import utils
from ultralytics.data.dataset import SemanticDataset, YOLODataset

ultralytics.settings.update(sync=False)


@pytest.fixture
def save(tmp_path, device, monkeypatch):
    """Gives the dataset's folder, and each picture's line of jsonl."""
    monkeypatch.setattr(utils, "check_font", lambda name: None)  # It would download one.

    def run(task, form, *words):
        model = "-m", write_task_model(tmp_path, task), "--device", device, *words
        pictures, out = write_smooth_pictures(tmp_path / "in"), tmp_path / "out"
        return out, detect(*model, pictures, "--save-dataset", out, "--dataset-format", form)

    return run


def column(line, key):
    return np.array([one[key] for one in line["detections"]])


@pytest.mark.parametrize("task", TASKS[:4])
def test_ultralytics_reads_objects(save, task):
    out, lines = save(task, "ultralytics")
    data = utils.check_det_dataset(out / "data.yaml", autodownload=False)
    assert list(data["names"].values()) == NAMES
    labels = YOLODataset(data["val"], data=data, task=task, augment=False).labels
    assert len(labels) == len(lines)
    for label, line in zip(labels, lines):
        assert label["cls"].ravel().tolist() == column(line, "class_id").tolist() != []
        size = np.array([line["width"], line["height"]])
        if task != "segment":
            centres = column(line, "box").reshape(-1, 2, 2).mean(1)
            assert label["bboxes"][:, :2] * size == pytest.approx(centres, abs=0.01)
        if task == "pose":
            points = column(line, "keypoints")[..., :2]
            assert label["keypoints"][..., :2] * size == pytest.approx(points, abs=0.01)
        if task in ("segment", "obb"):
            assert len(label["segments"]) == len(line["detections"])


@pytest.mark.parametrize("size", [(128, 33), (128, 40)])
def test_ultralytics_accepts_oriented_boxes_that_pass_the_edge(tmp_path, device, size):
    model = "-m", write_task_model(tmp_path, "obb"), "--device", device
    pictures, out = write_smooth_pictures(tmp_path / "in", size=size), tmp_path / "out"
    lines = detect(*model, pictures, "--save-dataset", out)
    data = utils.check_det_dataset(out / "data.yaml", autodownload=False)
    labels = YOLODataset(data["val"], data=data, task="obb", augment=False).labels
    assert [len(one["cls"]) for one in labels] == [len(line["detections"]) for line in lines]


def test_ultralytics_reads_classes(save):
    out, lines = save("classify", "ultralytics")
    data = utils.check_cls_dataset(out)
    best = {line["classes"][0]["label"].replace("/", "_") for line in lines}
    assert set(data["names"].values()) == best and len(list(data["val"].glob("*/*"))) == len(lines)


def test_ultralytics_reads_class_maps(save):
    out, lines = save("semantic", "ultralytics")
    data = utils.check_det_dataset(out / "data.yaml", autodownload=False)
    dataset = SemanticDataset(data["val"], data=data, task="semantic", augment=False)
    for index, line in enumerate(lines):
        areas = {one["class_id"]: one["pixels"] for one in line["areas"]}
        assert dict(zip(*np.unique(dataset.load_mask(index), return_counts=True))) == areas


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "semantic"])
def test_pycocotools(save, task):
    out, lines = save(task, "coco")
    coco = COCO(*out.glob("annotations/*"))
    for image, line in zip(coco.getImgIds(), lines, strict=True):
        annotations = coco.loadAnns(coco.getAnnIds(image))
        expected = line["areas" if task == "semantic" else "detections"]
        for annotation, one in zip(annotations, expected, strict=True):
            assert coco.cats[annotation["category_id"]]["name"] == one["label"]
            if task == "semantic":
                assert coco.annToMask(annotation).sum() == annotation["area"] == one["pixels"]
                continue
            assert annotation["bbox"][:2] == pytest.approx(one["box"][:2], abs=0.001)
            if task == "segment":
                assert mask_iou(coco.annToMask(annotation) > 0, decoded_rle(one["mask"])) > 0.95
            if task == "pose":
                points = np.reshape(annotation["keypoints"], (-1, 3))
                assert points == pytest.approx(np.array(one["keypoints"]) * [1, 1, 2])


@pytest.mark.parametrize("form", ["ultralytics", "coco", "voc"])
def test_supervision(save, form):
    out, lines = save("detect", form)
    read, paths = {
        "ultralytics": (sv.DetectionDataset.from_yolo, ["images/val", "labels/val", "data.yaml"]),
        "coco": (sv.DetectionDataset.from_coco, ["images/val", "annotations/instances_val.json"]),
        "voc": (sv.DetectionDataset.from_pascal_voc, ["JPEGImages", "Annotations"]),
    }[form]
    dataset = read(*(str(out / path) for path in paths))
    for path, line in zip(sorted(dataset.image_paths), lines, strict=True):
        found = dataset.annotations[path]
        assert [dataset.classes[i] for i in found.class_id] == column(line, "label").tolist()
        # It takes VOC's last pixel for the edge, which is one further on.
        assert found.xyxy == pytest.approx(column(line, "box"), abs=1.5 if form == "voc" else 0.01)
