"""The time from starting `besra detect` to its exit, for yolov4 with a weights file, on a GPU."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
from common import DATA, besra_json, find_cfg
from darknet_torch import Darknet


def main() -> None:
    cfg, times = find_cfg("yolov4"), []
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "yolov4.weights")
        Darknet(cfg).seed(torch.rand(2, 3, 128, 128), weights)
        for _ in range(5):
            start = time.perf_counter()
            besra_json(
                "detect",
                "-m",
                cfg,
                "--weights",
                weights,
                "--device",
                "cuda",
                "--size",
                "416x416",
                "--format",
                "jsonl",
                DATA / "images/dog.jpg",
            )
            times.append(time.perf_counter() - start)
    print(f"first run {times[0]:.2f} s, median {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
