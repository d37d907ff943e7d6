"""Damage in a JPEG's coded data is an error. Oddities around it are not."""

import re

import numpy as np
import pytest
from support.picture_files import RefusalError, by_pillow, photo, saved
from support.places import BUILD, execute

PHOTO = photo(480, 320)
KINDS = {
    "baseline": {},
    "optimised": {"optimize": True},
    "progressive": {"progressive": True},
    "full chroma": {"subsampling": 0, "quality": 95},
}
JPEG = saved(PHOTO, "JPEG", quality=90)
SECTOR = 512


def verdicts(files, folder):
    """For each, whether nvJPEG would be given it, and whether it is decoded."""
    paths = [folder / f"{number}.jpg" for number in range(len(files))]
    for path, data in zip(paths, files):
        path.write_bytes(data)
    lines = execute(BUILD / "probe_jpeg", *paths).stdout.splitlines()
    assert len(lines) == len(files)
    return [tuple(word == "1" for word in line.split()) for line in lines]


def scan_start(jpeg):
    return jpeg.index(b"\xff\xda") + 14


@pytest.mark.parametrize("kind", KINDS)
def test_whole_files_are_read_as_pillow_reads_them(read, kind):
    jpeg = saved(PHOTO, "JPEG", **KINDS[kind])
    assert np.array_equal(read(jpeg), by_pillow(jpeg))


HARMLESS = {
    "no end marker": lambda jpeg: jpeg[:-2],
    "half an end marker": lambda jpeg: jpeg[:-1],
    "a trailer": lambda jpeg: jpeg + b"\xff\xc4 a phone's video " * 50,
    "zeros after the end": lambda jpeg: jpeg + bytes(3000),
    "zeros before the end": lambda jpeg: jpeg[:-2] + bytes(3000) + jpeg[-2:],
    "zeros for an end": lambda jpeg: jpeg[:-2] + bytes(3000),
    "fill before the end": lambda jpeg: jpeg[:-2] + b"\xff" * 9 + jpeg[-2:],
    "bytes between headers": lambda jpeg: jpeg.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
    "bytes before the scan": lambda jpeg: jpeg.replace(b"\xff\xda", b"\0\1\xff\xda", 1),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", HARMLESS)
def test_stray_bytes_and_a_missing_end_marker(read, kind, change):
    jpeg = saved(PHOTO, "JPEG", **KINDS[kind])
    assert np.array_equal(read(HARMLESS[change](jpeg)), by_pillow(jpeg))


@pytest.mark.parametrize("count", [1, 2, 9, 30])
def test_a_cameras_stray_bytes_before_the_end_marker(read, count):
    stray = bytes(range(40, 40 + count))
    assert np.array_equal(read(JPEG[:-2] + stray + JPEG[-2:]), by_pillow(JPEG))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("colour", [0, 128, 255])
def test_flat_pictures_are_no_lost_sectors(read, kind, colour):
    pixels = np.full((1200, 1600, 3), colour, np.uint8)
    pixels[400:720, :480] = PHOTO
    jpeg = saved(pixels, "JPEG", **KINDS[kind])
    assert np.array_equal(read(jpeg), by_pillow(jpeg))


DAMAGE = {
    "zeroed": lambda jpeg, at: jpeg[:at] + bytes(SECTOR) + jpeg[at + SECTOR :],
    "erased flash": lambda jpeg, at: jpeg[:at] + b"\xff" * SECTOR + jpeg[at + SECTOR :],
    "lost": lambda jpeg, at: jpeg[:at] + jpeg[at + SECTOR :],
    "repeated": lambda jpeg, at: jpeg[: at + SECTOR] + jpeg[at:],
    "cut": lambda jpeg, at: jpeg[:at],
    "cut, with an end marker": lambda jpeg, at: jpeg[:at] + jpeg[-2:],
    "never written": lambda jpeg, at: jpeg[:at].ljust(len(jpeg), b"\0"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_sector_anywhere_is_an_error(tmp_path, kind, damage):
    jpeg = saved(PHOTO, "JPEG", **KINDS[kind])
    places = np.linspace(scan_start(jpeg) + 100, len(jpeg) - SECTOR - 100, 48).astype(int)
    found = verdicts([DAMAGE[damage](jpeg, at) for at in places], tmp_path)
    passed = [at for at, verdict in zip(places, found) if any(verdict)]
    if kind == "progressive" and damage in ("lost", "repeated"):
        assert len(passed) <= 6  # What is left can be a valid file, with faults in its last bits.
    else:
        assert passed == []


def test_a_progressive_file_that_ends_between_scans(tmp_path):
    jpeg = saved(PHOTO, "JPEG", progressive=True)
    ends = [found.start() for found in re.finditer(b"\xff\xc4", jpeg)][2:]
    assert not any(map(any, verdicts([jpeg[:end] for end in ends], tmp_path)))


def test_a_scan_that_lost_its_header(read):
    jpeg = saved(PHOTO, "JPEG", progressive=True)
    at = jpeg.rindex(b"\xff\xda")
    with pytest.raises(RefusalError, match="damaged"):
        read(jpeg[:at] + bytes(2) + jpeg[at + 2 :])


def test_frames_are_not_taken_for_a_trailer(tmp_path):
    with_preview = JPEG + saved(PHOTO[::4, ::4], "JPEG")
    assert verdicts([JPEG + JPEG, with_preview], tmp_path) == [(False, False), (True, True)]


def test_an_impossible_symbol_in_a_table(tmp_path):
    damaged = JPEG.replace(bytes(range(12)), bytes([*range(11), 0x9A]), 1)
    assert verdicts([damaged], tmp_path) == [(False, False)]


def test_nvjpeg_gets_only_what_every_decoder_reads_alike(tmp_path):
    rotated = b"Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0"
    plain = [JPEG, JPEG + b"trailer", saved(PHOTO, "JPEG", optimize=True, subsampling=1)]
    others = [JPEG[:-2], saved(PHOTO[..., 0], "JPEG"), saved(PHOTO, "JPEG", exif=rotated)]
    others += [saved(PHOTO, "JPEG", progressive=True), saved(PHOTO[:8], "JPEG")]
    assert verdicts(plain + others, tmp_path) == [(True, True)] * 3 + [(False, True)] * 5


def test_the_published_faults(data, read):
    with pytest.raises(RefusalError, match=r"damaged before byte \d+"):
        read((data / "faults/zeroed-sector.jpg").read_bytes())
    (unended,) = (data / "heads/jpeg-no-end-marker").glob("*.jpg")
    assert np.array_equal(read(unended.read_bytes()), by_pillow(unended.read_bytes() + b"\xff\xd9"))


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (b"\xff\xc3\0\x11\x08", "is a lossless JPEG, .* convert it"),
        (b"\xff\xc5\0\x11\x08", "is a hierarchical JPEG"),
        (b"\xff\xc1\0\x11\x0c", "is a 12-bit JPEG"),
        (b"\xff\xf7\0\x11\x08", "is a JPEG-LS picture"),
    ],
)
def test_other_kinds_are_named(read, header, words):
    with pytest.raises(RefusalError, match=words):
        read(JPEG.replace(b"\xff\xc0\0\x11\x08", header, 1))
