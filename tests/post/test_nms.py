"""besra_nms, against a plain reference and NVIDIA's recorded outputs."""

import numpy as np
import pytest
from support.library import BesraError, assign, call, struct
from support.plain_nms import crowd, plain_nms
from support.post import Post


def random_case(seed):
    rng = np.random.default_rng(seed)

    def sometimes(value, chance=0.25):
        return value if rng.random() < chance else 0

    count, classes = rng.choice([0, 1, 2, 33, 300, 1500]), rng.choice([1, 3, 70])
    classes = min(classes, 3) if count > 300 else classes
    agnostic, per_class = sometimes(1), sometimes(1)
    fields = {
        "score_threshold": rng.choice([-np.inf, 0, 0.5, 0.75]),
        "iou_threshold": rng.choice([0.1, 0.25, 0.5, 1]),
        "score_inclusive": sometimes(1),
        "iou_inclusive": sometimes(1),
        "background_class": sometimes(classes) - 1,
        "best_class": sometimes(1),
        "top_k": sometimes(rng.choice([1, 40, 700])),
        "top_k_per_class": sometimes(rng.choice([1, 20, 600])),
        "max_per_class": 0 if agnostic else sometimes(rng.choice([1, 5, 200])),
        "max_detections": rng.choice([0, 0, 1, 30, 600]),
        "overlap": sometimes(2, 0.1) or sometimes(1),
        "sides": sometimes(rng.integers(1, 3)),
        "sort_corners": rng.integers(2),
        "box_format": sometimes(1, 0.1),
        "agnostic": agnostic,
        "boxes_per_class": per_class,
    }
    whole = fields["overlap"] != 1 and rng.random() < 0.5
    boxes = crowd(
        rng, (2, count, classes) if per_class else (2, count), rng.choice([60, 600]), whole
    )
    flipped = rng.random(boxes.shape[:-1]) < 0.1
    boxes[flipped] = boxes[flipped][:, [2, 1, 0, 3]]
    scores = rng.uniform(-0.2, 1, (2, count, classes))
    if rng.random() < 0.5:
        scores = np.round(scores * 8) / 8
    scores[rng.random(scores.shape) < 0.03] = np.nan
    dtype = rng.choice(["f4", "f4", "f2"])
    return boxes.astype(dtype), scores.astype(dtype), fields, sometimes(1)


def assert_as_plain(found, boxes, scores, fields, tolerance=0):
    options = struct("nms_options", 0, **fields)
    for image in range(len(scores)):
        kept, truncated = plain_nms(boxes[image], scores[image], options)
        index, classes, values = np.array(kept).reshape(-1, 3).T
        padding = [-1] * (found["indices"].shape[1] - len(kept))
        assert (found["counts"][image], found["truncated"][image]) == (len(kept), truncated), fields
        assert list(found["indices"][image]) == [*index, *padding], fields
        assert list(found["classes"][image]) == [*classes, *padding], fields
        np.testing.assert_allclose(
            found["scores"][image], [*values] + [0] * len(padding), rtol=tolerance
        )


@pytest.mark.parametrize("hundred", range(3))
def test_random_cases_match_the_plain_reference(post, hundred):
    for seed in range(hundred * 100, hundred * 100 + 100):
        boxes, scores, fields, by_class = random_case(seed)
        given = scores.transpose(0, 2, 1) if by_class else scores
        assert_as_plain(
            post.nms(boxes, given, scores_by_class=by_class, **fields), boxes, scores, fields
        )


@pytest.mark.parametrize("soft", ["SOFT_LINEAR", "SOFT_GAUSSIAN"])
@pytest.mark.parametrize(
    "limits", [{}, {"max_per_class": 9}, {"agnostic": 1, "max_detections": 40}]
)
def test_soft_nms(post, soft, limits):
    rng = np.random.default_rng(1)
    boxes, scores = crowd(rng, (2, 120)), rng.random((2, 120, 3), "f4")
    fields = {"soft": soft, "iou_threshold": 0.2, **limits}
    assert_as_plain(post.nms(boxes, scores, **fields), boxes, scores, fields, 1e-5)


