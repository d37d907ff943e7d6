"""Reading DLPack capsules."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from typing import Any, NamedTuple

from ._errors import ArgumentError

HOST_TYPES, CUDA_TYPES = (1, 3), (2, 13)  # Plain and page-locked; plain and managed.
NO_STREAM, DEFAULT_STREAM = -1, 1
TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}

# A DLTensor: data; device type and id; rank; type code, bits and lanes; shape, strides and offset.
_TENSOR = struct.Struct("PiiiBBHPPQ")
_VERSIONED = struct.Struct("IIPPQ")  # What comes before it, from DLPack 1.0 on.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_content_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_DIMS = [struct.Struct(f"{rank}q") for rank in range(65)]
_bytes_at: Any = (ctypes.c_char * 512).from_address  # Only what is unpacked is read.


class View(NamedTuple):
    """An array's memory, which stays valid while `owner` lives. Strides count elements."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    owner: object

    @property
    def is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, dense_strides(self.shape))
        return all(length <= 1 or stride == dense for length, stride, dense in steps)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def view_of_capsule(capsule: object) -> View:
    """The capsule is not marked as used, so it frees the tensor itself when the view goes."""
    name = _name_of(capsule)
    address = _content_of(capsule, name)
    if name == b"dltensor_versioned" and _VERSIONED.unpack_from(_bytes_at(address))[0] == 1:
        address += _VERSIONED.size
    elif name != b"dltensor":
        raise ArgumentError(
            f"the DLPack capsule is a {name!r}; expected an unused one of 0.x or 1.x"
        )
    data, _, _, rank, code, bits, _, at_shape, at_strides, offset = _TENSOR.unpack_from(
        _bytes_at(address)
    )
    dims = _DIMS[rank].unpack_from
    shape = dims(_bytes_at(at_shape)) if rank else ()
    strides = dims(_bytes_at(at_strides)) if rank and at_strides else dense_strides(shape)
    return View(data + offset, shape, strides, _type_name(code, bits), capsule)


@functools.cache
def _type_name(code: int, bits: int) -> str:
    return "bool" if code == 6 else f"{TYPE_NAMES.get(code, 'unknown')}{bits}"


def export(array: Any, stream: int) -> View:
    """The array's library makes `stream` wait for the work that it has queued."""
    try:
        return view_of_capsule(array.__dlpack__(stream=stream, max_version=(1, 0)))
    except TypeError:
        return view_of_capsule(array.__dlpack__(stream=stream))
