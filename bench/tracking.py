"""The tracker's accuracy and cost on stored detections, and 1080p video against Ultralytics.

`accuracy` needs trackeval, and `video` needs ultralytics and lap.
"""

import argparse
import configparser
import json
import lzma
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import DATA, PROGRAM, print_table

SCORER = DATA.parent / "tools/score_mot.py"
FRAMES = 300


def run(*command: object, text: str | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def rows_of(sequence: Path, every: int) -> list[str]:
    (path,) = sequence.glob("det.txt*")
    stored = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return [row for row in stored.decode().split() if (int(row.split(",")[0]) - 1) % every == 0]


def accuracy(folder: Path) -> None:
    table: list[list[object]] = []
    for every in 1, 3:
        pairs, frames, seconds = [], 0, 0.0
        for path in sorted((DATA / "tracking").glob("*/seqinfo.ini")):
            info = configparser.ConfigParser()
            info.read(path)
            rows = rows_of(path.parent, every)
            text, start = "\n".join(rows), cpu_seconds()
            options = "--fps", info["Sequence"]["frameRate"], "--format", "mot"
            tracks = run(PROGRAM, "track", "-", *options, text=text)
            seconds += cpu_seconds() - start
            frames += len({row.split(",")[0] for row in rows})
            pairs += [path.parent, folder / path.parent.name]
            pairs[-1].write_text(tracks)
        scores = json.loads(run(sys.executable, SCORER, *pairs, "--every", every))
        table.append(
            [every, scores["HOTA"], scores["MOTA"], scores["IDF1"], 1e6 * seconds / frames]
        )
    print_table(
        ["Every", "HOTA", "MOTA", "IDF1", "CPU µs a frame, with reading and writing"], table
    )


def lines_of(*command: object) -> Iterator[str]:
    yield from run(*command).splitlines()


def timed(name: str, frames: Iterator[object]) -> list[object]:
    start, cpu_start = time.perf_counter(), cpu_seconds()
    assert sum(1 for _ in frames) == FRAMES
    return [
        name,
        FRAMES / (time.perf_counter() - start),
        1e3 * (cpu_seconds() - cpu_start) / FRAMES,
    ]


def video(folder: Path, weights: Path) -> None:
    """Besra's time includes starting and loading. Ultralytics is warmed up first."""
    os.environ["YOLO_OFFLINE"] = "1"
    import ultralytics

    ultralytics.settings.update({"sync": False})
    clip, copy = folder / "1080p.mp4", folder / weights.name
    coding = "-vf", "scale=1920:1080", "-frames:v", FRAMES, "-preset", "veryfast"
    run("ffmpeg", "-v", "error", "-i", DATA / "tracking/video/people.mp4", *coding, clip)
    copy.write_bytes(weights.read_bytes())
    # The shape that Ultralytics gives a 16:9 frame.
    onnx = ultralytics.YOLO(copy).export(format="onnx", imgsz=(384, 640))

    command = PROGRAM, "detect", "-m", onnx, clip, "--device=cpu", "--format=jsonl", "--quiet"
    table = []
    for option in "--track", "--camera-motion":
        table.append(timed(f"Besra {option}", lines_of(*command, option)))
    for tracker in {}, {"tracker": "bytetrack.yaml"}:
        model = ultralytics.YOLO(copy)
        model.predict(DATA / "images/dog.jpg", device="cpu", verbose=False)
        results = model.track(clip, device="cpu", stream=True, verbose=False, **tracker)
        table.append(timed(f"Ultralytics, {tracker.get('tracker', 'default')}", results))
    print_table(["1080p H.264", "Frames a second", "CPU ms a frame"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "video"])
    parser.add_argument("--weights", type=Path, default=Path("yolo11n.pt"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.what == "accuracy":
            accuracy(Path(temporary))
        else:
            video(Path(temporary), arguments.weights)