@pytest.mark.parametrize(
    "fields",
    [{"max_detections": 0}, {"top_k": 70000}, {"top_k_per_class": 5000, "max_detections": 0}],
)
def test_a_hundred_thousand_boxes(post, fields):
    rng = np.random.default_rng(2)
    boxes, scores = (
        crowd(rng, (1, 100_000), 150) + np.float32([0, 0, 20, 20]),
        rng.random((1, 100_000, 1), "f4"),
    )
    fields = {"score_threshold": 0, "iou_threshold": 0.4, **fields}
    assert_as_plain(post.nms(boxes, scores, **fields), boxes, scores, fields)


@pytest.mark.parametrize(
    "limit",
    [{"max_detections": 450}, {"top_k": 600}, {"top_k_per_class": 600}, {"max_per_class": 450}, {}],
)
def test_several_chunks(post, limit):
    """Just enough boxes to take the GPU from one chunk to the next, so racecheck can afford it."""
    rng = np.random.default_rng(3)
    boxes, scores = crowd(rng, (1, 800), 170), rng.random((1, 800, 1), "f4")
    fields = {"score_threshold": 0, "iou_threshold": 0.3, "max_detections": 0, **limit}
    assert_as_plain(post.nms(boxes, scores, **fields), boxes, scores, fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"iou_threshold": 0},
        {"iou_threshold": 0.1, "agnostic": 1},
        {"iou_threshold": 0.5, "max_per_class": 2500},
        {"iou_threshold": 0.2, "max_detections": 3000},
    ],
)
def test_many_kept_boxes_of_all_sizes(post, fields):
    """So many survive that the walk goes on with its spatial index."""
    rng = np.random.default_rng(4)
    corners, sizes = rng.uniform(-2000, 2000, (2, 3000, 2)), 2 ** rng.uniform(0, 7, (2, 3000, 2))
    boxes = np.concatenate([corners, corners + sizes], -1).astype("f4")
    boxes[:, 2000:] = boxes[:, :1000] + rng.normal(0, 0.1, (2, 1000, 4))
    boxes[1, :, ::2] /= 300  # As in fractions of a very wide picture.
    scores = rng.random((2, 3000, 2), "f4")
    fields = {"score_threshold": 0, "max_detections": 0, **fields}
    assert_as_plain(post.nms(boxes, scores, **fields), boxes, scores, fields)


def test_a_long_chain_of_overlaps(post):
    left = np.arange(1400, dtype="f4")
    boxes = np.stack([left, left * 0, left + 4, left * 0 + 1], -1)[None]
    found = post.nms(boxes, np.ones((1, 1400, 1), "f4"), iou_threshold=0.5, max_detections=700)
    assert list(found["indices"][0]) == list(range(0, 1400, 2))
    assert found["truncated"][0] == 0


def test_the_gpu_gives_the_cpus_bits(gpu):
    on_cpu, on_gpu = Post("cpu"), Post(gpu)
    for seed in range(1000, 1150):
        boxes, scores, fields, _ = random_case(seed)
        fields["logits"] = seed % 3 == 0
        fields["score_threshold"] = max(fields["score_threshold"], 0.1)
        fields["soft"] = seed % 5 % 3 if fields["overlap"] == 0 else 0
        expected, found = (
            one.nms(boxes, scores, extras=["ssd_rows", "onnx_rows"], **fields)
            for one in (on_cpu, on_gpu)
        )
        for name in expected:
            assert found[name].tobytes() == expected[name].tobytes(), (name, fields)


@pytest.mark.parametrize(
    ("name", "preset", "fields"),
    [
        ("batched", "BATCHED_TRT", {"top_k_per_class": 200, "clip": 0}),
        ("efficient", "EFFICIENT_TRT", {}),
    ],
)
def test_nvidias_outputs_bit_for_bit(data, post, name, preset, fields):
    boxes, scores = (np.load(data / f"nms/{part}.npy") for part in ("boxes", "scores"))
    found = post.nms(boxes, scores, preset, score_threshold=0.05, iou_threshold=0.5, **fields)
    for part, ours in {
        "count": "counts",
        "boxes": "boxes",
        "scores": "scores",
        "classes": "classes",
    }.items():
        expected = np.load(data / f"nms/{name}.{part}.npy")
        assert (found[ours].dtype, found[ours].tobytes()) == (expected.dtype, expected.tobytes()), (
            part
        )


