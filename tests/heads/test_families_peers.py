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
from support.toy_heads import (
    CLASSES,
    HEIGHT,
    IMAGENET,
    PIXELS,
    SIDES,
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

ANCHORS = torch.arange(10.0, 46.0, 2).view(3, 3, 2)
GIVEN_ANCHORS = {"anchors": ANCHORS.numpy(), "anchor_count": 9}
STRIDES = (8, 16, 32)
AS_UNIT = {
    "resize": "RESIZE_STRETCH",
    "channel_order": "CHANNELS_RGB",
    "mean": np.zeros(3, "f4"),
    "std": np.full(3, 255, "f4"),
}


def refusal(path, **options):
    with pytest.raises(BesraError) as raised:
        Engine(Model(path, **options)).detect(PIXELS)
    return str(raised.value)


def assert_keypoints(engine, found, keypoints):
    """`keypoints` has x, y and perhaps a score for each row."""
    ours, wanted = engine.results.keypoints(0), keypoints[found["index"].tolist()].numpy()
    inside = ((wanted[..., :2] > 0) & (wanted[..., :2] < [WIDTH, HEIGHT])).all(-1)
    assert inside.any()
    np.testing.assert_allclose(ours[inside][:, : wanted.shape[-1]], wanted[inside], atol=0.3)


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
    engine, found = check(
        device, path, "nanodet-plus", *from_bins(network, IMAGENET.flip(1), 0), 0.6
    )
    (stretched,) = engine.detect(PIXELS.repeat(3, 1))
    np.testing.assert_allclose(stretched["box"], found["box"] * [3, 1, 3, 1], atol=0.01)


def v7_levels(maps):
    return [m.view(1, 3, -1, *m.shape[2:]).permute(0, 1, 3, 4, 2) for m in maps]


def v7_rows(maps):
    decoded = []
    for stride, anchors, level in zip((8, 16, 32), ANCHORS, v7_levels(maps)):
        xy, wh, rest = level.sigmoid().flatten(2, 3).split([2, 2, level.shape[-1] - 4], 3)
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
    path, boxes, scores = v7(lambda maps: v7_levels(maps)[::-1], tmp_path)
    assert "18 widths and heights" in refusal(path)
    check(device, path, "yolov5", boxes, scores, 0.45, **GIVEN_ANCHORS)


@pytest.mark.parametrize("is_decoded", [True, False])
@pytest.mark.parametrize("factor", [0.02, 1])
def test_an_only_class_counts_unless_yolov7_left_it_untrained(device, tmp_path, is_decoded, factor):
    network = Toy(3 * 6, STRIDES, v7_rows if is_decoded else v7_levels)
    for (conv,) in network.levels:
        conv.weight[5::6] *= factor
    boxes, scores = v7_candidates(network.maps(UNIT))
    if factor < 1:
        scores = v7_rows(network.maps(UNIT))[0, :, 4:5]
    path = export(network, UNIT, tmp_path / "m.onnx")
    check(device, path, "yolov5", boxes, scores, 0.45, **({} if is_decoded else GIVEN_ANCHORS))


def test_whole_maps_may_be_yolov3s_or_yolov5s(device, tmp_path):
    path, boxes, scores = v7(list, tmp_path)
    assert "`head=yolov5` for YOLOv5 or v7, or " in refusal(path)
    assert "`head=yolov3` for YOLOv3" in refusal(path)
    assert "18 widths and heights" in refusal(path, head="yolov5")
    check(device, path, "yolov5", boxes, scores, 0.45, head="yolov5", **GIVEN_ANCHORS)
    levels = v7_levels(Toy(3 * (CLASSES + 5), STRIDES, list).maps(UNIT))
    boxes = []
    for stride, anchors, level in zip(STRIDES, ANCHORS, levels):
        xy, wh = level[0].flatten(1, 2)[..., :4].split(2, 2)
        centres = (xy.sigmoid() + cells(stride)) * stride
        boxes.append(corners(centres, wh.exp() * anchors[:, None]).flatten(0, 1))
    options = {"head": "yolov3", **GIVEN_ANCHORS, **AS_UNIT}
    check(device, path, "yolov3", torch.cat(boxes), scores, 0.45, **options)


def test_deepstreams_yolov5(device, tmp_path):
    def finish(maps):
        table = v7_rows(maps)
        to_corners = torch.tensor(
            [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
        )
        best, classes = table[..., 5:].max(2, keepdim=True)
        return torch.cat([table[..., :4] @ to_corners, best * table[..., 4:5], classes.float()], 2)

    path, boxes, scores = v7(finish, tmp_path)
    check(device, path, "yolov5", boxes, scores, 0.45)


def test_yolov5_face_without_its_decode(device, tmp_path):
    def finish(maps):
        return [m.view(1, 3, 16, *m.shape[2:]).permute(0, 1, 3, 4, 2) for m in maps]

    network = Toy(48, STRIDES, finish)
    boxes, scores, points = [], [], []
    for stride, anchors, level in zip(STRIDES, ANCHORS[:, :, None], network(UNIT)):
        xy, wh, seen, marks, face = level[0].flatten(1, 2).split([2, 2, 1, 10, 1], 2)
        centres = (2 * xy.sigmoid() - 0.5 + cells(stride)) * stride
        boxes.append(corners(centres, 4 * wh.sigmoid() ** 2 * anchors).flatten(0, 1))
        scores.append((seen.sigmoid() * face.sigmoid()).flatten(0, 1))
        marks = marks * anchors.repeat(1, 1, 5) + (cells(stride) * stride).repeat(1, 5)
        points.append(marks.reshape(-1, 5, 2))
    path = export(network, UNIT, tmp_path / "m.onnx")
    assert "`head=yolov5-face` if landmarks" in refusal(path, **GIVEN_ANCHORS)
    options = {"head": "yolov5-face", **GIVEN_ANCHORS}
    read = check(device, path, "yolov5-face", torch.cat(boxes), torch.cat(scores), 0.5, **options)
    assert_keypoints(*read, torch.cat(points))


def from_distances(levels, bins, shift=0.5):
    """Levels that start with a map of distances in strides, and one of logits."""
    boxes, scores = [], []
    for stride, (sides, classes, *_) in zip(STRIDES, levels):
        sides, points = rows(sides)[0], cells(stride) + shift
        if bins > 1:
            sides = sides.reshape(-1, 4, bins).softmax(2) @ torch.arange(float(bins))
        boxes.append(stride * torch.cat([points - sides[:, :2], points + sides[:, 2:]], 1))
        scores.append(rows(classes)[0].sigmoid())
    return torch.cat(boxes), torch.cat(scores)


def test_yolov8_face_without_its_decode(device, tmp_path):
    network = Toy((64, 1, 15), STRIDES, lambda levels: [torch.cat(maps, 1) for maps in levels], 2)
    path, levels = export(network, UNIT, tmp_path / "m.onnx"), network.maps(UNIT)
    points = []
    for stride, (_, _, marks) in zip(STRIDES, levels):
        xy, seen = rows(marks).reshape(-1, 5, 3).split(2, 2)
        points.append(torch.cat([(2 * xy + cells(stride)[:, None]) * stride, seen.sigmoid()], 2))
    read = check(device, path, "yolov8", *from_distances(levels, 16), 0.7)
    assert_keypoints(*read, torch.cat(points))


@pytest.mark.parametrize("bins, kind", [(16, "yolov8"), (17, "ppyoloe")])
def test_rockchips_cut_with_its_sum_of_scores(device, tmp_path, bins, kind):
    def finish(levels):
        return [
            output
            for sides, classes in levels
            for output in (sides, classes.sigmoid(), classes.sigmoid().sum(1, True).clamp(0, 1))
        ]

    network = Toy((4 * bins, CLASSES), STRIDES, finish, 2)
    boxes, scores = from_distances(network.maps(UNIT), bins)
    path = export(network, UNIT, tmp_path / "m.onnx")
    check(device, path, kind, boxes, best_class(scores), 0.7, **AS_UNIT)


@pytest.mark.parametrize("form", ["relu", "exp", "strides"])
def test_rtmdet(device, tmp_path, form):
    def in_strides(levels):
        return [
            (sides.exp() if form == "exp" else sides.relu(), logits) for sides, logits in levels
        ]

    def finish(levels):
        factors = (1, 1, 1) if form == "strides" else STRIDES
        sides = [level[0] * factor for level, factor in zip(in_strides(levels), factors)]
        return [level[1] for level in levels] + sides

    network = Toy((4, CLASSES), STRIDES, finish)
    for convs in network.levels:
        convs[0].bias += 2
    path = export(network, UNIT, tmp_path / "m.onnx")
    boxes, scores = from_distances(in_strides(network.maps(IMAGENET.flip(1))), 1, 0)
    kind = "rtmdet-mmyolo" if form == "strides" else "rtmdet"
    if form == "strides":
        assert "`head=rtmdet-mmyolo` for MMYOLO's" in refusal(path)
    check(device, path, kind, boxes, scores, 0.65, **({"head": kind} if form == "strides" else {}))


class Nms(torch.autograd.Function):
    @staticmethod
    def forward(context, boxes, scores):
        return torch.tensor([[0, 0, i] for i in range(30)])

    @staticmethod
    def symbolic(graph, boxes, scores):
        limits = torch.tensor([200]), torch.tensor([0.4]), torch.tensor([0.05])
        constants = [graph.op("Constant", value_t=limit) for limit in limits]
        return graph.op("NonMaxSuppression", boxes, scores, *constants)


def mmdeploys_nms(boxes, scores):
    scores = scores.transpose(1, 2)
    image, classes, kept = Nms.apply(boxes, scores).unbind(1)
    dets = torch.cat([boxes[image, kept], scores[image, classes, kept][:, None]], 1)[None]
    dets = dets.where((image[None] == 0)[..., None], torch.zeros(1))
    dets = torch.cat([dets, torch.zeros(1, 1, 5)], 1)
    labels = torch.cat([classes[None], torch.full((1, 1), -1)], 1)
    order = dets[..., 4].topk(25).indices[0]
    return dets[:, order], labels[:, order]


@pytest.mark.parametrize("picks_first", [True, False])
def test_mmdetections_softmax_has_its_background_last(tmp_path, picks_first):
    def candidates(levels, top_k):
        ((sides, logits),) = levels
        sides, points, scores = rows(sides), cells(8)[None] + 0.5, rows(logits).softmax(2)[..., :-1]
        if top_k:
            best = scores.amax(2).topk(top_k).indices[0]
            sides, points, scores = sides[:, best], points[:, best], scores[:, best]
        return 8 * corners(points + sides[..., :2], sides[..., 2:].exp()), scores

    def finish(levels):
        return mmdeploys_nms(*candidates(levels, 300 * picks_first))

    network = Toy((4, CLASSES + 1), (8,), finish)
    network.levels[0][1].bias[0] += 1
    engine = Engine(Model(export(network, UNIT, tmp_path / "m.onnx"), **AS_UNIT))
    (found,) = engine.set(score_threshold=0.05).detect(PIXELS)
    boxes, scores = candidates(network.maps(UNIT), 0)
    distances = (scores.flatten() - torch.tensor(found["score"].copy())[:, None]).abs()
    assert found["class_id"].tolist() == (distances.argmin(1) % CLASSES).tolist()
    assert len(found) == 25 and 0 in found["class_id"]


@pytest.mark.parametrize("top_k", [400, None])
def test_mmdeploys_nms_with_its_top_k_and_padding(device, tmp_path, top_k):
    def finish(levels):
        boxes, scores = (x[None] for x in from_distances(levels, 16))
        if top_k:
            best = scores.amax(2).topk(top_k).indices[0]
            boxes, scores = boxes[:, best], scores[:, best]
        return mmdeploys_nms(boxes, scores)

    network = Toy((64, CLASSES), STRIDES, finish, 2)
    path = export(network, UNIT, tmp_path / "m.onnx")
    boxes, scores = from_distances(network.maps(UNIT), 16)
    engine, _ = check(device, path, "mmdeploy", boxes, scores, 0.4, **AS_UNIT)
    assert b"CPU" not in engine.model.info.nms


@pytest.mark.parametrize("of_box", [torch.relu, torch.clone])
def test_a_head_of_one_class_without_landmarks_is_not_taken_for_yunet(tmp_path, of_box):
    def finish(levels):
        maps = [(of_box(box), one.sigmoid(), seen.sigmoid()) for box, one, seen in levels]
        return [rows(x) for level in maps for x in level]

    assert (
        Model(export(Toy((4, 1, 1), STRIDES, finish), UNIT, tmp_path / "m.onnx")).info.head is None
    )


def test_fastestdet(device, tmp_path):
    def finish(levels):
        ((seen, box, classes),) = levels
        return torch.cat([seen.sigmoid(), box, classes.softmax(1)], 1)

    network = Toy((1, 4, CLASSES), (16,), finish)
    seen, xy, wh, classes = rows(network(UNIT.flip(1)))[0].split([1, 2, 2, CLASSES], 1)
    boxes = corners((xy.tanh() + cells(16)) * 16, wh.sigmoid() * SIDES)
    path = export(network, UNIT, tmp_path / "m.onnx")
    check(device, path, "fastestdet", boxes, best_class(seen**0.6 * classes**0.4), 0.45)


def test_yolo_fastest_v2(device, tmp_path):
    def finish(levels):
        maps = [
            [box.sigmoid(), seen.sigmoid(), classes.softmax(1)] for box, seen, classes in levels
        ]
        return [torch.cat(level, 1).permute(0, 2, 3, 1) for level in maps]

    network = Toy((12, 3, CLASSES), (16, 32), finish)
    boxes, scores = [], []
    for stride, anchors, level in zip((16, 32), ANCHORS, network(UNIT.flip(1))):
        box, seen, classes = level.flatten(0, 2).split([12, 3, CLASSES], 1)
        xy, wh = box.reshape(-1, 3, 4).split(2, 2)
        centres = (2 * xy - 0.5 + cells(stride)[:, None]) * stride
        boxes.append(corners(centres, 4 * wh**2 * anchors).flatten(0, 1))
        scores.append((seen[..., None] * classes[:, None]).flatten(0, 1))
    path = export(network, UNIT, tmp_path / "m.onnx")
    assert "12 widths and heights" in refusal(path)
    options = {"anchors": ANCHORS[:2].numpy(), "anchor_count": 6}
    wanted = torch.cat(boxes), best_class(torch.cat(scores))
    check(device, path, "yolo-fastestv2", *wanted, 0.4, **options)


def test_centernets_maps_need_their_names_or_its_own(device, tmp_path):
    network = Toy((CLASSES, 2, 2), (4,), lambda levels: levels[0])
    network.levels[0][1].bias += 5
    heat, sizes, offsets = network(UNIT)
    peaks = heat.sigmoid() * (heat == nn.functional.max_pool2d(heat, 3, 1, 1))
    wanted = corners(4 * (cells(4) + rows(offsets)[0]), 4 * rows(sizes)[0]), rows(peaks)[0]
    path = export(network, UNIT, tmp_path / "m.onnx")
    assert "`head=centernet` if its maps are heat, size and offset" in refusal(path)
    check(device, path, "centernet", *wanted, 1, head="centernet", **AS_UNIT)
    network.finish = lambda levels: levels[0][::-1]
    path = export(network, UNIT, tmp_path / "named.onnx", output_names=["reg", "wh", "hm"])
    check(device, path, "centernet", *wanted, 1, **AS_UNIT)


def test_a_layout_of_no_family_is_read_if_it_is_explained(device, tmp_path):
    def finish(levels):
        boxes, scores = from_distances(levels, 5)
        y1, x1, y2, x2 = (boxes / SIDES.repeat(2))[:, [1, 0, 3, 2]].unbind(1)
        return torch.cat([scores.T, torch.stack([y1, x1, y2, x2])])

    network = Toy((20, CLASSES), STRIDES, finish)
    path, (boxes, scores) = (
        export(network, UNIT, tmp_path / "m.onnx"),
        from_distances(network.maps(UNIT), 5),
    )
    assert "`mean" in refusal(path)
    check(device, path, "generic", boxes, best_class(scores), 0.45, **AS_UNIT)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda boxes, scores, extra: [boxes, scores, extra], "raw numbers that may be logits"),
        (lambda boxes, scores, extra: [boxes, scores, extra.sigmoid()], "several layers"),
        (lambda boxes, scores, extra: [boxes, scores.flip(1)], "not in the order of their layer"),
        (lambda boxes, scores, extra: [boxes, scores.flip(0)], "0 not traced"),
        (lambda boxes, scores, extra: [boxes, 100 * scores], "no scores"),
        (lambda boxes, scores, extra: [boxes / 8, scores], "neither in the input's pixels nor"),
        (
            lambda boxes, scores, extra: [boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores],
            "neither two corners",
        ),
    ],
)
def test_a_layout_that_is_not_explained_is_refused(tmp_path, change, message):
    def finish(levels):
        extra = torch.cat([rows(level[2])[0] for level in levels])
        return torch.cat(change(*from_distances(levels, 16), extra), 1)[None]

    path = export(Toy((64, CLASSES, 2), STRIDES, finish), UNIT, tmp_path / "m.onnx")
    assert message in refusal(path, **AS_UNIT)
    assert "Its outputs are" in refusal(path, **AS_UNIT)


