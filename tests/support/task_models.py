"""A small ONNX model with seeded weights for each task, in the form of Ultralytics' exports."""

import numpy as np
from PIL import Image

from support.onnx_files import model, node, noise

WIDTH, HEIGHT, CELL, CHANNELS = 128, 64, 32, 16
CELLS = WIDTH // CELL * (HEIGHT // CELL)
CENTRES = dict(zip("yx", (np.indices([HEIGHT // CELL, WIDTH // CELL]).reshape(2, -1) + 0.5) * CELL))
NAMES = ["no", 'R&D <"é">', "a/b: c"]  # What YAML, XML and file names do not take as it is.
KEYPOINTS, PROTOTYPES = 5, 32
TASKS = ["detect", "segment", "pose", "obb", "classify", "semantic"]
PIXELS = ["--resize", "stretch", "--channels", "rgb", "--mean", "0,0,0", "--std", "255,255,255"]


class Builder:
    def __init__(self, gain):
        self.nodes, self.constants, self.gain = [], {}, gain

    def add(self, operator, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, " ".join(names), output, output, **attributes))
        return output

    def constant(self, array):
        self.constants[f"c{len(self.constants)}"] = array
        return f"c{len(self.constants) - 1}"

    def conv(self, x, channels, inputs=CHANNELS, gain=1):
        weights = noise(channels, inputs, 1, 1, seed=len(self.nodes)) * gain / inputs**0.5
        return self.add("Conv", x, np.float32(weights - weights.mean(1, keepdims=True)))

    def features(self, stride):
        pooled = self.add("AveragePool", "images", kernel_shape=[stride] * 2, strides=[stride] * 2)
        first = self.add("Tanh", self.conv(pooled, CHANNELS, 3, 4))
        return self.add("Tanh", self.conv(first, CHANNELS, gain=self.gain))

    def columns(self, x, count, squash=True):
        rows = self.add("Reshape", self.conv(x, count, gain=2), np.int64([1, count, CELLS]))
        return self.add("Sigmoid", rows) if squash else rows

    def near_cells(self, x, spread, offsets):
        """Columns of `spread` times a sigmoid, plus x or y of each cell's centre or a number."""
        rows = [
            CENTRES[one] - spread / 2 if one in CENTRES else np.full(CELLS, one) for one in offsets
        ]
        scaled = self.add("Mul", self.columns(x, len(rows)), np.float32(spread))
        return self.add("Add", scaled, np.float32([rows]))


def rotated_boxes(b, x):
    """From the distances to four sides, along the box's own axes."""
    angle = b.columns(x, 1, squash=False)
    sides = b.near_cells(x, 4, [7, 3, 7, 3])
    before, after = (b.add("Slice", sides, *np.int64([[i], [i + 2], [1]])) for i in (0, 2))
    offset = b.add("Div", b.add("Sub", after, before), np.float32(2))
    along, across = (b.add("Slice", offset, *np.int64([[i], [i + 1], [1]])) for i in (0, 1))
    cos, sin = b.add("Cos", angle), b.add("Sin", angle)
    right = b.add("Sub", b.add("Mul", along, cos), b.add("Mul", across, sin))
    down = b.add("Add", b.add("Mul", along, sin), b.add("Mul", across, cos))
    cells = np.float32([[CENTRES["x"], CENTRES["y"]]])
    centres = b.add("Add", b.add("Concat", right, down, axis=1), cells)
    return b.add("Concat", centres, b.add("Add", before, after), axis=1), angle


def outputs_of(b, task):
    if task == "argmax":
        return [b.add("ArgMax", *outputs_of(b, "semantic"), axis=1)]
    if task in ("semantic", "depth", "matte"):
        logits = b.conv(b.features(4), len(NAMES) if task == "semantic" else 1, gain=2)
        return [logits if task == "semantic" else b.add("Sigmoid", logits)]
    x = b.features(CELL)
    if task == "classify":
        logits = b.add("GlobalAveragePool", b.conv(x, len(NAMES), gain=4))
        return [b.add("Softmax", b.add("Flatten", logits), axis=1)]
    columns = [b.near_cells(x, 6, ["x", "y", 16, 10]), b.columns(x, len(NAMES))]
    if task == "pose":
        columns.append(b.near_cells(x, 8, ["x", "y"] * KEYPOINTS))
    if task == "obb":
        columns[0], angle = rotated_boxes(b, x)
        columns.append(angle)
    if task != "segment":
        return [b.add("Concat", *columns, axis=1)]
    table = b.add("Concat", *columns, b.columns(x, PROTOTYPES, squash=False), axis=1)
    return [table, b.conv(b.features(4), PROTOTYPES)]


def write_task_model(folder, task, gain=1):
    """Another gain changes the results slightly. "matte" and "argmax" say nothing of pixels."""
    builder = Builder(gain)
    outputs = " ".join(outputs_of(builder, task))
    metadata = {"author": "Ultralytics", "stride": "32", "imgsz": str([HEIGHT, WIDTH])}
    if task not in ("matte", "argmax"):
        metadata["task"] = task
    if task in TASKS:
        metadata["names"] = str(dict(enumerate(NAMES)))
    if task == "pose":
        metadata["kpt_shape"] = str([KEYPOINTS, 2])
    inputs = {"images": np.zeros((1, 3, HEIGHT, WIDTH), "f4")}
    path = folder / f"{task}-{gain}.onnx"
    path.write_bytes(model(builder.nodes, inputs, outputs, builder.constants, metadata=metadata))
    return path


def write_smooth_pictures(folder, count=4, size=(2 * WIDTH, 2 * HEIGHT)):
    folder.mkdir(exist_ok=True)
    for i, coarse in enumerate(np.random.default_rng(0).integers(0, 256, (count, 3, 5, 3), "u1")):
        Image.fromarray(coarse).resize(size).save(folder / f"{i}.jpg")
    return folder
