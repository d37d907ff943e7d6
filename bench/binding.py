"""What the Python package adds to besra_engine_detect. usage: binding.py [cpu|cuda] [MODEL]

Each call is timed whole, and around the C function inside it. The difference is the binding's."""

import functools
import importlib.util
import statistics
import sys
import time
import timeit
from collections.abc import Callable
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


def measure_nms(convert: Callable[[Any], Any]) -> list[object]:
    """Of one box, so that C has next to nothing to do. On a GPU it includes waiting for that."""
    boxes, scores = convert(np.array([[0, 0, 9, 9]], "f4")), convert(np.ones(1, "f4"))
    call = functools.partial(besra.batched_nms, boxes, scores, convert(np.zeros(1, "i8")), 0.5)
    return [statistics.median(timeit.repeat(call, number=1, repeat=2000)) * 1e6]


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    model = sys.argv[2] if len(sys.argv) > 2 else find_cfg("yolo-fastest-1.1")
    detector, pixels = (
        besra.Detector(model, device=device),
        besra.read_image(ROOT / "examples/coffee.jpg"),
    )
    libraries: dict[str, Callable[[Any], Any]] = {"NumPy": np.array}
    if importlib.util.find_spec("torch"):
        libraries["PyTorch"] = functools.partial(
            importlib.import_module("torch").tensor, device=device
        )
    if device != "cpu" and importlib.util.find_spec("cupy"):
        libraries["CuPy"] = importlib.import_module("cupy").asarray
    print_table(
        ["Arrays", "Boxes", "Detecting in C, µs", "Added, µs", "All of batched_nms, µs"],
        [
            [name, *measure(detector, convert(pixels)), *measure_nms(convert)]
            for name, convert in libraries.items()
        ],
    )


if __name__ == "__main__":
    main()
