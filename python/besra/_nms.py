"""NMS and compaction. docs/post.md has their exact rules."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any, Literal

from ._errors import ArgumentError
from ._library import call, choice, fill, lib, whole
from ._post import Step
from ._structs import ENUMS, SCALARS, CompactionCall, NmsArrays, NmsOptions

_FROM_ARRAYS = {"struct_size", "type", "batch", "box_count", "class_count", "boxes_per_class"}
_OPTIONS = {name: kind for name, kind in NmsOptions._fields_ if name not in _FROM_ARRAYS}


@dataclass(frozen=True, eq=False)
class NmsResult:
    """K rows for each image, by falling score. Only the first counts[image] are real."""

    counts: Any
    boxes: Any
    scores: Any
    class_ids: Any
    indices: Any
    """Each box's place among the N."""
    truncated: Any
    """For each image: bit 1 if a limit left out a box, bit 2 if a top_k left out candidates."""
    ssd_rows: Any = None
    """With the preset "ssd-trt": [B,K,7] of image, class, score and corners."""
    onnx_rows: Any = None
    """With the preset "onnx": [B*K,3] of image, class and box."""


@dataclass(frozen=True, eq=False)
class Compaction:
    """K rows for each image, in their order. Only the first counts[image] are real."""

    counts: Any
    rows: Any
    indices: Any
    truncated: Any


def _options(preset: str | None, given: dict[str, Any]) -> Any:
    options = NmsOptions()
    size = ctypes.sizeof(options)
    call(lib.nms_options_init, ctypes.byref(options), size, choice("preset", preset))
    options.class_type = choice("type", "int32")
    for name, value in given.items():
        if name not in _OPTIONS:
            raise ArgumentError(f"there is no option {name}; expected one of {', '.join(_OPTIONS)}")
        if name in ENUMS or name == "class_type":
            value = choice(name, value, name.replace("class_", ""))
        elif _OPTIONS[name] is not SCALARS["float"]:
            value = whole(name, value, 0 if _OPTIONS[name] is SCALARS["u32"] else -1)
        setattr(options, name, value)
    return options


def _prepare(step: Step, options: Any, arrays: Any) -> int:
    """Returns K."""
    sizes, workspace, rows = step.sizes, ctypes.c_size_t(), ctypes.c_size_t()
    options.type, options.box_count = step.type, sizes["N"]
    options.batch, options.class_count = sizes["B"], sizes.get("C", 1)
    call(lib.nms_sizes, step.kernels, *map(ctypes.byref, (options, workspace, rows)))
    arrays.workspace = step.workspace(workspace.value)
    return rows.value


def multiclass_nms(
    boxes: Any,
    scores: Any,
    *,
    preset: Literal["batched-trt", "efficient-trt", "ssd-trt", "onnx", "torchvision"] | None = None,
    class_ids: Any = None,
    box_counts: Any = None,
    **options: Any,
) -> NmsResult:
    """besra_nms, on boxes of [B,N,4] or [B,N,C,4] and scores of [B,N,C]. A GPU is not waited for.

    The options are the fields of besra_nms_options, such as score_threshold, iou_threshold and
    max_detections. With class_ids of [B,N], the scores are [B,N] too.
    """
    settings, step = _options(preset, options), Step(boxes, scores)
    boxes, scores = step.reals
    settings.boxes_per_class = len(boxes.shape) == 4
    axes = "B N" if class_ids is not None else "B C N" if settings.scores_by_class else "B N C"
    arrays = fill(
        NmsArrays(),
        boxes=step.input("boxes", boxes, "B N C 4" if settings.boxes_per_class else "B N 4"),
        scores=step.input("scores", scores, axes),
        class_ids=step.integers("class_ids", class_ids, "B N"),
        box_counts=step.integers("box_counts", box_counts, "B"),
    )
    batch, rows = step.sizes["B"], _prepare(step, settings, arrays)
    wanted: dict[str, tuple[str, tuple[int, ...], str]] = {
        "counts": ("counts", (batch,), "int32"),
        "boxes": ("kept_boxes", (batch, rows, 4), step.dtype),
        "scores": ("kept_scores", (batch, rows), step.dtype),
        "class_ids": ("kept_classes", (batch, rows), ENUMS["type"][settings.class_type]),
        "indices": ("kept_indices", (batch, rows), "int32"),
        "truncated": ("truncated", (batch,), "int32"),
    }
    if preset == "ssd-trt":
        wanted["ssd_rows"] = ("ssd_rows", (batch, rows, 7), step.dtype)
    if preset == "onnx":
        wanted["onnx_rows"] = ("onnx_rows", (batch * rows, 3), "int64")
    made = {}
    for name, (field, shape, dtype) in wanted.items():
        made[name], span = step.output(shape, dtype)
        setattr(arrays, field, span)
    step.run(lib.nms, settings, arrays)
    return NmsResult(**{name: step.place.result(array) for name, array in made.items()})


def batched_nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: float) -> Any:
    """As torchvision.ops.batched_nms: the int64 indices of the kept boxes, by falling score."""
    step = Step(boxes, scores)
    place, kernels = step.place, step.kernels
    at_boxes = step.input("boxes", step.reals[0], "N 4")[0]
    at_scores = step.input("scores", step.reals[1], "N")[0]
    at_classes, count = step.integers("idxs", idxs, "N")[0], whole("N", step.sizes["N"])
    room, (at_room, _) = step.output((lib.python_nms_room(kernels, count),), "int32")
    arrays = at_boxes, at_scores, at_classes
    call(lib.python_nms, kernels, step.type, count, *arrays, iou_threshold, at_room, place.stream())
    return place.leading(room, count)


def nms(boxes: Any, scores: Any, iou_threshold: float) -> Any:
    """As torchvision.ops.nms: the int64 indices of the kept boxes, by falling score."""
    return batched_nms(boxes, scores, None, iou_threshold)


def compact(
    rows: Any,
    threshold: float,
    *,
    columns: int | slice = slice(None),
    inclusive: bool = False,
    capacity: int | None = None,
) -> Compaction:
    """Of [B,N,columns], keeps the rows in which any of `columns` is above the threshold."""
    step = Step(rows)
    span = step.input("rows", step.reals[0], "B N columns")
    batch, count, width = step.reals[0].shape
    if not isinstance(columns, slice):
        columns = slice(columns, columns + 1 or None)
    tested = range(width)[columns]
    if not tested or tested.step != 1:
        raise ArgumentError(f"columns is {columns!r}; expected one or a run of the {width}")
    room = count if capacity is None else whole("capacity", capacity, 1)
    job = fill(
        CompactionCall(),
        type=step.type,
        batch=batch,
        row_count=count,
        column_count=width,
        first_tested=tested.start,
        tested_count=len(tested),
        inclusive=bool(inclusive),
        threshold=threshold,
        capacity=room,
        rows=span,
    )
    size = ctypes.c_size_t()
    call(lib.compact_workspace_size, step.kernels, ctypes.byref(job), ctypes.byref(size))
    job.workspace = step.workspace(size.value)
    counts, job.counts = step.output((batch,), "int32")
    kept, job.kept = step.output((batch, room, width), step.dtype)
    indices, job.indices = step.output((batch, room), "int32")
    truncated, job.truncated = step.output((batch,), "int32")
    step.run(lib.compact, job)
    return Compaction(*map(step.place.result, (counts, kept, indices, truncated)))
