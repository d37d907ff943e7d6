"""From files, bytes, PIL images and arrays to the frames that an engine takes."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import FILES, File, encoded
from ._arrays import HOST, OtherGpuLibrary, place_of
from ._errors import ArgumentError, FileError, printable
from ._options import Options, range_text

if TYPE_CHECKING:
    from numpy.typing import NDArray

CONTENTS = (bytes, bytearray, memoryview)
_CHANNEL_COUNTS = (1, 3, 4)
_OPAQUE = 255
_MODES_WITH_ALPHA = ("RGBA", "RGBa", "LA", "La", "PA", "P")  # A palette may hold alpha too.
_EXIF_ORIENTATION = 0x0112
# By EXIF's orientation: whether the sides swap, and then the steps along rows and columns.
_TURNS = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Frame(NamedTuple):
    struct: bytes
    device: str
    owner: object
    """Keeps its pixels alive."""


class _Decoded:
    """Lends the decoder's memory to NumPy."""

    def __init__(self, owner: object, address: int, height: int, width: int) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (height, width, 3),
            "data": (address, False),
        }


def shown(source: File) -> str:
    """Fit for a message: without an address's secrets or a terminal's escapes."""
    return printable(_native.hide_secrets(source))


def picture_path(path: File) -> bytes:
    """The picture reader's messages repeat its path, so it is given no address."""
    if not os.path.exists(path) and _native.hide_secrets(path) != os.fsdecode(path):
        raise FileError(f"{shown(path)}: is no file. Detector.stream reads addresses")
    return encoded(path)


def read_image(
    source: File | bytes, *, sample_range: str | tuple[float, float] | None = None
) -> NDArray[np.uint8]:
    """A picture file, or its bytes, as upright [height,width,3] RGB.

    For more than 8 bits, sample_range is the samples that become black and white, or "auto".
    """
    return _decode(source, range_text(sample_range))


def _decode(source: Any, sample_range: bytes | None) -> NDArray[np.uint8]:
    if isinstance(source, CONTENTS):
        return np.asarray(_Decoded(*_native.picture_decode(bytes(source), sample_range)))
    return np.asarray(_Decoded(*_native.picture_read(picture_path(source), sample_range)))


