"""The AP of --tiles on mosaics of 4x4 COCO pictures, at confidences of 0.3 and 0.01.

usage: tiles.py MOSAICS [OPTION]...

MOSAICS holds images/ and instances.json, as make_mosaics.py of the reference data writes them."""

import sys
from pathlib import Path

from common import DATA, besra_json, print_table

MODELS = ["yolov5n-fp16", "yolox-nano"]
CONFIDENCES = [0.3, 0.01]


def measure(model: str, folder: Path, options: list[str]) -> str:
    dataset = ["--images", folder / "images", "--labels", folder / "instances.json"]
    command = ["eval", "-m", DATA / f"onnx/{model}.onnx", *dataset, "--json", "--quiet", *options]
    reports = [besra_json(*command, "--conf", confidence) for confidence in CONFIDENCES]
    return " / ".join(f"{100 * report['AP']:.1f}" for report in reports)


def main() -> None:
    mosaics, options = Path(sys.argv[1]), sys.argv[2:]
    ways = {
        "The pictures one by one": (DATA / "coco", options),
        "Mosaics without tiles": (mosaics, options),
        "Mosaics with `--tiles auto`": (mosaics, [*options, "--tiles", "auto"]),
    }
    rows: list[list[object]] = [
        [name, *(measure(model, *way) for model in MODELS)] for name, way in ways.items()
    ]
    print_table(["Method", *MODELS], rows)


if __name__ == "__main__":
    main()
