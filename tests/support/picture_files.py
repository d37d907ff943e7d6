"""Picture files of many kinds, and what Besra makes of them."""

import ctypes
import io
import struct
import subprocess
import zlib

import numpy as np
from PIL import Image

from support.places import BUILD, ROOT


class RefusalError(Exception):
    pass


def photo(width=96, height=64):
    with Image.open(ROOT / "examples/coffee.jpg") as image:
        return np.array(image.convert("RGB").resize((width, height)))


def saved(pixels, kind, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def by_pillow(data):
    return np.array(Image.open(io.BytesIO(data)).convert("RGB"))


def frames_of(data, folder, *sample_range):
    source, pixels = folder / "picture", folder / "pixels"
    source.write_bytes(data)
    command = [BUILD / "probe_picture", source, pixels, *sample_range]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode in (0, 1) and not done.stderr, done.stderr
    if done.returncode:
        raise RefusalError(done.stdout)
    rest, frames = np.fromfile(pixels, np.uint8), []
    for line in done.stdout.splitlines():
        width, height = map(int, line.split())
        frame, rest = np.split(rest, [width * height * 3])
        frames.append(frame.reshape(height, width, 3))
    return frames


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png16(samples, **chunks):
    """Pillow writes 16 bits for grey alone."""
    height, width, channels = samples.shape
    header = struct.pack(">IIBBxxx", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(k.encode(), v) for k, v in chunks.items())


def tiff(samples, order="<", planar=False, tile=None, extra=None, photometric=None):
    """Uncompressed, in the layouts that Pillow does not write."""
    height, width, channels = samples.shape
    samples = samples.astype(samples.dtype.newbyteorder(order))
    planes = np.split(samples, channels, 2) if planar else [samples]
    if tile:
        padded = [np.pad(p, [(0, -height % tile), (0, -width % tile), (0, 0)]) for p in planes]
        corners = [(y, x) for y in range(0, height, tile) for x in range(0, width, tile)]
        planes = [p[y : y + tile, x : x + tile] for p in padded for y, x in corners]
    blocks = [plane.tobytes() for plane in planes]
    sizes = [len(block) for block in blocks]
    offsets = (8 + np.cumsum([0, *sizes[:-1]])).tolist()
    tags = {256: [width], 257: [height], 258: [8 * samples.itemsize] * channels, 259: [1]}
    tags[262] = [(2 if channels >= 3 else 1) if photometric is None else photometric]
    tags |= {277: [channels], 284: [1 + planar], 339: ["uif".index(samples.dtype.kind) + 1]}
    tags |= {322: [tile], 323: [tile], 324: offsets, 325: sizes} if tile else {}
    tags |= {} if tile else {273: offsets, 278: [height], 279: sizes}
    tags |= {338: extra} if extra else {}
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(tags.items()):
        packed = struct.pack(f"{order}{len(values)}I", *values)
        if len(values) > 1:
            packed, body = struct.pack(order + "I", 8 + len(body)), body + packed
        entries += struct.pack(order + "HHI", tag, 4, len(values)) + packed
    header = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8 + len(body))
    return header + body + struct.pack(order + "H", len(tags)) + entries + bytes(4)


class HeifError(ctypes.Structure):
    _fields_ = [("code", ctypes.c_int), ("subcode", ctypes.c_int), ("message", ctypes.c_char_p)]


def heif(pictures, codec, folder):
    """HEIC or AVIF at the best quality, from RGB or RGBA pictures, by libheif's own encoders."""
    library = ctypes.CDLL("libheif.so.1")

    def call(name, *arguments):
        function = getattr(library, "heif_" + name)
        function.restype = HeifError
        outcome = function(*arguments)
        assert outcome.code == 0, outcome.message

    library.heif_context_alloc.restype = library.heif_image_get_plane.restype = ctypes.c_void_p
    context, encoder = ctypes.c_void_p(library.heif_context_alloc()), ctypes.c_void_p()
    compression = {"heic": 1, "avif": 4}[codec]
    call("context_get_encoder_for_format", context, compression, ctypes.byref(encoder))
    call("encoder_set_lossy_quality", encoder, 100)
    rgb, interleaved = 1, 10
    for pixels in pictures:
        height, width, channels = pixels.shape
        image, stride = ctypes.c_void_p(), ctypes.c_int()
        call("image_create", width, height, rgb, {3: 10, 4: 11}[channels], ctypes.byref(image))
        call("image_add_plane", image, interleaved, width, height, 8)
        plane = library.heif_image_get_plane(image, interleaved, ctypes.byref(stride))
        for y, row in enumerate(pixels):
            ctypes.memmove(plane + y * stride.value, row.tobytes(), row.size)
        call("context_encode_image", context, image, encoder, None, None)
    call("context_write_to_file", context, bytes(folder / "made.heif"))
    return (folder / "made.heif").read_bytes()
