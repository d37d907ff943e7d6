"""What the tests of the Python package share."""

import numpy as np


def _tidied(value):
    if isinstance(value, dict):
        return {key: _tidied(one) for key, one in value.items() if one is not None}
    if isinstance(value, list):
        return list(map(_tidied, value))
    return float(np.float32(value)) if isinstance(value, float) else value


def as_float32(line):
    """The program prints each float with just enough digits to tell it from the others. Times have
    more. What is None is left out, as it is in a line."""
    times = {key: line[key] for key in ("time", "received") if line.get(key) is not None}
    return _tidied(line) | times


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
