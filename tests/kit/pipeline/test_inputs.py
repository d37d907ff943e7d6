"""Pictures of every kind, folders, lists and pipes."""

import io
import json
import os
import struct
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import models
from support.places import BUILD, besra, execute
from support.program import (
    BOXES,
    PICTURE,
    boxes_of,
    detect,
    lines_of,
    number_of,
    start,
    write_numbered,
)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def bmp(width, height, depth, packing, table, body):
    start = 54 + len(table)
    header = struct.pack("<IiiHHI20x", 40, width, height, 1, depth, packing)
    return struct.pack("<2sI4xI", b"BM", start + len(body), start) + header + table + body


def runs_bmp(depth):
    """Each row is a few literal pixels, then runs."""
    indices = PICTURE[::-1, :, 0] // 255 + PICTURE[::-1, :, 2] // 255 * 2
    spread = 17 if depth == 4 else 1
    body = b"".join(
        bytes([0, 40, *[0] * (5 * depth)])
        + b"".join(bytes([40, index * spread]) for index in row[40::40])
        + b"\0\0"
        for row in indices
    )
    palette = bytes([0, 0, 0, 0, 0, 0, 255, 0, 255, 0, 0, 0])
    return bmp(640, 320, depth, 8 // depth, palette, body + b"\0\1")


def test_every_kind_of_picture_gives_the_same_boxes(spotter, tmp_path):
    rgb = Image.fromarray(PICTURE)
    bits565 = (PICTURE[..., 0] // 255 * 0xF800 + PICTURE[..., 2] // 255 * 0x1F).astype("<u2")
    sideways, exif = rgb.transpose(Image.ROTATE_90), Image.Exif()
    exif[0x112] = 6
    files = {
        "palette.png": encoded(rgb.convert("P"), "PNG"),
        "alpha.png": encoded(rgb.convert("RGBA"), "PNG"),
        "png.JPG": encoded(rgb, "PNG"),
        "no extension": encoded(rgb, "JPEG", quality=98),
        "cmyk.jpg": encoded(rgb.convert("CMYK"), "JPEG", quality=98),
        "progressive.jpg": encoded(rgb, "JPEG", quality=98, progressive=True),
        "lossy.webp": encoded(rgb, "WEBP", quality=98),
        "alpha.webp": encoded(rgb.convert("RGBA"), "WEBP", lossless=True),
        "turned.webp": encoded(sideways, "WEBP", lossless=True, exif=exif.tobytes()),
        "turned.png": encoded(sideways, "PNG", exif=exif),
        "24.bmp": encoded(rgb, "BMP"),
        "32.bmp": encoded(rgb.convert("RGBA"), "BMP"),
        "8.bmp": encoded(rgb.convert("P"), "BMP"),
        "16.bmp": bmp(640, -320, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), bits565.tobytes()),
        "runs8.bmp": runs_bmp(8),
        "runs4.bmp": runs_bmp(4),
    }
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    deep = ["ffmpeg", "-v", "error", "-i", "png.JPG", "-pix_fmt", "rgb48be", "16.png"]
    subprocess.run([*deep[:3], "-f", "png_pipe", *deep[3:]], cwd=tmp_path / "in", check=True)
    lines = detect("-m", spotter, tmp_path / "in")
    assert len(lines) == len(files) + 1
    for line in lines:
        np.testing.assert_allclose(boxes_of(line), BOXES, atol=0.1, err_msg=line["source"])


def test_grey_pictures_equal_their_rgb(spotter, tmp_path):
    grey = (PICTURE.max(-1) // 255 * np.arange(640) // 3).astype("u1")[:, :639]
    image = Image.fromarray(grey)
    image.convert("RGB").save(tmp_path / "rgb.png")
    image.save(tmp_path / "grey.png")
    image.save(tmp_path / "grey.bmp")
    Image.fromarray(grey.astype("u2") * 257).save(tmp_path / "deep.png")
    image.convert("1").save(tmp_path / "bits.bmp")
    image.convert("1").convert("RGB").save(tmp_path / "bits.png")
    image.save(tmp_path / "grey.jpg")
    Image.open(tmp_path / "grey.jpg").convert("RGB").save(tmp_path / "jpeg.png")
    names = [
        "rgb.png",
        "grey.png",
        "grey.bmp",
        "deep.png",
        "bits.bmp",
        "bits.png",
        "grey.jpg",
        "jpeg.png",
    ]
    found = [
        line["detections"] for line in detect("-m", spotter, "--conf", 0, *names, cwd=tmp_path)
    ]
    assert found[0] == found[1] == found[2] == found[3] != found[4] == found[5]
    assert found[6] == found[7]


def test_damaged_and_huge_pictures_fail_alone(spotter, tmp_path):
    folder, rgb = tmp_path / "in", Image.fromarray(PICTURE)
    write_numbered(folder / "whole.png", 5)
    jpeg = encoded(rgb, "JPEG")
    size_at = jpeg.index(b"\xff\xc0") + 5
    causes = {
        "huge.jpg": (jpeg[:size_at] + b"\xff\x00" * 2 + jpeg[size_at + 4 :], "268435456"),
        "huger.jpg": (jpeg[:size_at] + b"\xff" * 4 + jpeg[size_at + 4 :], "65500"),
        "huge.bmp": (bmp(65535, 65535, 24, 0, b"", b""), "65535 x 65535"),
        "cut runs.bmp": (runs_bmp(8)[:2000], "ends at byte 2000"),
        "empty.jpg": (b"", "is empty"),
        "page.jpg": (b"<html>", "does not begin as"),
        "phone.heic": (b"\0\0\0\x18ftypheic", "convert it"),
    }
    for kind in ("JPEG", "PNG", "WEBP", "BMP"):
        whole = encoded(rgb, kind)
        causes[f"cut.{kind}"] = (whole[: len(whole) // 2], f"ends at byte {len(whole) // 2}")
    for name, (content, _) in causes.items():
        (folder / name).write_bytes(content)
    *failed, whole = detect("-m", spotter, "--batch", 4, folder, expect=1)
    assert number_of(whole) == 5
    assert len(failed) == len(causes)
    for line in failed:
        assert causes[os.path.basename(line["source"])][1] in line["error"]


@pytest.mark.parametrize("batch", [1, 2, 7])
def test_folders_are_walked_in_order(spotter, tmp_path, device, batch):
    names = sorted(f"in/{i % 3}/{'deep/' * (i % 2)}{i}.png" for i in range(100))
    for number, name in reversed(list(enumerate(names))):
        write_numbered(tmp_path / name, number)
    write_numbered(tmp_path / "in/.hidden/a.png", 0)
    (tmp_path / "in/notes.txt").write_text("not a picture")
    (tmp_path / "in/0/loop").symlink_to(tmp_path / "in")
    command = ["-m", spotter, "in/", "--batch", batch, "--device", device, "--format", "jsonl"]
    done = besra("detect", *command, cwd=tmp_path)
    found = [(line["source"], number_of(line)) for line in lines_of(done.stdout)]
    assert found == [(name, number % 32) for number, name in enumerate(names)]
    assert "100 pictures in" in done.stderr
    assert "1 other file passed over" in done.stderr
    assert all(stage in done.stderr for stage in ["reading", "decoding", "detecting", "writing"])


def test_an_empty_folder_is_an_error(spotter, tmp_path):
    (tmp_path / "in").mkdir()
    assert "no pictures" in detect("-m", spotter, tmp_path / "in", expect=1)[0]["error"]


LISTS = {
    "plain": "in/é 1.png\nin/b.png\n".encode(),
    "windows": '\ufeff"in\\é 1.png"\r\n\r\n  in\\b.png\t'.encode(),
    "old mac": "# photos\rin/é 1.png\u00a0\rin/b.png\r".encode(),
    "utf-16": "in/é 1.png\r\nin/b.png\r\n".encode("utf-16"),
}


@pytest.mark.parametrize("kind", LISTS)
def test_lists_as_people_save_them(spotter, tmp_path, kind):
    write_numbered(tmp_path / "in/é 1.png", 1)
    write_numbered(tmp_path / "in/b.png", 2)
    (tmp_path / "list.txt").write_bytes(LISTS[kind])
    with open(tmp_path / "list.txt") as file:
        piped = detect("-m", spotter, "-", stdin=file, cwd=tmp_path)
    assert [(line["source"], number_of(line)) for line in piped] == [
        ("in/é 1.png", 1),
        ("in/b.png", 2),
    ]
    from_elsewhere = detect("-m", spotter, tmp_path / "list.txt")
    assert [number_of(line) for line in from_elsewhere] == [1, 2]


def test_a_list_entry_that_could_be_two_files(spotter, tmp_path):
    write_numbered(tmp_path / "a.png", 1)
    write_numbered(tmp_path / "sub/a.png", 2)
    (tmp_path / "sub/list.txt").write_text("a.png\nsub/a.png\nabsent.png\n")
    first, second, third = detect("-m", spotter, "sub/list.txt", cwd=tmp_path, expect=1)
    assert "ambiguous" in first["error"]
    assert number_of(second) == 2
    assert "No such file" in third["error"]


def test_paths_on_standard_input_are_answered_one_by_one(spotter, tmp_path):
    with start("detect", "-m", spotter, "--format=jsonl", "--batch=4", "-", stdin=-1) as job:
        for number in (3, 4):
            print(write_numbered(tmp_path / f"{number}.png", number), file=job.stdin, flush=True)
            assert number_of(json.loads(job.stdout.readline())) == number
    assert job.returncode == 0


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_pictures_on_standard_input(spotter, name, count):
    job = start("detect", "-m", spotter, "--format=jsonl", name, stdin=-1, encoding=None)
    lines = lines_of(job.communicate(encoded(Image.fromarray(PICTURE), "JPEG") * count)[0])
    assert job.returncode == (0 if count else 1)
    assert [len(line["detections"]) for line in lines if "error" not in line] == [2] * count


def test_nvjpeg_needs_a_gpu(spotter, tmp_path):
    command = ["-m", spotter, write_numbered(tmp_path / "a.png", 0), "--device", "cpu"]
    assert "nvJPEG" in besra("detect", *command, "--jpeg-decoder", "nvjpeg", expect=1).stderr


def test_nvjpeg_is_given_no_damaged_data(tmp_path):
    random = np.random.default_rng(0)
    noise = Image.fromarray(random.integers(0, 256, (30, 40, 3), "u1")).resize((133, 99))
    kinds = [{"subsampling": 0, "quality": 100}, {"subsampling": 1, "optimize": True}, {}]
    files = [encoded(noise, "JPEG", **kind) for kind in kinds]
    restarts = "ffmpeg -v error -i - -pix_fmt yuvj420p -slices 4 -threads 4 -f mjpeg -"
    files.append(subprocess.check_output(restarts.split(), input=files[0]))
    assert b"\xff\xd1" in files[3]
    for whole in files[:4] * 100:
        at = random.integers(700, len(whole) - 100)
        files.append(whole[:at] + random.bytes(1) + whole[at + random.choice([1, 90]) :])
    paths = [tmp_path / f"{i}.jpg" for i in range(len(files))]
    for path, content in zip(paths, files):
        path.write_bytes(content)
    verdicts = execute(BUILD / "probe_jpeg", *paths).stdout.splitlines()
    assert verdicts[:4] == ["1 1"] * 4
    assert "1 0" not in verdicts
    assert verdicts.count("0 0") > 50


def test_nvjpeg_agrees_with_libjpeg(spotter, tmp_path, gpu):
    folder, exif = tmp_path / "in", Image.Exif()
    folder.mkdir()
    exif[0x112] = 3
    kinds = [{"subsampling": 0}, {"subsampling": 1}, {}, {"progressive": True}, {"exif": exif}]
    for i in range(300):
        side = 8 * (2 + i % 7)
        spot = (i % 8, i // 8 % 4, models.RED)
        picture = models.spotted(8 * side + i % 2, 4 * side, spot, cell=(side, side))
        whole = encoded(Image.fromarray(picture), "JPEG", quality=95, **kinds[i % 5])
        damaged = {100: whole[:-200], 200: whole[:-300] + whole[-100:]}
        (folder / f"{i:03}.jpg").write_bytes(damaged.get(i, whole))
    command = ["detect", "-m", spotter, folder, "--device", gpu, "--format", "jsonl"]
    on_gpu = besra(*command, "--threads", 1, "--save-crops", tmp_path / "crops", expect=1)
    if "nvJPEG" not in on_gpu.stderr:
        pytest.skip("needs nvJPEG")
    assert "178 decoded by nvJPEG" in on_gpu.stderr
    on_cpu = lines_of(besra(*command, "--jpeg-decoder", "cpu", expect=1).stdout)
    for ours, theirs in zip(lines_of(on_gpu.stdout), on_cpu, strict=True):
        assert ours.get("error") == theirs.get("error")
        if "error" not in ours:
            np.testing.assert_allclose(boxes_of(ours), boxes_of(theirs), atol=0.1)
    assert Image.open(tmp_path / "crops/class 0/000_0.jpg").getpixel((4, 4))[0] > 240
