"""A result as the supervision package's classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._result import Result

_NO_TRACK = -1  # As supervision's trackers have it.
_LEAST_FOREGROUND_ALPHA = 128


def _corners(oriented_boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """[N,4,2], in Ultralytics' order."""
    centres, sizes, angles = np.split(np.asarray(oriented_boxes), [2, 4], axis=1)
    along = np.hstack([np.cos(angles), np.sin(angles)]) * sizes[:, :1] / 2
    across = np.hstack([-np.sin(angles), np.cos(angles)]) * sizes[:, 1:] / 2
    offsets = [along + across, along - across, -along - across, across - along]
    return np.stack([centres + offset for offset in offsets], axis=1)


def _of_detections(supervision: Any, result: Result) -> Any:
    data: dict[str, Any] = {"class_name": np.array(result.labels, dtype=str)}
    if result.oriented_boxes is not None:
        data["xyxyxyxy"] = _corners(result.oriented_boxes)
    for name in ("keypoints", "boxes_3d", "corners_3d"):
        if getattr(result, name) is not None:
            data[name] = np.array(getattr(result, name))
    track_ids = result.track_ids
    return supervision.Detections(
        xyxy=result.boxes.copy(),
        mask=None if result.masks is None else np.array(result.masks),
        confidence=result.scores.copy(),
        class_id=result.class_ids.copy(),
        tracker_id=None if track_ids is None else np.where(track_ids, track_ids, _NO_TRACK),
        data=data,
    )


def _of_regions(
    supervision: Any, result: Result, regions: dict[int, NDArray[np.bool_]], names: list[str]
) -> Any:
    masks = np.zeros((len(regions), result.height, result.width), bool)
    x, y = result.map_origin
    for mask, region in zip(masks, regions.values()):
        mask[y : y + region.shape[0], x : x + region.shape[1]] = region
    return supervision.Detections(
        xyxy=supervision.mask_to_xyxy(masks).astype(np.float32),
        mask=masks,
        class_id=np.array(list(regions), np.int64),
        data={"class_name": np.array(names, dtype=str)},
    )


def _of_keypoints(supervision: Any, result: Result) -> Any:
    if result.keypoints is None:
        raise ArgumentError("the result has no keypoints; expected a pose model's")
    if not len(result):
        return supervision.KeyPoints.empty()
    points = np.array(result.keypoints)
    # Versions differ in the name of the scores, but not in their place.
    made = supervision.KeyPoints(points[..., :2], result.class_ids.copy(), points[..., 2])
    made.data["class_name"] = np.array(result.labels, dtype=str)
    return made


def convert(result: Result, keypoints: bool) -> Any:
    import supervision

    if keypoints:
        return _of_keypoints(supervision, result)
    if result.depth is not None:
        raise ArgumentError("supervision has no class for a depth map; use the array result.depth")
    if result.class_scores is not None:
        scores = np.array(result.class_scores)
        return supervision.Classifications(class_id=np.arange(len(scores)), confidence=scores)
    if result.class_map is not None:
        regions = {i: result.class_map == i for i in np.unique(result.class_map).tolist()}
        return _of_regions(supervision, result, regions, [result._label(i) for i in regions])
    if result.alpha is not None:
        foreground = result.alpha >= _LEAST_FOREGROUND_ALPHA
        regions = {0: foreground} if foreground.any() else {}
        return _of_regions(supervision, result, regions, ["foreground"] * len(regions))
    return _of_detections(supervision, result)
