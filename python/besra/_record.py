"""From a Result, whose arrays a user may have replaced, to a besra_record."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ._arguments import floats, shaped
from ._errors import ArgumentError
from ._masks import Masks

if TYPE_CHECKING:
    from ._result import Result

ROW_SHAPES = {"oriented_boxes": (5,), "boxes_3d": (7,), "corners_3d": (8, 2)}
MAP_TYPES = {"class_map": np.uint8, "depth": np.float32, "alpha": np.uint8}

# As besra_track.
TRACK = np.dtype(
    [
        ("id", np.int64),
        ("box", np.float32, 4),
        ("velocity", np.float32, 2),
        ("score", np.float32),
        ("class_id", np.int32),
        ("detection", np.int64),
        ("first_seen", np.float64),
        ("last_seen", np.float64),
    ]
)


def _mask_fields(result: Result) -> dict[str, Any]:
    masks = result.masks if isinstance(result.masks, Masks) else Masks.from_array(result.masks)
    expected = len(result), result.height, result.width
    if masks.shape != expected:
        raise ArgumentError(f"masks has the shape {list(masks.shape)}; expected {list(expected)}")
    return {"mask_windows": masks._rows, "mask_bits": masks._bits, "mask_bytes": masks._bits.size}


def _detection_fields(result: Result) -> dict[str, Any]:
    fields = {
        name: floats(name, getattr(result, name), len(result), *shape)
        for name, shape in ROW_SHAPES.items()
    }
    fields["track_ids"] = shaped("track_ids", result.track_ids, np.int64, len(result))
    if result.keypoints is not None:
        keypoints = floats("keypoints", result.keypoints, len(result), -1, 3)
        fields.update(keypoints=keypoints, keypoint_count=keypoints.shape[1])
    return fields if result.masks is None else fields | _mask_fields(result)


def _frame_fields(result: Result) -> dict[str, Any]:
    if result.class_scores is not None:
        scores = floats("class_scores", result.class_scores, -1)
        return {"class_scores": scores, "class_score_count": len(scores)}
    for name, kind in MAP_TYPES.items():
        if (values := shaped(name, getattr(result, name), kind, -1, -1)) is not None:
            (x, y), (height, width) = result.map_origin, values.shape
            return {name: values, "map_x": x, "map_y": y, "map_width": width, "map_height": height}
    return {}


def record_of(result: Result) -> tuple[Any, ...]:
    """The boxes, scores and class ids, the other fields, the places, and the second's records."""
    class_ids = np.ascontiguousarray(result.class_ids, np.int64)
    fields = _frame_fields(result)
    tracking, places = result._tracking or ({}, [])
    names = result._model.names
    if not fields and not places:  # Passing thousands of names would take longer than the rest.
        names = names[: class_ids.max(initial=-1) + 1]
    fields |= {
        "source": result.source,
        "tag": hash(result.source) % 2**63,
        "truncated": bool(result.truncated),
        "class_names": [name.encode() for name in names],
        "class_count": len(names),
        "width": result.width,
        "height": result.height,
        "is_video": result.time is not None,
        "is_live": result.received is not None,
        "is_end": result.is_end,
        "frame": result.frame,
        "dropped": result.dropped,
        "time": result.time,
        "received": result.received,
    }
    second = result.second
    if second is not None and len(second) != len(result):
        raise ArgumentError(f"second has {len(second)} results; expected {len(result)}")
    return (
        floats("boxes", result.boxes, -1, 4),
        floats("scores", result.scores, -1),
        class_ids,
        fields | _detection_fields(result) | tracking,
        places,
        None if second is None else [record_of(one) for one in second],
    )
