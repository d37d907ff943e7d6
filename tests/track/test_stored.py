"""besra track"""

import json
import random

import numpy as np
import pytest
from support.places import besra
from support.program import lines_of

ROWS = [
    f"{frame},-1,{left},{100 + 10 * frame},40,80,0.9,-1,-1,-1"
    for frame in range(1, 21)
    for left in (100, 300)
]


def frame_line(source, frame, class_id=0, **more):
    detection = {
        "class_id": class_id,
        "label": ["car", "truck"][class_id],
        "score": 0.8125,
        "box": [10.5, 5.0 * frame, 50.25, 5.0 * frame + 40],
        "keypoints": [[1.5, 2, 0.123456789]],
    }
    return {"source": source, "frame": frame, "time": frame / 10, "detections": [detection], **more}


def track(lines, *options, **expect):
    text = "".join(json.dumps(line) + "\n" for line in lines)
    return besra("track", "-", *options, input=text, **expect)


def test_det_txt_in_any_order_and_dialect(tmp_path):
    plain = besra("track", "-", "--fps=10", "--format=mot", input="\n".join(ROWS)).stdout
    rows = np.loadtxt(plain.splitlines(), delimiter=",")
    expected = np.loadtxt(ROWS, delimiter=",")
    expected[:, 1] = [1, 2] * 20
    np.testing.assert_allclose(rows, expected)
    mixed = ROWS[:2] + random.Random(1).sample(ROWS[2:], 38)
    text = "\ufeff" + "\r\n\r\n".join(row.replace(",", ", ") for row in mixed)
    (tmp_path / "det.txt").write_bytes(text.encode())
    besra("track", "det.txt", "--fps=10", "--format=mot", "-o", "out.txt", cwd=tmp_path)
    assert sorted((tmp_path / "out.txt").read_text().split()) == sorted(plain.split())


def test_places_from_options_and_a_file(tmp_path):
    (tmp_path / "places.json").write_text('\ufeff{"Tür": [[0, 300], [200, 300]]}')
    places = ["--places", tmp_path / "places.json", "--zone", "a=b=200,0,400,0,400,300,200,300"]
    done = besra("track", "-", "--fps=10", *places, "--line=far=0,0,9,0", input="\n".join(ROWS))
    *frames, end = lines_of(done.stdout)
    events = [(one["place"], one["event"]) for line in frames for one in line.get("events", ())]
    assert events == [("a=b", "enter"), ("Tür", "out"), ("a=b", "exit")]
    assert [(one["place"], one["in"], one["out"]) for one in end["counts"]] == [
        ("Tür", 0, 1),
        ("a=b", 1, 1),
    ]
    for words in "Tür: class 0: 0 in, 1 out", "1 entered, for 1.2 s", "far: nothing was counted":
        assert words in done.stderr


def test_jsonl_keeps_its_keys_and_each_video_has_its_own_ids():
    lines = [frame_line(name, i, int(i == 3), note="é") for i in range(6) for name in "ab"]
    lines += [{"source": "c", "error": "c: is empty"}, frame_line("a", 0)]
    once = lines_of(track(lines).stdout)
    for line in lines:
        for detection in line.get("detections", ()):
            detection.update(track_id=1, class_id=0, label="car")
    assert once == lines
    counted = lines_of(track(lines, "--line=gate=0,50,99,50").stdout)
    assert [line["source"] for line in counted if line.get("counts")] == ["a", "b"]
    assert lines_of(track(counted).stdout) == once


def test_pictures_are_one_video():
    lines = [frame_line(f"{i / 4}.jpg", i) | {"frame": 0} for i in range(4)]
    for line in lines:
        del line["time"]
    rows = track(lines, "--fps=10", "--format=mot").stdout.split()
    assert [row.split(",")[:2] for row in rows] == [[str(i), "1"] for i in range(1, 5)]
    assert "--fps" in track(lines, expect=1).stderr


