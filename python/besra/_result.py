"""One picture's detections."""

from __future__ import annotations

import copy
import ctypes
import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError, BesraError, BesraWarning, FileError, UnsupportedError
from ._library import c_text, call, lib, take_bytes
from ._pictures import FILES, image_of, rgb_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ID, _REAL = np.dtype(np.int64), np.dtype(np.float32)
_DETECTION = np.dtype([("box", "f4", 4), ("score", "f4"), ("class_id", "i4"), ("index", "i4")])


class Result:
    """Detections by falling score. A Detector makes these."""

    boxes: NDArray[np.float32]
    """[N,4] of x1, y1, x2, y2, in the upright picture's pixels and clipped to it."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    width: int
    height: int
    truncated: bool
    """Whether max_det left out a box."""

    def __init__(
        self,
        columns: bytearray,
        names: tuple[str, ...],
        width: int,
        height: int,
        picture: Any,
        order: str,
    ) -> None:
        """The columns are as besra_python_columns lays them out."""
        count = len(columns) // 28
        self.class_ids = np.ndarray(count, _ID, columns)
        self.boxes = np.ndarray((count, 4), _REAL, columns, 8 * count)
        self.scores = np.ndarray(count, _REAL, columns, 24 * count)
        self.width, self.height, self.truncated = width, height, columns[-1] != 0
        # A file is decoded again for drawing, so that a long list of results holds no pixels.
        self._names, self._picture, self._order = names, picture, order

    @property
    def labels(self) -> list[str]:
        names = self._names
        return [names[i] if 0 <= i < len(names) else f"class {i}" for i in self.class_ids.tolist()]

    @property
    def source(self) -> str | None:
        """The path, if the picture was a file."""
        return os.fsdecode(self._picture) if isinstance(self._picture, FILES) else None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Result:
        """Some of the detections, as in result[result.scores > 0.5]."""
        part, chosen = copy.copy(self), np.atleast_1d(np.arange(len(self))[index])
        part.boxes, part.scores = self.boxes[chosen], self.scores[chosen]
        part.class_ids = self.class_ids[chosen]
        return part

    def __repr__(self) -> str:
        best = [f"{label} {score:.2f}" for label, score in zip(self.labels[:5], self.scores)]
        more = [f"and {len(self) - 5} more"] * (len(self) > 5) + ["truncated"] * self.truncated
        found = ", ".join(best + more) or "nothing"
        return (
            f"<besra.Result of {self.source or 'a picture'}, {self.width}x{self.height}: {found}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """As a line of `besra detect --format jsonl`."""
        columns = self.class_ids.tolist(), self.labels, self.scores.tolist(), self.boxes.tolist()
        return {
            "source": self.source,
            "frame": 0,
            "width": self.width,
            "height": self.height,
            "truncated": self.truncated,
            "detections": [
                dict(zip(("class_id", "label", "score", "box"), row)) for row in zip(*columns)
            ],
        }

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
        """The picture as it is now, in RGB, with the boxes drawn as `besra detect --save` does."""
        pixels = rgb_of(self._picture, self._order)
        if pixels.shape[:2] != (self.height, self.width):
            raise FileError(f"{self.source or 'the picture'}: has changed since it was detected in")
        count = len(self)
        rows = np.zeros(count, _DETECTION)
        rows["box"], rows["score"], rows["class_id"] = self.boxes, self.scores, self.class_ids
        names = (ctypes.c_char_p * count)(*(label.encode() for label in self.labels))
        try:
            call(lib.python_draw, image_of(pixels), rows.ctypes.data, names, count)
        except UnsupportedError as error:
            warnings.warn(f"boxes are drawn without labels, because {error}", BesraWarning, 2)
        return pixels

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes what plot gives, as a JPEG or a PNG."""
        if not os.fsdecode(path).lower().endswith((".jpg", ".jpeg", ".png")):
            raise ArgumentError(f"{os.fsdecode(path)}: expected a name that ends in .jpg or .png")
        pixels = self.plot()
        call(lib.python_write, c_text(path), image_of(pixels))

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows. With None, it shows the text alone."""
        data, size = ctypes.c_void_p(), ctypes.c_size_t()
        try:
            pixels = self.plot()
            call(lib.python_to_jpeg, image_of(pixels), ctypes.byref(data), ctypes.byref(size))
        except BesraError:
            lib.python_free(data)
            return None
        return take_bytes(data, size.value)
