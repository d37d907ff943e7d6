"""AP in FP32 and in INT8: calibrated on every other picture of the COCO sample, scored on the rest,
and then the other way round."""

import argparse
import json
import tempfile
from pathlib import Path

from common import DATA, besra_json, print_table

MODELS = ["darknet/yolo-fastest-1.1-xl.cfg", "onnx/yolox-nano.onnx", "onnx/yolov5n-fp16.onnx"]


def write_half(folder: Path, first: int) -> Path:
    """A folder of links, with its annotations beside it."""
    labels = json.loads((DATA / "coco/instances.json").read_text())
    labels["images"] = sorted(labels["images"], key=lambda image: image["file_name"])[first::2]
    ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [one for one in labels["annotations"] if one["image_id"] in ids]
    (half := folder / ("even", "odd")[first]).mkdir()
    for image in labels["images"]:
        (half / image["file_name"]).symlink_to(DATA / "coco/images" / image["file_name"])
    half.with_suffix(".json").write_text(json.dumps(labels))
    return half


def measure(name: str, seen: Path, scored: Path, device: str) -> list[object]:
    model, file = ["-m", DATA / name, "--device", device], seen.with_suffix(".int8")
    made = besra_json("calibrate", *model, "--images", seen, "-o", file, "--json")
    scoring = ["eval", *model, "--images", scored, "--labels", scored.with_suffix(".json")]
    full, narrow = (
        besra_json(*scoring, "--json", "--quiet", "--precision", *flags)["AP"]
        for flags in (["fp32"], ["int8", "--calibration", str(file)])
    )
    shares = [made["agreement"], f"{made['int8_share']:.0%}"]
    return [Path(name).stem, scored.name, *shares, full, narrow, f"{narrow - full:+.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        halves = [write_half(Path(folder), first) for first in (0, 1)]
        rows = [measure(name, halves[i], halves[1 - i], device) for name in MODELS for i in (0, 1)]
    print_table(["Model", "Half", "Agreement", "In INT8", "AP in FP32", "AP", "Change"], rows)


if __name__ == "__main__":
    main()