def _is_pil(source: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(source, module.Image)


def _deep_file_of(image: Any) -> bytes | None:
    """The file of an image that is yet to be loaded, if it has 16 bits. Of colours PIL keeps the
    upper 8, which in a picture of 12 bits are all but black."""
    tiles = getattr(image, "tile", None)
    if not tiles or ";16" not in str(tiles[0][3]) or getattr(image, "n_frames", 1) > 1:
        return None
    if image.format not in ("PNG", "TIFF"):
        return None
    if not image.fp or image.fp.closed:
        return Path(os.fsdecode(image.filename)).read_bytes() if image.filename else None
    position = image.fp.tell()
    image.fp.seek(0)
    content: bytes = image.fp.read()
    image.fp.seek(position)
    return content


def _from_pil(image: Any, sample_range: bytes | None) -> Any:
    from PIL import ImageOps

    if content := _deep_file_of(image):
        return _decode(content, sample_range)
    is_deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PNG")
    if image.mode in ("I", "F") and not is_deep:
        raise ArgumentError(f"a PIL image has the mode {image.mode}; scale it to 8 bits first")
    if image.format == "TIFF":
        image.load()  # Which turns it upright, though not every version then drops the tag.
    elif image.getexif().get(_EXIF_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if is_deep:
        return _from_samples(np.asarray(image).astype(np.uint16)[..., None], sample_range)
    if image.mode in _MODES_WITH_ALPHA or "transparency" in image.info:
        return _from_samples(np.asarray(image.convert("RGBA")), None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_samples(samples: Any, sample_range: bytes | None) -> NDArray[np.uint8]:
    """Three channels of 8 bits, by the rules for a file's depth and alpha."""
    dtype = samples.dtype.name
    dense = HOST.dense(samples, dtype)
    picture = _native.picture_from_samples(dense, dense.shape, dtype == "uint16", sample_range)
    return np.asarray(_Decoded(*picture))


def _channels_last(array: Any) -> Any:
    shape = tuple(array.shape)
    if len(shape) == 2 and all(shape):
        return array[..., None]
    if len(shape) == 3 and all(shape) and shape[2] in _CHANNEL_COUNTS:
        return array
    if len(shape) == 3 and all(shape) and shape[0] in _CHANNEL_COUNTS:
        return array.swapaxes(0, 1).swapaxes(1, 2)
    raise ArgumentError(
        f"a picture has the shape {list(shape)}; expected [height,width], or that with 1, 3 or 4 "
        "channels last or first"
    )


def _is_transparent(array: Any) -> bool:
    """A fourth channel of zeros alone is padding, as screen grabbers leave it."""
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:
        words = array.view("<u4")  # Alpha is the upper byte. This is ten times as fast.
        return int(words.min()) >> 24 < _OPAQUE and int(words.max()) >> 24 > 0
    return int(array[..., 3].min()) < _OPAQUE and int(array[..., 3].max()) > 0


def _from_array(source: Any, order: str, sample_range: bytes | None) -> tuple[Any, str]:
    place = place_of(source)
    array = place.adopt(source)
    dtype = place.dtype(array)
    if dtype not in ("uint8", "uint16"):
        raise ArgumentError(
            f"a picture is {dtype}; expected uint8 from 0 to 255, since Besra normalises it"
        )
    if place.device == "cpu" or isinstance(place, OtherGpuLibrary) or dtype == "uint16":
        array = place.to_numpy(array)
    array = _channels_last(array)
    height, width, channels = array.shape
    if order.startswith("nv12"):
        if channels != 1 or height % 3 or width % 2 or dtype != "uint8":
            raise ArgumentError(
                f"a picture is {dtype} of the shape {list(array.shape)}; expected uint8 of "
                "[height * 3 / 2, width] with even sides, for NV12"
            )
        return array, order
    has_alpha = channels == 4 and not order.endswith("x")
    if dtype == "uint16":
        has_alpha = has_alpha and array[..., 3].any()
        return _from_samples(array if has_alpha else array[..., :3], sample_range), order
    if has_alpha and _is_transparent(array):
        return _from_samples(place_of(array).to_numpy(array), None), order
    return array, order + "x" if has_alpha else order


def _pixels_of(source: Any, order: str, sample_range: bytes | None) -> tuple[Any, str]:
    """uint8 with its channels last and without alpha, and the order that they have. Only an
    array's order is the caller's to say."""
    if isinstance(source, np.ndarray) or hasattr(source, "__dlpack__"):
        return _from_array(source, order, sample_range)
    if isinstance(source, (*FILES, *CONTENTS)):
        return _decode(source, sample_range), "rgb"
    if _is_pil(source):
        return _from_pil(source, sample_range), "rgb"
    raise ArgumentError(
        f"a picture is of type {type(source).__name__}; expected a path, a file's bytes, a PIL "
        "image or an array"
    )


def _in_place(array: Any, options: dict[str, Any]) -> Frame | None:
    place = place_of(array)
    exported = place.export(place.adopt(array))
    struct = _native.frame_of(exported, place.stream(), options)
    return Frame(struct, place.device, exported) if struct else None


def frame_of(source: Any, options: Options) -> Frame:
    if hasattr(source, "__dlpack__") and (frame := _in_place(source, options.frame)):
        return frame
    array, order = _pixels_of(source, options.frame.get("pixels", "rgb"), options.sample_range)
    fields = options.frame | {"pixels": order}
    frame = _in_place(array, fields) or _in_place(place_of(array).dense(array, "uint8"), fields)
    if not frame:
        raise ArgumentError(f"a picture has the shape {list(array.shape)}, which is too large")
    return frame


def copy_of(source: Any) -> Any:
    if hasattr(source, "__dlpack__"):
        place = place_of(source)
        array = place.result(place.adopt(source))
        return array.clone() if hasattr(array, "clone") else array.copy()
    if _is_pil(source) and getattr(source, "n_frames", 1) > 1:
        return source.copy()  # Its frames are one image, which seeks.
    return bytes(source) if isinstance(source, CONTENTS) else source


def rgb_of(source: Any, options: Mapping[str, Any]) -> NDArray[np.uint8]:
    """An upright copy on the host, to draw on. Of NV12 it is the brightness alone."""
    array, order = _pixels_of(source, options.get("pixels", "rgb"), options.get("sample_range"))
    pixels = place_of(array).to_numpy(array)
    if order.startswith("nv12"):
        pixels = pixels[: len(pixels) // 3 * 2]
    is_transposed, row_step, column_step = _TURNS[options.get("orientation") or 1]
    if is_transposed:
        pixels = pixels.swapaxes(0, 1)
    colours = [2, 1, 0] if order.startswith("bgr") else [0, 1, 2]
    if pixels.shape[2] == 1:
        colours = [0, 0, 0]
    return np.ascontiguousarray(pixels[::row_step, ::column_step, colours])
