"""Besra's whole frame beside the network alone in OpenCV's DNN module, in FP32 on the CPU."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from common import besra_json, find_cfg, print_table
from darknet_torch import Darknet, read_cfg

ROWS = [("yolov4", 416, 3), ("yolov4-tiny", 416, 20), ("yolo-fastest-1.1", 320, 100)]
ROUNDS = 5


def measure(name: str, side: int, runs: int, threads: int, folder: Path) -> list[object]:
    cfg, weights = folder / "model.cfg", folder / "model.weights"
    sections = read_cfg(find_cfg(name))
    sections[0].update(width=str(side), height=str(side))
    cfg.write_text(
        "".join(
            f"[{s.pop('type')}]\n" + "".join(f"{k}={v}\n" for k, v in s.items()) for s in sections
        )
    )
    Darknet(cfg).seed(torch.rand(2, 3, 128, 128), weights)
    net = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    net.setInput(np.random.default_rng(0).random((1, 3, side, side), np.float32))

    def peer_ms() -> float:
        start = time.perf_counter()
        net.forward(net.getUnconnectedOutLayersNames())
        return (time.perf_counter() - start) * 1000

    # They take turns, so that a busy spell of the machine falls on both.
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append(statistics.median([peer_ms() for _ in range(runs + 1)][1:]))
        ours.append(
            besra_json(
                "bench",
                "-m",
                cfg,
                "--random-weights",
                "--device",
                "cpu",
                "--threads",
                threads,
                "--runs",
                runs,
                "--json",
            )["median_ms"]
        )
    besra, peer = statistics.median(ours), statistics.median(theirs)
    return [name, side, besra, peer, peer / besra]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    cv2.setNumThreads(threads)
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(*row, threads, Path(folder)) for row in ROWS]
    print(f"{threads} threads, OpenCV {cv2.__version__}; milliseconds")
    print_table(["model", "size", "Besra", "OpenCV", "ratio"], rows)


if __name__ == "__main__":
    main()
