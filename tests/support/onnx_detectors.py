"""Small ONNX detectors for inputs of 32x32, written without the onnx package."""

import numpy as np

from support.onnx_files import model, node, noise

F = np.float32
PICTURE = {"images": np.zeros((1, 3, 32, 32), F)}
STRIDES = 8, 16, 32
CLASSES = 4


def yolov8_nodes(picture="images"):
    """Gives `boxes`, [1,4,21] centres and sizes in pixels, and `scores`, [1,4,21]."""
    nodes, constants = [], {"two": F(2), "halves": [2, 2]}
    for stride in STRIDES:
        for name, fields, gain, bias in ("sides", 4, 1 / 8, 1.5), ("logits", CLASSES, 1, 0):
            level = f"{name}{stride}"
            constants[f"w{level}"] = noise(fields, 3, 1, 1, seed=stride) * F(gain)
            constants |= {f"b{level}": np.full(fields, F(bias)), f"flat{name}": [1, fields, -1]}
            nodes += [
                node("Conv", f"{picture} w{level} b{level}", f"m{level}", strides=[stride] * 2),
                node("Reshape", f"m{level} flat{name}", level),
            ]
    cells = [(x + 0.5, y + 0.5, s) for s in STRIDES for y in range(32 // s) for x in range(32 // s)]
    constants |= {"points": F(cells).T[None, :2].copy(), "strides": F(cells).T[2:].copy()}
    nodes += [
        node("Concat", " ".join(f"sides{s}" for s in STRIDES), "sides", axis=2),
        node("Concat", " ".join(f"logits{s}" for s in STRIDES), "logits", axis=2),
        node("Split", "sides halves", "before after", axis=1),
        node("Sub", "points before", "low"),
        node("Add", "points after", "high"),
        node("Add", "low high", "sum"),
        node("Div", "sum two", "centres"),
        node("Sub", "high low", "sizes"),
        node("Concat", "centres sizes", "cells", axis=1),
        node("Mul", "cells strides", "boxes"),
        node("Sigmoid", "logits", "scores"),
    ]
    return nodes, constants


def yolov8(first_nodes=(), first_constants=None, picture="images", **options):
    """The first nodes, if there are any, lead from `images` to `x`."""
    nodes, constants = yolov8_nodes("x" if first_nodes else picture)
    nodes = [*first_nodes, *nodes, node("Concat", "boxes scores", "output0", axis=1)]
    constants |= first_constants or {}
    return model(nodes, {picture: PICTURE["images"]}, "output0", constants, **options)


def with_nms(score=0.6, iou=0.3, most=100, **options):
    """As YOLOv7 exports it: rows of image, corners, class and score."""
    nodes, constants = yolov8_nodes()
    constants |= {"most": [most], "iou": F([iou]), "score": F([score]), "one": [1], "third": 2}
    nodes += [
        node("Concat", "low high", "corner_cells", axis=1),
        node("Mul", "corner_cells strides", "corner_columns"),
        node("Transpose", "corner_columns", "corners", perm=[0, 2, 1]),
        node("NonMaxSuppression", "corners scores most iou score", "selected"),
        node("Gather", "selected third", "rows", axis=1),
        node("Gather", "corners rows", "kept_corners", axis=1),
        node("Squeeze", "kept_corners zero", "kept_boxes"),
        node("GatherND", "scores selected", "kept_scores"),
        node("Unsqueeze", "kept_scores one", "score_column"),
        node("Cast", "selected", "numbers", to=1),
        node("Split", "numbers", "image class row", axis=1),
        node("Concat", "image kept_boxes class score_column", "output", axis=1),
    ]
    return model(nodes, PICTURE, "output", constants | {"zero": [0]}, **options)


# As PaddleDetection's export writes it.
PADDLE_CONFIG = r"""mode: paddle
draw_threshold: 0.5
use_dynamic_shape: false
size: &id001
- 32
- 32
Preprocess:
- interp: 2
  keep_ratio: false
  target_size: *id001
  type: Resize
- is_scale: true
  mean:
  - 0.5
  - 0.4
  - 0.2
  std: [0.1, 0.2, 0.4]
  type: NormalizeImage
- type: Permute
label_list:
- traffic light
- 7
- no entry
- "\u72D7"
NMS:
  name: MultiClassNMS
"""
