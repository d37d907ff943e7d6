"""Tracks, events and blurring in a job's outputs."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import models, videos
from support.frame_tasks import SETTINGS, write_frame_model
from support.outputs import contents
from support.program import PICTURE, lines_of
from support.task_models import KEYPOINTS, write_task_model

FPS, MISSED = 10, range(6, 9)
SIDE = 40  # Of a cell.
NOISE = np.random.default_rng(0).integers(0, 2, (20, 40)).repeat(8, 0).repeat(8, 1) * 120


def write_video(path, frames):
    videos.encode(frames, "-vf", f"setpts=N/{FPS}/TB", "-r", FPS, "-c:v", "png", path)


def noisy(*spots):
    picture = models.spotted(320, 160, *spots, cell=(SIDE, SIDE))
    picture = np.where(picture.any(2, keepdims=True), picture, NOISE[..., None]).astype("u1")
    picture[:, SIDE // 2 :: SIDE] = 255  # A detail in each cell.
    return picture


@pytest.fixture
def run_on(run, device):
    return lambda *words, **options: run(*words, "--device", device, **options)


@pytest.fixture
def still(tmp_path):
    """A red object that is missed for three frames, and a blue one that is not."""
    red, blue = (1, 1, models.RED), (6, 2, models.BLUE)
    frames = [noisy(blue) if frame in MISSED else noisy(red, blue) for frame in range(12)]
    write_video(tmp_path / "v.mkv", frames)
    return frames


def test_tracks_and_events_agree_in_every_format(run_on, still):
    command = ["v.mkv", "--zone", "left=0,0,150,0,150,160,0,160", "--format"]
    *frames, end = lines_of(run_on(*command, "jsonl").stdout)
    tracked = [(line["frame"], one) for line in frames for one in line["detections"]]
    tracked = [(frame, one) for frame, one in tracked if "track_id" in one]
    ids = {one["class_id"]: one["track_id"] for _, one in tracked}
    assert len(frames) == 12 and sorted(ids.values()) == [1, 2]
    assert frames[-1]["occupancy"] == {"left": 1} and "frame" not in end
    events = [event for line in [*frames, end] for event in line.get("events", ())]
    assert [(one["event"], one["place"], one["track_id"]) for one in events] == [
        ("enter", "left", ids[0]),
        ("exit", "left", ids[0]),
    ]
    dwell = events[1]["dwell"]
    totals = {"in": 1, "out": 1, "dwell": dwell, "longest_dwell": dwell}
    assert end["counts"] == [{"place": "left", "class_id": 0, "label": "class 0"} | totals]

    rows = list(csv.DictReader(io.StringIO(run_on(*command, "csv").stdout)))
    assert not any(None in row or None in row.values() for row in rows)
    assert [
        (int(row["frame"]), int(row["track_id"])) for row in rows if row["x1"] and row["track_id"]
    ] == [(frame, one["track_id"]) for frame, one in tracked]
    assert [(row["event"], row["dwell"]) for row in rows if row["place"]] == [
        ("enter", ""),
        ("exit", f"{dwell:.6f}"),
    ]
    expected = [
        [frame + 1, one["track_id"], x1, y1, x2 - x1, y2 - y1, one["score"], -1, -1, -1]
        for frame, one in tracked
        for x1, y1, x2, y2 in [one["box"]]
    ]
    mot = np.loadtxt(io.StringIO(run_on(*command, "mot").stdout), delimiter=",")
    np.testing.assert_allclose(mot, expected, atol=1e-3)
    assert f"class 0 #{ids[0]}, after {dwell:.1f} s inside" in run_on(*command, "text").stdout
    assert "one video at a time" in run_on("v.mkv", *command, "mot", expect=2).stderr


def sharpness(pixels):
    return np.abs(np.diff(pixels.astype(int), axis=1)).max()


def test_blurring_holds_while_an_object_is_missed(run_on, still, tmp_path):
    run_on("v.mkv", "--blur", "0", "--no-draw", "--save", "out", "--save-crops", "crops")
    saved = videos.decode(tmp_path / "out/v.mkv.mp4", 320, 160)
    x1, y1, x2, y2 = (models.spot_box(1, 1, 0) * 5).astype(int)
    assert len(saved) == len(still)
    for before, after in zip(still, saved):
        assert sharpness(before[y1:y2, x1:x2]) > 100 and sharpness(after[y1:y2, x1:x2]) < 30
        assert sharpness(after[:, 200:]) > 100
    for folder, is_hidden in ("class 0", True), ("class 2", False):
        crops = [np.array(Image.open(path)) for path in (tmp_path / "crops" / folder).glob("*/*")]
        assert crops and all((sharpness(crop) < 30) == is_hidden for crop in crops)


def test_blurring_holds_for_an_object_that_is_never_found_twice_in_a_row(run_on, tmp_path):
    red, blue = (1, 1, models.RED), (6, 2, models.BLUE)
    write_video(tmp_path / "v.mkv", [noisy(blue), *[noisy(red, blue), noisy(blue)] * 3])
    run_on("v.mkv", "--blur", "0", "--no-draw", "--save", "out")
    x1, y1, x2, y2 = (models.spot_box(1, 1, 0) * 5).astype(int)
    saved = videos.decode(tmp_path / "out/v.mkv.mp4", 320, 160)
    assert [sharpness(frame[y1:y2, x1:x2]) < 60 for frame in saved] == [False] + [True] * 6


def test_a_list_of_classes_that_is_given_twice_is_joined(run_on, tmp_path):
    Image.fromarray(noisy((1, 1, models.RED), (6, 2, models.BLUE))).save(tmp_path / "a.png")
    lists = {"once": "--blur 0,2", "twice": "--blur 0 --blur 2", "all": "--blur 0 --blur all"}
    for name, words in lists.items():
        run_on("a.png", *words.split(), "--classes=2", "--classes=0", "--save", name)
    assert contents(tmp_path / "once") == contents(tmp_path / "twice") == contents(tmp_path / "all")


def test_a_name_that_both_models_have_is_hidden_in_both(run_on, spotter, tmp_path):
    """Only the second model calls the blue object a person."""
    (tmp_path / "second").mkdir()
    second = models.write_spotter(tmp_path / "second", models.CELL, models.CELL)
    spotter.with_suffix(".names").write_text("person\nb\nbus\n")
    second.with_suffix(".names").write_text("a\nb\nperson\n")
    Image.fromarray(noisy((1, 1, models.BLUE))).save(tmp_path / "a.png")
    run_on("a.png", "--second-model", second, "--blur", "person", "--no-draw", "--save", "out")
    assert sharpness(np.array(Image.open(tmp_path / "out/a.png"))[52:68, 56:64]) < 30


def test_blurring_holds_while_a_second_models_object_is_missed(run_on, tmp_path):
    """The first model finds green and blue in one box. To the second, only blue is a face."""
    (tmp_path / "second").mkdir()
    second = models.write_spotter(tmp_path / "second", models.CELL, models.CELL)
    second.with_suffix(".names").write_text("a\nb\nface\n")
    colours = [models.GREEN if frame in MISSED else models.BLUE for frame in range(12)]
    frames = [noisy((1, 1, one), (6, 2, models.RED)) for one in colours]
    write_video(tmp_path / "v.mkv", [*frames, noisy((6, 2, models.RED))])  # Then both miss it.
    run_on("v.mkv", "--second-model", second, "--blur", "face", "--no-draw", "--save", "out")
    saved = videos.decode(tmp_path / "out/v.mkv.mp4", 320, 160)
    assert len(saved) == len(frames) + 1
    for frame in saved:
        assert sharpness(frame[52:68, 56:64]) < 30 and sharpness(frame[92:108, 256:264]) > 100


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--blur 0", "changes only what is saved or shown"),
        ("--blur 9 --save out", "is no class's id, or is also another class's name; give --blur"),
        ("--blur face --save out", 'no class of object is called "face"; give --blur'),
        ("--blur 0,2 --classes 2 --save out", '"class 0" cannot be blurred'),
        ("--blur 0 --max-det 1 --save out", "leave out --max-det"),
        (
            "--blur 0,face --classes 0 --second-model second.cfg --second-classes 2 --save out",
            '"class 2" cannot be blurred',
        ),
    ],
)
def test_blurring_that_would_hide_nothing_is_refused(run_on, spotter, tmp_path, words, said):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    for suffix in ".cfg", ".weights":
        (tmp_path / f"second{suffix}").symlink_to(spotter.with_suffix(suffix))
    (tmp_path / "second.names").write_text("a\nb\nface\n")
    assert said in run_on("a.png", *words.split(), expect=2).stderr


def test_every_coco_result_has_the_second_models_keypoints(run_on, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "1.png")
    second = "--second-model", write_task_model(tmp_path, "pose"), "--second-classes", 2
    results = json.loads(run_on("1.png", *second, "--format", "coco").stdout)
    points = {one["category_id"]: one["keypoints"] for one in results}
    assert points[0] == [0] * 3 * KEYPOINTS and len(points[2]) == 3 * KEYPOINTS


def test_a_second_models_results_are_inside_each_detection(run_on, spotter, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    classifier = write_frame_model(tmp_path, "classify")
    classifier.with_suffix(".besra").write_text(SETTINGS)
    command = ["a.png", "--second-model", classifier, "--format"]
    found = json.loads(run_on(*command, "jsonl", "--save", "out").stdout)["detections"]
    assert [one["classes"][0]["class_id"] for one in found] == [one["class_id"] for one in found]
    rows = list(
        csv.DictReader(io.StringIO(run_on(*command, "csv", "--second-classes", "2").stdout))
    )
    assert {row["class_id"]: row["second_class_id"] for row in rows} == {"0": "", "2": "2"}
    assert "of the second model" in run_on(*command, "coco", expect=2).stderr
    refused = run_on(*command, "jsonl", "-o", classifier, "--overwrite", expect=2)
    assert classifier.name in refused.stderr and classifier.stat().st_size < 1000

    command = ["a.png", "--second-model", spotter, "--format", "jsonl"]
    for outer in json.loads(run_on(*command, "--save", "out").stdout)["detections"]:
        assert {inner["class_id"] for inner in outer["detections"]} == {outer["class_id"]}
