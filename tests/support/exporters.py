"""Ultralytics' models with seeded weights, their exports and their predictions."""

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
import torch
import ultralytics
from torch import nn
from ultralytics.data.augment import LetterBox

from support.boxes import unmatched
from support.pictures import picture

ultralytics.settings.update(sync=False)

SIZE = (128, 160)


def enlarged(pixels, down, across):
    """Resizing undoes this exactly. A new network would magnify a grey level's difference."""
    return pixels.repeat(down, 0).repeat(across, 1)


PICTURES = [picture(*SIZE)[0], picture(101, 160, 1)[0], enlarged(picture(128, 75, 2)[0], 3, 3)]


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
    for branch in getattr(head, "classifier", [])[-1:]:
        nn.init.normal_(branch.weight, 0, 1)
    return model


def exported_yolo(name, folder, monkeypatch, **options):
    monkeypatch.chdir(folder)
    options = {"simplify": False, "imgsz": SIZE[0] if name.endswith("cls") else SIZE} | options
    return folder / seeded_yolo(name).export(format="onnx", **options)


def without_metadata(path):
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path.with_stem("bare"))
    return path.with_stem("bare")


def predicted(model, pixels, **options):
    """Its best few boxes, the threshold that gives those, and the whole result."""
    options = {"imgsz": SIZE, "conf": 0.001, "max_det": 20} | options
    (result,) = model.predict(pixels[..., ::-1].copy(), **options)
    boxes = result.obb if result.boxes is None else result.boxes
    corners = boxes.xyxy.numpy().clip(0, pixels.shape[1::-1] * 2)
    wanted = np.column_stack([boxes.cls, boxes.conf, corners])
    return wanted, float(wanted[-1, 1]) * 0.999, result


def assert_alike(found, wanted):
    above = wanted[:, 1].min() * 1.001
    assert wanted[:, 1].max() > above
    for these, those in ((wanted, found), (found, wanted)):
        left = unmatched(these, those, above, 0.002, 0.98)
        assert not left, left