def test_wide_boxes_of_a_high_class_in_fp16(post):
    scores = np.zeros((1, 2, 80), "f2")
    scores[0, :, 79] = 0.9, 0.8
    found = post.nms(np.array([[[100, 100, 3600, 2100], [104, 100, 3604, 2100]]], "f2"), scores)
    assert (found["counts"][0], found["classes"][0, 0]) == (1, 79)


def test_ten_thousand_disjoint_boxes(post):
    corners = np.mgrid[:100, :100].reshape(2, -1).T.astype("f4") * 2
    boxes = np.hstack([corners, corners + 1])[None]
    scores = np.random.default_rng(0).uniform(0.5, 1, (1, 10000, 1)).astype("f4")
    for limit, count, truncated in (0, 10000, 0), (10000, 10000, 0), (9999, 9999, 1):
        found = post.nms(boxes, scores, max_detections=limit)
        assert (found["counts"][0], found["truncated"][0]) == (count, truncated)


def test_class_ids_box_counts_logits_and_row_formats(post):
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2], [0, 0, 2, 2], [5, 5, 6, 6]]] * 2) / 4
    logits = np.float32([[[1], [3], [2], [90]]] * 2)
    inputs = {"class_ids": np.int32([[7, 900, 7, 7]] * 2), "box_counts": np.int32([3, 4])}
    found = post.nms(boxes, logits, "SSD_TRT", ["ssd_rows"], inputs, logits=1, max_detections=3)
    rows = [[900, 0.952574, 0, 0, 0.5, 0.5], [7, 0.880797, 0, 0, 0.5, 0.5]]
    np.testing.assert_allclose(found["ssd_rows"][0, :, 1:], [*rows, [-1, 0, 0, 0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(found["ssd_rows"][1, :, 1:], [[7, 1, 1, 1, 1, 1], *rows], atol=1e-6)
    assert found["ssd_rows"][:, :, 0].tolist() == [[0] * 3, [1] * 3]

    scores = np.float32([[[0.5, 0.6, 0, 0.3], [0.9, 0, 0, 0]], [[0, 0, 0, 0], [0, 0, 0.7, 0]]])
    found = post.nms(boxes, scores, "ONNX", ["onnx_rows"], score_threshold=0.1, max_per_class=2)
    assert (
        found["onnx_rows"].tolist() == [[0, 0, 1], [0, 0, 3], [0, 1, 0], [1, 1, 2]] + [[-1] * 3] * 4
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"iou_threshold": 1.5},
        {"score_threshold": np.nan},
        {"background_class": 3},
        {"overlap": 9},
        {"class_type": "I64"},
        {"soft_sigma": 0, "soft": "SOFT_GAUSSIAN"},
        {"max_per_class": 1, "agnostic": 1},
        {"batch": 0},
        {"class_count": 0},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_an_impossible_option_is_named(post, fields):
    options, arrays, _ = post.prepare_nms(np.zeros((1, 5, 4), "f4"), np.zeros((1, 5, 3), "f4"))
    with pytest.raises(BesraError, match="ARGUMENT: .*" + next(iter(fields))):
        call("nms", post.handle, assign(options, **fields), arrays, None)


@pytest.mark.parametrize(
    "name", ["boxes", "scores", "workspace", "counts", "kept_boxes", "kept_indices"]
)
def test_a_short_array_is_named(post, name):
    options, arrays, _ = post.prepare_nms(np.zeros((1, 5, 4), "f4"), np.zeros((1, 5, 3), "f4"))
    getattr(arrays, name).size -= 1
    with pytest.raises(BesraError, match=f"ARGUMENT: {name}.size is"):
        call("nms", post.handle, options, arrays, None)
