"""Reading DLPack capsules."""

from __future__ import annotations

import ctypes
import math
from typing import Any, NamedTuple

from ._errors import ArgumentError
from ._structs import declare

HOST_TYPES, CUDA_TYPES = (1, 3), (2, 13)  # Plain and page-locked; plain and managed.
NO_STREAM, DEFAULT_STREAM = -1, 1
TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}

_Tensor = declare(
    "dl_tensor",
    """pointer data; i32 device_type device_id rank; u8 code bits; u16 lanes; pointer shape strides;
    u64 byte_offset""",
)
_Versioned = declare(
    "dl_versioned", "u32 major minor; pointer context deleter; u64 flags; dl_tensor tensor"
)
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_content_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_DIMS: list[Any] = [ctypes.c_int64 * rank for rank in range(65)]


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
    if name == b"dltensor":
        tensor = _Tensor.from_address(address)
    elif name == b"dltensor_versioned" and _Versioned.from_address(address).major == 1:
        tensor = _Versioned.from_address(address).tensor
    else:
        raise ArgumentError(
            f"the DLPack capsule is a {name!r}; expected an unused one of 0.x or 1.x"
        )
    rank = tensor.rank
    shape = tuple(_DIMS[rank].from_address(tensor.shape)[:]) if rank else ()
    has_strides = rank and tensor.strides
    return View(
        (tensor.data or 0) + tensor.byte_offset,
        shape,
        tuple(_DIMS[rank].from_address(tensor.strides)[:]) if has_strides else dense_strides(shape),
        "bool" if tensor.code == 6 else f"{TYPE_NAMES.get(tensor.code, 'unknown')}{tensor.bits}",
        capsule,
    )


def export(array: Any, stream: int) -> View:
    """The array's library makes `stream` wait for the work that it has queued."""
    try:
        return view_of_capsule(array.__dlpack__(stream=stream, max_version=(1, 0)))
    except TypeError:
        return view_of_capsule(array.__dlpack__(stream=stream))
