"""Each task's whole frame on a 1080p picture, against boxes alone and Ultralytics' own predict.

usage: tasks.py cpu|cuda MODEL.onnx...

The models are Ultralytics' exports. Its predict takes the same file through ONNX Runtime on the
CPU, and the .pt file beside it in FP16 on a GPU. The threshold is chosen to keep 20 objects. Both
sides take the picture from host memory and leave their results there, in turns. Ultralytics makes
its masks at the network's size, and Besra at the picture's.

An oriented model needs its angles even for boxes alone, so compare its time on the device with that
of a plain detector of the same size."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import PROGRAM, ROOT, print_table
from PIL import Image

os.environ |= {"YOLO_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1"}
sys.path.insert(0, str(PROGRAM.parent / "python"))
import besra  # noqa: E402
from besra import _native  # noqa: E402

SIZE = 1920, 1080
OBJECTS = 20
ROUNDS, CALLS = 5, 10
WITH_BOXES = {"detect", "segment", "pose", "obb"}


def wall_ms(call: Callable[[], object]) -> Callable[[], float]:
    def timed() -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e3

    return timed


def device_ms(detector: besra.Detector, picture: Any, conf: float | None) -> Callable[[], float]:
    def timed() -> float:
        detector(picture, conf=conf)
        return _native.engine_milliseconds(detector._engines.ready()[0])

    return timed


def in_turns(timers: list[Callable[[], float]]) -> list[float]:
    """The least of each one's medians, which a disturbed round does not move."""
    rounds = [
        [statistics.median(timer() for _ in range(CALLS)) for timer in timers]
        for _ in range(ROUNDS)
    ]
    return [min(times) for times in zip(*rounds)]


def measure(device: str, path: Path, picture: Any) -> list[object]:
    import ultralytics

    ours = besra.Detector(path, device=device)
    conf = None
    if ours.task in WITH_BOXES:
        conf = float(ours(picture, conf=1e-6).scores[: OBJECTS + 1][-1])
    on_gpu = device != "cpu"
    peer = ultralytics.YOLO(path.with_suffix(".pt") if on_gpu else path, task=ours.task)
    options = {"conf": conf, "device": device, "rect": False} | ({"half": True} if on_gpu else {})
    blue_first = np.ascontiguousarray(picture[..., ::-1])
    timers = [
        wall_ms(lambda: ours(picture, conf=conf)),
        wall_ms(lambda: peer.predict(blue_first, verbose=False, **options)[0].cpu()),
        device_ms(ours, picture, conf),
    ]
    if ours.task in ("segment", "pose"):
        timers.append(device_ms(besra.Detector(path, device=device, task="detect"), picture, conf))
    whole, theirs, alone, *boxes = in_turns(timers)
    added = f"{alone / boxes[0] - 1:.0%}" if boxes else ""
    return [path.stem, ours.task, whole, theirs, theirs / whole, alone, added]


def main() -> None:
    device, *paths = sys.argv[1:]
    picture = np.asarray(Image.open(ROOT / "examples/coffee.jpg").resize(SIZE))
    header = ["Model", "Task", "Besra, ms", "Ultralytics, ms", "Ratio", "On the device, ms"]
    rows = [measure(device, Path(path), picture) for path in paths]
    print_table([*header, "Added to boxes alone"], rows)


if __name__ == "__main__":
    main()
