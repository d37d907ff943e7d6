"""What the Python package adds to besra_engine_detect. usage: binding.py [cpu|cuda] [MODEL]

Each call is timed whole, and around the C function inside it. The difference is the binding's."""

import importlib.util
import statistics
import sys
import time
from typing import Any

import numpy as np
from common import PROGRAM, ROOT, find_cfg, print_table

sys.path.insert(0, str(PROGRAM.parent / "python"))
import besra  # noqa: E402
from besra._library import lib  # noqa: E402
from besra._pictures import frame_of  # noqa: E402

SECONDS = 1.0


def measure(detector: besra.Detector, picture: Any) -> list[object]:
    """Medians in microseconds. The timers' own cost is found by timing a bare call alike, and
    crossing into C by a call that C refuses at once."""
    in_c, clock = lib.engine_detect, time.perf_counter
    inside: list[float] = []
    whole: list[float] = []
    bare: list[float] = []

    def timed(engine: Any, frames: Any, count: int, results: Any, error: Any) -> Any:
        start = clock()
        status = in_c(engine, frames, count, results, error)
        inside.append(clock() - start)
        return status

    frame = frame_of(picture, "rgb", detector.device)
    arguments = detector._engine, frame[0], 1, detector._results, None
    lib.engine_detect, end = timed, clock() + SECONDS
    while (start := clock()) < end:
        result = detector(picture)
        whole.append(clock() - start - inside[-1])
        start = clock()
        timed(*arguments)
        bare.append(clock() - start - inside[-1])
    lib.engine_detect = in_c
    start = clock()
    for _ in range(1000):
        in_c(None, None, 0, None, None)
    added = (clock() - start) / 1000 + statistics.median(whole) - statistics.median(bare)
    return [len(result), statistics.median(inside) * 1e6, added * 1e6]


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    model = sys.argv[2] if len(sys.argv) > 2 else find_cfg("yolo-fastest-1.1")
    detector, pixels = (
        besra.Detector(model, device=device),
        besra.read_image(ROOT / "examples/coffee.jpg"),
    )
    pictures: dict[str, Any] = {"NumPy": np.array(pixels)}
    if importlib.util.find_spec("torch"):
        pictures["PyTorch"] = importlib.import_module("torch").from_numpy(pixels).to(device)
    if device != "cpu" and importlib.util.find_spec("cupy"):
        pictures["CuPy"] = importlib.import_module("cupy").asarray(pixels)
    rows = [[name, *measure(detector, picture)] for name, picture in pictures.items()]
    print_table(["Picture", "Boxes", "In C, µs", "Added, µs"], rows)


if __name__ == "__main__":
    main()
