"""Detector.stream and besra.evaluate, against the program."""

import gc
import json
import os
import pickle
import signal
import threading

import besra
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import models, places
from support.binding import as_float32
from support.program import detect, number_of, numbered_picture, write_numbered


def numbers(results):
    return [number_of(one.to_dict()) for one in results]


@pytest.fixture
def detector(spotter, device):
    return besra.Detector(spotter, device=device)


@pytest.fixture
def folder(tmp_path):
    for number in range(6):
        write_numbered(tmp_path / f"photos/{number // 3}/{number}.png", number)
    return tmp_path / "photos"


@pytest.fixture
def video(tmp_path):
    """Frames 10 to 14, without loss."""
    pixels = np.stack([numbered_picture(number) for number in range(10, 15)])
    pixels.tofile(tmp_path / "raw")
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x32", "-r", "10", "-i", tmp_path / "raw"
    places.execute("ffmpeg", *raw, "-c:v", "ffv1", tmp_path / "video.mkv")
    return tmp_path / "video.mkv"


@pytest.mark.parametrize("batch", [1, 4])
def test_a_stream_keeps_its_order_and_goes_on_after_errors(spotter, device, tmp_path, batch):
    sources = [
        write_numbered(tmp_path / f"{n}.png", n) if n % 3 else numbered_picture(n)
        for n in range(14)
    ]
    sources[5].write_bytes(sources[5].read_bytes()[:60])
    sources[7].unlink()
    detector = besra.Detector(spotter, device=device, batch=batch)
    outcomes = list(detector.stream(iter(sources), return_errors=True))
    assert isinstance(outcomes[5], besra.MalformedError) and isinstance(outcomes[7], OSError)
    assert str(outcomes[5]) == detect("-m", spotter, sources[5], expect=1)[0]["error"]
    numbers = [number_of(one.to_dict()) for one in outcomes if isinstance(one, besra.Result)]
    assert numbers == [n for n in range(14) if n not in (5, 7)]
    with pytest.raises(besra.MalformedError, match="5.png: "):
        detector(sources)


def test_a_camera_may_reuse_its_buffer(spotter):
    def camera(buffer):
        for number in range(10):
            buffer[:] = numbered_picture(number)
            yield buffer

    detector = besra.Detector(spotter, device="cpu", batch=4)
    results = detector.stream(camera(numbered_picture(0)))
    assert [number_of(one.to_dict()) for one in results] == list(range(10))

    class Reader:
        def __len__(self):
            return 10

        def __iter__(self):
            return camera(numbered_picture(0))

    assert [number_of(one.to_dict()) for one in detector.stream(Reader())] == list(range(10))
    stacked = np.stack([numbered_picture(number) for number in range(5)])
    assert [number_of(one.to_dict()) for one in detector(stacked)] == list(range(5))


def test_one_frame_of_a_batch_may_overflow(tmp_path):
    cfg = models.SPOTTER.format(width=64, height=32)
    model = models.write_model(tmp_path, cfg, np.zeros(16) - 9, np.full(16 * 192, 3e38))
    pictures = [np.zeros((32, 64, 3), "u1"), numbered_picture(1)]
    dark, bright = besra.Detector(model, device="cpu", batch=2).stream(pictures, return_errors=True)
    assert len(dark) == 0 and isinstance(bright, besra.NumericError)


def test_folders_lists_and_videos_give_the_programs_lines(detector, spotter, folder, video):
    listing = folder.parent / "list.txt"
    listing.write_text(f"{video}\n{folder}/1/4.png\n")
    for source in folder, video, listing:
        lines = detect("-m", spotter, "--device", detector.device, source)
        assert [one.to_dict() for one in detector.stream(source)] == list(map(as_float32, lines))
    assert numbers(detector.stream([folder, video], max_frames=2)) == [*range(6), 10, 11]
    assert [len(one) for one in detector.stream(video, conf=1)] == [0] * 5


