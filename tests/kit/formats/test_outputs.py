"""Result formats and saved files."""

import csv
import fcntl
import io
import json
import os
import pty
import re
import select
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image
from support import models
from support.outputs import contents
from support.places import besra
from support.program import (
    BOXES,
    PICTURE,
    detect,
    full_disk,
    lines_of,
    number_of,
    start,
    write_numbered,
)

LABELS = ['=say "hi", \\', "b", "../café/猫"]
RELATIVE = [np.r_[box[:2] + box[2:], 2 * (box[2:] - box[:2])] / ([1280, 640] * 2) for box in BOXES]


@pytest.fixture
def photo(spotter, tmp_path):
    spotter.with_suffix(".names").write_text("\n".join(LABELS), "utf-8")
    Image.fromarray(PICTURE).save(tmp_path / '=a "b", é.png')
    return '=a "b", é.png'


def test_csv_stays_text(run, photo):
    rows = list(csv.DictReader(io.StringIO(run(photo, "--format", "csv").stdout)))
    rows.sort(key=lambda row: row["class_id"])
    assert [(row["source"], row["label"]) for row in rows] == [
        ("'" + photo, "'" + LABELS[0]),
        ("'" + photo, LABELS[2]),
    ]
    corners = [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows]
    np.testing.assert_allclose(corners, BOXES, atol=0.1)


def test_floats_come_back_exactly(tmp_path):
    values = np.float32(10 ** np.random.default_rng(0).uniform(-6, 8, 4000))
    values[:6] = 1e-4, 1, 0.1, 999999.94, 1e6, 16777216
    boxes = np.stack([-values, values * 0, values, values], -1)
    np.save(tmp_path / "b.npy", boxes[None])
    np.save(tmp_path / "s.npy", np.ones((1, 4000, 1), "f4"))
    command = ["nms", "b.npy", "s.npy", "--no-nms", "--max-det", 0, "--device", "cpu"]
    found = json.loads(besra(*command, cwd=tmp_path).stdout)["detections"]
    found = np.float32([one["box"] for one in sorted(found, key=lambda one: one["index"])])
    np.testing.assert_array_equal(found, boxes)


def test_darknet_json(run, photo):
    first, second = json.loads(run(photo, photo, "--format", "darknet").stdout)
    assert (first["frame_id"], second["frame_id"], first["filename"]) == (1, 2, photo)
    objects = sorted(first["objects"], key=lambda one: one["class_id"])
    assert [(one["name"], one["confidence"] > 0.9) for one in objects] == [
        (LABELS[0], True),
        (LABELS[2], True),
    ]
    keys = ["center_x", "center_y", "width", "height"]
    found = [[one["relative_coordinates"][key] for key in keys] for one in objects]
    np.testing.assert_allclose(found, RELATIVE, atol=1e-4)


def test_coco_ids(run, tmp_path):
    names = ["a/0042.png", "b/0042.png", "COCO_val2014_0007.png", "cat.png"]
    for name in names:
        write_numbered(tmp_path / name, 9)
    results = json.loads(run(*names, "--format", "coco").stdout)
    assert [one["image_id"] for one in results] == [42, "b/0042.png", 7, "cat.png"]
    np.testing.assert_allclose(results[0]["bbox"], [9, 10, 6, 4], atol=0.01)
    (tmp_path / "model.names").write_text("Red Spot\ngreen\nblue\n")
    images = [{"id": 5 + i, "file_name": name} for i, name in enumerate(names[:3])]
    labels = {"images": images, "categories": [{"id": 30, "name": "red_spot"}]}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    done = run(*names, "--format", "coco", "--labels", "labels.json", expect=1)
    ids = [(one["image_id"], one["category_id"]) for one in json.loads(done.stdout)]
    assert ids == [(5, 30), (6, 30), (7, 30)]
    assert "cat.png: is not one of the images" in done.stderr
    write_numbered(tmp_path / "c" / names[2], 9)
    done = run(names[2], "c", "--format", "coco", "--labels", "labels.json", expect=1)
    assert f"an earlier input are both {names[2]}" in done.stderr


def test_labels_and_crops(run, photo, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "nothing.png")
    run(photo, "nothing.png", "--save-labels", "labels", "--save-crops", "crops", "--save", "drawn")
    rows = np.loadtxt(tmp_path / "labels" / photo.replace(".png", ".txt"))
    np.testing.assert_allclose(sorted(rows.tolist()), np.c_[[0, 2], RELATIVE], atol=1e-4)
    assert (tmp_path / "labels/nothing.txt").read_text() == ""
    (crop,) = (tmp_path / "crops/_._café_猫").iterdir()
    pixels = np.asarray(Image.open(crop)).astype(int)
    assert pixels.shape == (60, 40, 3)
    assert np.abs(pixels - models.BLUE).max() < 8


def test_equal_names_do_not_overwrite_each_other(run, tmp_path):
    for number, name in enumerate(["a/x/1.png", "a/y/1.png", "a/y/1.jpg", "b/x/1.png"]):
        write_numbered(tmp_path / name, number)
    done = run("a", "b", "--save", "out", "--save-labels", "out", "--save-crops", "crops")
    assert set(contents(tmp_path / "out")) == {
        *["a/x/1.png", "a/y/1.png", "a/y/1.jpg", "b/x/1.png"],
        *["a/x/1.txt", "a/y/1.txt", "a/y/1-2.txt", "b/x/1.txt"],
    }
    assert "the labels of a/y/1.png are in" in done.stderr
    assert len(contents(tmp_path / "crops")) == 4
    run("a/x/1.png", "b/x/1.png", "--save", "flat")
    assert set(contents(tmp_path / "flat")) == {"1.png", "1-2.png"}


