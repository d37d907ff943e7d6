"""Time and peak memory of whole commands at one and at ten times the usual size. Ten times the size
should take at most 15 times as long. It needs the onnx package, and GNU time."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import PROGRAM, print_table
from onnx import helper, numpy_helper
from PIL import Image
from tensorflow_graphs import field, node_message, shape_message, tensor_message

USUAL_NODES, NODES_NEAR_LIMIT = 2_000, 26_000
SHAPE = (1, 16, 4, 4)
RUNS = 3

# Writes a job of some size into a folder, and returns the program's arguments.
Job = Callable[[Path, int], list[object]]


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def conv(self, x: str, weights: str = "weights") -> str:
        return self.add("Conv", x, weights)

    def pool(self, x: str) -> str:
        return self.add("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])

    def shifted(self, x: str) -> str:
        """Unlike any other node, so that no pass can merge it away."""
        return self.add("LeakyRelu", x, alpha=1 / (2 + len(self.nodes)))


def chain(block: Callable[[Graph, str], str], graph: Graph, count: int) -> list[str]:
    x = "x"
    while len(graph.nodes) < count:
        x = block(graph, x)
    return [x]


def cross_stage(graph: Graph, x: str) -> str:
    parts = graph.conv(graph.pool(graph.conv(x))), graph.conv(x, "others")
    return graph.conv(graph.add("Concat", *parts, axis=1), "halving")


def quantised_conv(graph: Graph, x: str) -> str:
    products = graph.add("ConvInteger", graph.add("DynamicQuantizeLinear", x), "bytes")
    return graph.add("Cast", products, to=onnx.TensorProto.FLOAT)


def views(graph: Graph, count: int) -> list[str]:
    """Each view is of the one before, and each is read."""
    view = total = "x"
    while len(graph.nodes) < count:
        view = graph.add("Slice", view, "last", "first", "last", "last")
        total = graph.add("Add", total, view)
    return [total]


def branches(graph: Graph, count: int) -> list[str]:
    """They are all alive at once."""
    firsts = [graph.shifted("x") for _ in range(count // 2)]
    return [graph.conv(x) for x in firsts]


def wide_concat(graph: Graph, count: int) -> list[str]:
    return [graph.add("Concat", *branches(graph, count), axis=1)]


def wide_sum(graph: Graph, count: int) -> list[str]:
    total, *others = branches(graph, count * 2 // 3)
    for x in others:
        total = graph.add("Add", total, x)
    return [total]


def onnx_job(build: Callable[[Graph, int], list[str]], folder: Path, count: int) -> list[object]:
    graph, same = Graph(), np.eye(SHAPE[1], dtype="f4")[:, :, None, None]
    outputs = [helper.make_empty_tensor_value_info(name) for name in build(graph, count)]
    constants = {
        "weights": same,
        "others": same[::-1],
        "bytes": same.astype("u1"),
        "halving": np.concatenate([same, same], 1) / 2,
        "last": np.array([-1]),
        "first": np.array([-SHAPE[3] - 1]),
    }
    stored = [numpy_helper.from_array(x, name) for name, x in constants.items()]
    given = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)]
    whole = helper.make_graph(graph.nodes, "growth", given, outputs, stored)
    model, x = folder / "model.onnx", folder / "x.npy"
    onnx.save(helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)]), model)
    np.save(x, np.ones(SHAPE, "f4"))
    return ["run", "-m", model, "--input", x, "--output-dir", folder / "out"]


def tensorflow_job(folder: Path, count: int) -> list[object]:
    """Residual blocks of a convolution, a bias and an activation."""
    shape, floats = (1, 4, 4, 3), field(6, 1)
    nodes = [
        node_message(
            "x", "Placeholder", [], {"dtype": floats, "shape": field(7, shape_message(shape))}
        )
    ]

    def add(operator: str, *inputs: str, **attributes: bytes) -> str:
        name = f"n{len(nodes)}"
        nodes.append(node_message(name, operator, list(inputs), attributes))
        return name

    def zeros(*dims: int) -> str:
        return add("Const", dtype=floats, value=field(8, tensor_message(np.zeros(dims, "f4"))))

    x, window = "x", {"padding": field(2, "SAME"), "strides": field(1, field(3, 1) * 4)}
    while len(nodes) < count:
        layer = add("BiasAdd", add("Conv2D", x, zeros(1, 1, 3, 3), **window), zeros(3))
        x = add("Add", x, add("Relu6", layer))
    model, given = folder / "model.pb", folder / "x.npy"
    model.write_bytes(b"".join(field(1, node) for node in nodes))
    np.save(given, np.ones(shape, "f4"))
    return ["run", "-m", model, "--input", given, "--output-dir", folder / "out"]


def write_darknet(folder: Path, layers: int = 1, classes: int = 1, width: int = 16) -> list[object]:
    conv = "[convolutional]\nfilters={}\nsize=1\nactivation={}\n"
    (folder / "model.cfg").write_text(
        f"[net]\nwidth={width}\nheight=16\nchannels=3\n"
        + conv.format(16, "leaky") * layers
        + conv.format(5 + classes, "linear")
        + f"[yolo]\nmask=0\nanchors=3,3\nnum=1\nclasses={classes}\n"
    )
    return ["-m", folder / "model.cfg", "--random-weights"]


def write_pictures(folder: Path, names: list[str]) -> Path:
    first = folder / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), "u1")).save(first)
    for name in names:
        (path := folder / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(first.read_bytes())
    return folder / "pictures"


def darknet_layers(folder: Path, count: int) -> list[object]:
    return ["detect", *write_darknet(folder, layers=count), write_pictures(folder, ["0.png"])]


def calibrated_layers(folder: Path, count: int) -> list[object]:
    pictures = write_pictures(folder, [f"{i}.png" for i in range(8)])
    output = ["-o", folder / "model.int8", "--agreement", 0]
    return ["calibrate", *write_darknet(folder, layers=count), "--images", pictures, *output]


def every_box(folder: Path, classes: int, width: int) -> list[object]:
    model = write_darknet(folder, classes=classes, width=width)
    return ["detect", *model, write_pictures(folder, ["0.png"]), "--conf", 0, "--max-det", 0]


def labelled_files(pattern: str, as_list: bool, folder: Path, count: int) -> list[object]:
    names = [pattern.format(i) for i in range(count)]
    pictures = write_pictures(folder, names)
    (folder / "list.txt").write_text("".join(f"{pictures / name}\n" for name in names))
    inputs = folder / "list.txt" if as_list else pictures
    return ["detect", *write_darknet(folder), inputs, "--save-labels", folder / "out"]


def list_jobs(nodes: int) -> dict[str, tuple[Job, int]]:
    graphs: dict[str, Callable[[Graph, int], list[str]]] = {
        "a chain of activations": partial(chain, Graph.shifted),
        "a chain of convolutions": partial(chain, Graph.conv),
        "a chain of pools": partial(chain, Graph.pool),
        "a chain of concat blocks": partial(chain, cross_stage),
        "a chain of quantised convolutions": partial(chain, quantised_conv),
        "views of views": views,
        "one wide concat": wide_concat,
        "one wide sum": wide_sum,
    }
    jobs: dict[str, tuple[Job, int]] = {
        f"ONNX nodes: {name}": (partial(onnx_job, build), nodes) for name, build in graphs.items()
    }
    return jobs | {
        "TensorFlow nodes": (tensorflow_job, USUAL_NODES),
        "Darknet layers": (darknet_layers, 400),
        "Calibrated layers": (calibrated_layers, 100),
        "Classes, with every box kept": (lambda folder, n: every_box(folder, n, 64), 80),
        "Candidates of one class": (lambda folder, n: every_box(folder, 1, n // 16), 8_400),
        "Files with labels": (partial(labelled_files, "{}.png", False), 1_000),
        "Files of one name with labels": (partial(labelled_files, "{}/frame.png", True), 1_000),
    }


def measure(job: Job, size: int, device: str, runs: int) -> tuple[float, float]:
    """The least seconds and megabytes. Each run has a fresh folder, so that none finds outputs."""
    seconds, megabytes = [], []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as name:
            usage = Path(name, "usage.txt")
            command = ["time", "-f", "%M", "-o", usage, PROGRAM, *job(Path(name), size)]
            started = time.perf_counter()
            done = subprocess.run(
                [*map(str, command), "--device", device],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            seconds.append(time.perf_counter() - started)
            if done.returncode:
                raise SystemExit(done.stderr)
            megabytes.append(int(usage.read_text()) / 1024)
    return min(seconds), min(megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--limit", action="store_true", help="up to the limit on ONNX nodes")
    options = parser.parse_args()
    rows: list[list[object]] = []
    for name, (job, size) in list_jobs(NODES_NEAR_LIMIT if options.limit else USUAL_NODES).items():
        if options.only not in name:
            continue
        usual, large = (measure(job, n, options.device, options.runs) for n in (size, 10 * size))
        rows.append([name, size, usual[0], large[0], large[0] / usual[0], usual[1], large[1]])
    print_table(["What grows", "Size", "s", "s at 10x", "Ratio", "MB", "MB at 10x"], rows)


if __name__ == "__main__":
    main()
