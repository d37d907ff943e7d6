"""One picture's detections."""

from __future__ import annotations

import copy
import json
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import FILES, File, encoded, floats
from ._errors import ArgumentError, BesraError, FileError, printable
from ._pictures import rgb_of, shown
from ._progress import Observer

if TYPE_CHECKING:
    from numpy.typing import NDArray

_SHOWN_DETECTIONS = 5
_NATIVE_MEMBERS = [name for name in vars(_native.Detections) if not name.startswith("__")]


class ModelFacts(NamedTuple):
    """What a result knows of its model, which it may outlive."""

    names: tuple[str, ...]
    files: list[str]


class PassingFrame:
    """The pixels of a stream's present item, which are made only if they are drawn on."""

    def __init__(self, pipeline: _native.Handle | None = None) -> None:
        self.pipeline = pipeline

    def __reduce__(self) -> tuple[Any, ...]:
        return PassingFrame, ()

    def pixels(self) -> NDArray[np.uint8]:
        pixels = _native.pipeline_pixels(self.pipeline) if self.pipeline else None
        if pixels is None:
            raise ArgumentError(
                "the stream has moved past this frame; draw before taking the next result, or "
                "stream with keep_frames=True"
            )
        return pixels


def _as_float32(text: str) -> float:
    return float(np.float32(text))


class Result(_native.Detections):
    """Detections by falling score. A Detector makes these.

    boxes is [N,4] of x1, y1, x2, y2, in the upright picture's pixels and clipped to it. scores and
    class_ids are [N]. keypoints is [N,K,3] of x, y and a score, or None if the model has none.
    width and height are the picture's, and truncated says whether max_det left out a box.
    """

    source: str | None = None
    """The path, or the address without its secrets. None for a picture in memory."""
    frame: int = 0
    time: float | None = None
    """Of a video's frame: seconds from the first."""
    received: float | None = None
    """Of a live source's frame: the Unix time at which it arrived."""
    dropped: int = 0
    """The frames of a live source that have been dropped so far."""

    @property
    def labels(self) -> list[str]:
        names = self._model.names
        return [names[i] if 0 <= i < len(names) else f"class {i}" for i in self.class_ids.tolist()]

    def __reduce__(self) -> tuple[Any, ...]:
        """For copy and pickle, which restore the second dict with setattr."""
        return Result, (), (vars(self), {name: getattr(self, name) for name in _NATIVE_MEMBERS})

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Result:
        """Some of the detections, as in result[result.scores > 0.5]."""
        part, chosen = copy.copy(self), np.atleast_1d(np.arange(len(self))[index])
        part.boxes, part.scores = self.boxes[chosen], self.scores[chosen]
        part.class_ids = self.class_ids[chosen]
        if self.keypoints is not None:
            part.keypoints = self.keypoints[chosen]
        return part

    def __repr__(self) -> str:
        best = zip(self.labels[:_SHOWN_DETECTIONS], self.scores)
        found = [f"{label} {score:.2f}" for label, score in best]
        if len(self) > _SHOWN_DETECTIONS:
            found.append(f"and {len(self) - _SHOWN_DETECTIONS} more")
        if self.truncated:
            found.append("truncated")
        where = self.source or "a picture"
        if self.time is not None:
            where += f", frame {self.frame}"
        what = ", ".join(found) or "nothing"
        return printable(f"<besra.Result of {where}, {self.width}x{self.height}: {what}>")

    def to_dict(self) -> dict[str, Any]:
        """As a line of `besra detect --format jsonl`."""
        text = _native.record_jsonl(self._record())
        line: dict[str, Any] = json.loads(text)
        # The text has the fewest digits that tell float32s apart. These equal the arrays' values.
        line["detections"] = json.loads(text, parse_float=_as_float32)["detections"]
        return line

    def to_supervision(self) -> Any:
        """A supervision.Detections, with the labels as its class_name."""
        import supervision

        return supervision.Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.class_ids.copy(),
            data={"class_name": np.array(self.labels, dtype=str)},
        )

    def plot(self) -> NDArray[np.uint8]:
        """The picture as it is now, in RGB, drawn on as by `besra detect --save`."""
        if isinstance(self._picture, PassingFrame):
            pixels = self._picture.pixels()
        else:
            pixels = rgb_of(self._picture, self._options or {})
        if pixels.shape[:2] != (self.height, self.width):
            where = shown(self.source or "the picture")
            raise FileError(f"{where}: has changed since it was detected in")
        observer = Observer()
        _native.record_draw(observer.handle, self._record(), pixels)
        observer.relay()
        return pixels

    def save(self, path: File, *, overwrite: bool = False) -> None:
        """Writes what plot gives, as a JPEG or a PNG.

        It replaces only a file that Besra wrote and nobody has changed since, or with overwrite
        any but the result's own source and the model's files.
        """
        name = encoded(path)
        if not name.lower().endswith((b".jpg", b".jpeg", b".png")):
            raise ArgumentError(f"{shown(path)}: expected a name that ends in .jpg or .png")
        pixels = self.plot()
        content = _native.picture_encode(pixels, self.width, self.height, name)
        _native.write_file(name, content, self._inputs(), overwrite)

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows. With None, it shows the text alone."""
        try:
            return _native.picture_encode(self.plot(), self.width, self.height, b"shown.jpg")
        except BesraError:
            return None

    def _inputs(self) -> list[File | None]:
        picture = self._picture
        path = picture if isinstance(picture, FILES) else getattr(picture, "filename", None)
        return [self.source, path or None, *self._model.files]

    def _record(self) -> tuple[Any, ...]:
        """The columns, which a user may have replaced, and the other fields of a besra_record."""
        class_ids = np.ascontiguousarray(self.class_ids, np.int64)
        names = self._model.names[: class_ids.max(initial=-1) + 1]
        fields: dict[str, Any] = {
            "source": self.source,
            "truncated": bool(self.truncated),
            "class_names": [name.encode() for name in names],
            "class_count": len(names),
            "width": self.width,
            "height": self.height,
            "is_video": self.time is not None,
            "is_live": self.received is not None,
            "frame": self.frame,
            "dropped": self.dropped,
            "time": self.time,
            "received": self.received,
        }
        if self.keypoints is not None:
            keypoints = floats("keypoints", self.keypoints, len(self), -1, 3)
            fields.update(keypoints=keypoints, keypoint_count=keypoints.shape[1])
        return (
            floats("boxes", self.boxes, -1, 4),
            floats("scores", self.scores, -1),
            class_ids,
            fields,
        )


def with_origin(
    outcome: Result | BesraError, picture: Any, options: dict[str, Any], model: ModelFacts
) -> Result | BesraError:
    """Completes what the native module made."""
    if isinstance(outcome, Result):
        if isinstance(picture, FILES):
            picture = outcome.source = os.fsdecode(picture)
            if not os.path.isabs(picture):
                picture = os.path.join(os.getcwd(), picture)  # The working folder may change.
        outcome._picture, outcome._options, outcome._model = picture, options, model
    return outcome


_native.use_result_class(Result)
