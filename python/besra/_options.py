"""What one call or stream does differently from its detector."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from . import _models, _native
from ._arguments import encoded, fraction, whole
from ._errors import ArgumentError

if TYPE_CHECKING:
    from ._native import Handle


class CallOptions(TypedDict, total=False):
    """The keywords of a call of a Detector, and of its streams. Detector describes them."""

    pixels: str
    region: Sequence[int] | None
    orientation: int | None
    sample_range: str | tuple[float, float] | None
    conf: float | None
    iou: float | None
    max_det: int | None
    classes: _models.Classes | None
    agnostic: bool | None


_OF_A_FRAME = ("pixels", "region", "orientation", "conf", "iou")
_ANY_PICTURE = np.zeros((3, 2), np.uint8)


def range_text(sample_range: str | Sequence[float] | None) -> bytes | None:
    if sample_range is None:
        return None
    return encoded(
        sample_range if isinstance(sample_range, str) else ",".join(map(str, sample_range))
    )


class Options(NamedTuple):
    selection: dict[str, Any]
    """For the engine: fields of besra_detect_options."""
    frame: dict[str, Any]
    """For each frame, which costs an engine nothing."""
    sample_range: bytes | None = None

    def but(self, model: Handle, given: Mapping[str, Any]) -> Options:
        """With these CallOptions, of which None changes nothing."""
        selection, frame, sample_range = dict(self.selection), dict(self.frame), self.sample_range
        for name, value in given.items():
            if name not in CallOptions.__annotations__:
                known = ", ".join(CallOptions.__annotations__)
                raise TypeError(f"there is no option {name}; expected one of {known}")
            if value is None:
                continue
            if name in _OF_A_FRAME:
                frame[name] = value
            elif name == "max_det":
                selection[name] = whole(name, value)
            elif name == "agnostic":
                selection[name] = bool(value)
            elif name == "classes":
                selection.update(_models.class_fields(model, value))
            else:
                sample_range = range_text(value)
                _native.check_sample_range(sample_range)
        _native.frame_of(_ANY_PICTURE, None, frame)  # Refuses now what each picture would.
        return Options(selection, frame, sample_range)

    def for_engine(self) -> Options:
        """With the thresholds in the selection, where they reach frames that the kit decodes."""
        frame = dict(self.frame)
        moved = {name: fraction(name, frame.pop(name)) for name in ("conf", "iou") if name in frame}
        return Options(self.selection | moved, frame, self.sample_range)

    @property
    def has_geometry(self) -> bool:
        return "region" in self.frame or "orientation" in self.frame

    def require_no_geometry(self, source: str) -> None:
        if self.has_geometry:
            raise ArgumentError(
                f"{source}: is not one picture; region and orientation are for pictures alone"
            )

    def for_sources(self, source: str) -> dict[str, int]:
        """The region as fields of besra_pipeline_options."""
        if "orientation" in self.frame:
            raise ArgumentError(f"{source}: is not one picture; orientation is for pictures alone")
        x1, y1, x2, y2 = map(int, self.frame.get("region", (0, 0, 0, 0)))
        return {"region_x": x1, "region_y": y1, "region_width": x2 - x1, "region_height": y2 - y1}

    def for_drawing(self) -> dict[str, Any]:
        return self.frame | {
            "sample_range": self.sample_range,
            "classes": self.selection.get("classes"),
        }
