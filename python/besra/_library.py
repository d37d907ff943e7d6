"""The native library: its functions, and how values, errors and handles cross to it."""

from __future__ import annotations

import ctypes
import operator
import os
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable

import numpy as np

from ._errors import BY_STATUS, ArgumentError, BesraError
from ._structs import ENUMS, Error, kind_of

# Each function's result, then its parameters. These release the GIL.
WORKING = {
    "device_count": "size",
    "device_get_info": "i32 size pointer size pointer",
    "buffer_create": "i32 text i32 size pointer pointer",
    "buffer_destroy": "void pointer",
    "buffer_write": "i32 pointer size pointer size pointer",
    "buffer_read": "i32 pointer size pointer size pointer",
    "model_load": "i32 text pointer pointer pointer",
    "model_destroy": "void pointer",
    "engine_create": "i32 pointer text pointer pointer pointer",
    "engine_destroy": "void pointer",
    "engine_set_detect_options": "i32 pointer pointer pointer",
    "engine_detect": "i32 pointer pointer size pointer pointer",
    "engine_run": "i32 pointer pointer size pointer size pointer",
    "post_create": "i32 text pointer pointer",
    "priors_grid_anchors": "i32 pointer output pointer pointer",
    "priors_prior_boxes": "i32 pointer output pointer pointer",
    "priors_retina_anchors": "i32 pointer output pointer pointer",
    "decode_ssd": "i32 pointer pointer pointer pointer",
    "decode_scores": "i32 pointer pointer pointer pointer",
    "decode_yolo": "i32 pointer pointer pointer pointer",
    "decode_centernet": "i32 pointer pointer pointer pointer",
    "compact": "i32 pointer pointer pointer pointer",
    "nms": "i32 pointer pointer pointer pointer pointer",
    "python_nms": "i32 pointer i32 u32 pointer pointer pointer float pointer pointer pointer",
    "python_find_model": "i32 text pointer pointer pointer",
    "python_read": "i32 text pointer pointer",
    "python_decode": "i32 pointer size pointer pointer",
    "python_write": "i32 text pointer pointer",
    "python_to_jpeg": "i32 pointer pointer pointer pointer",
    "python_draw": "i32 pointer pointer pointer size pointer",
}
# These return at once and keep it, since getting it back from a busy thread takes milliseconds.
INSTANT = {
    "version": "text",
    "buffer_data": "pointer pointer",
    "model_get_info": "void pointer pointer size",
    "model_class_name": "text pointer i32",
    "engine_get_info": "void pointer pointer size",
    "engine_get_input": "i32 pointer size pointer size pointer",
    "engine_get_output": "i32 pointer size pointer size pointer",
    "detect_options_init": "void pointer size",
    "results_create": "i32 pointer pointer",
    "results_destroy": "void pointer",
    "results_frame_count": "size pointer",
    "results_status": "i32 pointer size",
    "compact_workspace_size": "i32 pointer pointer pointer pointer",
    "nms_options_init": "i32 pointer size i32 pointer",
    "nms_sizes": "i32 pointer pointer pointer pointer pointer",
    "python_tuning_folder": "i32 pointer pointer",
    "python_is_picture": "i32 pointer size",
    "python_columns": "i64 pointer size output",
    "python_nms_room": "size pointer u32",
    "python_free": "void pointer",
}


def _load() -> SimpleNamespace:
    path = Path(__file__).with_name("libbesra_python.so")
    functions = {}
    for loader, signatures in ((ctypes.CDLL, WORKING), (ctypes.PyDLL, INSTANT)):
        try:
            library = loader(str(path))
        except OSError as error:
            cure = (
                "This wheel uses the system's libraries for pictures, fonts and downloads. Install "
                "the one that is missing, or build a wheel that holds them: make portable-wheel"
                if path.exists()
                else "Install the package with pip, or run make and set PYTHONPATH=build/python"
            )
            raise ImportError(f"{error}. {cure}") from None
        for name, signature in signatures.items():
            function = functions[name] = library["besra_" + name]
            function.restype, *parameters = map(kind_of, signature.split())
            function.argtypes = parameters
    return SimpleNamespace(**functions)


