"""One picture's results."""

from __future__ import annotations

import copy
import functools
import json
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _drawing, _native, _supervision
from ._arguments import FILES, File, encoded
from ._errors import ArgumentError, BesraError, FileError, printable
from ._masks import Masks
from ._pictures import rgb_of, shown
from ._record import MAP_TYPES, ROW_SHAPES, TRACK, record_of

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

_SHOWN_DETECTIONS = _BEST_CLASSES = 5
_COLUMNS = (
    "boxes",
    "scores",
    "class_ids",
    "keypoints",
    "masks",
    "track_ids",
    "motions",
    "_detected_class_ids",
    *ROW_SHAPES,
)
_FLOAT32_KEYS = ("detections", "classes", "depth", "foreground")
_NATIVE_MEMBERS = [name for name in vars(_native.Detections) if not name.startswith("__")]


class ModelFacts(NamedTuple):
    """What a result knows of its model, which it may outlive."""

    names: tuple[str, ...]
    files: list[str]
    second_names: tuple[str, ...] = ()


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


def _named(path: File, *extensions: str) -> bytes:
    name = encoded(path)
    if not os.fsdecode(name).lower().endswith(extensions):
        choices = " or ".join(one for one in extensions if one != ".jpeg")
        raise ArgumentError(f"{shown(path)}: expected a name that ends in {choices}")
    return name


