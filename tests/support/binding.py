"""What the tests of the Python package share."""

import numpy as np


def as_float32(line):
    """The program prints each float with just enough digits to tell it from the others."""
    detections = [
        one
        | {
            key: np.float32(one[key]).tolist()
            for key in ("score", "box", "keypoints")
            if key in one
        }
        for one in line.get("detections") or ()
    ]
    kept = {name: value for name, value in line.items() if value is not None}
    return kept if "error" in kept else kept | {"detections": detections}


def found_in(result):
    return sorted(zip(result.class_ids.tolist(), result.boxes.round(2).tolist()))


def random_boxes(*shape, seed=0):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 100, (*shape, 2))
    return np.concatenate([corner, corner + rng.uniform(5, 40, (*shape, 2))], -1).astype("f4")


class OnlyDlpack:
    """An array of a library that Besra does not know."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def made_result(model, picture, boxes, class_ids=None):
    """A result with these boxes, whatever the model finds."""
    import besra

    result = besra.Detector(model, device="cpu", threads=1)(picture, conf=1)
    result.boxes = np.float32(boxes).reshape(-1, 4)
    result.scores = np.linspace(0.9, 0.5, len(boxes), dtype="f4")
    result.class_ids = np.array([0] * len(boxes) if class_ids is None else class_ids, "i8")
    return result
