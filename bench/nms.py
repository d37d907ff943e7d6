"""besra nms beside torchvision's threshold and batched_nms, on 80 classes."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from common import DATA, besra_json, print_table
from numpy.typing import NDArray

Floats = NDArray[np.float32]
SETTINGS = {"deploy": (0.25, 0.45, 100), "evaluate": (0.001, 0.65, 300)}
CLASSES = 80


def workload(batch: int, count: int, prefix: Path) -> tuple[Floats, Floats]:
    """The reference input: 20 objects, each seen by 15 boxes, over a long tail of low scores."""
    tool = DATA.parent / "tools/nms_workload.py"
    subprocess.run([sys.executable, tool, str(batch), str(count), str(CLASSES), prefix], check=True)
    boxes, scores = (
        np.fromfile(f"{prefix}.{part}.f32", np.float32) for part in ("boxes", "scores")
    )
    return boxes.reshape(batch, count, 4), scores.reshape(batch, count, CLASSES)


def torchvision_us(boxes: Floats, scores: Floats, setting: str, device: str) -> float:
    threshold, iou, most = SETTINGS[setting]
    images = list(zip(torch.from_numpy(boxes).to(device), torch.from_numpy(scores).to(device)))
    times: list[float] = []
    while len(times) < 3 or (sum(times[1:]) < 0.5 and len(times) < 100):
        start = time.perf_counter()
        for corners, table in images:
            rows, classes = torch.nonzero(table > threshold, as_tuple=True)
            torchvision.ops.batched_nms(corners[rows], table[rows, classes], classes, iou)[:most]
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    device = parser.parse_args().device
    torch.set_num_threads(1)
    shapes = [(1, 8400), (1, 22743), (1, 84000)] + [(32, 8400), (32, 22743)] * (device == "cuda")
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "boxes.npy"), Path(folder, "scores.npy")
        for shape in shapes:
            arrays = workload(*shape, Path(folder, "raw"))
            for file, array in zip(files, arrays):
                np.save(file, array)
            for setting, (threshold, iou, most) in SETTINGS.items():
                ours = (
                    1000
                    * besra_json(
                        "nms",
                        *files,
                        "--device",
                        device,
                        "--conf",
                        threshold,
                        "--iou",
                        iou,
                        "--max-det",
                        most,
                        "--bench",
                        "--runs",
                        200,
                    )["median_ms"]
                )
                peer = torchvision_us(*arrays, setting, device)
                rows.append([setting, *shape, ours, peer, peer / ours])
    print(f"{device}, FP32, torchvision {torchvision.__version__}; microseconds per batch")
    print_table(["setting", "batch", "boxes", "Besra", "torchvision", "ratio"], sorted(rows))


if __name__ == "__main__":
    main()
