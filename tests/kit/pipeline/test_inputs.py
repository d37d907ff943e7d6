"""Folders, lists, pipes and addresses."""

import io
import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import models
from support.places import besra
from support.program import (
    PICTURE,
    boxes_of,
    detect,
    lines_of,
    number_of,
    numbered_picture,
    start,
    write_numbered,
)
from support.servers import Server


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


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
    assert "1 other file passed over; 1 hidden name passed over" in done.stderr
    assert all(stage in done.stderr for stage in ["reading", "decoding", "detecting", "writing"])


def test_nothing_in_a_folder_is_passed_over_in_silence(spotter, tmp_path):
    folder = tmp_path / "in"
    Image.fromarray(numbered_picture(9)).save(write_numbered(folder / "a.ppm", 9), "PPM")
    videos = {"b.mxf": "mxf", "c.vob": "vob", "d.264": "h264", "e.dat": "mpegts", "f": "avi"}
    command = ["ffmpeg", "-v", "error", "-loop", "1", "-i", "a.ppm"]
    for name, container in videos.items():
        command += ["-frames:v", "9", "-pix_fmt", "yuv420p", "-f", container, name]
    subprocess.run(command, cwd=folder, check=True)
    junk = bytes(range(256)) * 4
    for name in ["g.dav", "h.psd", "model.bin"]:
        (folder / name).write_bytes(junk)
    (folder / "i.png").symlink_to("absent")
    (folder / "labels.txt").write_text("0 0.5 0.5 0.1 0.1")
    os.mkfifo(folder / "pipe.jpg")
    done = besra("detect", "-m", spotter, "in", "--format=jsonl", "--quiet", cwd=tmp_path, expect=1)
    lines = lines_of(done.stdout)
    read = [(line["source"], number_of(line)) for line in lines if "error" not in line]
    assert read == [("in/a.ppm", 9)] + [(f"in/{name}", 9) for name in videos for _ in range(9)]
    failed = [line["source"] for line in lines if "error" in line]
    assert failed == ["in/g.dav", "in/h.psd", "in/i.png"]
    assert "in/model.bin and 1 more: passed over" in done.stderr


def sample_files():
    frames = [Image.fromarray(numbered_picture(number)) for number in (3, 12)]
    exif = Image.Exif()
    exif[0x112] = 6
    turned = encoded(frames[0].transpose(Image.ROTATE_90), "JPEG", quality=98, exif=exif)
    animated = {"save_all": True, "append_images": frames[1:], "duration": 100}
    return {
        "turned": (turned, [3]),
        "cut": (turned[:-40], [None]),
        "apng": (encoded(frames[0], "PNG", **animated), [3, 12]),
        "gif": (encoded(frames[0], "GIF", **animated), [3, 12]),
    }


@pytest.mark.parametrize("kind", sample_files())
def test_the_same_bytes_from_a_file_a_folder_a_pipe_and_an_address(spotter, tmp_path, kind):
    content, numbers = sample_files()[kind]
    (tmp_path / "in").mkdir()
    path = tmp_path / "in/a.png"
    path.write_bytes(content)
    with Server(lambda request: request.reply(200, content)) as server, open(path) as file:
        sources = [path, path.parent, "-", server.url + "/a"]
        lines = detect("-m", spotter, *sources, stdin=file, expect=int(None in numbers))
    assert [None if "error" in line else number_of(line) for line in lines] == numbers * 4
    found = [(line.get("time"), line.get("detections")) for line in lines]
    assert found == found[: len(numbers)] * 4


def test_addresses_lose_their_secrets_and_stay_apart(spotter, tmp_path):
    content = write_numbered(tmp_path / "a.png", 1).read_bytes()
    with Server(lambda request: request.reply(200, content)) as server:
        host = server.url.removeprefix("http://")
        sources = [f"http://SECRET@{host}/a?jwt=SECRET{n}" for n in (1, 2)]
        sources.append(f"SECRET:SECRET@{host}/live")
        (tmp_path / "list.txt").write_text("\n".join(sources))
        for given in (sources, ["list.txt"]):
            flags = ["--format=jsonl", "--save-labels", "out"]
            done = besra("detect", "-m", spotter, *given, *flags, cwd=tmp_path, expect=1)
            saved = os.listdir(tmp_path / "out")
            assert "SECRET" not in done.stdout + done.stderr + str(saved)
            assert len({line["source"] for line in lines_of(done.stdout)}) == 3
            assert len(saved) == 2


def test_an_empty_folder_is_an_error(spotter, tmp_path):
    (tmp_path / "in").mkdir()
    assert "no pictures" in detect("-m", spotter, tmp_path / "in", expect=1)[0]["error"]


LISTS = {
    "plain": "in/é 1.png\nin/b.png\n".encode(),
    "windows": '\ufeff"in\\é 1.png"\r\n\r\n  in\\b.png\t'.encode(),
    "old mac": "# photos\rin/é 1.png\u00a0\rin/b.png\r".encode(),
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


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_list_in_another_encoding_is_refused(spotter, tmp_path, encoding):
    (tmp_path / "list.txt").write_bytes("a.png\r\né.png\r\n".encode(encoding))
    (line,) = detect("-m", spotter, "list.txt", cwd=tmp_path, expect=1)
    assert line["error"].startswith(f"list.txt: line {1 if encoding == 'utf-16' else 2}: ")
    assert line["error"].endswith("Save the file as UTF-8")


def test_utf16_on_standard_input_is_refused(spotter, tmp_path):
    (tmp_path / "list.txt").write_bytes("a.png\r\n".encode("utf-16"))
    with open(tmp_path / "list.txt") as file:
        (line,) = detect("-m", spotter, "-", stdin=file, expect=1)
    assert "Save the file as UTF-8" in line["error"]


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