class Result(_native.Detections):
    """What a model found in one picture. A Detector makes these.

    boxes is [N,4] of x1, y1, x2, y2, in the upright picture's pixels and clipped to it, by falling
    score. scores and class_ids are [N]. width and height are the picture's, and truncated says
    whether max_det left out a box. What the model's task does not give is None.
    """

    keypoints: NDArray[np.float32] | None = None
    """[N,K,3] of x, y and a score."""
    oriented_boxes: NDArray[np.float32] | None = None
    """[N,5] of the centre's x and y, width, height, and radians clockwise on screen."""
    boxes_3d: NDArray[np.float32] | None = None
    """[N,7] of height, width, length, the bottom face's x, y and z, and yaw, as in KITTI."""
    corners_3d: NDArray[np.float32] | None = None
    """[N,8,2]: those boxes' corners in the picture."""
    motions: NDArray[np.float32] | None = None
    """[N,6], of CenterTrack: x and y now, x and y in the previous frame, and width and height."""
    track_ids: NDArray[np.int64] | None = None
    """[N], when tracking. 0 is an object that has no track yet."""
    class_scores: NDArray[np.float32] | None = None
    """[C]: a classifier's probabilities."""
    class_map: NDArray[np.uint8] | None = None
    """[H,W] of class ids."""
    depth: NDArray[np.float32] | None = None
    """[H,W], in the model's own units."""
    alpha: NDArray[np.uint8] | None = None
    """[H,W], where 255 is foreground."""
    map_origin: tuple[int, int] = (0, 0)
    """The x and y of a map's first pixel. With a region, the map covers only that."""
    source: str | None = None
    """The path, or the address without its secrets. None for a picture in memory."""
    frame: int = 0
    """The frame's number in its video, from 0."""
    time: float | None = None
    """Of a video's frame: seconds from the first."""
    received: float | None = None
    """Of a live source's frame: the Unix time at which it arrived."""
    dropped: int = 0
    """The frames of a live source that have been dropped so far."""
    is_end: bool = False
    """True for the result that ends a video. It has the last events and the final counts."""

    _mask_windows: NDArray[np.int64] | None = None
    _mask_bits: NDArray[np.uint8] = np.zeros(0, np.uint8)
    _second: list[Result] | None = None
    _detected_class_ids: NDArray[Any] | None = None  # Before the tracks' votes.
    # Fields of a besra_record, and each place's name and points.
    _tracking: tuple[dict[str, Any], list[tuple[bytes, bytes]]] | None = None

    @functools.cached_property
    def masks(self) -> Masks | None:
        """[N,H,W] of bool, which is expanded only as far as it is read."""
        if self._mask_windows is None:
            return None
        return Masks(self._mask_windows, self._mask_bits, self.width, self.height)

    @functools.cached_property
    def second(self) -> list[Result] | None:
        """What a second model found in each detection, in the whole picture's pixels."""
        for one in self._second or ():
            one._model = ModelFacts(self._model.second_names, self._model.files)
            one._picture, one.source = self._picture, self.source
            one._options = (self._options or {}) | {"classes": None}
        return self._second

    @property
    def labels(self) -> list[str]:
        """The class name of each detection."""
        return [self._label(class_id) for class_id in self.class_ids.tolist()]

    @property
    def classes(self) -> list[dict[str, Any]] | None:
        """A classifier's best five, each with its class_id, label and score."""
        if self.class_scores is None:
            return None
        best = np.argsort(-self.class_scores, kind="stable")[:_BEST_CLASSES].tolist()
        return [
            {"class_id": i, "label": self._label(i), "score": float(self.class_scores[i])}
            for i in best
        ]

    @property
    def events(self) -> list[dict[str, Any]]:
        """This frame's crossings of lines, and entries and exits of zones, as in jsonl."""
        return list(self._tracking_line(is_end=False).get("events", ()))

    @property
    def occupancy(self) -> dict[str, int]:
        """How many objects are in each zone."""
        return dict(self._tracking_line(is_end=False).get("occupancy", ()))

    @property
    def counts(self) -> list[dict[str, Any]]:
        """The totals so far for each place and class, as in jsonl."""
        return list(self._tracking_line(is_end=True).get("counts", ()))

    def _tracks(self) -> NDArray[np.void]:
        return np.frombuffer(self._tracking and self._tracking[0]["tracks"] or b"", TRACK)

    def _seen_tracks(self) -> NDArray[np.void]:
        tracks = self._tracks()
        return tracks[tracks["detection"].astype(np.int64) >= 0]

    def _take_voted_classes(self) -> None:
        if self._tracking:
            seen = self._seen_tracks()
            self._detected_class_ids, self.class_ids = self.class_ids, self.class_ids.copy()
            self.class_ids[seen["detection"]] = seen["class_id"]

    def _tracks_of_rows(self, rows: NDArray[np.int64]) -> bytes:
        """A track whose detection is left out gets a row past the end."""
        new_rows = {-1: -1} | {row: i for i, row in enumerate(rows.tolist())}
        tracks = self._tracks().copy()
        tracks["detection"] = [new_rows.get(row, len(rows)) for row in tracks["detection"].tolist()]
        return tracks.tobytes()

    def _tracking_line(self, is_end: bool) -> dict[str, Any]:
        if not self._tracking or not self._tracking[1]:
            return {}
        empty = self[:0]
        empty.is_end = is_end
        return empty.to_dict()

    def _label(self, class_id: int) -> str:
        names = self._model.names
        return names[class_id] if 0 <= class_id < len(names) else f"class {class_id}"

    def __reduce__(self) -> tuple[Any, ...]:
        """For copy and pickle, which restore the second dict with setattr."""
        return Result, (), (vars(self), {name: getattr(self, name) for name in _NATIVE_MEMBERS})

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Result:
        """Some of the detections, as in result[result.scores > 0.5]."""
        part, chosen = copy.copy(self), np.atleast_1d(np.arange(len(self))[index])
        for name in _COLUMNS:
            if (column := getattr(self, name)) is not None:
                setattr(part, name, column[chosen])
        if self.second is not None:
            part.second = [self.second[index] for index in chosen.tolist()]
        if self._tracking:
            fields, places = self._tracking
            part._tracking = fields | {"tracks": self._tracks_of_rows(chosen)}, places
        return part

    def __repr__(self) -> str:
        best = zip(self.labels[:_SHOWN_DETECTIONS], self.scores)
        found = [f"{label} {score:.2f}" for label, score in best]
        found += [f"{one['label']} {one['score']:.2f}" for one in self.classes or ()]
        found += [name for name in MAP_TYPES if getattr(self, name) is not None]
        if len(self) > _SHOWN_DETECTIONS:
            found.append(f"and {len(self) - _SHOWN_DETECTIONS} more")
        if self.truncated:
            found.append("truncated")
        where = self.source or "a picture"
        if self.time is not None:
            where += f", frame {self.frame}"
        what = ", ".join(found) or "nothing"
        return printable(f"<besra.Result of {where}, {self.width}x{self.height}: {what}>")

    def to_json(self) -> str:
        """A line of `besra detect --format jsonl`, without its line feed."""
        return _native.record_jsonl(record_of(self)).decode().rstrip("\n")

    def to_dict(self) -> dict[str, Any]:
        """The line of to_json, parsed."""
        text = self.to_json()
        # The text has the fewest digits that tell float32s apart. These equal the arrays' values.
        exact = json.loads(text, parse_float=_as_float32)
        line: dict[str, Any] = json.loads(text)
        return line | {key: exact[key] for key in _FLOAT32_KEYS if key in line}

    def to_supervision(self, *, keypoints: bool = False) -> Any:
        """A supervision.Detections, with the labels as its class_name, and its masks expanded.

        A classifier gives Classifications, and keypoints=True gives KeyPoints. A class map gives a
        mask for each class, and a matte one for its foreground.
        """
        return _supervision.convert(self, keypoints)

    def plot(self, **options: Unpack[_drawing.DrawingOptions]) -> NDArray[np.uint8]:
        """The picture as it is now, in RGB, drawn on as by `besra detect --save`.

        The options are that command's: line_width, draw_labels, background, blur, and draw=False.
        """
        pixels = self._pixels()
        _drawing.draw(self, pixels, options)
        return pixels

    def save(
        self, path: File, *, overwrite: bool = False, **options: Unpack[_drawing.DrawingOptions]
    ) -> None:
        """Writes what plot gives, as a JPEG or a PNG. A matte's PNG is a transparent cut-out,
        unless it has a background.

        It replaces only a file that Besra wrote and nobody has changed since, or with overwrite
        any but the result's own source and the model's files.
        """
        name = _named(path, ".jpg", ".jpeg", ".png")
        is_png = name.lower().endswith(b".png")
        if self.alpha is not None and is_png and _drawing.leaves_cut_out(options):
            content = _native.record_cut_out(record_of(self), self._pixels())
        else:
            content = _native.picture_encode(self.plot(**options), self.width, self.height, name)
        _native.write_file(name, content, [*self._inputs(), options.get("background")], overwrite)

    def save_map(self, path: File, *, overwrite: bool = False) -> None:
        """Writes depth as .npy, and class ids or alpha as .png. It replaces files as save does."""
        content = _native.record_encode_map(record_of(self))
        name = _named(path, ".png" if self.depth is None else ".npy")
        _native.write_file(name, content, self._inputs(), overwrite)

    def _pixels(self) -> NDArray[np.uint8]:
        if self.is_end:
            raise ArgumentError("this result ends a video, and has no frame; skip it by is_end")
        if isinstance(self._picture, PassingFrame):
            pixels = self._picture.pixels()
        else:
            pixels = rgb_of(self._picture, self._options or {})
        if pixels.shape[:2] != (self.height, self.width):
            where = shown(self.source or "the picture")
            raise FileError(f"{where}: has changed since it was detected in")
        return pixels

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