lib = _load()
_PLAIN = {int, bool, float, tuple, bytes}


def text_of(characters: bytes) -> str:
    return characters.decode(errors="replace")


def exception_for(status: int, error: Any, where: str | None = None) -> BesraError:
    message = text_of(error.message)
    return BY_STATUS.get(status, BesraError)(f"{where}: {message}" if where else message)


def call(function: Callable[..., int], *arguments: Any, where: str | None = None) -> None:
    """Adds the besra_error parameter, and raises what comes back in it."""
    error = Error()
    status = function(*arguments, ctypes.byref(error))
    if status:
        raise exception_for(status, error, where)


def query(function: Callable[..., Any], kind: Any, *arguments: Any) -> Any:
    """A struct, from a function that fills it and cannot fail."""
    answer = kind()
    function(*arguments, ctypes.byref(answer), ctypes.sizeof(answer))
    return answer


def c_text(text: str | os.PathLike[str] | None) -> bytes | None:
    encoded = None if text is None else os.fsencode(text)
    if encoded and b"\0" in encoded:
        raise ArgumentError(f"{text!r} holds a NUL character; expected text without one")
    return encoded


def take_bytes(address: ctypes.c_void_p, size: int = -1) -> bytes:
    """Copies and frees what the library allocated."""
    content = ctypes.string_at(address, size)
    lib.python_free(address)
    return content


def choice(name: str, value: object, enum: str | None = None) -> int:
    values = ENUMS[enum or name]
    if value not in values:
        raise ArgumentError(f"{name} is {value!r}; expected one of {', '.join(map(repr, values))}")
    return values.index(value)


def whole(name: str, value: Any, least: int = 0) -> int:
    """ctypes would wrap a number that does not fit."""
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
    """A dense array of a shape in which -1 is any length; None stays None."""
    if values is None:
        return None
    array = np.ascontiguousarray(values, np.float32)
    if array.ndim != len(shape) or any(n not in (-1, m) for n, m in zip(shape, array.shape)):
        expected = ",".join("N" if n < 0 else str(n) for n in shape)
        raise ArgumentError(f"{name} has the shape {list(array.shape)}; expected [{expected}]")
    return array


def fill(struct: Any, **fields: Any) -> Any:
    """Sets its size, and the fields that are not None. It keeps alive what it points to."""
    struct.struct_size = ctypes.sizeof(struct)
    for name, value in fields.items():
        if value is None:
            continue
        if type(value) not in _PLAIN and isinstance(value, (np.ndarray, ctypes.Array)):
            struct.__dict__["_keeps_" + name] = value
            value = value.ctypes.data if isinstance(value, np.ndarray) else ctypes.addressof(value)
        setattr(struct, name, value)
    return struct


def create(function: Callable[..., int], *arguments: Any) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    call(function, *arguments, ctypes.byref(handle))
    return handle


class Handles:
    """Objects of the library, which are freed in reverse order when this is."""

    def __init__(self) -> None:
        self._owned: list[tuple[Callable[..., None], ctypes.c_void_p]] = []
        self.free = weakref.finalize(self, self._free, self._owned, os.getpid())
        self.free.atexit = False  # Daemon threads may still be using them then.

    def create(self, kind: str, *arguments: Any, verb: str = "create") -> ctypes.c_void_p:
        handle = create(getattr(lib, f"{kind}_{verb}"), *arguments)
        self._owned.append((getattr(lib, f"{kind}_destroy"), handle))
        return handle

    @staticmethod
    def _free(owned: list[tuple[Callable[..., None], ctypes.c_void_p]], process: int) -> None:
        # A forked child has neither the engine's threads nor its GPU.
        while owned and process == os.getpid():
            destroy, handle = owned.pop()
            destroy(handle)
