"""Tiny models for the tasks of a whole frame, whose results can be read off the picture."""

import numpy as np

from support import onnx_files

FLAGS = ["--resize", "stretch", "--channels", "rgb", "--mean", "0,0,0", "--std", "255,255,255"]
OPTIONS = {"resize": "stretch", "channels": "rgb", "mean": [0] * 3, "std": [255] * 3}
SETTINGS = "version = 2\nresize = stretch\nchannels = rgb\nmean = 0,0,0\nstd = 255,255,255\n"
# Red, green and blue columns, 8, 16 and 40 pixels wide.
CLASS_MAP = np.tile(np.repeat(np.uint8([0, 1, 2]), [8, 16, 40]), (32, 1))
BANDS = np.eye(3, dtype="u1")[CLASS_MAP] * 255


def write_frame_model(folder, task):
    """The classes are the three colours. The depth is twice the green, and green is foreground."""
    weights = {"depth": [[0, 2, 0]], "matte": [[-20, 20, -20]]}.get(task, np.eye(3))
    nodes = [onnx_files.node("Conv", "x w", "map" if task in ("classify", "matte") else "y")]
    if task == "matte":
        nodes.append(onnx_files.node("Sigmoid", "map", "y"))
    if task == "classify":
        nodes += [
            onnx_files.node("GlobalAveragePool", "map", "means"),
            onnx_files.node("Flatten", "means", "logits"),
            onnx_files.node("Softmax", "logits", "y"),
        ]
    inputs = {"x": np.zeros((1, 3, 32, 64), "f4")}
    constants = {"w": np.float32(weights)[:, :, None, None]}
    path = folder / f"{task}.onnx"
    path.write_bytes(onnx_files.model(nodes, inputs, "y", constants))
    return path
