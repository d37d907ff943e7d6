"""Goes from `besra eval`'s AP to that of Ultralytics' `val`, one difference at a time.

Run it with the peers' Python: ultralytics_val.py MODEL.onnx SIZE IMAGES INSTANCES.json
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

BESRA = Path(__file__).parents[1] / "build/besra"


def besra_ap(*words: object) -> float:
    command = [str(word) for word in (BESRA, "eval", "--json", "--quiet", *words)]
    return float(json.loads(subprocess.check_output(command))["AP"])


def write_dataset(folder: Path, images: Path, instances: Path, names: dict[int, str]) -> Path:
    """Without the crowds, which YOLO's labels cannot hold."""
    coco = json.loads(instances.read_text())
    category_ids = sorted(category["id"] for category in coco["categories"])
    shutil.copytree(images, folder / "images")
    (folder / "labels").mkdir()
    for image in coco["images"]:
        lines = []
        for one in coco["annotations"]:
            if one["image_id"] == image["id"] and not one["iscrowd"]:
                x, y, w, h = np.divide(one["bbox"], [image["width"], image["height"]] * 2)
                class_id = category_ids.index(one["category_id"])
                lines.append(f"{class_id} {x + w / 2} {y + h / 2} {w} {h}\n")
        (folder / "labels" / image["file_name"]).with_suffix(".txt").write_text("".join(lines))
    description = {"train": "images", "val": "images", "names": list(names.values())}
    (folder / "data.yaml").write_text(json.dumps(description))
    return folder / "data.yaml"


def validate(model: Any, size: int, data: Path, multi_label: bool) -> tuple[float, float]:
    """The AP of val's detections: by Besra's rules, and by its own."""
    from ultralytics.utils import nms

    suppress = nms.non_max_suppression

    def chosen(*arguments: Any, **options: Any) -> Any:
        return suppress(*arguments, **options | {"multi_label": multi_label})

    with mock.patch.object(nms, "non_max_suppression", chosen):
        metrics = model.val(
            data=data, imgsz=size, device="cpu", save_json=True, plots=False, project=data.parent
        )
    path = Path(metrics.save_dir) / "predictions.json"
    results = [
        one | {"category_id": one["category_id"] - 1} for one in json.loads(path.read_text())
    ]
    path.write_text(json.dumps(results))
    return besra_ap("--data", data, "--results", path), float(metrics.box.map)


def main(path: str, size: str, images: str, instances: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=folder)
        import ultralytics

        ultralytics.settings.update(sync=False)
        (ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf").touch()  # Or it is downloaded.
        model = ultralytics.YOLO(path, task="detect")
        data = write_dataset(Path(folder), Path(images), Path(instances), model.names)
        best_class, best_class_by_val = validate(model, int(size), data, multi_label=False)
        every_class, val = validate(model, int(size), data, multi_label=True)
        steps = {
            "Besra, on COCO's file": besra_ap(
                "-m", path, "--images", images, "--labels", instances
            ),
            "Besra, on YOLO labels": besra_ap("-m", path, "--data", data),
            "val's detections of each box's best class, scored by Besra": best_class,
            "the same, scored by val": best_class_by_val,
            "val's detections of every class, scored by Besra": every_class,
            "val": val,
        }
    for name, ap in steps.items():
        print(f"{ap:.4f}  {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
