"""A seeded ssd_mobilenet_v2 on the CPU, from picture to boxes, beside TensorFlow and OpenCV 4."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf
from common import DATA, PROGRAM, besra_json, print_table
from tensorflow_graphs import OUTPUTS, freeze

ZOO_GRAPH = DATA / "tensorflow/graphs/ssd_mobilenet_v2_coco_2018_03_29"
ROUNDS, RUNS = 5, 15


def median_ms(work: Callable[[], object], runs: int = RUNS) -> float:
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[1:])


def measure(path: Path, threads: int) -> None:
    picture = cv2.resize(cv2.imread(str(DATA / "images/dog.jpg"))[..., ::-1], (300, 300))
    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromTensorflow(str(path), f"{ZOO_GRAPH}.opencv.pbtxt")
    net.setInput(picture.transpose(2, 0, 1)[None].astype(np.float32))
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
    )
    model = "-m", path, "--device", "cpu", "--threads", threads
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")

        def tensorflow_ms(names: list[str]) -> float:
            outputs = [name + ":0" for name in names]
            return median_ms(lambda: session.run(outputs, {"image_tensor:0": picture[None]}))

        timers: dict[str, Callable[[], float]] = {
            "Besra": lambda: besra_json("bench", *model, "--runs", RUNS, "--json")["median_ms"],
            f"TensorFlow {tf.__version__}": lambda: tensorflow_ms(OUTPUTS),
            "TensorFlow, without decode and NMS": lambda: tensorflow_ms(["concat", "concat_1"]),
            f"OpenCV {cv2.__version__}": lambda: median_ms(net.forward),
        }
        # They take turns, so that a busy spell of the machine falls on all.
        rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds)]
    print_table(
        [f"{threads} threads", "ms", "ratio"],
        [[name, ms, ms / medians[0]] for name, ms in zip(timers, medians)],
    )
    inspect = [os.fspath(PROGRAM), "inspect", *map(str, model)]
    loading = median_ms(lambda: subprocess.run(inspect, capture_output=True, check=True), 5)
    print(f"Besra starts, loads it and creates an engine in {loading:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "frozen_inference_graph.pb"
        path.write_bytes(freeze(Path(f"{ZOO_GRAPH}.ckpt.meta.xz")))
        measure(path, parser.parse_args().threads)


if __name__ == "__main__":
    main()
