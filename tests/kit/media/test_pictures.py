"""Every format gives the pixels that a viewer shows, or a message that names the cause."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.picture_files import (
    RefusalError,
    by_pillow,
    frames_of,
    heif,
    photo,
    png16,
    saved,
    tiff,
)
from support.places import besra
from support.program import detect

PHOTO = photo()
GREY = PHOTO[..., 1:2]
ALPHA = np.tile(np.repeat(np.uint8([0, 128, 255]), 32), (64, 1))[..., None]
RGBA = np.dstack([PHOTO, ALPHA])


def over_white(colours, alpha=ALPHA):
    return colours * (alpha / 255) + (255 - alpha)


def distance(found, wanted):
    assert found.shape[:2] == wanted.shape[:2]
    return np.abs(found.astype(float) - wanted).max()


def widened(samples, white):
    return np.round(samples * (white / 255)).astype(np.uint16)


def netpbm(samples, maxval):
    height, width, channels = samples.shape
    header = b"P%d\n# a comment\n%d %d\n%d\n" % ({1: 5, 3: 6}[channels], width, height, maxval)
    return header + samples.astype(">u2" if maxval > 255 else "u1").tobytes()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ["1", "L", "P", "RGB"]],
        *[("BMP", mode, {}) for mode in ["1", "L", "P", "RGB"]],
        *[("PPM", mode, {}) for mode in ["1", "L", "RGB"]],
        *[("TIFF", mode, {}) for mode in ["1", "L", "P", "RGB", "CMYK"]],
        *[
            ("TIFF", "RGB", {"compression": c})
            for c in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]
        ],
        ("TIFF", "1", {"compression": "group4"}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        ("GIF", "P", {}),
        ("WEBP", "RGB", {}),
    ],
)
def test_as_pillow_reads_it(read, kind, mode, options):
    file = saved(Image.fromarray(PHOTO[:61, :93]).convert(mode), kind, **options)
    assert distance(read(file), by_pillow(file)) <= (mode == "CMYK")


def test_netpbm_as_text(read):
    numbers = " ".join(map(str, PHOTO.ravel()))
    assert distance(read(f"P3\n96 64\n255\n{numbers}\n".encode()), PHOTO) == 0


def test_a_bmp_with_its_top_row_first_and_16_bits(read):
    red, green, blue = np.moveaxis(PHOTO.astype("<u2") >> 3, 2, 0)
    rows = (red << 10 | green << 5 | blue).tobytes()
    header = struct.pack("<I4xIIiiHH24x", 54 + len(rows), 54, 40, 96, -64, 1, 16)
    assert distance(read(b"BM" + header + rows), (PHOTO >> 3) * (255 / 31)) <= 0.5


@pytest.mark.parametrize("codec", ["heic", "avif"])
def test_heif(read, tmp_path, codec):
    assert np.abs(read(heif([PHOTO], codec, tmp_path)) - PHOTO.astype(float)).mean() < 4
    assert np.abs(read(heif([RGBA], codec, tmp_path)) - over_white(PHOTO)).mean() < 4


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("tile", [None, 48])
def test_tiff_layouts(read, order, planar, tile):
    for samples in (PHOTO, widened(PHOTO, 65535), np.float32(PHOTO / 255)):
        assert distance(read(tiff(samples, order, planar, tile)), PHOTO) == 0


def test_tiff_bands(read):
    assert distance(read(tiff(RGBA, extra=[0])), PHOTO) == 0  # Infrared, say: no alpha.
    assert distance(read(tiff(255 - GREY, photometric=0)), GREY) == 0
    with pytest.raises(RefusalError, match="has 4 bands"):
        read(tiff(RGBA, photometric=1, extra=[0, 0, 0]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(read, kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    stored = Image.fromarray(by_pillow(saved(PHOTO, kind)))
    stored.info["exif"] = exif.tobytes()
    upright = np.array(ImageOps.exif_transpose(stored))
    assert distance(read(saved(PHOTO, kind, exif=exif)), upright) == 0


PAM = b"P7\nWIDTH 96\nHEIGHT 64\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n"
TRANSPARENT = {
    "png": lambda: saved(RGBA, "PNG"),
    "png of 16 bits": lambda: png16(widened(RGBA, 65535)),
    "webp": lambda: saved(RGBA, "WEBP", lossless=True),
    "tiff": lambda: saved(RGBA, "TIFF"),
    "premultiplied tiff": lambda: tiff(
        np.dstack([np.uint8(np.round(PHOTO * (ALPHA / 255))), ALPHA]), extra=[1]
    ),
    "bmp": lambda: saved(RGBA, "BMP"),
    "pam": lambda: PAM + RGBA.tobytes(),
}


@pytest.mark.parametrize("kind", TRANSPARENT)
def test_alpha_is_laid_over_white(read, kind):
    assert distance(read(TRANSPARENT[kind]()), over_white(PHOTO)) <= 1


def test_alpha_beside_grey(read):
    assert distance(read(saved(np.dstack([GREY, ALPHA]), "PNG")), over_white(GREY)) <= 1


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_transparent_colour(read, kind):
    indexed = Image.fromarray(PHOTO).quantize(16)
    alpha = np.where(np.array(indexed) == 3, 0, 255)[..., None]
    wanted = over_white(np.array(indexed.convert("RGB")), alpha)
    assert distance(read(saved(indexed, kind, transparency=3)), wanted) == 0


def test_a_bmp_whose_fourth_bytes_are_unused(read):
    assert distance(read(saved(np.dstack([PHOTO, 0 * ALPHA]), "BMP")), PHOTO) == 0


DEEP = {
    "full": lambda: png16(widened(PHOTO, 65535)),
    "sBIT, high bits": lambda: png16(widened(PHOTO, 4095) << 4, sBIT=b"\x0c" * 3),
    "sBIT, low bits": lambda: png16(widened(PHOTO, 4095), sBIT=b"\x0c" * 3),
    "maxval 1023": lambda: netpbm(widened(PHOTO, 1023), 1023),
    "maxval 65535": lambda: netpbm(widened(PHOTO, 65535), 65535),
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_samples_by_their_declared_range(read, kind):
    assert distance(read(DEEP[kind]()), PHOTO) <= 1


@pytest.mark.parametrize("write", [png16, tiff, lambda samples: netpbm(samples, 65535)])
@pytest.mark.parametrize(
    ("black", "white"), [(0, 255), (0, 1023), (0, 4095), (0, 16383), (29000, 31000)]
)
def test_a_sliver_of_the_range_needs_the_option(read, write, black, white):
    grey = GREY.copy()
    grey[0], grey[1] = 0, 255
    samples = widened(grey, white - black) + np.uint16(black)
    samples[5, 5] = 65535  # A hot pixel hides nothing.
    grey[5, 5] = 255
    with pytest.raises(RefusalError, match=f"`sample_range={black},{white}`"):
        read(write(samples))
    assert distance(read(write(samples), f"{black},{white}"), grey) <= 1
    assert distance(read(write(samples), "auto"), grey) <= 1


@pytest.mark.parametrize("kind", [np.float32, np.int16, np.int32])
def test_samples_whose_type_says_nothing_of_their_range(read, kind):
    with pytest.raises(RefusalError, match="sample_range"):
        read(tiff(PHOTO.astype(kind)))
    assert distance(read(tiff(PHOTO.astype(kind)), "0,255"), PHOTO) == 0


@pytest.mark.parametrize("outlier", [-9999, 1e6, -3.4e38, 3.4e38])
def test_one_far_float_does_not_flatten_the_rest(read, outlier):
    samples = np.float32(PHOTO / 255)
    stretched = read(tiff(samples), "auto")
    samples[0, 0, 0] = outlier
    assert distance(read(tiff(samples))[1:], PHOTO[1:]) <= 1
    assert distance(read(tiff(samples), "auto")[1:], stretched[1:]) <= 2


def test_the_range_leaves_8_bits_alone(read):
    assert distance(read(saved(PHOTO // 32, "PNG"), "0,4095"), PHOTO // 32) == 0


def test_linear_light_is_encoded_for_a_display(read):
    encoded = PHOTO / 255
    light = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    file = png16(np.round(light * 65535), gAMA=struct.pack(">I", 100000))
    assert distance(read(file), PHOTO) <= 1


@pytest.mark.parametrize("kind", ["TIFF", "WEBP", "heic"])
def test_pages_and_frames(tmp_path, kind):
    wanted = [PHOTO, PHOTO[::-1], PHOTO[:, ::-1]]
    if kind == "heic":
        file = heif(wanted, kind, tmp_path)
    else:
        rest = [Image.fromarray(frame) for frame in wanted[1:]]
        file = saved(PHOTO, kind, save_all=True, append_images=rest, lossless=True)
    for found, frame in zip(frames_of(file, tmp_path), wanted, strict=True):
        assert np.abs(found - frame.astype(float)).mean() <= 4 * (kind == "heic")


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_an_animation_is_never_taken_for_its_first_frame(read, kind):
    with pytest.raises(RefusalError, match="is an animation"):
        read(saved(PHOTO, kind, save_all=True, append_images=[Image.fromarray(PHOTO[::-1])]))


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "heic", "avif"]
)
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_file_that_is_cut_short(read, tmp_path, kind, share):
    file = heif([PHOTO], kind, tmp_path) if kind.islower() else saved(PHOTO, kind)
    with pytest.raises(RefusalError, match=r"ends at byte \d+; is the copy complete"):
        read(file[: int(len(file) * share)])


def test_damaged_tiff_data(read):
    file = saved(PHOTO, "TIFF", compression="tiff_adobe_deflate")
    with pytest.raises(RefusalError, match="damaged"):
        read(file[:2000] + bytes(512) + file[2512:])


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"", "is empty"),
        (b"<html>", "does not begin as a JPEG"),
        (b"\xff\x0a" + bytes(99), "JPEG XL format"),
        (b"II*\0\x10\0\0\0CR\2\0", "camera raw"),
        (b"P6 65535 65535 255\n", "has 65535 x 65535 pixels"),
        (b"GIF89a\xff\xff\xff\xff\0\0\0," + bytes(10) + b"\1\0\0;", "has 65535 x 65535 pixels"),
        (png16(widened(PHOTO, 65535), cICP=b"\x09\x10\0\1"), "is an HDR picture"),
    ],
    ids=range(7),
)
def test_refusals(read, file, words):
    with pytest.raises(RefusalError, match=words):
        read(file)


def test_the_published_faults(data):
    model = ["-m", data / "darknet/yolo-fastest-1.1-xl.cfg", "--device", "cpu"]

    def labels(name, *options):
        (line,) = detect(*model, data / "faults" / name, *options)
        return {one["label"] for one in line["detections"] if one["score"] > 0.5}

    assert "bicycle" in labels("clean.png")
    for name in ("12-bits-in-16.png", "thermal.png"):
        assert "--sample-range" in besra("detect", *model, data / "faults" / name, expect=1).stderr
        assert "bicycle" in labels(name, "--sample-range", "auto")
    assert "bicycle" in labels("black-under-alpha.png")
