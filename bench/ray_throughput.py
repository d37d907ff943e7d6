"""besra-ray with one CPU actor against `besra detect --threads 1`. usage: ray_throughput.py [MODEL]

The steady rate comes from the times of a short job and a long one, so starting up cancels out."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DATA, PROGRAM, find_cfg, print_table

SHORT, LONG, ROUNDS = 256, 4096, 3
RAY = [sys.executable, "-c", "import sys, besra._ray_command as c; sys.exit(c.main())"]


def seconds(command: list[str], count: int) -> float:
    photos = sorted((DATA / "coco/images").iterdir())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "pictures")
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.jpg").symlink_to(photos[number % len(photos)].resolve())
        start = time.perf_counter()
        subprocess.run(
            [*command, "--device", "cpu", "--threads", "1", folder, "-o", Path(name, "out")],
            check=True,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": str(PROGRAM.parent.resolve() / "python")},
        )
        return time.perf_counter() - start


def main() -> None:
    model = sys.argv[1] if len(sys.argv) > 1 else str(find_cfg("yolo-fastest-1.1"))
    commands = {
        "besra detect": [str(PROGRAM), "detect", "--format", "jsonl", "-m", model],
        "besra-ray": [*RAY, "--actors", "1", "-m", model],
    }
    rates: dict[str, list[float]] = {name: [] for name in commands}
    starts: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            short, long = seconds(command, SHORT), seconds(command, LONG)
            rates[name].append((LONG - SHORT) / (long - short))
            starts[name].append(short - SHORT / rates[name][-1])
    rows: list[list[object]] = [
        [name, statistics.median(rate), min(rate), max(rate), statistics.median(starts[name])]
        for name, rate in rates.items()
    ]
    print_table(["Command", "Pictures a second", "Least", "Most", "Starting, s"], rows)


if __name__ == "__main__":
    main()
