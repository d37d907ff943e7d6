"""The calls of post.h on NumPy arrays."""

import besra
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.binding import random_boxes
from support.post import Post, priors

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_priors():
    grids, ratios = np.uint32([[4, 2], [1, 1]]), np.float32([1, 2, 0.5])
    shared = {"aspect_ratios": ratios, "aspect_ratio_count": 3}
    assert_array_equal(
        besra.grid_anchors([(4, 2), 1], aspect_ratios=ratios),
        priors("grid_anchors", level_count=2, grids=grids, min_size=0.2, max_size=0.95, **shared),
    )
    found = besra.prior_boxes((3, 2), (300, 100), [30], max_sizes=[60], aspect_ratios=[2])
    assert len(found) == 24
    assert_allclose(found[-4] * [300, 100, 300, 100], [235, 60, 265, 90], atol=1e-4)
    found = besra.retina_anchors((2, 1), 8, [32, 40], aspect_ratios=[0.5, 1])
    assert found[[4, 7]].tolist() == [[-15, -11, 31, 11], [-12, -20, 28, 20]]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_ssd(dtype):
    offsets, centres = normal(2, 9, 3, 4).astype(dtype), np.abs(normal(9, 4))
    t, p = offsets * np.array([0.1, 0.1, 0.2, 0.2]), centres[:, None]
    middle, half = p[..., :2] + t[..., :2] * p[..., 2:], np.exp(t[..., 2:]) * p[..., 2:] / 2
    expected = np.concatenate([middle - half, middle + half], -1)
    assert_allclose(besra.decode_ssd(offsets, centres, prior_format="centre"), expected, atol=1e-5)
    found = besra.decode_ssd(
        offsets[:, :, 1],
        np.stack([centres] * 2),
        variances=np.tile([0.1, 0.1, 0.2, 0.2], (2, 9, 1)),
        prior_format="centre",
        clip=True,
    )
    assert_allclose(found, expected[:, :, 1].clip(0, 1), atol=1e-5)


def test_scores():
    logits = normal(2, 5, 3)
    assert_allclose(besra.decode_scores(logits.T), sigmoid(logits.T), rtol=1e-5)
    expected = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    assert_allclose(besra.decode_scores(logits, "softmax"), expected, rtol=1e-5)


@pytest.mark.parametrize("layout", ["afhw", "hwaf", "ahwf"])
def test_yolo_levels_are_joined(layout):
    levels, anchors = [normal(2, 4, 6, 2, 8), normal(2, 2, 3, 2, 8)], np.abs(normal(2, 2, 2)) * 9
    arrange = {
        "afhw": lambda t: t.transpose(0, 3, 4, 1, 2).reshape(2, 16, *t.shape[1:3]),
        "hwaf": lambda t: t.reshape(*t.shape[:3], 16),
        "ahwf": lambda t: t.transpose(0, 3, 1, 2, 4),
    }[layout]
    boxes, scores = besra.decode_yolo(
        list(map(arrange, levels)),
        class_count=3,
        strides=[8, (16, 20)],
        anchors=anchors,
        box="squared",
        layout=layout,
    )
    for t, stride, sizes, rows in zip(levels, [8, (16, 20)], anchors, np.s_[:48, 48:]):
        t, cells = sigmoid(t), np.indices(t.shape[1:3])[::-1].transpose(1, 2, 0)[:, :, None]
        centre, half = (cells + 2 * t[..., :2] - 0.5) * stride, 2 * t[..., 2:4] ** 2 * sizes
        expected = np.concatenate([centre - half, centre + half], -1)
        assert_allclose(boxes[:, rows], expected.reshape(2, -1, 4), atol=1e-4)
        assert_allclose(scores[:, rows], (t[..., 4:5] * t[..., 5:]).reshape(2, -1, 3), rtol=1e-5)


def test_an_ultralytics_export():
    head = np.abs(normal(1, 7, 20))
    boxes, scores = besra.decode_yolo(
        [head], class_count=3, box="decoded", objectness=False, class_function="raw"
    )
    assert_array_equal(scores[0], head[0, 4:].T)
    assert_allclose(boxes[0, :, 2:], (head[0, :2] + head[0, 2:4] / 2).T, rtol=1e-6)


