"""Files that hold more than one picture: none is lost, and attachments are not frames."""

import io

import pytest
from PIL import Image
from support.picture_files import photo, saved
from support.program import detect

PHOTO = photo()
JPEG, PNG = saved(PHOTO, "JPEG"), saved(PHOTO, "PNG")


def with_depth_map():
    file, picture = io.BytesIO(), Image.fromarray(PHOTO)
    picture.save(file, "MPO", save_all=True, append_images=[picture.convert("L")])
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.jpg", "a.mjpeg"])
@pytest.mark.parametrize(
    "content, count",
    [
        (JPEG * 2, 2),
        ((JPEG + bytes(3)) * 3, 3),
        ((JPEG + b"\r\n") * 3, 3),
        (JPEG + saved(PHOTO[:, :60], "JPEG"), 2),
        (JPEG + saved(PHOTO[::2, ::2], "JPEG"), 1),
        (JPEG + saved(PHOTO[:20, :20], "JPEG"), 1),
        (JPEG + saved(PHOTO[::2, ::2], "JPEG") * 3, 4),
        (saved(PHOTO, "JPEG", exif=b"Exif\0\0" + bytes(18000)) * 10, 10),
        (with_depth_map(), 1),
    ],
    ids=[
        "two",
        "zeros",
        "line ends",
        "other shape",
        "preview",
        "square preview",
        "shrinking",
        "EXIF",
        "MPO",
    ],
)
def test_jpegs(spotter, tmp_path, name, content, count):
    (tmp_path / name).write_bytes(content)
    assert len(detect("-m", spotter, tmp_path / name)) == count


@pytest.mark.parametrize(
    "content",
    [JPEG + PNG, PNG + JPEG, saved(PHOTO, "BMP") * 2, saved(PHOTO, "WEBP") * 2],
    ids=["JPEG and PNG", "PNG and JPEG", "BMP", "WebP"],
)
def test_what_is_no_video_is_refused(spotter, tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    (line,) = detect("-m", spotter, tmp_path / "a", expect=1)
    assert "give each a file of its own" in line["error"]


def test_a_name_that_looks_like_a_pattern(spotter, tmp_path):
    frames = [Image.fromarray(PHOTO), Image.fromarray(255 - PHOTO)]
    frames[0].save(tmp_path / "my%20dog.png", save_all=True, append_images=frames[1:])
    assert len(detect("-m", spotter, tmp_path / "my%20dog.png")) == 2


def test_a_folder_names_a_photo_that_is_a_video(spotter, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jpg").write_bytes(with_depth_map() * 2)
    (line,) = detect("-m", spotter, tmp_path / "in", expect=1)
    assert "holds several frames" in line["error"]
