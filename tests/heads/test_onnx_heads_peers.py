"""The heads that no sample model has, each on a toy network, against a decode written here."""

import numpy as np
import onnx
import pytest
import torch
import torchvision
from networks import export
from support.engine import Engine, Model
from support.graphs import node, noise, save_graph
from support.library import BesraError
from support.pictures import after_nms, assert_same_boxes, picture
from torch import nn

HEIGHT, WIDTH, CLASSES = 128, 192, 5
PIXELS, UNIT = picture(HEIGHT, WIDTH)
IMAGENET = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(UNIT)
ANCHORS = torch.arange(10.0, 46.0, 2).view(3, 3, 2)


class Toy(nn.Module):
    """A map of so many fields for each stride, which `finish` turns into the outputs."""

    def __init__(self, fields, strides, finish, gain=4):
        super().__init__()
        torch.manual_seed(0)
        self.strides, self.finish = strides, finish
        self.convs = nn.ModuleList(nn.Conv2d(3, fields, 3, padding=1) for _ in strides)
        for conv in self.convs:
            conv.weight.data -= conv.weight.data.mean((2, 3), keepdim=True)
            conv.weight.data *= gain
        self.requires_grad_(False)

    def maps(self, x):
        return [conv(nn.functional.avg_pool2d(x, s)) for conv, s in zip(self.convs, self.strides)]

    def forward(self, x):
        return self.finish(self.maps(x))


def rows(x):
    return x.flatten(2).transpose(1, 2)