def test_centernet():
    arrays = {
        "heat": normal(2, 3, 4, 5),
        "sizes": normal(2, 2, 4, 5),
        "offsets": normal(2, 2, 4, 5),
    }
    shapes = {"boxes": (2, 20, 4), "scores": (2, 20, 3)}
    expected = Post("cpu").decode(
        "centernet", arrays, shapes, batch=2, class_count=3, grid=(5, 4), stride=4
    )
    for found, wanted in zip(besra.decode_centernet(**arrays), expected):
        assert_array_equal(found, wanted)


def test_compaction():
    rows = normal(2, 50, 6)
    found = besra.compact(rows, 1, columns=slice(4, None), capacity=40)
    for image, count in enumerate(found.counts):
        (places,) = np.nonzero(rows[image, :, 4:].max(-1) > 1)
        assert_array_equal(found.indices[image, :count], places)
        assert_array_equal(found.rows[image, :count], rows[image, places])
    assert besra.compact(rows, -9, columns=-1, capacity=3).truncated.all()


@pytest.mark.parametrize(
    ("preset", "options", "in_c"),
    [
        (None, {"soft": "gaussian", "top_k": 50}, {"soft": "SOFT_GAUSSIAN", "top_k": 50}),
        ("efficient-trt", {"agnostic": True}, {"agnostic": 1}),
        ("ssd-trt", {"background_class": 0}, {"background_class": 0, "extras": ["ssd_rows"]}),
        ("onnx", {"max_per_class": 5}, {"max_per_class": 5, "extras": ["onnx_rows"]}),
    ],
)
def test_multiclass_nms(preset, options, in_c):
    boxes = random_boxes(2, 60)
    scores = sigmoid(normal(2, 3, 60) if preset == "onnx" else normal(2, 60, 3))
    found = besra.multiclass_nms(boxes, scores, preset=preset, **options)
    name = (preset or "default").upper().replace("-", "_")
    for field, expected in Post("cpu").nms(boxes, scores, name, **in_c).items():
        assert_array_equal(getattr(found, field.replace("classes", "class_ids")), expected)
    assert found.counts.all() and found.class_ids.dtype == np.int32


def test_batched_nms_takes_any_class_ids_that_fit():
    boxes, scores = [[0, 0, 9, 9]] * 4, [0.1, -0.5, 0.3, 0.2]
    assert besra.batched_nms(boxes, scores, [-1, 2**31 - 1, 7, 7], 0.5).tolist() == [2, 0, 1]
    assert besra.nms(boxes, scores, 0.5).tolist() == [2]
    nothing = besra.batched_nms(np.zeros((0, 4)), [], [], 0.5)
    assert (nothing.shape, nothing.dtype) == ((0,), np.int64)
    for ids in ([0, 2**32, 1, 2], [0, 0.5, 1, 2]):
        with pytest.raises(ValueError, match="idxs has other values"):
            besra.batched_nms(boxes, scores, ids, 0.5)


def test_wrong_calls_are_named():
    boxes, scores = random_boxes(1, 6), normal(1, 6, 2)
    for call, words in [
        (lambda: besra.nms(boxes[0], scores[0, :5, 0], 0.5), r"shape \[5\]; expected \[6\]"),
        (lambda: besra.nms(boxes[0], scores[0, :, 0], 2), "iou_threshold is 2; expected 0 to 1"),
        (lambda: besra.multiclass_nms(boxes[0], scores), r"expected \[B, N, 4\]"),
        (lambda: besra.multiclass_nms(boxes, scores, conf=1), "no option conf.*score_threshold"),
        (lambda: besra.multiclass_nms(boxes, scores, top_k=-1), "top_k is -1"),
        (lambda: besra.compact(scores, 0, columns=2), "columns is"),
        (
            lambda: besra.decode_yolo([normal(1, 9, 2, 2)], class_count=3, box="offsets"),
            "1, 8, 2, 2",
        ),
    ]:
        with pytest.raises(besra.ArgumentError, match=words):
            call()