def test_a_full_disk_under_standard_output(spotter, folder, tmp_path):
    with open(tmp_path / "out", "w") as file:
        command = ["detect", "-m", spotter, folder, "--format", "jsonl"]
        job = start(*command, stdout=file, **full_disk(3000))
        assert "could not be written" in job.communicate()[1]
    assert job.returncode == 1
    assert number_of(lines_of((tmp_path / "out").read_text())[5]) == 5


def test_a_full_disk_leaves_no_half_picture(run, photo, tmp_path):
    assert "cannot be written" in run(photo, "--save", "out", expect=1, **full_disk(500)).stderr
    assert contents(tmp_path / "out") == {}


def test_a_closed_pipe_ends_the_job_quietly(spotter, folder):
    reader, writer = os.pipe()
    os.close(reader)
    job = start("detect", "-m", spotter, folder, "--device", "cpu", "--quiet", stdout=writer)
    os.close(writer)
    assert (job.communicate()[1], job.returncode) == ("", -signal.SIGPIPE)


def test_a_progress_bar_on_a_terminal_only(spotter, run, folder):
    ours, theirs = pty.openpty()
    start("detect", "-m", spotter, folder, stdout=subprocess.DEVNULL, stderr=theirs).wait()
    assert b"-]   0% 1 done" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert "%" not in run("in").stderr


def test_a_label_that_no_font_has_is_drawn_as_its_id(spotter, photo, tmp_path):
    spotter.with_suffix(".names").write_text("é\nb\n\U0010fffd\n", "utf-8")
    said = besra("detect", "-m", spotter, photo, "--save", "out", cwd=tmp_path).stderr
    assert said.count("no font has") == 1
    spotter.with_suffix(".names").write_text("é\nb\nclass 2\n", "utf-8")
    detect("-m", spotter, photo, "--save", "same", cwd=tmp_path)
    assert contents(tmp_path / "out") == contents(tmp_path / "same")


def test_a_renamed_file_never_takes_another_picture_s_name(run, tmp_path):
    names = ["a/x.png", "b/x.png", "c/x-2.png", "d/x.png"]
    for number, name in enumerate(names):
        write_numbered(tmp_path / name, number)
    run(*names, "--save", "out", "--save-labels", "out")
    columns = {p.stem: int(np.loadtxt(p)[1] * 8) for p in (tmp_path / "out").glob("*.txt")}
    assert columns == {"x": 0, "x-3": 1, "x-2": 2, "x-4": 3}
    assert {p.stem for p in (tmp_path / "out").glob("*.png")} == set(columns)


def test_labels_do_not_take_the_results_file(run, tmp_path):
    write_numbered(tmp_path / "a.png", 0)
    run("a.png", "-o", "out/a.txt", "--save-labels", "out")
    assert (tmp_path / "out/a.txt").read_text().startswith("a.png (64 x 32)")
    assert (tmp_path / "out/a-2.txt").read_text().startswith("0 ")


ODD_NAMES = [b"a\xe8.png", b"a\xe9.png", rb"a\xe9.png", "\x1b[2J\x9b\u202e\x7f\n.png".encode()]


def path_of(source):
    return re.sub(rb"\\x([0-9a-f]{2})", lambda m: bytes.fromhex(m[1].decode()), source.encode())


@pytest.mark.parametrize("kind", ["text", "jsonl", "csv", "coco", "darknet"])
def test_odd_names_stay_distinct_and_never_act_on_a_terminal(spotter, run, tmp_path, kind):
    spotter.with_suffix(".names").write_text("\x1b]0;title\x07\u202e\nb\nc\n", "utf-8")
    names = [os.fsdecode(name) for name in ODD_NAMES]
    for name in names:
        write_numbered(tmp_path / name, 0)
    done = run(*names, "--format", kind, "--save", "out", "--save-crops", "crops")
    assert not set(done.stdout + done.stderr) & set("\x1b\x07\x7f\x9b\u202e")
    if kind == "text":
        assert done.stdout.count("\n") == 2 * len(names)
        return
    rows = {"jsonl": lines_of, "csv": lambda text: csv.DictReader(io.StringIO(text))}
    key = {"coco": "image_id", "darknet": "filename"}.get(kind, "source")
    assert [path_of(row[key]) for row in rows.get(kind, json.loads)(done.stdout)] == ODD_NAMES


def test_a_signal_ends_a_job_whose_reader_has_stalled(spotter, folder):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    job = start("detect", "-m", spotter, folder, "--format", "jsonl", stdout=writer)
    os.close(writer)
    with open(reader) as pipe:
        select.select([pipe], [], [])
        job.terminate()
        assert job.wait(30) == -signal.SIGTERM
        assert 0 < len(lines_of(pipe.read())) < 120


@pytest.mark.parametrize("count, bus", [(80, 5), (90, 5), (91, 6)])
def test_coco_s_own_category_ids(tmp_path, count, bus):
    """It finds a bus, which is 6 in COCO, and with its last class a toothbrush, which is 90."""
    cfg = models.SPOTTER.format(width=8, height=8).replace("classes=3", f"classes={count}")
    biases = np.full((2, 5 + count), -9.0)
    biases[:, :4] = 0
    biases[0, [4, 5 + bus]] = biases[1, [4, -1]] = 9
    cfg = cfg.replace("filters=16", f"filters={biases.size}")
    model = models.write_model(tmp_path, cfg, biases, np.zeros((biases.size, 3, 8, 8)))
    picture = write_numbered(tmp_path / "1.png", 0)
    results = json.loads(besra("detect", "-m", model, picture, "--format", "coco").stdout)
    assert sorted(one["category_id"] for one in results) == [6, 90]
