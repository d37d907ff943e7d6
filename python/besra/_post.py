"""What the calls of post.h share: their arrays, device and stream."""

from __future__ import annotations

import ctypes
import functools
from typing import Any, Callable

from ._arrays import place_of
from ._errors import ArgumentError
from ._library import call, choice, create, lib


@functools.cache
def _kernels(device: str) -> ctypes.c_void_p:
    """They are kept for the life of the process, since work may still be queued."""
    return create(lib.post_create, device.encode())


class Step:
    """One call, where its first array is. It computes in FP16 if all of `reals` are."""

    def __init__(self, *reals: Any) -> None:
        self.place = place = place_of(reals[0])
        self.kernels = _kernels(place.device)
        self.reals = [place.adopt(array) for array in reals]
        is_half = all(place.dtype(array) == "float16" for array in self.reals)
        self.dtype = "float16" if is_half else "float32"
        self.type = choice("type", self.dtype)
        self.sizes: dict[str, int] = {}
        self._alive: list[Any] = []

    def input(self, name: str, array: Any, axes: str, dtype: str | None = None) -> tuple[int, int]:
        """Checks an array against axes such as "B N 4", whose letters take their first value."""
        shape, letters = tuple(array.shape), axes.split()
        expected = tuple(int(a) if a.isdigit() else self.sizes.get(a, a) for a in letters)
        if len(shape) != len(expected) or any(
            isinstance(wanted, int) and wanted != found for wanted, found in zip(expected, shape)
        ):
            raise ArgumentError(
                f"{name} has the shape {list(shape)}; expected [{', '.join(map(str, expected))}]"
            )
        self.sizes.update(zip(letters, shape))
        self._alive.append(self.place.dense(array, dtype or self.dtype))
        return self.place.span(self._alive[-1])

    def integers(self, name: str, given: Any, axes: str) -> tuple[int, int] | None:
        if given is None:
            return None
        place, array = self.place, self.place.adopt(given)
        span = self.input(name, array, axes, "int32")
        if place.dtype(array) not in ("int32", "int16", "uint16", "int8", "uint8", "bool"):
            same = place.result(self._alive[-1]) == place.result(array)
            if not same.all():
                raise ArgumentError(f"{name} has other values than whole numbers of 32 bits")
        return span

    def output(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, tuple[int, int]]:
        self._alive.append(self.place.empty(shape, dtype))
        return self._alive[-1], self.place.span(self._alive[-1])

    def workspace(self, size: int) -> tuple[int, int]:
        return self.output((size,), "uint8")[1]

    def run(self, function: Callable[..., int], *structs: Any) -> None:
        call(function, self.kernels, *map(ctypes.byref, structs), self.place.stream)
