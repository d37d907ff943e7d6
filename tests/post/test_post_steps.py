"""Priors, decoding and compaction, against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.library import BesraError
from support.post import Post, priors


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def corners(centres, sizes):
    centres, sizes = np.broadcast_arrays(centres, sizes)
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def ssd_anchors(grids):
    return priors(
        "grid_anchors",
        level_count=len(grids),
        grids=np.uint32(grids),
        min_size=0.2,
        max_size=0.95,
        aspect_ratios=np.float32([1, 2, 0.5, 3, 0.33]),
        aspect_ratio_count=5,
    )


def test_the_worked_ssd_numbers(post):
    anchors = ssd_anchors([(side, side) for side in (20, 10, 5, 3, 2, 1)])
    assert len(anchors) == 20 * 20 * 3 + (100 + 25 + 9 + 4 + 1) * 6
    quoted = [
        [0.025, -0.025, 0.125, 0.075],
        [-0.06642136, -0.04571068, 0.21642137, 0.09571068],
        [0.00428932, -0.11642136, 0.14571068, 0.16642137],
    ]
    assert_allclose(anchors[3:6], quoted, atol=1e-7)
    offsets = np.float32(
        [
            [0.62961006, -1.0679286, -1.3024708, -4.3457003],
            [-0.07474239, 0.6752152, -1.2724931, -0.9880088],
            [2.0700245, -0.21972644, 1.4357893, -2.8759375],
        ]
    )
    (boxes,) = post.decode(
        "ssd",
        {"offsets": offsets, "priors": anchors[3:6]},
        {"boxes": (1, 3, 4)},
        batch=1,
        prior_count=3,
        code="SSD_TF_CENTRE",
        variance=(0.1, 0.1, 0.2, 0.2),
    )
    decoded = [
        [0.043355, -0.007237, 0.085286, 0.069830],
        [-0.021966, -0.030879, 0.210162, 0.078765],
        [0.032111, -0.104914, 0.111674, 0.272012],
    ]
    assert_allclose(boxes[0], decoded, atol=1e-6)
    logits = np.float32(
        [
            [3.7920928, -5.1384053, -5.2293253, -7.214224],
            [5.2867723, -6.4359317, -6.9501925, -7.243856],
            [4.9889793, -6.1531906, -6.5420723, -6.1558976],
        ]
    )
    (scores,) = post.decode(
        "scores",
        {"logits": logits},
        {"scores": (1, 3, 4)},
        function="SCORES_SIGMOID",
        class_count=4,
        row_count=3,
    )
    sigmoids = [
        [0.977949, 0.005833, 0.005329, 0.000736],
        [0.994967, 0.001600, 0.000958, 0.000714],
        [0.993233, 0.002122, 0.001439, 0.002116],
    ]
    assert_allclose(scores[0], sigmoids, atol=1e-6)
    assert (
        post.nms(boxes, scores, "SSD_TRT", score_threshold=0.3, background_class=0)["counts"][0]
        == 0
    )


def test_rectangular_grid_anchors():
    anchors = ssd_anchors([(4, 2), (2, 1)])
    centres = (anchors[:, :2] + anchors[:, 2:]) / 2
    assert len(anchors) == 8 * 3 + 2 * 6
    assert_allclose(
        centres[[0, 3, 12, 24]],
        [[1 / 8, 1 / 4], [3 / 8, 1 / 4], [1 / 8, 3 / 4], [1 / 4, 1 / 2]],
        atol=1e-6,
    )
    assert_allclose(anchors[-1, 2:] - anchors[-1, :2], [0.95**0.5] * 2, atol=1e-6)


def test_prior_boxes():
    found = priors(
        "prior_boxes",
        size_count=1,
        min_sizes=np.float32([30]),
        max_sizes=np.float32([60]),
        aspect_ratios=np.float32([2]),
        aspect_ratio_count=1,
        flip=1,
        grid=(3, 2),
        image=(300, 100),
        offset=0.5,
    )
    sizes = np.array(
        [[30, 30], [1800**0.5] * 2, [30 * 2**0.5, 30 / 2**0.5], [30 / 2**0.5, 30 * 2**0.5]]
    )
    assert len(found) == 24
    assert_allclose(
        found[-4:], corners(np.array([250, 75]), sizes) / [300, 100, 300, 100], atol=1e-6
    )


def test_retina_anchors():
    found = priors(
        "retina_anchors",
        size_count=2,
        sizes=np.float32([32, 40]),
        aspect_ratios=np.float32([0.5, 1]),
        aspect_ratio_count=2,
        round=1,
        grid=(2, 1),
        step_x=8,
        step_y=8,
    )
    assert found[4:].tolist() == [
        [-15, -11, 31, 11],
        [-20, -14, 36, 14],
        [-8, -16, 24, 16],
        [-12, -20, 28, 20],
    ]


@pytest.mark.parametrize("code", ["CORNER", "CENTRE_SIZE", "CORNER_SIZE", "TF_CENTRE"])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_ssd_codes(post, code, dtype):
    rng = np.random.default_rng(0)
    centres, sizes = rng.random((2, 300, 1, 2))
    prior, variances = corners(centres, sizes), rng.uniform(0.1, 0.3, (300, 1, 4))
    offsets = rng.normal(size=(2, 300, 3, 4)).astype(dtype)
    moves = (offsets[..., [1, 0, 3, 2]] if code == "TF_CENTRE" else offsets) * variances
    expected = {"CORNER": prior + moves, "CORNER_SIZE": prior + moves * np.tile(sizes, 2)}.get(
        code, corners(centres + moves[..., :2] * sizes, sizes * np.exp(moves[..., 2:]))
    )
    for prior_format, given in ("CORNERS", prior), ("CENTRE", np.concatenate([centres, sizes], -1)):
        inputs = {
            "offsets": offsets,
            "priors": given.astype("f4"),
            "variances": variances.astype("f4"),
        }
        (boxes,) = post.decode(
            "ssd",
            inputs,
            {"boxes": offsets.shape},
            batch=2,
            prior_count=300,
            boxes_per_prior=3,
            code="SSD_" + code,
            prior_format="BOXES_" + prior_format,
        )
        assert_allclose(boxes, expected, atol=2e-6)


def test_scores_stay_finite_for_the_most_certain(post):
    logits = np.float32([[100, -100, 0], [1000, 999, -1000], [1, 2, 3]])
    for name, function in ("SIGMOID", lambda x: sigmoid(x.clip(-500))), ("SOFTMAX", softmax):
        (scores,) = post.decode(
            "scores",
            {"logits": logits},
            {"scores": (3, 3)},
            function="SCORES_" + name,
            class_count=3,
            row_count=3,
        )
        assert_allclose(scores, function(logits.astype("f8")), rtol=1e-6, atol=1e-30)


STRIDES, ANCHORS = np.array([8, 16]), np.float32([[10, 13], [33, 23]])
CELLS = np.stack(np.meshgrid(np.arange(5), np.arange(3)), -1)[:, :, None]


def anchored(xy, sizes, scale):
    return corners((CELLS + sigmoid(xy) * scale - (scale - 1) / 2) * STRIDES, sizes * ANCHORS)


def from_distances(t):
    sides = softmax(t.reshape(*t.shape[:-1], 4, 6)) @ np.arange(6)
    return np.concatenate(
        [CELLS + 0.5 - sides[..., :2], CELLS + 0.5 + sides[..., 2:]], -1
    ) * np.tile(STRIDES, 2)


# The box's fields, its options, and its corners from those fields.
YOLO_FORMS = {
    "EXPONENTIAL": (4, {"scale_xy": 1.2}, lambda t: anchored(t[..., :2], np.exp(t[..., 2:]), 1.2)),
    "SQUARED": (
        4,
        {"scale_xy": 2},
        lambda t: anchored(t[..., :2], (2 * sigmoid(t[..., 2:])) ** 2, 2),
    ),
    "GAUSSIAN": (8, {}, lambda t: anchored(t[..., 0:4:2], np.exp(t[..., 4:8:2]), 1)),
    "OFFSETS": (
        4,
        {},
        lambda t: corners((CELLS + t[..., :2]) * STRIDES, np.exp(t[..., 2:]) * STRIDES),
    ),
    "DISTANCES": (24, {"bins": 6, "no_objectness": 1}, from_distances),
    "DECODED": (4, {"no_objectness": 1}, lambda t: corners(t[..., :2], t[..., 2:])),
}


def decode_yolo(post, form, layout, classes):
    box_fields, options, _ = YOLO_FORMS[form]
    head = (
        np.random.default_rng(0)
        .normal(size=(2, 3, 5, 2, box_fields + 8 - options.get("no_objectness", 0)))
        .astype("f4")
    )
    given = head.transpose(
        {"AFHW": (0, 3, 4, 1, 2), "HWAF": (0, 1, 2, 3, 4), "AHWF": (0, 3, 1, 2, 4)}[layout]
    )
    return head, post.decode(
        "yolo",
        {"head": given},
        {"boxes": (2, 3, 5, 2, 4), "scores": (2, 3, 5, 2, 7)},
        batch=2,
        class_count=7,
        grid=(5, 3),
        layout="YOLO_" + layout,
        box="YOLO_" + form,
        class_function="SCORES_" + classes,
        stride_x=8,
        stride_y=16,
        anchor_count=2,
        anchors=ANCHORS,
        **options,
    )


@pytest.mark.parametrize("form", YOLO_FORMS)
@pytest.mark.parametrize(
    ("layout", "classes"), [("AFHW", "SIGMOID"), ("HWAF", "SOFTMAX"), ("AHWF", "RAW")]
)
def test_yolo_forms(post, form, layout, classes):
    head, (boxes, scores) = decode_yolo(post, form, layout, classes)
    box_fields, options, formula = YOLO_FORMS[form]
    expected = {"SIGMOID": sigmoid, "SOFTMAX": softmax, "RAW": np.copy}[classes](head[..., -7:])
    if "no_objectness" not in options:
        expected *= sigmoid(head[..., box_fields, None])
    if form == "GAUSSIAN":
        expected *= 1 - sigmoid(head[..., 1:8:2]).mean(-1, keepdims=True)
    assert_allclose(boxes, formula(head[..., :box_fields]), rtol=1e-5, atol=1e-4)
    assert_allclose(scores, expected, rtol=1e-5)


@pytest.mark.parametrize("form", YOLO_FORMS)
def test_the_gpu_decodes_to_the_cpus_bits(gpu, form):
    expected, found = (
        decode_yolo(Post(device), form, "AFHW", "SOFTMAX")[1] for device in ("cpu", gpu)
    )
    assert [one.tobytes() for one in found] == [one.tobytes() for one in expected]


def test_centernet_peaks(post):
    heat, sizes, offsets = np.random.default_rng(0).normal(size=(3, 2, 2, 3, 5)).astype("f4")
    boxes, scores = post.decode(
        "centernet",
        {"heat": heat, "sizes": sizes, "offsets": offsets},
        {"boxes": (2, 3, 5, 4), "scores": (2, 3, 5, 2)},
        batch=2,
        class_count=2,
        grid=(5, 3),
        stride=4,
    )
    padded = np.pad(heat, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=-np.inf)
    peaks = heat == np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).max((-1, -2))
    assert_allclose(scores, (sigmoid(heat) * peaks).transpose(0, 2, 3, 1), rtol=1e-5)
    assert_allclose(
        boxes,
        corners(CELLS[:, :, 0] + offsets.transpose(0, 2, 3, 1), sizes.transpose(0, 2, 3, 1)) * 4,
        atol=1e-5,
    )


BOUNDARIES = sorted(
    {
        max(size + step, 1)
        for size in (1, 32, 64, 256, 512, 1024, 8192, 65536)
        for step in (-1, 0, 1)
    }
)


@pytest.mark.parametrize("columns", [1, 6, 85, 1300])
def test_compaction_keeps_the_first_and_the_last(post, columns):
    for count in (size for size in BOUNDARIES if size * columns < 2_000_000):
        rows = np.zeros((2, count, columns), "f4")
        rows[0, 0, 0] = rows[:, -1, -1] = 0.9
        found = post.compact(rows, 0.5, capacity=3)
        assert found["indices"].tolist() == [
            ([0, count - 1, -1] if count > 1 else [0, -1, -1]),
            [count - 1, -1, -1],
        ]
        assert (found["kept"][1, 0] == rows[1, -1]).all()


@pytest.mark.parametrize(("count", "capacity"), [(0, 2), (3000, 3000), (3000, 100), (10, 700)])
@pytest.mark.parametrize(("dtype", "tested", "inclusive"), [("f4", 1, 0), ("f2", 9, 1)])
def test_compaction_keeps_the_order(post, count, capacity, dtype, tested, inclusive):
    rows = (np.random.default_rng(0).integers(0, 17, (3, count, 14)) / 16).astype(dtype)
    found = post.compact(
        rows, 15 / 16, first_tested=4, tested_count=tested, inclusive=inclusive, capacity=capacity
    )
    for image in range(3):
        passed = np.flatnonzero(
            (rows[image, :, 4 : 4 + tested] >= (15 / 16 if inclusive else 1)).any(1)
        )
        kept = passed[:capacity]
        assert (found["counts"][image], found["truncated"][image]) == (
            len(kept),
            len(passed) > capacity,
        )
        assert list(found["indices"][image]) == [*kept] + [-1] * (capacity - len(kept))
        assert (found["kept"][image, : len(kept)] == rows[image, kept]).all()
        assert not found["kept"][image, len(kept) :].any()


def test_impossible_arguments_are_named(post):
    with pytest.raises(BesraError, match="first_tested"):
        post.compact(np.zeros((1, 2, 3), "f4"), 0.5, first_tested=3)
    with pytest.raises(BesraError, match="level_count"):
        ssd_anchors([(3, 3)])
    inputs = {"offsets": np.zeros(8, "f4"), "priors": np.zeros(4, "f4")}
    with pytest.raises(BesraError, match="priors.size is 16; expected at least 32"):
        post.decode("ssd", inputs, {"boxes": 8}, batch=1, prior_count=2, variance=(1, 1, 1, 1))
    with pytest.raises(BesraError, match="variance"):
        post.decode("ssd", inputs, {"boxes": 4}, batch=1, prior_count=1)
