"""Results as an Arrow table, with the fields of `--format jsonl`."""

from __future__ import annotations

import io
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.json

from .. import _native
from .._record import record_of
from .._result import Result

_FLOATS = pa.list_(pa.float32())
_CLASS = [("class_id", pa.int32()), ("label", pa.string())]
_BOX = [*_CLASS, ("score", pa.float32()), ("box", _FLOATS)]
_CLASSES = ("classes", pa.list_(pa.struct([*_CLASS, ("score", pa.float32())])))
_MAP = ("map", pa.large_binary())
_BOX_3D = [
    ("size", _FLOATS),
    ("position", _FLOATS),
    ("yaw", pa.float32()),
    ("corners", pa.list_(_FLOATS)),
]
_OF_DETECTIONS = {
    "pose": [("keypoints", pa.list_(_FLOATS))],
    "segment": [("mask", pa.struct([("size", pa.list_(pa.int32())), ("counts", pa.string())]))],
    "obb": [("obb", _FLOATS)],
    "3d": [("box_3d", pa.struct(_BOX_3D))],
}
_OF_FRAMES = {
    "classify": [_CLASSES],
    "semantic": [("areas", pa.list_(pa.struct([*_CLASS, ("pixels", pa.int64())]))), _MAP],
    "depth": [("depth", pa.struct(dict.fromkeys(("min", "max", "mean"), pa.float32()))), _MAP],
    "matte": [("foreground", pa.float32()), _MAP],
}
_PLACE, _TRACK_ID = ("place", pa.string()), ("track_id", pa.int64())
_TIME, _DWELL = ("time", pa.float64()), ("dwell", pa.float64())
_EVENT = [("event", pa.string()), _PLACE, _TRACK_ID, *_CLASS, _TIME, _DWELL]
_COUNT = [
    _PLACE,
    *_CLASS,
    ("in", pa.int64()),
    ("out", pa.int64()),
    _DWELL,
    ("longest_dwell", pa.float64()),
]


class Contents(NamedTuple):
    """What a job's rows hold."""

    task: str = "detect"
    second_task: str | None = None
    has_videos: bool = False
    has_tracks: bool = False
    has_places: bool = False
    zones: tuple[str, ...] = ()


def _detection_type(contents: Contents) -> Any:
    fields = [*_BOX, *_OF_DETECTIONS.get(contents.task, ())]
    if contents.has_tracks:
        fields.append(_TRACK_ID)
    if contents.second_task == "classify":
        fields.append(_CLASSES)
    elif contents.second_task:
        fields.append(("detections", pa.list_(_detection_type(Contents(contents.second_task)))))
    if contents.second_task == "pose" and contents.task != "pose":
        fields += _OF_DETECTIONS["pose"]
    return pa.struct(fields)


def schema_of(contents: Contents) -> Any:
    counting = [("events", pa.list_(pa.struct(_EVENT))), ("counts", pa.list_(pa.struct(_COUNT)))]
    if contents.zones:
        counting.append(("occupancy", pa.struct(dict.fromkeys(contents.zones, pa.int64()))))
    return pa.schema(
        [
            ("source", pa.string()),
            ("frame", pa.int32()),
            *([_TIME] if contents.has_videos else []),
            ("width", pa.int32()),
            ("height", pa.int32()),
            ("truncated", pa.bool_()),
            ("detections", pa.list_(_detection_type(contents))),
            *_OF_FRAMES.get(contents.task, ()),
            *(counting if contents.has_places else []),
            ("error", pa.string()),
        ]
    )


def _encoded_map(outcome: Result | str) -> bytes | None:
    return None if isinstance(outcome, str) else _native.record_encode_map(record_of(outcome))


def table_of(schema: Any, sources: list[str | None], outcomes: list[Result | str]) -> Any:
    """An outcome that is text is an error. Arrow parses the lines, so no Python object is made for
    each detection."""
    if not outcomes:
        return schema.empty_table()
    text = "\n".join("{}" if isinstance(one, str) else one.to_json() for one in outcomes).encode()
    columns: dict[str, Any] = {
        "source": sources,
        "error": [one if isinstance(one, str) else None for one in outcomes],
    }
    if "map" in schema.names:
        columns["map"] = list(map(_encoded_map, outcomes))
    parsed = pyarrow.json.read_json(
        io.BytesIO(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(field for field in schema if field.name not in columns),
            unexpected_field_behavior="ignore",
        ),
    )
    return pa.table(
        {name: columns[name] if name in columns else parsed[name] for name in schema.names}, schema
    )