def test_an_iterator_may_mix_them_all(detector, folder, video):
    content = (folder / "0/2.png").read_bytes()
    sources = [
        numbered_picture(20),
        folder / "0/1.png",
        video,
        content,
        folder / "1",
        "missing.jpg",
    ]
    for given in sources, iter(sources):
        *results, missing = detector.stream(given, return_errors=True)
        assert numbers(results) == [20, 1, *range(10, 15), 2, 3, 4, 5]
        assert isinstance(missing, besra.FileError) and "missing.jpg" in str(missing)
    with pytest.raises(besra.BesraError, match="video.mkv"):
        detector([video])
    with pytest.raises(besra.ArgumentError, match="for pictures alone"):
        next(detector.stream(video, orientation=6))


def test_a_frame_is_drawn_in_passing_or_kept(detector, video):
    drawn = [detector(numbered_picture(number)).plot() for number in range(10, 15)]
    assert_array_equal([one.plot() for one in detector.stream(video)], drawn)
    kept = list(detector.stream(video, keep_frames=True))
    assert_array_equal([one.plot() for one in kept], drawn)
    assert [(one.frame, one.time) for one in kept] == [(n, n / 10) for n in range(5)]
    stream = detector.stream(video)
    first, second = next(stream), pickle.loads(pickle.dumps(next(stream)))
    for result in first, second:
        with pytest.raises(besra.ArgumentError, match="keep_frames"):
            result.plot()


def test_a_detector_is_not_held_up_by_its_streams(detector, folder, video):
    abandoned = detector.stream(folder, conf=1)
    next(abandoned)
    for number, pair in enumerate(zip(detector.stream(folder), detector.stream(video))):
        assert numbers([*pair, detector(numbered_picture(30))]) == [number, 10 + number, 30]
    assert len(next(abandoned)) == 0
    detector.close()
    with pytest.raises(besra.ArgumentError, match="closed"):
        next(abandoned)


def test_a_camera_gets_each_answer_before_its_next_frame(detector):
    answers = []
    camera = (numbered_picture(len(answers)) for _ in range(5))
    for result in detector.stream(camera):
        answers.append(result)
    assert numbers(answers) == list(range(5))


def test_several_devices(spotter, device, folder):
    for devices in [device, "cpu"], f"{device},cpu":
        detector = besra.Detector(spotter, device=devices, precision="fp32")
        assert detector.devices == (detector.device, "cpu")
        assert numbers(detector.stream(folder)) == list(range(6))
        assert numbers(detector([numbered_picture(n) for n in range(9)])) == list(range(9))


def test_progress(detector, folder, video, capsys):
    for source, total in (folder, 6), (video, 5), ([numbered_picture(0)] * 3, 3):
        reports = []
        list(detector.stream(source, progress=lambda *report, to=reports: to.append(report)))
        assert reports[-1] == ("detecting", total, total)
    assert capsys.readouterr().err == ""
    list(detector.stream(folder, progress=True))
    assert "6/6 [####" in capsys.readouterr().err


def test_ctrl_c_ends_a_stream_that_waits(spotter, tmp_path):
    detector = besra.Detector(spotter, device="cpu")
    os.mkfifo(tmp_path / "silent")
    writer = os.open(tmp_path / "silent", os.O_RDWR)
    gc.collect()  # A finaliser would swallow the interrupt.
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            list(detector.stream(tmp_path / "silent"))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
        os.close(writer)
    assert numbers([detector(numbered_picture(3))]) == [3]


@pytest.fixture
def dataset(folder):
    """Every other label is half a box off."""
    for number in range(6):
        x1, y1, x2, y2 = models.spot_box(number, 0, 0).clip(0) / [64, 32, 64, 32]
        path = folder.parent / f"labels/{number // 3}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        centre = (x1 + x2) / 2 + number % 2 * (x2 - x1) / 2
        path.write_text(f"0 {centre} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n")
    return {"images": folder, "labels": folder.parent / "labels"}


