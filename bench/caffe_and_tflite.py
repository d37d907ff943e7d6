"""Caffe models beside OpenCV 4, and .tflite files beside LiteRT with XNNPACK.

It gives the least CPU time on one thread. Besra goes from a picture to results where the model has
a task, and the peers only from tensor to tensor. It needs opencv-python 4, and ai-edge-litert.
"""

import argparse
import lzma
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from common import DATA, PROGRAM, print_table

sys.path.insert(0, str(PROGRAM.parent / "python"))
import besra
from caffe_files import caffemodel, seeded_blobs

ROUNDS, RUNS = 5, 6
TASKS = DATA / "tasks"
PIXELS: dict[str, Any] = {"mean": [127.5] * 3, "std": [127.5] * 3, "channels": "rgb"}
Work = Callable[[], object]


def least_ms(work: Work) -> float:
    times = []
    for _ in range(RUNS):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times) * 1000


def photo(width: int, height: int) -> Any:
    return cv2.resize(cv2.imread(str(DATA / "images/dog.jpg")), (width, height))


def slow_steps(model: Path) -> list[int]:
    """How many steps run on an op's reference, and how many only move elements."""
    pixels = ["--mean", "0,0,0", "--std", "1,1,1", "--channels", "rgb", "--resize", "stretch"]
    command = [str(PROGRAM), "inspect", "-m", str(model), "--device", "cpu", "--layers", *pixels]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [sum(word in line.split()[1:] for line in lines) for word in ("reference", "copy")]


def besra_work(model: Path, picture: Any, tensor: Any) -> Work:
    try:
        detector = besra.Detector(model, device="cpu", threads=1, resize="stretch", **PIXELS)
        detector(picture)
    except besra.UnsupportedError:
        network = besra.Network(model, device="cpu", threads=1)
        return lambda: network(tensor)
    return lambda: detector(picture)


def row_of(model: Path, peer: str, theirs: Work, picture: Any, tensor: Any) -> list[object]:
    ours = besra_work(model, picture, tensor)
    # They take turns, so that a busy spell of the machine falls on both.
    own_ms, peer_ms = np.min([[least_ms(ours), least_ms(theirs)] for _ in range(ROUNDS)], 0)
    return [model.stem, own_ms, peer, peer_ms, peer_ms / own_ms, *slow_steps(model)]


def caffe_row(name: str, side: int, folder: Path) -> list[object]:
    model = folder / f"{name}.prototxt"
    model.write_text((TASKS / model.name).read_text())
    weights = model.with_suffix(".caffemodel")
    weights.write_bytes(caffemodel(seeded_blobs(model.read_text())))
    picture = photo(side, side)
    tensor = cv2.dnn.blobFromImage(picture, 1 / 127.5, mean=PIXELS["mean"], swapRB=False)
    net = cv2.dnn.readNetFromCaffe(str(model), str(weights))
    net.setInput(tensor)
    return row_of(model, f"OpenCV {cv2.__version__}", net.forward, picture, tensor)


def lite_row(model: Path) -> list[object]:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    is_channels_last = port["shape"][3] == 3
    height, width = port["shape"][1:3] if is_channels_last else port["shape"][2:]
    picture = photo(width, height)
    tensor = (picture if is_channels_last else picture.transpose(2, 0, 1))[None] / 127.5 - 1
    tensor = np.ascontiguousarray(tensor, np.float32)
    interpreter.set_tensor(port["index"], tensor)
    return row_of(model, "LiteRT", interpreter.invoke, picture, tensor)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="more .tflite files with a float input")
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        faces = folder / "ultraface-slim-postprocess.tflite"
        faces.write_bytes(lzma.decompress((TASKS / f"{faces.name}.xz").read_bytes()))
        rows = [caffe_row("googlenet", 224, folder), caffe_row("mobilenet-ssd", 300, folder)]
        rows += [lite_row(path) for path in (faces, *parser.parse_args().files)]
    print_table(["Model", "Besra, ms", "Peer", "ms", "Ratio", "Reference steps", "Copies"], rows)


if __name__ == "__main__":
    main()
