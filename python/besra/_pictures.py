"""From files, bytes, PIL images and arrays to the frames that an engine takes."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import HOST, OtherGpuLibrary, first_byte, place_of
from ._dlpack import View
from ._errors import ArgumentError
from ._library import c_text, call, choice, lib
from ._structs import ENUMS, MEMORY_DEVICE, MEMORY_HOST, Frame, declare

if TYPE_CHECKING:
    from numpy.typing import NDArray

Image = declare("image", "pointer pixels; u32 width height; pointer room; size room_size")
PackedFrame = tuple[bytes, int, int, object]
"""A besra_frame, its width and height, and what keeps its pixels alive."""
FILES, CONTENTS = (str, os.PathLike), (bytes, bytearray, memoryview)
# Packing a besra_frame takes a fraction of the time that ctypes needs to make one.
_FRAME = struct.Struct("".join(field[1]._type_ for field in Frame._fields_))
_BYTE = np.dtype(np.uint8)
_DEFAULTS = (0,) * 7
_SIGNATURE_BYTES = 32
_NV12 = choice("pixels", "nv12")
_FORMATS = {
    (order, channels): choice("pixels", name)
    for order in ("rgb", "bgr")
    for channels, name in ((1, "grey"), (3, order), (4, order + "a"))
}
_YUV = {"nv12": 0} | {f"nv12-{name}": index for index, name in enumerate(ENUMS["yuv"])}


class _Decoded:
    """Lends the decoder's memory to NumPy."""

    def __init__(self, image: Any) -> None:
        self.address, self.free = image.pixels, lib.python_free
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (image.height, image.width, 3),
            "data": (image.pixels, False),
        }

    def __del__(self) -> None:
        self.free(self.address)


def read_image(source: str | os.PathLike[str] | bytes) -> NDArray[np.uint8]:
    """A JPEG, PNG, WebP or BMP file, or its bytes, as upright [height,width,3] RGB."""
    image = Image()
    if isinstance(source, CONTENTS):
        content = bytes(source)
        call(lib.python_decode, content, len(content), ctypes.byref(image), where="the picture")
    else:
        call(lib.python_read, c_text(source), ctypes.byref(image), where=os.fsdecode(source))
    return np.asarray(_Decoded(image))


