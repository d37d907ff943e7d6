"""The kit builds without each optional library, and what needs one says what to install."""

import re

import pytest
from PIL import Image
from support import models
from support.places import CORES, ROOT, execute
from support.program import PICTURE

KIT_LIST = ROOT / "cmake/kit.cmake"
# For each name of BESRA_WITHOUT: a job that needs it, its exit status, and the package it names.
JOBS = {
    "jpeg": ("a.jpg", 1, "libjpeg"),
    "png": ("a.png", 1, "libpng"),
    "exif": ("turned.jpg", 1, "libexif"),
    "webp": ("a.webp", 1, "libwebp"),
    "tiff": ("a.tiff", 1, "libtiff"),
    "heif": ("a.heic", 1, "libheif"),
    "fonts": ("a.png --save out", 0, "libfreetype"),
    "ffmpeg": ("a.mp4", 1, "libavformat"),
    "avfilter": ("hdr.mp4", 1, "libavfilter"),
    "curl": ("http://127.0.0.1:1/a.jpg", 1, "libcurl"),
    "xml": ("a.jpg --save-dataset set --dataset-format voc", 1, "libxml2"),
    "microhttpd": ("a.jpg --preview 0", 1, "libmicrohttpd"),
}
# Libraries that one build can leave out together, by the picture that it still reads.
GROUPS = {
    "a.png": ["jpeg", "webp", "heif", "fonts", "avfilter", "curl"],
    "a.jpg": ["png", "exif", "tiff", "ffmpeg", "microhttpd", "xml"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all, so that only the kit is compiled again."""
    return tmp_path_factory.mktemp("without")


def build_without(folder, *names):
    flags = "-DBESRA_WERROR=ON", "-DBESRA_CUDA=OFF", "-DCMAKE_BUILD_TYPE=None"
    execute("cmake", ROOT, *flags, f"-DBESRA_WITHOUT={';'.join(names)}", cwd=folder)
    execute("make", f"-j{CORES}", "besra_kit", "besra_program", cwd=folder)


@pytest.fixture
def detect(folder, tmp_path):
    picture, exif = Image.fromarray(PICTURE), Image.Exif()
    for suffix in "jpg", "png", "webp", "tiff":
        picture.save(tmp_path / f"a.{suffix}")
    exif[0x0112] = 6
    picture.save(tmp_path / "turned.jpg", exif=exif)
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic".ljust(256, b"\0"))
    execute("ffmpeg", "-i", "a.png", "a.mp4", cwd=tmp_path)
    execute("ffmpeg", "-i", "a.png", "-color_trc", "smpte2084", "hdr.mp4", cwd=tmp_path)
    command = folder / "besra", "detect", "--device", "cpu", "-m", models.write_spotter(tmp_path)
    return lambda job, status: execute(*command, *job.split(), expect=status, cwd=tmp_path)


def test_every_optional_library_has_a_job():
    lists = "".join(path.read_text() for path in [*ROOT.glob("kit/**/*.cmake"), KIT_LIST])
    assert set(re.findall(r"besra_optional\((\w+)", lists)) == set(JOBS)
    assert set().union(*GROUPS.values()) == set(JOBS)


@pytest.mark.parametrize("picture", GROUPS)
def test_without_some(folder, detect, picture):
    build_without(folder, *GROUPS[picture])
    for name in GROUPS[picture]:
        job, status, package = JOBS[name]
        assert package in detect(job, status).stderr, name
    assert "class 0" in detect(picture, 0).stdout


def test_without_any(folder, detect):
    build_without(folder, *JOBS)
    assert "libpng" in detect("a.png", 1).stderr
