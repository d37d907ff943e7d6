"""What tests of the tasks beyond boxes share."""

import json

import numpy as np

from support.engine import Model
from support.references import options_of, unpacked


def trained(data, name, folder):
    """A model of data/tasks, with the options that its reference states."""
    reference = json.loads((data / "tasks" / f"{name}.expected.json").read_text())
    return Model(unpacked(data, reference, folder), **options_of(reference["flags"]))


def bilinear(cells, down, across):
    """Samples the last two axes at these places, which are clamped to them."""
    for axis, places in ((-2, down), (-1, across)):
        last = cells.shape[axis] - 1
        first = places.clip(0, last).astype(int)
        weights = (places.clip(0, last) - first).reshape(-1, *[1] * (-1 - axis))
        near, far = cells.take(first, axis), cells.take(np.minimum(first + 1, last), axis)
        cells = near + (far - near) * weights
    return cells