def begins_as_picture(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(_SIGNATURE_BYTES)
    except OSError:
        return False
    return bool(lib.python_is_picture(start, len(start)))


def image_of(pixels: NDArray[np.uint8]) -> Any:
    return ctypes.byref(Image(pixels.ctypes.data, pixels.shape[1], pixels.shape[0]))


def is_pil(source: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(source, module.Image)


def _from_pil(image: Any) -> Any:
    from PIL import ImageOps

    is_deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PNG")
    if image.mode in ("I", "F") and not is_deep:
        raise ArgumentError(f"a PIL image has the mode {image.mode}; scale it to 8 bits first")
    if image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if is_deep:  # PIL would clip these to 255.
        return np.rint(np.asarray(image) / 257).astype(np.uint8)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _pixels_of(source: Any, order: str) -> tuple[Any, str]:
    """Only an array's order of colours is the caller's to say."""
    if isinstance(source, np.ndarray) or hasattr(source, "__dlpack__"):
        return source, order
    if isinstance(source, FILES + CONTENTS):
        return read_image(source), "rgb"  # type: ignore[arg-type]
    if is_pil(source):
        return _from_pil(source), "rgb"
    raise ArgumentError(
        f"a picture is of type {type(source).__name__}; expected a path, a file's bytes, a PIL "
        "image or an array"
    )


def _channels_last(view: View) -> View:
    shape, strides = view.shape, view.strides
    if view.dtype != "uint8":
        raise ArgumentError(
            f"a picture is {view.dtype}; expected uint8 from 0 to 255, since Besra normalises it"
        )
    if len(shape) == 2:
        return view._replace(shape=(*shape, 1), strides=(*strides, 1))
    if len(shape) == 3 and shape[2] in (3, 4, 1):
        return view
    if len(shape) == 3 and shape[0] in (3, 4, 1):
        return view._replace(shape=(*shape[1:], shape[0]), strides=(*strides[1:], strides[0]))
    raise ArgumentError(
        f"a picture has the shape {list(shape)}; expected [height,width], or that with 1, 3 or 4 "
        "channels last or first"
    )


def _packed(array: Any, view: View) -> Any:
    """A copy with its channels last and without gaps."""
    place = place_of(array)
    if isinstance(place, OtherGpuLibrary):
        return place.to_numpy(view).copy()
    array = place.adopt(array)
    if array.ndim == 3 and tuple(array.shape) != view.shape:
        array = array.swapaxes(0, 1).swapaxes(1, 2)
    return place.dense(array, "uint8")


def copy_of(source: Any) -> Any:
    if hasattr(source, "__dlpack__"):
        place = place_of(source)
        array = place.result(place.adopt(source))
        return array.clone() if hasattr(array, "clone") else array.copy()
    return source


def frame_of(source: Any, order: str, device: str) -> PackedFrame:
    """For an engine on that device."""
    # The usual case, with the least work.
    if type(source) is np.ndarray and source.dtype is _BYTE and source.ndim == 3:
        height, width, channels = source.shape
        try:
            known, address = _FORMATS[order, channels], ctypes.addressof(first_byte(source))
        except (KeyError, TypeError, ValueError):
            pass  # It is planar, read-only or empty, or has gaps.
        else:
            size = height * width * channels
            packed = _FRAME.pack(_FRAME.size, known, width, height, address, size, *_DEFAULTS)
            return packed, width, height, source
    torch = sys.modules.get("torch")
    if torch and type(source) is torch.Tensor and source.is_cpu and source.dtype is torch.uint8:
        return frame_of(source.numpy(), order, device)
    array, order = _pixels_of(source, order)
    place = place_of(array)
    if place.device not in ("cpu", device):
        raise ArgumentError(
            f"a picture is on {place.device}, and the detector on {device}; move one of them"
        )
    view = _channels_last(place.view(place.adopt(array)))
    (height, width, channels), (row, pixel, channel) = view.shape, view.strides
    row = row if height > 1 else width * channels
    has_gaps = (width > 1 and pixel != channels) or (channels > 1 and channel != 1)
    if height and width and (has_gaps or row < width * channels):
        return frame_of(_packed(array, view), order, device)
    size, row = max((height - 1) * row + width * channels, 0), max(row, 0)
    form, yuv = _FORMATS.get((order, channels)), 0
    if form is None:
        if order not in _YUV:
            raise ArgumentError(f"pixels is {order!r}; expected rgb, bgr, {', '.join(_YUV)}")
        if channels != 1 or height % 3 or width % 2:
            raise ArgumentError(
                f"a picture has the shape {list(view.shape)}; expected [height * 3 / 2, width] "
                "with even sides, for NV12"
            )
        form, yuv, height = _NV12, _YUV[order], height // 3 * 2
    memory = MEMORY_HOST if place.device == "cpu" else MEMORY_DEVICE
    fields = form, width, height, view.address, size, row, memory, yuv, 0, 0, row, place.stream()
    return _FRAME.pack(_FRAME.size, *fields), width, height, view


def rgb_of(source: Any, order: str) -> NDArray[np.uint8]:
    """A copy on the host, to draw on. Of NV12 it is the brightness alone."""
    array, order = _pixels_of(source, order)
    place = place_of(array)
    pixels = place.to_numpy(place.adopt(array))
    pixels = _packed(pixels, _channels_last(HOST.view(pixels)))
    if order in _YUV:
        pixels = pixels[: len(pixels) // 3 * 2]
    pixels = np.atleast_3d(pixels)
    colours = [0, 0, 0] if pixels.shape[2] == 1 else [2, 1, 0] if order == "bgr" else [0, 1, 2]
    return np.ascontiguousarray(pixels[:, :, colours])
