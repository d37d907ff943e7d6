"""Oriented boxes in post.h: their overlap, and Ultralytics' rule for suppressing them."""

import json

import numpy as np
import pytest
from support.library import BesraError, call, constant

EPSILON = 1e-7


def probiou(a, b):
    """Of each of `a` with each of `b`, in double precision."""

    def covariance(boxes):
        along, across = boxes[..., 2] ** 2 / 12, boxes[..., 3] ** 2 / 12
        cos, sin = np.cos(boxes[..., 4]), np.sin(boxes[..., 4])
        xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
        return np.stack([xx, yy, (along - across) * cos * sin]), along * across

    a, b = np.float64(a)[:, None], np.float64(b)[None]
    (first, own_a), (second, own_b) = covariance(a), covariance(b)
    (xx, yy, xy), dx, dy = first + second, a[..., 0] - b[..., 0], a[..., 1] - b[..., 1]
    determinant = xx * yy - xy**2
    distance = (xx * dy**2 + yy * dx**2 - 2 * xy * dx * dy) / (4 * (determinant + EPSILON))
    distance += np.log(determinant / (4 * np.sqrt(own_a * own_b) + EPSILON) + EPSILON) / 2
    return 1 - np.sqrt(1 - np.exp(-distance.clip(EPSILON, 100)) + EPSILON)


def scattered(count, seed):
    rng = np.random.default_rng(seed)
    objects = rng.uniform((0, 0, 5, 5, -7), (300, 300, 90, 30, 7), (count // 8 + 1, 5))
    boxes = objects[rng.integers(len(objects), size=count)]
    return np.float32(boxes + rng.normal(0, (3, 3, 1, 1, 0.1), (count, 5)))


def suppress(post, boxes, scores, **options):
    return post.nms(
        boxes[..., :4],
        scores,
        inputs={"angles": boxes[..., 4]},
        overlap=constant("OVERLAP_PROBIOU"),
        box_format=constant("BOXES_CENTRE"),
        **options,
    )


def test_the_overlap_is_probiou():
    boxes = scattered(24, seed=0)
    found = [[call("probiou", a, b) for b in boxes] for a in boxes]
    wanted = probiou(boxes, boxes)
    assert ((wanted > 0.3) & (wanted < 0.9)).sum() > 24
    np.testing.assert_allclose(found, wanted.clip(0), atol=1e-3)


@pytest.mark.parametrize("odd", [(5, 5, 0, 0, 0), (5, 5, np.inf, 4, 0), (5, 5, 9, 4, np.nan)])
def test_a_box_that_is_empty_or_not_finite_overlaps_nothing(odd):
    assert call("probiou", np.float32([5, 5, 9, 4, 0]), np.float32(odd)) < 1e-3


def test_ultralytics_keeps_the_same_boxes(post, data):
    case = json.loads((data / "tasks/obb-nms.json").read_text())
    boxes, scores = np.float32([case["obb"]]), np.float32(case["scores"])[None, :, None]
    found = suppress(post, boxes, scores, iou_threshold=case["nms_iou"], score_threshold=0)
    assert found["indices"][0, : found["counts"][0]].tolist() == case["kept"]


@pytest.mark.parametrize(
    "count, threshold, agnostic, limit",
    [(0, 0.5, 0, 9), (1, 0.5, 0, 9), (700, 0.7, 0, 0), (700, 0.02, 1, 0), (700, 0.5, 0, 40)],
)
def test_any_better_box_suppresses(post, count, threshold, agnostic, limit):
    boxes = np.stack([scattered(count, seed) for seed in (1, 2)])
    scores = np.random.default_rng(3).random((2, count, 3), "f4")
    options = {"agnostic": agnostic, "max_detections": limit, "score_threshold": 0.5}
    found = suppress(post, boxes, scores, iou_threshold=threshold, **options)
    for image in range(2):
        rows, classes = np.nonzero(scores[image] > 0.5)
        order = np.argsort(-scores[image, rows, classes], kind="stable")
        rows, classes = rows[order], classes[order]
        overlaps = probiou(boxes[image, rows], boxes[image, rows])
        rivals = (classes[:, None] == classes) | bool(agnostic)
        kept = rows[~np.triu((overlaps > threshold) & rivals, 1).any(0)]
        indices = found["indices"][image, : found["counts"][image]]
        assert indices.tolist() == kept[: limit or None].tolist()
        assert bool(found["truncated"][image]) == (0 < limit < len(kept))


def test_angles_and_the_overlap_go_together(post):
    boxes, scores = scattered(4, seed=0)[None], np.ones((1, 4, 1), "f4")
    with pytest.raises(BesraError, match="angles is missing"):
        post.nms(boxes[..., :4], scores, overlap=constant("OVERLAP_PROBIOU"))
    with pytest.raises(BesraError, match="angles is given"):
        post.nms(boxes[..., :4], scores, inputs={"angles": boxes[..., 4]})
    with pytest.raises(BesraError, match="sides or clip is set"):
        suppress(post, boxes, scores, clip=1)
