"""Whole frames on a GPU in FP16, and with every eligible layer in INT8. The Darknet models have
seeded weights."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from common import DATA, besra_json, find_cfg, print_table

SIZES = {"yolov4": "416x416", "yolov7": "640x640"}
EXPORT_SIZE = "640x640"
PICTURE_COUNT = 500


def model_flags(name: str) -> list[object]:
    if name not in SIZES:
        return ["-m", name, "--size", EXPORT_SIZE, "--device", "cuda"]
    return ["-m", find_cfg(name), "--random-weights", "--size", SIZES[name], "--device", "cuda"]


def link_pictures(folder: Path) -> Path:
    folder.mkdir()
    sample = itertools.cycle(sorted((DATA / "coco/images").iterdir()))
    for number, picture in zip(range(PICTURE_COUNT), sample):
        (folder / f"{number}.jpg").symlink_to(picture)
    return folder


def measure(name: str, calibrating: list[object], file: Path) -> list[list[object]]:
    besra_json(*calibrating, *model_flags(name), "--agreement", 0, "--max-images", 16)
    rows: list[list[object]] = []
    for batch in (1, 32):
        bench = ["bench", *model_flags(name), "--batch", batch, "--runs", 50, "--json"]
        half, narrow = (
            besra_json(*bench, "--precision", *flags)["median_ms"]
            for flags in (["fp16"], ["int8", "--calibration", str(file)])
        )
        rows.append(
            [Path(name).stem, SIZES.get(name, EXPORT_SIZE), batch, half, narrow, half / narrow]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="*", help="ONNX files with an open batch, to time too")
    parser.add_argument("--search", action="store_true", help="also time a whole calibration")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pictures, file = link_pictures(Path(folder, "pictures")), Path(folder, "model.int8")
        calibrating: list[object] = ["calibrate", "--images", pictures, "-o", file, "--json"]
        rows = [
            row for name in [*SIZES, *options.exports] for row in measure(name, calibrating, file)
        ]
        print_table(["Model", "Size", "Batch", "FP16, ms", "INT8, ms", "Ratio"], rows)
        if not options.search:
            return
        # Seeded weights agree little. This much takes the whole search, and does not fail.
        started = time.perf_counter()
        made = besra_json(*calibrating, *model_flags("yolov4"), "--agreement", 0.8)
        seconds = time.perf_counter() - started
        print(f"Calibrating yolov4 took {seconds:.1f} s, for {made['int8_share']:.0%} in INT8")


if __name__ == "__main__":
    main()