@pytest.mark.filterwarnings("ignore:.*names no classes")
def test_evaluate_gives_the_programs_figures(spotter, device, dataset, tmp_path):
    flags = "--images", dataset["images"], "--labels", dataset["labels"], "--json"
    expected = json.loads(places.besra("eval", "-m", spotter, "--device", device, *flags).stdout)
    assert 0 < expected["AP50"] < 1
    assert besra.evaluate(spotter, device=device, **dataset) == expected
    assert besra.evaluate(besra.Detector(spotter, device=device, conf=1), **dataset) == expected
    stored = tmp_path / "results.jsonl"
    places.besra(
        "detect",
        "-m",
        spotter,
        "--device",
        device,
        dataset["images"],
        "--conf",
        "0.001",
        "-o",
        stored,
    )
    figures = besra.evaluate(results=stored, report=tmp_path / "report.html", **dataset)
    assert figures["AP"] == pytest.approx(expected["AP"])
    assert "<html" in (tmp_path / "report.html").read_text()
    for input_file in stored, dataset["labels"] / "0/1.txt":
        with pytest.raises(besra.ExistsError):
            besra.evaluate(results=stored, report=input_file, overwrite=True, **dataset)


@pytest.mark.filterwarnings("ignore:.*names no classes")
def test_classes_that_are_left_out_are_not_scored(spotter, dataset):
    alone = besra.evaluate(spotter, device="cpu", **dataset)["AP"]
    with open(dataset["labels"] / "0/0.txt", "a") as labels:
        labels.write("1 0.5 0.5 0.2 0.2\n")
    assert besra.evaluate(spotter, device="cpu", **dataset)["AP"] == pytest.approx(alone / 2, 0.01)
    assert besra.evaluate(spotter, device="cpu", classes=0, **dataset)["AP"] == alone > 0


@pytest.mark.filterwarnings("ignore:.*names no classes")
def test_a_part_of_a_dataset_is_not_taken_for_the_whole(spotter, dataset):
    picture = dataset["images"] / "0/1.png"
    picture.write_bytes(picture.read_bytes()[:60])
    with pytest.warns(besra.BesraWarning, match="1.png"):
        with pytest.raises(besra.FileError, match="1 images could not be used"):
            besra.evaluate(spotter, device="cpu", **dataset)
        figures = besra.evaluate(spotter, device="cpu", partial=True, **dataset)
    assert (figures["images"], figures["images_left_out"]) == (5, 1)


def test_a_sources_exception_comes_after_the_earlier_results(spotter, device):
    def camera():
        yield from map(numbered_picture, range(3))
        raise ConnectionError("unplugged")

    results = []
    with pytest.raises(ConnectionError, match="unplugged"):
        for result in besra.Detector(spotter, device=device, batch=4).stream(camera()):
            results.append(result)
    assert numbers(results) == [0, 1, 2]


def test_frames_in_a_refilled_buffer_are_kept(detector):
    def camera():
        buffer = numbered_picture(0).copy()
        for number in range(3):
            buffer[:] = numbered_picture(number)
            yield buffer

    for number, result in enumerate(list(detector.stream(camera(), keep_frames=True))):
        assert_array_equal(result.plot(draw=False), numbered_picture(number))


def test_a_videos_end_has_no_frame_to_draw_on(detector, video):
    *_, end = detector.stream(video, places={"gate": [(0, 9), (64, 9)]}, return_ends=True)
    with pytest.raises(besra.ArgumentError, match="ends a video"):
        end.plot()


def test_two_trackers_leave_no_trail_between_them(detector):
    def last_drawing(*numbers):
        trackers = {number: besra.Tracker() for number in numbers}
        for frame in range(4):
            for number, tracker in trackers.items():
                drawn = tracker.track(detector(numbered_picture(number)), frame / 10).plot()
        return drawn

    assert_array_equal(last_drawing(1, 6), last_drawing(6))


def test_text_names_a_class_even_if_it_is_digits(spotter):
    names = ["2", "0", "50"]
    picture = models.spotted(64, 32, (1, 1, models.RED), (5, 2, models.GREEN))
    detector = besra.Detector(spotter, names=names)
    assert sorted(detector(picture).labels) == ["0", "2"]
    assert detector(picture, classes=["0"]).labels == ["0"]
    assert detector(picture, classes=[0]).labels == ["2"]