def cells(stride):
    return torch.cartesian_prod(torch.arange(HEIGHT // stride), torch.arange(WIDTH // stride)).flip(
        1
    )


def best_class(scores):
    return scores * (scores == scores.amax(1, keepdim=True))


def check(device, path, kind, boxes, scores, iou, **options):
    model = Model(path, **options)
    assert model.info.head.decode().startswith(kind)
    threshold = float(scores.flatten().topk(60).values[-1])
    (found,) = Engine(model, device).set(score_threshold=threshold).detect(PIXELS)
    assert_same_boxes(found, after_nms(boxes, scores, threshold, iou, (HEIGHT, WIDTH)))


def from_bins(network, x, shift):
    boxes, scores = [], []
    for stride, level in zip(network.strides, network.maps(x)):
        classes, bins = rows(level)[0].split([CLASSES, 32], 1)
        sides, points = bins.reshape(-1, 4, 8).softmax(2) @ torch.arange(8.0), cells(stride) + shift
        boxes.append(stride * torch.cat([points - sides[:, :2], points + sides[:, 2:]], 1))
        scores.append(classes.sigmoid())
    return torch.cat(boxes), best_class(torch.cat(scores))


def test_picodet(device, tmp_path):
    def finish(maps):
        return [rows(m[:, :CLASSES].sigmoid()) for m in maps] + [rows(m[:, CLASSES:]) for m in maps]

    network = Toy(CLASSES + 32, (8, 16, 32, 64), finish, 1)
    path = export(network, UNIT, tmp_path / "m.onnx")
    check(device, path, "picodet", *from_bins(network, IMAGENET, 0.5), 0.6)


def test_nanodet_plus(device, tmp_path):
    def finish(maps):
        joined = [torch.cat([m[:, :CLASSES].sigmoid(), m[:, CLASSES:]], 1) for m in maps]
        return torch.cat([m.flatten(2) for m in joined], 2).transpose(1, 2)

    network = Toy(CLASSES + 32, (8, 16, 32, 64), finish, 1)
    path = export(network, UNIT, tmp_path / "m.onnx")
    check(device, path, "nanodet-plus", *from_bins(network, IMAGENET.flip(1), 0), 0.6)


def v7_levels(maps):
    return [m.view(1, 3, CLASSES + 5, *m.shape[2:]).permute(0, 1, 3, 4, 2) for m in maps]


def v7_rows(maps):
    decoded = []
    for stride, anchors, level in zip((8, 16, 32), ANCHORS, v7_levels(maps)):
        xy, wh, rest = level.sigmoid().flatten(2, 3).split([2, 2, CLASSES + 1], 3)
        fields = [(2 * xy - 0.5 + cells(stride)) * stride, 4 * wh**2 * anchors[:, None], rest]
        decoded.append(torch.cat(fields, 3).flatten(1, 2))
    return torch.cat(decoded, 1)


def v7_candidates(maps):
    table = v7_rows(maps)[0]
    corners = torchvision.ops.box_convert(table[:, :4], "cxcywh", "xyxy")
    return corners, table[:, 4:5] * table[:, 5:]


def v7(finish, folder):
    network = Toy(3 * (CLASSES + 5), (8, 16, 32), finish)
    boxes, scores = v7_candidates(network.maps(UNIT))
    return export(network, UNIT, folder / "m.onnx"), boxes, best_class(scores)


def test_yolov7_decoded(device, tmp_path):
    path, boxes, scores = v7(v7_rows, tmp_path)
    check(device, path, "yolov5", boxes, scores, 0.45)


def test_yolov7_without_its_anchors(device, tmp_path):
    path, boxes, scores = v7(v7_levels, tmp_path)
    with pytest.raises(BesraError, match="18 widths and heights.*--anchors"):
        Engine(Model(path)).detect(PIXELS)
    check(device, path, "yolov5", boxes, scores, 0.45, anchors=ANCHORS.numpy(), anchor_count=9)


@pytest.mark.parametrize("head", ["yolov7-nms", "yolo-end2end", "picodet-nms"])
def test_nms_inside(device, tmp_path, head):
    def finish(maps):
        boxes, scores = v7_candidates(maps)
        best, classes = scores.max(1, keepdim=True)
        kept = torchvision.ops.nms(boxes + 1000 * classes, best[:, 0], 0.45)
        columns = {
            "yolov7-nms": [0 * best, boxes, classes.float(), best],
            "yolo-end2end": [boxes, best, classes.float()],
            "picodet-nms": [classes.float(), best, boxes],
        }
        table = torch.cat(columns[head], 1)[kept]
        return table[None] if head == "yolo-end2end" else table

    path, boxes, scores = v7(finish, tmp_path)
    unit = {"head": head, "mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}
    check(device, path, head, boxes, scores, 0.45, **(unit if head == "picodet-nms" else {}))


def test_decoded_ssd(device, tmp_path):
    def finish(maps):
        offsets, logits = rows(maps[0]).split([4, CLASSES + 1], 2)
        centres = (cells(16) + 0.5) * 16 / torch.tensor([WIDTH, HEIGHT]) + 0.02 * offsets[..., :2]
        reach = 0.1 * (0.2 * offsets[..., 2:]).exp()
        return logits.softmax(2), torch.cat([centres - reach, centres + reach], 2)

    network = Toy(5 + CLASSES, (16,), finish)
    (scores,), (boxes,) = network(2 * UNIT - 1)
    path, pixels = export(network, UNIT, tmp_path / "m.onnx"), torch.tensor([WIDTH, HEIGHT] * 2)
    check(device, path, "ssd", boxes * pixels, best_class(scores[:, 1:]), 0.45)


def test_an_ambiguous_head_names_the_candidates(tmp_path):
    path = export(Toy(10, (16,), lambda maps: rows(maps[0])), UNIT, tmp_path / "yolov8n.onnx")
    with pytest.raises(BesraError, match=r"96.*10.*may be a yolov5.*--head"):
        Engine(Model(path)).detect(PIXELS)
    assert Model(path, head="yolov5").info.class_count == 5
    with pytest.raises(BesraError, match="not those of a centernet head"):
        Engine(Model(path, head="centernet")).detect(PIXELS)
    with pytest.raises(BesraError, match="expected one of yolov5, yolov8"):
        Model(path, head="yolo")


def test_external_data_is_not_taken_for_class_names(tmp_path):
    path, *_ = v7(v7_rows, tmp_path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.onnx.data")
    assert (tmp_path / "m.onnx.data").exists()
    assert Model(path).info.warnings is None


def test_names_come_from_the_metadata(tmp_path):
    path, *_ = v7(v7_rows, tmp_path)
    model = onnx.load(path)
    names = {0: "cat", 1: "dog's bowl", 2: "a, b: c", 3: "café", 4: "e"}
    onnx.helper.set_model_props(model, {"names": str(names)})
    onnx.save(model, path)
    assert Model(path).class_names() == list(names.values())


@pytest.mark.parametrize("dtype, scale", [("f4", 1), ("f4", 255), ("u1", 255)])
def test_an_input_with_channels_last_and_its_own_scaling(device, tmp_path, dtype, scale):
    path, boxes, scores = v7(v7_rows, tmp_path)
    model = onnx.load(path)
    first = model.graph.input.pop().name
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("last", kind, (1, HEIGHT, WIDTH, 3))
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(scale, "f4"), "scale"))
    steps = [
        node("Cast", "last", "real", to=1),
        node("Div", "real scale", "unit"),
        node("Transpose", "unit", first, perm=[0, 3, 1, 2]),
    ]
    for step in reversed(steps):
        model.graph.node.insert(0, step)
    onnx.save(model, path)
    check(device, path, "yolov5", boxes, scores, 0.45)


@pytest.mark.parametrize("is_new", [0, 1])
def test_yolo_layer(device, tmp_path, is_new):
    weights, anchors = noise(30, 3, 16, 16) / 12, ANCHORS[0]
    attributes = {
        "yoloWidth": WIDTH // 16,
        "yoloHeight": HEIGHT // 16,
        "inputMultiplier": 16,
        "numClasses": CLASSES,
        "numAnchors": 3,
        "anchors": anchors.flatten().tolist(),
        "scaleXY": 1.2,
        "newCoords": is_new,
    }
    nodes = [
        node("Conv", "x w", "raw", strides=[16, 16]),
        node("Sigmoid" if is_new else "Identity", "raw", "map"),
        node("YoloLayer_TRT", "map", "rows", **attributes),
    ]
    path = save_graph(tmp_path, nodes, {"x": UNIT.numpy()}, "rows", {"w": weights})
    raw = v7_levels([nn.functional.conv2d(UNIT, torch.tensor(weights), stride=16)])[0][0]
    raw = raw.flatten(1, 2)
    unit = raw.sigmoid()
    centres = 16 * (1.2 * unit[..., :2] - 0.1 + cells(16))
    sizes = anchors[:, None] * (4 * unit[..., 2:4] ** 2 if is_new else raw[..., 2:4].exp())
    best, classes = unit[..., 5:].max(2, keepdim=True)
    boxes = torch.cat([centres - sizes / 2, sizes], 2)
    table = torch.cat([boxes / torch.tensor([WIDTH, HEIGHT] * 2), unit[..., 4:5], classes, best], 2)
    (found,) = Engine(Model(path), device, precision="PRECISION_FP32").run(UNIT)
    np.testing.assert_allclose(found.ravel(), table.ravel(), 1e-3, 1e-4)
    corners = torchvision.ops.box_convert(boxes.flatten(0, 1), "xywh", "xyxy")
    scores = best_class((unit[..., 4:5] * unit[..., 5:]).flatten(0, 1))
    check(device, path, "yolo-layer", corners, scores, 0.5)
