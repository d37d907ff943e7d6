"""NMS and compaction. docs/post.md has their exact rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._arguments import whole
from ._errors import ArgumentError
from ._post import Step

_INT32_BYTES = 4
_ALIGNMENT = 16  # Of a workspace.


@dataclass(frozen=True, eq=False)
class NmsResult:
    """K rows for each image, by falling score. Only the first counts[image] are real."""

    counts: Any
    """[B]"""
    boxes: Any
    """[B,K,4]"""
    scores: Any
    """[B,K]"""
    class_ids: Any
    """[B,K]"""
    indices: Any
    """Each box's place among the N."""
    truncated: Any
    """[B] of flags: 1 if a limit left out a box, plus 2 if a top_k left out candidates."""
    ssd_rows: Any = None
    """With the preset "ssd-trt": [B,K,7] of image, class, score and corners."""
    onnx_rows: Any = None
    """With the preset "onnx": [B*K,3] of image, class and box."""


@dataclass(frozen=True, eq=False)
class Compaction:
    """K rows for each image, in their order. Only the first counts[image] are real."""

    counts: Any
    """[B]"""
    rows: Any
    """[B,K,columns]"""
    indices: Any
    """[B,K]: each row's place among the N."""
    truncated: Any
    """[B]: not 0 if the capacity left out a row."""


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
    step = Step(boxes, scores)
    boxes, scores = step.reals
    options["class_type"] = options.get("class_type") or "int32"
    if class_ids is not None:
        score_axes = "B N"
    else:
        score_axes = "B C N" if _native.nms_scores_by_class((preset, options, {})) else "B N C"
    boxes_per_class = len(boxes.shape) == 4
    arrays = {
        "boxes": step.input("boxes", boxes, "B N C 4" if boxes_per_class else "B N 4"),
        "scores": step.input("scores", scores, score_axes),
        "class_ids": step.integers("class_ids", class_ids, "B N"),
        "box_counts": step.integers("box_counts", box_counts, "B"),
    }
    batch = step.sizes["B"]
    sizes = {
        "type": step.dtype,
        "batch": batch,
        "box_count": step.sizes["N"],
        "class_count": step.sizes.get("C", 1),
        "boxes_per_class": boxes_per_class,
    }
    settings = preset, options, sizes
    workspace_size, rows = _native.nms_sizes(step.kernels, settings)
    arrays["workspace"] = step.workspace(workspace_size)
    wanted: dict[str, tuple[str, tuple[int, ...], str]] = {
        "counts": ("counts", (batch,), "int32"),
        "boxes": ("kept_boxes", (batch, rows, 4), step.dtype),
        "scores": ("kept_scores", (batch, rows), step.dtype),
        "class_ids": ("kept_classes", (batch, rows), options["class_type"]),
        "indices": ("kept_indices", (batch, rows), "int32"),
        "truncated": ("truncated", (batch,), "int32"),
    }
    if preset == "ssd-trt":
        wanted["ssd_rows"] = ("ssd_rows", (batch, rows, 7), step.dtype)
    if preset == "onnx":
        wanted["onnx_rows"] = ("onnx_rows", (batch * rows, 3), "int64")
    made = {}
    for name, (field, shape, dtype) in wanted.items():
        made[name], arrays[field] = step.output(shape, dtype)
    step.run(_native.nms, settings, arrays)
    return NmsResult(**{name: step.place.result(array) for name, array in made.items()})


def batched_nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: float) -> Any:
    """As torchvision.ops.batched_nms: the int64 indices of the kept boxes, by falling score."""
    step = Step(boxes, scores)
    arrays = {
        "boxes": step.input("boxes", step.reals[0], "N 4"),
        "scores": step.input("scores", step.reals[1], "N"),
        "class_ids": step.integers("idxs", idxs, "N"),
    }
    count = step.sizes["N"]
    sizes = {"type": step.dtype, "box_count": count, "class_count": 1}
    settings = "torchvision", {"iou_threshold": iou_threshold}, sizes
    workspace_size, _ = _native.nms_sizes(step.kernels, settings)
    # One allocation, since each takes as long as a small NMS: indices, their count, a workspace.
    indices_size = count * _INT32_BYTES
    workspace_start = (indices_size + _INT32_BYTES + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT
    memory, span = step.output(((workspace_start + workspace_size) // _INT32_BYTES + 1,), "int32")
    address = _native.address_of(span)
    arrays["kept_indices"] = address, indices_size
    arrays["counts"] = address + indices_size, _INT32_BYTES
    arrays["workspace"] = address + workspace_start, workspace_size
    step.run(_native.nms, settings, arrays)
    return step.place.leading(memory, count)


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
    capacity = count if capacity is None else whole("capacity", capacity, 1)
    job: dict[str, Any] = dict(
        type=step.dtype,
        batch=batch,
        row_count=count,
        column_count=width,
        first_tested=tested.start,
        tested_count=len(tested),
        inclusive=bool(inclusive),
        threshold=threshold,
        capacity=capacity,
        rows=span,
    )
    job["workspace"] = step.workspace(_native.compact_workspace_size(step.kernels, job))
    counts, job["counts"] = step.output((batch,), "int32")
    kept, job["kept"] = step.output((batch, capacity, width), step.dtype)
    indices, job["indices"] = step.output((batch, capacity), "int32")
    truncated, job["truncated"] = step.output((batch,), "int32")
    step.run(_native.compact, job)
    return Compaction(*map(step.place.result, (counts, kept, indices, truncated)))
