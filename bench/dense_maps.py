"""A dense map's resize and argmax on a GPU, for a 1080p picture, against their memory floor.

usage: dense_maps.py [MODEL.onnx...]

It times the trained networks of the reference data, and the Ultralytics exports that are named. The
floor is that of reading the last layer's FP16 cells and writing the pixels, once.
"""

import json
import statistics
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from common import DATA, ROOT, print_table
from PIL import Image

sys.path.append(str(ROOT / "tests"))
api, references = import_module("support.engine"), import_module("support.references")

SIZE = 1920, 1080
TRAINED = "road-segmentation-adas", "tcmonodepth-small", "selfie-segmentation"
PIXEL_BYTES = {"semantic": 1, "depth": 4, "matte": 1}
BATCHES = 1, 16
RUNS = 3


def trained(name: str) -> Any:
    reference = json.loads((DATA / f"tasks/{name}.expected.json").read_text())
    options = references.options_of(reference["flags"]) | {"task": reference["task"]}
    return api.Model(DATA / reference["model"], **options)


def measure(model: Any, batch: int, picture: Any) -> list[object]:
    engine = api.Engine(model, "cuda", batch=batch)
    task = api.call("task_name", model.info.task).decode()
    layers = engine.layers()
    ms_per_byte = min(layer.floor_ms / layer.bytes for layer in layers if layer.bytes)
    cells = int(np.prod(list(layers[-1].dims)[: layers[-1].rank]))
    floor = ms_per_byte * (2 * cells + batch * SIZE[0] * SIZE[1] * PIXEL_BYTES[task])
    stage = statistics.median(float(engine.profile(*[picture] * batch)[-1]) for _ in range(RUNS))
    return [task, batch, 1e3 * stage, 1e3 * floor, stage / floor]


def main() -> None:
    picture = np.asarray(Image.open(DATA / "images/dog.jpg").resize(SIZE))
    models = {name: trained(name) for name in TRAINED}
    models |= {Path(path).stem: api.Model(path) for path in sys.argv[1:]}
    rows = [
        [name, *measure(model, batch, picture)]
        for name, model in models.items()
        for batch in BATCHES
    ]
    print_table(["Model", "Task", "Batch", "Resize and argmax, us", "Floor, us", "Ratio"], rows)


if __name__ == "__main__":
    main()
