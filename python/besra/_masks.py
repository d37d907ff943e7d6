"""Instance masks, which stay packed until they are asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_WORD_BITS, _WORD_BYTES = 32, 4
_DLPACK_CPU = (1, 0)


def _stride(width: int) -> int:
    return -(-width // _WORD_BITS) * _WORD_BYTES


class Masks:
    """It reads as a bool array of [N,H,W], but keeps one bit for each pixel of each mask's window.

    masks[i] is one mask over the whole picture, and crop(i) is its window alone. A slice or a list
    of indices gives a Masks. numpy.asarray and DLPack expand them all, into N * H * W bytes.
    """

    dtype = np.dtype(bool)
    ndim = 3

    def __init__(
        self, rows: NDArray[np.int64], bits: NDArray[np.uint8], width: int, height: int
    ) -> None:
        """From BESRA_FIELD_MASK_WINDOWS and BESRA_FIELD_MASK_BITS."""
        self._rows, self._bits, self.shape = rows, bits, (len(rows), height, width)

    @classmethod
    def from_array(cls, masks: Any) -> Masks:
        """From an array of [N,H,W], in which all that is not zero is set."""
        dense = np.asarray(masks, bool)
        if dense.ndim != cls.ndim:
            raise ArgumentError(f"masks has the shape {list(dense.shape)}; expected [N,H,W]")
        count, height, width = dense.shape
        bits = np.zeros((count, height, _stride(width)), np.uint8)
        packed = np.packbits(dense, axis=2, bitorder="little")
        bits[:, :, : packed.shape[2]] = packed
        rows = [(0, 0, width, height, i * height * _stride(width)) for i in range(count)]
        return cls(np.array(rows, np.int64).reshape(-1, 5), bits.ravel(), width, height)

    @property
    def windows(self) -> NDArray[np.int64]:
        """[N,4] of x1, y1, x2, y2. A mask is empty outside picture[y1:y2, x1:x2]."""
        corners = self._rows[:, :2]
        return np.hstack([corners, corners + self._rows[:, 2:4]])

    @property
    def areas(self) -> NDArray[np.int64]:
        """[N]: the number of pixels in each mask."""
        return np.array([np.count_nonzero(self.crop(i)) for i in range(len(self))], np.int64)

    def crop(self, index: int) -> NDArray[np.bool_]:
        """The part of one mask that lies inside its window."""
        _, _, width, height, offset = self._rows[index].tolist()
        lines = self._bits[offset : offset + height * _stride(width)]
        lines = lines.reshape(height, _stride(width))
        return np.unpackbits(lines, axis=1, count=width, bitorder="little").view(bool)

    def _expand(self, index: int, into: NDArray[np.bool_]) -> NDArray[np.bool_]:
        x, y, width, height, _ = self._rows[index].tolist()
        into[y : y + height, x : x + width] = self.crop(index)
        return into

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[NDArray[np.bool_]]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> NDArray[np.bool_]: ...
    @overload
    def __getitem__(self, index: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            raise ArgumentError("masks take one index; write masks[i][y, x], or use numpy.asarray")
        chosen = np.arange(len(self))[index]
        if chosen.ndim == 0:
            return self._expand(int(chosen), np.zeros(self.shape[1:], bool))
        return Masks(self._rows[chosen], self._bits, self.shape[2], self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("masks are packed, so an array of them is always a copy")
        dense = np.zeros(self.shape, bool)
        for index, mask in enumerate(dense):
            self._expand(index, mask)
        return dense if dtype is None else dense.astype(dtype, copy=False)

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __repr__(self) -> str:
        count, height, width = self.shape
        return f"<besra.Masks: {count} of {width}x{height}>"
