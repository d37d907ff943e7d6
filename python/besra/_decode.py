"""From a network's raw tensors to boxes and scores. Results are float32, and not clipped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from . import _native
from ._arguments import floats, whole
from ._errors import ArgumentError
from ._post import Step
from ._priors import steps_of

ScoreFunction = Literal["raw", "sigmoid", "softmax"]


def decode_ssd(
    offsets: Any,
    priors: Any,
    *,
    variances: Any = (0.1, 0.1, 0.2, 0.2),
    code: Literal["corner", "centre-size", "corner-size", "tf-centre"] = "centre-size",
    prior_format: Literal["corners", "centre"] = "corners",
    clip: bool = False,
) -> Any:
    """Corners, from offsets of [B,N,4] or [B,N,C,4] and priors of [N,4] or [B,N,4].

    Variances are four numbers, or an array like the priors.
    """
    step = Step(offsets)
    (offsets,), priors = step.reals, step.place.adopt(priors)
    axes = "B N 4" if len(priors.shape) == 3 else "N 4"
    decode: dict[str, Any] = dict(
        type=step.dtype,
        offsets=step.input("offsets", offsets, "B N L 4" if len(offsets.shape) == 4 else "B N 4"),
        priors=step.input("priors", priors, axes, "float32"),
        batch=step.sizes["B"],
        prior_count=step.sizes["N"],
        boxes_per_prior=step.sizes.get("L"),
        priors_per_image=len(priors.shape) == 3,
        code=code,
        prior_format=prior_format,
        clip=bool(clip),
    )
    if len(getattr(variances, "shape", ())) > 1:
        decode["variances"] = step.input("variances", step.place.adopt(variances), axes, "float32")
    else:
        decode["variance"] = floats("variances", variances, 4)
    boxes, decode["boxes"] = step.output(tuple(offsets.shape), "float32")
    step.run(_native.decode_ssd, decode)
    return step.place.result(boxes)


def decode_scores(logits: Any, function: ScoreFunction = "sigmoid") -> Any:
    """Probabilities, with the classes on the last axis."""
    step = Step(logits)
    shape = tuple(step.reals[0].shape)
    axes = " ".join([f"N{axis}" for axis in range(len(shape) - 1)] + ["C"])
    decode: dict[str, Any] = dict(
        type=step.dtype,
        function=function,
        logits=step.input("logits", step.reals[0], axes),
        class_count=step.sizes["C"],
        row_count=math.prod(shape[:-1]),
    )
    scores, decode["scores"] = step.output(shape, "float32")
    step.run(_native.decode_scores, decode)
    return step.place.result(scores)


def _for_each_level(name: str, value: Any, count: int) -> list[Any]:
    values = [value] * count if value is None or np.isscalar(value) else list(value)
    if len(values) != count:
        raise ArgumentError(f"{name} has {len(values)} levels; expected one for each of {count}")
    return values


def _head_axes(layout: str, box: str, rank: int, anchors: int, fields: int) -> str:
    cells = "W" if rank == 3 and box == "decoded" else "H W"
    if layout == "ahwf":
        return f"B {anchors} {cells} {fields}"
    return f"B {anchors * fields} {cells}" if layout == "afhw" else f"B {cells} {anchors * fields}"


def decode_yolo(
    heads: Sequence[Any],
    *,
    class_count: int,
    strides: Sequence[float | tuple[float, float]] | None = None,
    anchors: Sequence[Any] | None = None,
    box: Literal["exponential", "squared", "gaussian", "offsets", "distances", "decoded"],
    layout: Literal["afhw", "hwaf", "ahwf"] = "afhw",
    scale_xy: float | Sequence[float] | None = None,
    class_function: ScoreFunction = "sigmoid",
    activated: bool = False,
    objectness: bool = True,
    bins: int = 1,
) -> tuple[Any, Any]:
    """[B,N,4] corners and [B,N,C] scores, from a list with each level's head.

    Each level has a stride, and [A,2] anchors if its kind of box needs them. scale_xy is 2 for
    "squared" and otherwise 1, unless given. A "decoded" head may have one axis for all its cells.
    """
    if not isinstance(heads, (list, tuple)) or not heads:
        raise ArgumentError("heads is no list, or empty; expected an array for each level")
    step, count = Step(*heads), len(heads)
    classes, bins = whole("class_count", class_count, 1), whole("bins", bins, 1)
    fields = {"distances": 4 * bins, "gaussian": 8}.get(box, 4) + bool(objectness) + classes
    if scale_xy is None:
        scale_xy = 2 if box == "squared" else 1
    levels: list[Any] = []
    rows = 0
    for head, stride, sizes, scale in zip(
        step.reals,
        _for_each_level("strides", strides, count),
        _for_each_level("anchors", anchors, count),
        _for_each_level("scale_xy", scale_xy, count),
    ):
        sizes = floats("anchors", sizes, -1, 2)
        stride_x, stride_y = steps_of("stride", stride or 0)
        shapes = 1 if sizes is None else whole("the number of anchors", len(sizes), 1)
        axes = _head_axes(layout, box, len(head.shape), shapes, fields)
        level: dict[str, Any] = dict(
            type=step.dtype,
            layout=layout,
            box=box,
            head=step.input(f"heads[{len(levels)}]", head, axes),
            batch=step.sizes["B"],
            grid=(step.sizes.pop("W"), step.sizes.pop("H", 1)),
            class_count=classes,
            class_function=class_function,
            activated=bool(activated),
            no_objectness=not objectness,
            bins=bins,
            scale_xy=scale,
            stride_x=stride_x,
            stride_y=stride_y,
            anchor_count=shapes,
            anchors=sizes,
            first_row=rows,
        )
        levels.append(level)
        rows += math.prod(level["grid"]) * shapes
    boxes, box_span = step.output((step.sizes["B"], rows, 4), "float32")
    scores, score_span = step.output((step.sizes["B"], rows, classes), "float32")
    for level in levels:
        level.update(row_count=rows, boxes=box_span, scores=score_span)
        step.run(_native.decode_yolo, level)
    return step.place.result(boxes), step.place.result(scores)


def decode_centernet(
    heat: Any, sizes: Any, offsets: Any = None, *, stride: float = 4, activated: bool = False
) -> tuple[Any, Any]:
    """[B,H*W,4] corners, and [B,H*W,C] scores that are 0 off the 3x3 peaks.

    The heat map is [B,C,H,W]; sizes and offsets are [B,2,H,W], in cells.
    """
    step = Step(heat, sizes, *([] if offsets is None else [offsets]))
    decode: dict[str, Any] = dict(type=step.dtype, stride=stride, activated=bool(activated))
    for name, array in zip(("heat", "sizes", "offsets"), step.reals):
        decode[name] = step.input(name, array, "B C H W" if name == "heat" else "B 2 H W")
    batch, classes, height, width = step.reals[0].shape
    decode.update(batch=batch, class_count=classes, grid=(width, height))
    boxes, decode["boxes"] = step.output((batch, height * width, 4), "float32")
    scores, decode["scores"] = step.output((batch, height * width, classes), "float32")
    step.run(_native.decode_centernet, decode)
    return step.place.result(boxes), step.place.result(scores)