@pytest.mark.parametrize(
    ("sources", "frames", "words"),
    [
        (["1.jpg", "10.jpg", "2.jpg"], [0, 0, 0], "-:3: 2.jpg comes after 10.jpg"),
        (["a", "b", "a", "b"], [1, 1, 2, 2], "-:2: b has a frame that a had too"),
    ],
)
def test_lines_without_times_that_are_not_one_video(sources, frames, words):
    lines = [{"source": s, "frame": f, "detections": []} for s, f in zip(sources, frames)]
    assert words in track(lines, "--fps=10", expect=1).stderr


def test_frames_too_far_apart_for_any_track():
    lines = [frame_line("a", frame) | {"time": 2.5 * frame} for frame in range(3)]
    done = track([*lines, frame_line("b", 0)], "--line=g=0,80,300,80", expect=2)
    assert "at least 2.5 s apart" in done.stderr and "counts" in lines_of(done.stdout)[-1]
    assert lines_of(track(lines, "--lost-seconds=3").stdout)[2]["detections"][0]["track_id"] == 1


def test_labels_without_ids_are_classes():
    lines = [frame_line("a", frame) for frame in range(20)]
    for line in lines:
        (car,) = line["detections"]
        del car["class_id"]
        line["detections"].append(
            car | {"label": "bus", "box": np.add(car["box"], [99, 0] * 2).tolist()}
        )
    counts = lines_of(track(lines, "--line=g=0,80,300,80").stdout)[-1]["counts"]
    assert [(one["label"], one["out"]) for one in counts] == [("car", 1), ("bus", 1)]
    assert "expected all alike" in track([*lines, frame_line("a", 20)], expect=1).stderr


@pytest.mark.parametrize(
    ("text", "options", "status", "words"),
    [
        (ROWS[0], [], 2, "give --fps"),
        (ROWS[0] + "\n2,-1,3,4", ["--fps=1"], 1, "-:2: is"),
        ("0" + ROWS[0][1:], ["--fps=1"], 1, "from 1 up"),
        ("1,-1,nan,0,1,1,1", ["--fps=1"], 1, "expected the numbers"),
        ("1\t-1\t100,5\t20,5\t40,2\t80,1\t0,9", ["--fps=1"], 1, "with decimal points"),
        ("1,-1,1e20,0,1,1,1", ["--fps=1"], 1, "frame 1: detection 0"),
        ("1\0,\0", ["--fps=1"], 1, "UTF-16"),
        ("\r".join(ROWS), ["--fps=1"], 1, "carriage return"),
        ("1,-1,0,0,9,9,-1", ["--fps=1"], 0, "no track was confirmed"),
        ('{"detections": [', [], 1, "-:1:"),
        ('{"time": 0, "detections": [{"box": [1]}]}', [], 1, "detection 0"),
        ('{"time": 1, "detections": []}\n{"time": 0, "detections": []}', [], 1, "-:2: the time"),
        (ROWS[0], ["--line=1,2,3,4"], 2, "expected a name and two points"),
        (ROWS[0], ["--zone=a=1,2,3,4"], 2, "three or more"),
        (ROWS[0], ["--line=a=1,2,3,4", "--line=a=0,2,3,4"], 2, "its own name"),
    ],
)
def test_bad_input(text, options, status, words):
    assert words in besra("track", "-", *options, input=text, expect=status).stderr


def test_mot_takes_one_video():
    lines = [frame_line("a", 0), frame_line("b", 0)]
    assert "second video" in track(lines, "--format=mot", expect=1).stderr


def test_users_files_are_kept(tmp_path):
    (tmp_path / "det.txt").write_text(ROWS[0])
    (tmp_path / "notes.txt").write_text("mine")
    besra("track", "det.txt", "--fps=1", "-o", "det.txt", "--overwrite", cwd=tmp_path, expect=1)
    besra("track", "det.txt", "--fps=1", "-o", "notes.txt", cwd=tmp_path, expect=1)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == [ROWS[0], "mine"]
