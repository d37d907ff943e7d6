"""Masks, keypoints, angles and 3D boxes of heads that are cut before their decode, each on a toy
network, against a decode written here."""

import math

import numpy as np
import pytest
import torch
from networks import export
from support.engine import Engine, Model
from support.graphs import with_metadata
from support.library import BesraError
from support.references import field, mask_iou, masks_of
from support.toy_heads import (
    CLASSES,
    HEIGHT,
    PIXELS,
    UNIT,
    WIDTH,
    Toy,
    best_class,
    cells,
    check,
    corners,
    rows,
)
from torch import nn
from torch.nn import functional

STRIDES, PROTOTYPES = (8, 16, 32), 8
ANCHORS = torch.arange(20.0, 56.0, 2).view(3, 3, 2)
ROW_CELLS = torch.cat([cells(stride) for stride in STRIDES])
ROW_STRIDES = torch.cat([torch.full((len(cells(stride)), 1), stride) for stride in STRIDES])


class WithPrototypes(nn.Module):
    def __init__(self, toy):
        super().__init__()
        self.toy, self.conv = toy, nn.Conv2d(3, PROTOTYPES, 4, 4).requires_grad_(False)

    def prototypes(self, x):
        return functional.silu(8 * self.conv(x - 0.5))

    def forward(self, x):
        return *self.toy(x), self.prototypes(x)


def flat(levels):
    return [one for level in levels for one in level]


def columns(network):
    """The boxes, the classes and the extras of all levels."""
    return [torch.cat([rows(m)[0] for m in maps]) for maps in zip(*network.maps(UNIT))]


def distances(raw):
    bins = raw.shape[1] // 4
    return raw if bins == 1 else raw.view(-1, 4, bins).softmax(2) @ torch.arange(float(bins))


def upright_boxes(raw):
    near, far = distances(raw).chunk(2, 1)
    return torch.cat([ROW_CELLS + 0.5 - near, ROW_CELLS + 0.5 + far], 1) * ROW_STRIDES


