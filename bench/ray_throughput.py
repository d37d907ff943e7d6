"""besra-ray's job with one CPU actor, against `besra detect --threads 1`.

The steady rate comes from the times of a short job and a long one, so starting up cancels out."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import DATA, PROGRAM, find_cfg, print_table

SHORT, LONG = 256, 3328
PACKAGE = str(PROGRAM.parent.resolve() / "python")
Job = Callable[[Path, Path], None]


def run_program(model: str, pictures: Path, output: Path) -> None:
    options = ["--device", "cpu", "--threads", "1", "--format", "jsonl", "--quiet"]
    subprocess.run([PROGRAM, "detect", "-m", model, *options, pictures, "-o", output], check=True)


def run_ray(model: str, pictures: Path, output: Path) -> None:
    from besra._ray_command import _write
    from besra.ray._listing import find_files

    options = {"model": model, "actors": 1, "threads": 1}
    _write(find_files(pictures, videos=False), None, str(output), "cpu", options)


def start_ray() -> None:
    """On loopback, as besra-ray does."""
    sys.path.insert(0, PACKAGE)
    os.environ.update(PYTHONPATH=PACKAGE, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from besra._ray_command import _start_ray

    _start_ray(None)


def seconds(job: Job, count: int) -> float:
    photos = sorted((DATA / "coco/images").iterdir())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "pictures")
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.jpg").symlink_to(photos[number % len(photos)].resolve())
        start = time.perf_counter()
        job(folder, Path(name, "out"))
        return time.perf_counter() - start


def rates_of(job: Job, rounds: int) -> list[float]:
    seconds(job, 1)  # The first job also starts Ray Data's own actors.
    return [(LONG - SHORT) / (seconds(job, LONG) - seconds(job, SHORT)) for _ in range(rounds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=str(find_cfg("yolo-fastest-1.1")))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    # The program runs first, so that Ray's idle processes take nothing from it.
    rates = {"besra detect": rates_of(partial(run_program, arguments.model), arguments.rounds)}
    start_ray()
    rates["besra-ray"] = rates_of(partial(run_ray, arguments.model), arguments.rounds)
    whole = statistics.median(rates["besra detect"])
    rows: list[list[object]] = [
        [name, statistics.median(rate), min(rate), max(rate), statistics.median(rate) / whole]
        for name, rate in rates.items()
    ]
    print_table(["Command", "Pictures a second", "Least", "Most", "Share"], rows)


if __name__ == "__main__":
    main()
