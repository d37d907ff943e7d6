"""besra nms beside torchvision's threshold and batched_nms, on detector-like input of 80 classes."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from common import besra_json, print_table
from numpy.typing import NDArray

Floats = NDArray[np.float32]
SETTINGS = {"deploy": (0.25, 0.45, 100), "evaluate": (0.001, 0.65, 300)}
CLASSES, OBJECTS, VIEWS = 80, 20, 15


def workload(batch: int, count: int) -> tuple[Floats, Floats]:
    """Scattered boxes with low scores, among which 20 objects are each seen by 15 boxes."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 640, (batch, count, 2))
    reach = 8 * 20 ** rng.random((batch, count, 2))
    boxes = np.concatenate([centres - reach, centres + reach], -1)
    logits = rng.standard_normal((batch, count, CLASSES), np.float32) * 1.8 - 11
    for image in range(batch):
        for seen in rng.permutation(count)[: OBJECTS * VIEWS].reshape(OBJECTS, VIEWS):
            jitter = rng.normal(0, 0.09, (VIEWS, 4)) * np.tile(2 * reach[image, seen[0]], 2)
            boxes[image, seen] = boxes[image, seen[0]] + jitter
            logits[image, seen, rng.integers(CLASSES)] = rng.normal(0, 1.5, VIEWS)
    return boxes.astype(np.float32), (1 / (1 + np.exp(-logits))).astype(np.float32)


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
            arrays = workload(*shape)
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