def assert_masks(engine, found, coefficients, prototypes):
    logits = torch.einsum("nc,chw->nhw", coefficients[found["index"].tolist()], prototypes[0])
    wanted = functional.interpolate(logits[None], (HEIGHT, WIDTH), mode="bilinear")[0].numpy() > 0
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    for mask, (x1, y1, x2, y2) in zip(wanted, found["box"]):
        mask &= (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
    assert wanted.any() and mask_iou(masks_of(engine, HEIGHT, WIDTH), wanted) > 0.98


def test_yolov8_masks(device, tmp_path):
    network = WithPrototypes(Toy((64, CLASSES, PROTOTYPES), STRIDES, flat))
    boxes, classes, coefficients = columns(network.toy)
    path = export(network, UNIT, tmp_path / "m.onnx")
    wanted = upright_boxes(boxes), best_class(classes.sigmoid())
    engine, found = check(device, path, "yolov8", *wanted, 0.7)
    assert_masks(engine, found, coefficients, network.prototypes(UNIT))
    assert b"0-7 mask coefficient" in engine.model.info.head_columns
    assert b"0-7 mask prototype" in engine.model.info.head_columns


def test_as_many_classes_as_coefficients_are_not_told_apart(tmp_path):
    network = WithPrototypes(Toy((64, PROTOTYPES, PROTOTYPES), STRIDES, flat))
    path = export(network, UNIT, tmp_path / "m.onnx")
    assert b"`head=yolov8`" in Model(path).info.head_problem
    assert Model(path, head="yolov8").info.class_count == PROTOTYPES


def yolov5_levels(maps):
    return [m.view(1, 3, -1, *m.shape[2:]).permute(0, 1, 3, 4, 2) for m in maps]


def yolov5_rows(maps):
    decoded = []
    for stride, anchors, level in zip(STRIDES, ANCHORS, yolov5_levels(maps)):
        xy, wh, scores, masks = level.flatten(2, 3).split([2, 2, CLASSES + 1, PROTOTYPES], 3)
        centres = (2 * xy.sigmoid() - 0.5 + cells(stride)) * stride
        sizes = (2 * wh.sigmoid()) ** 2 * anchors[:, None]
        decoded.append(torch.cat([centres, sizes, scores.sigmoid(), masks], 3).flatten(1, 2))
    return [torch.cat(decoded, 1)]


@pytest.mark.parametrize("finish", [yolov5_rows, yolov5_levels])
def test_yolov5_masks(device, tmp_path, finish):
    network = WithPrototypes(Toy(3 * (5 + CLASSES + PROTOTYPES), STRIDES, finish))
    table = yolov5_rows(network.toy.maps(UNIT))[0][0]
    centres, sizes, objectness, classes, coefficients = table.split(
        [2, 2, 1, CLASSES, PROTOTYPES], 1
    )
    options = {"anchors": ANCHORS.numpy(), "anchor_count": 9} if finish is yolov5_levels else {}
    path = export(network, UNIT, tmp_path / "m.onnx")
    wanted = corners(centres, sizes), best_class(objectness * classes)
    engine, found = check(device, path, "yolov5", *wanted, 0.45, **options)
    assert_masks(engine, found, coefficients, network.prototypes(UNIT))


def yolov8_points(raw, width):
    points = raw.view(len(raw), -1, width)
    places = (2 * points[..., :2] + ROW_CELLS[:, None]) * ROW_STRIDES[:, None]
    return torch.cat([places, points[..., 2:].sigmoid()], 2)


def yolo26_points(raw, width):
    points = raw.view(len(raw), -1, width)
    places = (points[..., :2] + ROW_CELLS[:, None] + 0.5) * ROW_STRIDES[:, None]
    return torch.cat([places, points[..., 2:].sigmoid()], 2)


def as_rockchip(decode):
    """A map for each level, and the extras of all levels in one output."""

    def finish(levels):
        extras = torch.cat([rows(level[2])[0] for level in levels])
        return *(torch.cat(level[:2], 1) for level in levels), decode(extras).movedim(0, -1)[None]

    return finish


@pytest.mark.parametrize(
    "bins, shape, finish, decode, metadata",
    [
        (16, (5, 3), flat, yolov8_points, {}),
        (16, (6, 2), flat, yolov8_points, {"kpt_shape": "[6, 2]"}),
        (1, (5, 3), flat, yolo26_points, {"task": "pose"}),
        (16, (4, 3), as_rockchip(lambda raw: yolov8_points(raw, 3)), yolov8_points, {}),
    ],
    ids=["yolov8", "unscored", "yolo26", "rockchip"],
)
def test_keypoints(device, tmp_path, bins, shape, finish, decode, metadata):
    network = Toy((4 * bins, 1, math.prod(shape)), STRIDES, finish)
    for convs in network.levels:
        convs[0].bias += 2
    boxes, classes, raw = columns(network)
    path = with_metadata(export(network, UNIT, tmp_path / "m.onnx"), **metadata)
    engine, found = check(device, path, "yolov8", upright_boxes(boxes), classes.sigmoid(), 0.7)
    wanted = decode(raw, shape[1])[found["index"].tolist()]
    np.testing.assert_allclose(field(engine, "KEYPOINTS")[..., : shape[1]], wanted, atol=0.3)


def test_twelve_raw_numbers_do_not_show_their_keypoints(tmp_path):
    path = export(Toy((64, 1, 12), STRIDES, flat), UNIT, tmp_path / "m.onnx")
    assert b"`head=yolov8`" in Model(path).info.head_problem


@pytest.mark.parametrize("finish", [flat, as_rockchip(torch.sigmoid)], ids=["levels", "rockchip"])
def test_oriented_boxes(device, tmp_path, finish):
    network = Toy((64, CLASSES, 1), STRIDES, finish)
    boxes, classes, raw = columns(network)
    near, far = distances(boxes).chunk(2, 1)
    angles = (raw.sigmoid() - 0.25) * math.pi
    offsets = torch.view_as_complex((far - near) / 2) * torch.exp(1j * angles[:, 0])
    centres = ROW_CELLS + 0.5 + torch.view_as_real(offsets)
    wanted = torch.cat([centres * ROW_STRIDES, (near + far) * ROW_STRIDES, angles], 1)
    path = export(network, UNIT, tmp_path / "m.onnx")
    assert not Model(path).info.head
    engine = Engine(Model(path, task="obb"), device, precision="PRECISION_FP32")
    (found,) = engine.detect(PIXELS)
    order = found["index"].tolist()
    assert len(order) > 3
    np.testing.assert_allclose(found["score"], classes.sigmoid().amax(1)[order], atol=1e-3)
    np.testing.assert_allclose(field(engine, "ORIENTED_BOXES"), wanted[order], atol=0.05)


def test_yolo26s_raw_angle_is_refused(tmp_path):
    path = export(Toy((4, CLASSES, 1), STRIDES, flat), UNIT, tmp_path / "m.onnx")
    with pytest.raises(BesraError, match="export it with its decode"):
        Model(path, task="obb", head="yolov8")


CAMERA = np.float32([[700, 0, 90, 45], [0, 720, 60, -0.3], [0, 0, 1, 0.005]])
SOLID_MAPS = {"hm": 3, "dep": 1, "rot": 8, "dim": 3, "wh": 2, "reg": 2}


def solid_boxes(maps):
    """As CenterNet's ddd_post_process."""
    u, v = (4 * (cells(4) + maps["reg"])).T
    depth, turns = 1 / maps["dep"][:, 0].sigmoid() - 1, maps["rot"].T
    alpha = torch.where(
        turns[1] > turns[5],
        turns[2].atan2(turns[3]) - math.pi / 2,
        turns[6].atan2(turns[7]) + math.pi / 2,
    )
    z = depth - CAMERA[2, 3]
    x = (u * depth - CAMERA[0, 3] - CAMERA[0, 2] * z) / CAMERA[0, 0]
    y = (v * depth - CAMERA[1, 3] - CAMERA[1, 2] * z) / CAMERA[1, 1] + maps["dim"][:, 0] / 2
    yaw = alpha + (u - CAMERA[0, 2]).atan2(torch.tensor(CAMERA[0, 0]))
    return torch.column_stack([maps["dim"], x, y, z, yaw])


@pytest.mark.parametrize(
    "names", [list(SOLID_MAPS), list(SOLID_MAPS)[::-1]], ids=["own", "reversed"]
)
def test_centernet_3d(device, tmp_path, names):
    network = Toy([SOLID_MAPS[name] for name in names], [4], flat)
    network.levels[0][names.index("wh")].bias += 6
    path = export(network, UNIT, tmp_path / "m.onnx", output_names=names)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    planes = dict(zip(names, network((UNIT.flip(1) - mean) / std)))
    maps = {name: rows(plane)[0] for name, plane in planes.items()}
    peaks = planes["hm"] == functional.max_pool2d(planes["hm"], 3, 1, 1)
    scores = rows(planes["hm"].sigmoid() * peaks)[0]
    boxes = corners(4 * (cells(4) + maps["reg"]), 4 * maps["wh"])
    engine, found = check(device, path, "centernet-3d", boxes, scores, 1, camera=CAMERA)
    ours, wanted = field(engine, "BOXES_3D"), solid_boxes(maps)[found["index"].tolist()].numpy()
    np.testing.assert_allclose(ours[:, :6], wanted[:, :6], rtol=0.02, atol=0.02)
    assert np.median(np.abs(np.exp(1j * ours[:, 6]) - np.exp(1j * wanted[:, 6]))) < 0.01
