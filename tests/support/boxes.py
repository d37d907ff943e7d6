"""Comparing lists of detections."""

import numpy as np


def iou(a, b):
    if np.abs(a - b).max() < 0.25:  # Tiny boxes overlap little even when they agree.
        return 1.0
    sides = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
    shared = sides.prod()
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared + 1e-9)


def unmatched(these, those, above, score=0.05, overlap=0.9):
    """The rows of (class, score, x1, y1, x2, y2) over a score with no like among the others."""
    return [
        row
        for row in np.array(these, float)
        if row[1] > above
        and not any(
            row[0] == other[0]
            and abs(row[1] - other[1]) <= score
            and iou(row[2:], other[2:]) >= overlap
            for other in np.array(those, float)
        )
    ]


def rows_of(detections):
    return [[one["class_id"], one["score"], *one["box"]] for one in detections]