def test_a_score_above_one_is_an_error(device, tmp_path):
    nodes = [
        node("Conv", "x w", "map", strides=[16, 16]),
        node("Reshape", "map shape", "fields"),
        node("Transpose", "fields", "rows", perm=[0, 2, 1]),
        node("Split", "rows sizes", "boxes scores", axis=2),
        node(
            "EfficientNMS_TRT",
            "boxes scores",
            "count kept best classes",
            score_threshold=0.5,
            iou_threshold=0.5,
            max_output_boxes=10,
            background_class=-1,
            score_activation=0,
            box_coding=0,
        ),
    ]
    constants = {"w": noise(6, 3, 16, 16), "shape": [1, 6, -1], "sizes": [4, 2]}
    path = save_graph(tmp_path, nodes, {"x": UNIT.numpy()}, "count kept best classes", constants)
    with pytest.raises(BesraError, match=r"gave a score of \d+.*expected 0 to 1"):
        Engine(Model(path, **AS_UNIT), device).detect(PIXELS)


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
    signed = AS_UNIT | {"mean": np.full(3, 127.5, "f4"), "std": np.full(3, 127.5, "f4")}
    check(device, path, "ssd", boxes * pixels, best_class(scores[:, 1:]), 0.45, **signed)


def test_a_name_is_no_evidence(tmp_path):
    path = export(Toy(10, (16,), lambda maps: rows(maps[0])), UNIT, tmp_path / "yolov8n.onnx")
    assert "no detection head that Besra knows" in refusal(path)
    assert "1x96x10: 0-9 raw" in refusal(path)
    assert "not those of a centernet head" in refusal(path, head="centernet")
    assert "expected one of yolov5, yolov8" in refusal(path, head="yolo")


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
