"""Reading DLPack capsules."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from . import _native

HOST_TYPES, CUDA_TYPES = (1, 3), (2, 13)  # Plain and page-locked; plain and managed.
NO_STREAM, DEFAULT_STREAM = -1, 1
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_BOOL = 6


class View(NamedTuple):
    """An array's memory, which stays valid while `owner` lives. Strides count elements."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    owner: Any

    @property
    def is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, dense_strides(self.shape))
        return all(length <= 1 or stride == dense for length, stride, dense in steps)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def export(array: Any, stream: int) -> View:
    """The array's library makes `stream` wait for the work that it has queued."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    address, shape, strides, code, bits = _native.describe_capsule(capsule)
    dtype = "bool" if code == _BOOL else f"{_TYPE_NAMES.get(code, 'unknown')}{bits}"
    return View(address, shape, strides or dense_strides(shape), dtype, capsule)
