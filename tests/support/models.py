"""Small Darknet models that the tests write for themselves."""

import numpy as np

HEADER = np.array([0, 2, 5, 0, 0], "i4").tobytes()
CELL = 8
ANCHORS = [(6, 4), (4, 6)]
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)

SPOTTER = """[net]
width={width}
height={height}
channels=3

[convolutional]
filters=16
size=8
stride=8
activation=linear

[yolo]
mask=0,1
anchors=6,4, 4,6
classes=3
num=2
"""


def write_model(folder, cfg, *arrays, name="model"):
    path = folder / f"{name}.cfg"
    path.write_text(cfg)
    floats = b"".join(np.asarray(array, "f4").tobytes() for array in arrays)
    path.with_suffix(".weights").write_bytes(HEADER + floats)
    return path


def write_spotter(folder, width=64, height=32):
    """Finds cells filled with one pure colour. Red is class 0, through the first anchor; green and
    blue are classes 1 and 2, through the second. A box is its anchor, centred on the cell."""
    weights, biases = np.zeros((2, 8, 3)), np.zeros((2, 8))
    weights[0, 4], weights[1, 4] = (16, -16, -16), (-16, 16, 16)
    weights[:, 5:] = 16 * np.eye(3)
    biases[:, 4:] = -12
    spread = np.repeat(weights.reshape(16, 3, 1), CELL * CELL, axis=2) / CELL**2
    return write_model(folder, SPOTTER.format(width=width, height=height), biases, spread)


def spotted(width, height, *spots, cell=(CELL, CELL)):
    """A black picture with a (column, row, colour) for each filled cell."""
    picture = np.zeros((height, width, 3), "u1")
    for column, row, colour in spots:
        picture[row * cell[1] : (row + 1) * cell[1], column * cell[0] : (column + 1) * cell[0]] = (
            colour
        )
    return picture


def spot_box(column, row, anchor):
    centre, half = np.array([column + 0.5, row + 0.5]) * CELL, np.array(ANCHORS[anchor]) / 2
    return np.concatenate([centre - half, centre + half])


def relative_error(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(found.astype("f8") - expected) / np.linalg.norm(expected.astype("f8"))


def ultraface_priors(rule):
    return np.float32(
        [
            [(x + 0.5) / width, (y + 0.5) / height, size / 320, size / 240]
            for (width, height), sizes in zip(rule["grids_w_h"], rule["square_sizes_px"])
            for y in range(height)
            for x in range(width)
            for size in sizes
        ]
    ).clip(0, 1)
