"""What Python adds to a call and to a job. usage: binding.py [cpu|cuda] [MODEL]

A call is timed whole, less the time that the engine reports for it. On a GPU that leaves the
copies and the launch too, so what a bare native call leaves is taken off as well.
A job is timed against the program's, and each includes loading the model. On a busy machine, read
the share by CPU time. The video needs FFmpeg, and is left out without it."""

import functools
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import PROGRAM, ROOT, find_cfg, print_table

sys.path.insert(0, str(PROGRAM.parent / "python"))
import besra  # noqa: E402
from besra import _native  # noqa: E402
from besra._pictures import frame_of  # noqa: E402

PHOTO = ROOT / "examples/coffee.jpg"
SECONDS = 2.0
JOB_FRAMES = {"cpu": 500, "cuda": 20_000}
JOB_RUNS = 3
# Python's own start and its import of NumPy are left out: a program pays them once.
STREAM = """import besra, sys, time
start, used = time.perf_counter(), time.process_time()
model, device, source = sys.argv[1:]
boxes = sum(len(result.boxes) for result in besra.Detector(model, device=device).stream(source))
print(time.perf_counter() - start, time.process_time() - used)"""


def beyond_the_engine(detector: besra.Detector, call: Callable[[], object]) -> float:
    """The median, in microseconds."""
    engine, added = detector._engines.ready()[0], []
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        start = time.perf_counter()
        call()
        whole = time.perf_counter() - start
        added.append(whole * 1e6 - _native.engine_milliseconds(engine) * 1e3)
    return statistics.median(added)


def measure_call(detector: besra.Detector, picture: Any) -> list[float]:
    """A plain call, one with options, and one whose three arrays are read."""
    height, width, _ = picture.shape
    region = 0, 0, width, height
    calls: list[Callable[[], object]] = [
        lambda: detector(picture),
        lambda: detector(picture, conf=0.3, iou=0.5, region=region, orientation=1),
        lambda: ((result := detector(picture)).boxes, result.scores, result.class_ids),
    ]
    launch = 0.0
    if detector.device != "cpu":
        engine, options = detector._engines.ready()[0], detector._default
        frame = frame_of(picture, options)
        launch = beyond_the_engine(
            detector, lambda: _native.detect(engine, options.selection, [frame.struct])
        )
    return [beyond_the_engine(detector, call) - launch for call in calls]


def measure_nms(convert: Callable[[Any], Any]) -> float:
    """Of one box, so that C has next to nothing to do. On a GPU it includes waiting for that."""
    boxes, scores = convert(np.array([[0, 0, 9, 9]], "f4")), convert(np.ones(1, "f4"))
    call = functools.partial(besra.batched_nms, boxes, scores, convert(np.zeros(1, "i8")), 0.5)
    return statistics.median(timeit.repeat(call, number=1, repeat=2000)) * 1e6


def measure_calls(model: str, device: str) -> None:
    detector, pixels = besra.Detector(model, device=device), besra.read_image(PHOTO)
    libraries: dict[str, Callable[[Any], Any]] = {"NumPy": np.array}
    if importlib.util.find_spec("torch"):
        tensor = importlib.import_module("torch").tensor
        libraries["PyTorch"] = functools.partial(tensor, device=device)
    if device != "cpu" and importlib.util.find_spec("cupy"):
        libraries["CuPy"] = importlib.import_module("cupy").asarray
    rows: list[list[object]] = []
    for name, convert in libraries.items():
        picture = convert(pixels)
        calls = measure_call(detector, picture)
        rows.append([name, len(detector(picture)), *calls, measure_nms(convert)])
    print_table(
        [
            "Arrays",
            "Boxes",
            "Added, µs",
            "With options",
            "With arrays read",
            "All of batched_nms, µs",
        ],
        rows,
    )


def time_program(model: str, device: str, source: Path) -> list[float]:
    """Seconds by the clock, and of CPU time."""
    flags = "-m", model, "--device", device, "--quiet", "--format", "jsonl"
    start, before = time.perf_counter(), os.times()
    subprocess.run([PROGRAM, "detect", *flags, source], stdout=subprocess.DEVNULL, check=True)
    seconds, after = time.perf_counter() - start, os.times()
    user = after.children_user - before.children_user
    return [seconds, user + after.children_system - before.children_system]


def time_python(model: str, device: str, source: Path) -> list[float]:
    script = [sys.executable, "-c", STREAM, model, device, str(source)]
    return list(map(float, subprocess.check_output(script, cwd=PROGRAM.parent / "python").split()))


def measure_job(model: str, device: str, source: Path, frames: int) -> list[object]:
    """From the best of a few runs each, taken in turns."""
    runs = [
        [timer(model, device, source) for timer in (time_program, time_python)]
        for _ in range(JOB_RUNS)
    ]
    program, python = np.min(runs, axis=0)
    shares = [f"{share:.0%}" for share in program / python]
    return [frames, frames / program[0], frames / python[0], *shares]


def measure_jobs(model: str, device: str) -> None:
    frames = JOB_FRAMES[device.partition(":")[0]]
    with tempfile.TemporaryDirectory() as scratch:
        folder, video = Path(scratch, "photos"), Path(scratch, "video.mp4")
        folder.mkdir()
        for number in range(frames):
            (folder / f"{number}.jpg").symlink_to(PHOTO)
        rows = [["Folder", *measure_job(model, device, folder, frames)]]
        if shutil.which("ffmpeg"):
            encode = f"-v error -loop 1 -i {{}} -frames:v {frames} -s 640x480 -pix_fmt yuv420p"
            words = [word.format(PHOTO) for word in encode.split()]
            subprocess.run(["ffmpeg", *words, "-preset", "veryfast", str(video)], check=True)
            rows.append(["Video", *measure_job(model, device, video, frames)])
        else:
            print("There is no ffmpeg, so no video is timed.")
    rates = ["Program, frames/s", "Python, frames/s"]
    print_table(["Job", "Frames", *rates, "Share", "Share by CPU time"], rows)


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    model = Path(sys.argv[2]) if len(sys.argv) > 2 else find_cfg("yolo-fastest-1.1")
    measure_calls(str(model.absolute()), device)
    print()
    measure_jobs(str(model.absolute()), device)


if __name__ == "__main__":
    main()
