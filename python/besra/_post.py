"""What the calls of post.h share: their arrays, device and stream."""

from __future__ import annotations

import functools
from typing import Any, Callable

from . import _native
from ._arrays import place_of
from ._errors import ArgumentError

_kernels = functools.cache(_native.post_create)


@functools.cache
def _axes(text: str) -> tuple[int | str, ...]:
    return tuple(int(word) if word.isdigit() else word for word in text.split())


class Step:
    """One call, where its first array is. It computes in FP16 if all of `reals` are."""

    def __init__(self, *reals: Any) -> None:
        self.place = place = place_of(reals[0])
        self.kernels = _kernels(place.device)
        self.reals = list(map(place.adopt, reals))
        is_half = set(map(place.dtype, self.reals)) == {"float16"}
        self.dtype = "float16" if is_half else "float32"
        self.sizes: dict[Any, int] = {}
        self._alive: list[Any] = []

    def input(self, name: str, array: Any, axes: str, dtype: str | None = None) -> Any:
        """Checks an array against axes such as "B N 4", whose letters take their first value."""
        shape, letters, sizes = array.shape, _axes(axes), self.sizes
        fits = len(shape) == len(letters)
        for letter, length in zip(letters, shape) if fits else ():
            fits &= length == (letter if type(letter) is int else sizes.setdefault(letter, length))
        if not fits:
            expected = ", ".join(str(sizes.get(letter, letter)) for letter in letters)
            raise ArgumentError(f"{name} has the shape {list(shape)}; expected [{expected}]")
        dense = self.place.dense(array, dtype or self.dtype)
        self._alive.append(dense)
        return self.place.span(dense)

    def integers(self, name: str, given: Any, axes: str) -> Any:
        if given is None:
            return None
        array = self.place.adopt(given)
        span = self.input(name, array, axes, "int32")
        if self._alive[-1] is not array and not self.place.equal(self._alive[-1], array):
            raise ArgumentError(f"{name} has other values than whole numbers of 32 bits")
        return span

    def output(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any]:
        self._alive.append(self.place.empty(shape, dtype))
        return self._alive[-1], self.place.span(self._alive[-1])

    def workspace(self, size: int) -> Any:
        return self.output((size,), "uint8")[1]

    def run(self, function: Callable[..., None], *structs: Any) -> None:
        function(self.kernels, self.place.stream(), *structs)
