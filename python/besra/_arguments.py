"""Checking arguments, under the names that the caller gave them."""

from __future__ import annotations

import operator
import os
from typing import Any, Union

import numpy as np

from ._errors import ArgumentError

File = Union[str, "os.PathLike[str]"]
FILES = (str, os.PathLike)


def encoded(path: File) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ArgumentError("a path holds a NUL character; expected one without")
    return name


def fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ArgumentError(f"{name} is {value!r}; expected a number from 0 to 1")
    return float(value)


def whole(name: str, value: Any, least: int = 0) -> int:
    if not hasattr(value, "__index__") or not least <= value < 2**31:
        raise ArgumentError(f"{name} is {value!r}; expected a whole number from {least} up")
    return operator.index(value)


def pair(name: str, value: Any) -> tuple[int, int]:
    """A width and a height, from both, from "WxH", or from one side of a square."""
    sides = value
    if isinstance(value, str):
        sides = [int(side) if side.isdecimal() else side for side in value.lower().split("x")]
    sides = list(sides) if np.ndim(sides) else [sides]
    if len(sides) not in (1, 2):
        raise ArgumentError(f"{name} is {value!r}; expected one side, or (width, height)")
    return whole(name, sides[0], 1), whole(name, sides[-1], 1)


def floats(name: str, values: Any, *shape: int) -> Any:
    return shaped(name, values, np.float32, *shape)


def shaped(name: str, values: Any, dtype: Any, *shape: int) -> Any:
    """A dense array of a shape in which -1 is any length; None stays None."""
    if values is None:
        return None
    array = np.ascontiguousarray(values, dtype)
    if array.ndim != len(shape) or any(n not in (-1, m) for n, m in zip(shape, array.shape)):
        expected = ",".join("N" if n < 0 else str(n) for n in shape)
        raise ArgumentError(f"{name} has the shape {list(array.shape)}; expected [{expected}]")
    return array
