"""Tracking while detecting, and looking at part of a video."""

import itertools
import json
import signal
import threading

import besra as binding
import numpy as np
import pytest
from support import models
from support.places import besra
from support.program import detect, lines_of, number_of, start
from support.servers import RtspCamera, Server, send_jpegs
from support.videos import JPEGS, NUMBERS, encode

STEPS = 24
# Scores about 0.17, which is between the tracker's least and the default threshold.
FAINT = (186, 0, 0)
WIDE = ["--line=gate=32,0,32,32", "--anchor=centre"]


@pytest.fixture
def wide_spotter(spotter):
    """Its boxes are so large that a step of one cell is a small one."""
    spotter.write_text(spotter.read_text().replace("anchors=6,4", "anchors=30,16"))
    return spotter


@pytest.fixture
def walk(tmp_path):
    """A red cell goes from left to right, and is faint on its way."""
    colours = [FAINT if 9 <= i < 15 else models.RED for i in range(STEPS)]
    frames = [models.spotted(64, 32, (2 + i // 6, 1, colours[i])) for i in range(STEPS)]
    encode(frames, "-c:v", "png", tmp_path / "walk.mkv")
    return tmp_path / "walk.mkv"


def without_tracks(lines):
    for line in lines:
        for detection in line["detections"]:
            detection.pop("track_id", None)
    return lines


def test_weak_boxes_are_used_but_not_reported(wide_spotter, walk, device):
    command = ["-m", wide_spotter, walk, walk, "--device", device, "--max-det=1"]
    tracked = detect(*command, "--track", "--lost-seconds=0.1")
    ids = [[one["track_id"] for one in line["detections"]] for line in tracked]
    assert ids == ([[1]] * 9 + [[]] * 6 + [[1]] * 9) * 2
    assert without_tracks(tracked) == detect(*command)


def test_the_program_python_and_a_stored_file_agree(wide_spotter, walk, device):
    command = ["detect", "-m", wide_spotter, walk, "--device", device, "--format=jsonl"]
    done = besra(*command, *WIDE)
    lines = lines_of(done.stdout)
    assert [(one["in"], one["out"]) for one in lines[-1]["counts"]] == [(1, 0)]
    assert "walk.mkv: gate: class 0: 1 in, 0 out" in done.stderr
    stored = besra(*command, "--conf=0.1").stdout
    again = lines_of(besra("track", "-", *WIDE, input=stored).stdout)
    assert [line.get("events") for line in again] == [line.get("events") for line in lines]

    detector = binding.Detector(wide_spotter, device=device)
    options = {"places": {"gate": [(32, 0), (32, 32)]}, "anchor": "centre"}
    streamed = detector.stream(walk, return_ends=True, **options)
    assert [json.loads(one.to_json()) for one in streamed] == lines
    assert len(list(detector.stream(walk, **options))) == STEPS
    tracker = binding.Tracker(**options)
    by_hand = [tracker.track(one) for one in detector.stream(walk, conf=0.1)]
    assert [json.loads(one.to_json()) for one in by_hand] == again[:-1]


def test_the_camera_is_followed_in_a_rotated_video(spotter, tmp_path, device):
    """The background is grey, which the model passes over. Each jerk is longer than the box."""
    spotter = models.write_spotter(tmp_path, 256, 128)
    grey = np.random.default_rng(1).integers(0, 200, (32, 96, 1), "u1")
    scene = grey.repeat(4, 0).repeat(4, 1).repeat(3, 2)
    scene[64:72, 160:168] = models.RED
    frames = [np.rot90(scene[:, left : left + 256]) for left in (0, 0, 32, 32, 8, 40)]
    encode(frames, "-qp", 0, "-pix_fmt", "yuv420p", tmp_path / "a.mp4")
    video = bytearray((tmp_path / "a.mp4").read_bytes())
    at = video.index(b"tkhd") + 44
    video[at : at + 20] = (np.int32([0, 1, 0, -1, 0]) << 16).astype(">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(video)

    def ids(option):
        lines = detect("-m", spotter, tmp_path / "a.mp4", option, "--device", device)
        return [one.get("track_id") for line in lines for one in line["detections"]]

    assert ids("--camera-motion") == [1] * 6 != ids("--track")


def test_a_vote_hides_no_class_from_blurring(spotter, tmp_path, device):
    spotter.write_text(spotter.read_text().replace("6,4, 4,6", "6,4, 6,4"))
    colours = [models.BLUE] * 3 + [models.RED]
    encode(
        [models.spotted(64, 32, (2, 1, one)) for one in colours], "-c:v", "png", tmp_path / "a.mkv"
    )

    def classes(*options):
        lines = detect("-m", spotter, "a.mkv", "--device", device, *options, cwd=tmp_path)
        return [(one["class_id"], one["track_id"]) for line in lines for one in line["detections"]]

    assert classes("--track") == [(2, 1)] * 4
    assert classes("--blur=0", "--save=out") == [(2, 1)] * 3 + [(0, 1)]


def test_pictures_are_not_tracked(spotter, tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEGS[0])
    done = besra("detect", "-m", spotter, tmp_path / "a.jpg", "--track", expect=2)
    assert "besra track --fps" in done.stderr
    detector = binding.Detector(spotter, device="cpu")
    for sources in [tmp_path / "a.jpg"], [np.zeros((9, 9, 3), "u1")]:
        with pytest.raises(binding.ArgumentError, match="besra.Tracker"):
            next(detector.stream(sources, track=True))


def test_two_cars_go_each_way(data, device):
    video, model = data / "tracking/video/cars.mp4", data / "darknet/yolo-fastest-1.1-xl.cfg"
    options = ["--line=gate=0,216,768,216", "--every=2", "--device", device]
    counts = detect("-m", model, video, *options)[-1]["counts"]
    assert [sum(one[way] for one in counts) for way in ("in", "out")] == [2, 2]


def test_every(spotter, videos, device):
    lines = detect("-m", spotter, videos / "a.mp4", "--every=7", "--device", device)
    expected = [(i, i / 25, NUMBERS[i]) for i in range(0, 75, 7)]
    assert [(line["frame"], line["time"], number_of(line)) for line in lines] == expected
    detector = binding.Detector(spotter, device=device)
    assert [one.frame for one in detector.stream(videos / "a.mp4", every=30)] == [0, 30, 60]


def test_tracks_outlast_the_longest_interval(spotter, videos):
    lines = detect("-m", spotter, videos / "a.mp4", "--every=64", "--track", "--device=cpu")
    assert [line["detections"][0]["track_id"] for line in lines] == [1, 1]


def test_region(spotter, tmp_path, device):
    picture = models.spotted(128, 64, (1, 1, models.RED), (10, 5, models.RED))
    encode([picture], tmp_path / "a.png", "-pix_fmt", "yuv420p", tmp_path / "a.y4m")
    sources, expected = [tmp_path / "a.png", tmp_path / "a.y4m"], models.spot_box(10, 5, 0)
    lines = detect("-m", spotter, *sources, "--region=64,32,128,64", "--device", device)
    np.testing.assert_allclose(
        [[one["box"] for one in line["detections"]] for line in lines], [[expected]] * 2
    )
    streamed = binding.Detector(spotter, device=device).stream(sources, region=(64, 32, 128, 64))
    np.testing.assert_allclose([one.boxes for one in streamed], [[expected]] * 2)
    besra("detect", "-m", spotter, *sources, "--region=64,32,64,64", expect=2)
    assert (
        "outside" in detect("-m", spotter, sources[0], "--region=200,0,300,9", expect=1)[0]["error"]
    )


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p"])
def test_a_region_follows_a_change_of_size(pixels, spotter, tmp_path, device):
    picture = models.spotted(128, 64, (1, 1, models.RED), (10, 5, models.RED))
    frames = picture, picture.repeat(2, 0).repeat(2, 1), picture[::2, ::2]
    video = tmp_path / "a.h264"
    h264 = "-pix_fmt", pixels, "-crf", 5, "-f", "h264", "-"
    video.write_bytes(b"".join(encode([frame], *h264) for frame in frames))
    lines = detect("-m", spotter, video, "--region=64,32,128,64", "--device", device)
    np.testing.assert_allclose(
        [[one["box"] for one in line["detections"]] for line in lines],
        [[models.spot_box(10, 5, 0) * scale] for scale in (1, 2, 0.5)],
    )


def test_streams_that_stall_or_change_size_disturb_no_other(spotter):
    """Ctrl-C ends the job, which still gives each stream's totals."""
    spot = models.spotted(64, 32, (2, 1, models.RED))
    h264 = ["-pix_fmt", "yuv420p", "-bf", 0, "-crf", 10, "-f", "h264", "-"]
    sizes = encode([spot] * 30, *h264) + encode([spot.repeat(2, 0).repeat(2, 1)] * 30, *h264)
    is_over = threading.Event()

    def stall(request):
        send_jpegs(request, JPEGS[10:11] * 20, pause=0.001)
        is_over.wait(60)

    with RtspCamera(sizes, "a:b") as changing, Server(stall) as stalling:
        sources = [f"rtsp://a:b@{changing.place}/", stalling.url]
        # The camera's clock runs eight times too fast, so a few dropped frames would end a track.
        tracking = "--zone=z=16,8,24,8,24,16,16,16", "--lost-seconds=600"
        job = start("detect", "-m", spotter, *sources, "--format=jsonl", *tracking)
        lines, widths = [], []
        while len(list(itertools.groupby(widths))) < 4 or len(widths) == len(lines):
            lines.append(json.loads(job.stdout.readline()))
            if lines[-1]["source"].startswith("rtsp"):
                widths.append(lines[-1]["width"])
        job.send_signal(signal.SIGINT)
        lines += lines_of(job.stdout.read())
        said = job.communicate()[1]
        is_over.set()
    assert {one["track_id"] for line in lines for one in line["detections"]} == {1}
    assert [line["counts"][0]["in"] for line in lines[-2:]] == [1, 1]
    assert said.count("z: class 0: 1 entered") == 2
    assert "reconnecting" not in said
