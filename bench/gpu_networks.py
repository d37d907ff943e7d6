"""Besra's whole frame beside PyTorch's network alone, on one GPU.

With --precision fp32, neither side uses tensor cores: that is all that a GTX card has.
Each row has its own process, so that they compile side by side. They are then timed one at a time.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common import besra_json, find_cfg, print_table
from darknet_torch import Darknet
from exported_networks import exported_network
from torch import Tensor, nn

# These checks read tensors on the host, which neither one compiled graph nor a CUDA graph can do.
os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"

ROWS = [
    ("yolov4", 416, 1),
    ("yolov4", 416, 32),
    ("yolov4", 608, 1),
    ("yolov4-tiny", 416, 1),
    ("yolov4-tiny", 416, 32),
    ("yolov7", 640, 1),
    ("yolov7", 640, 32),
    ("yolo-fastest-1.1", 320, 1),
    ("RetinaNet-R50", 800, 1),
    ("RetinaNet-R50", 800, 16),
    ("YOLOv8-s", 640, 1),
    ("YOLOv8-s", 640, 16),
    ("RT-DETR-R18", 640, 1),
    ("yolov8n", 640, 1),
    ("yolov8n", 640, 32),
    ("yolo11n", 640, 1),
    ("yolo11n", 640, 32),
    ("yolo26n", 640, 1),
    ("yolo26n", 640, 32),
    ("yolo11m", 640, 1),
    ("yolo11m", 640, 32),
    ("yolo12s", 640, 1),
    ("yolo12s", 640, 32),
    ("rtdetr-l", 640, 1),
    ("rtdetr-l", 640, 16),
    ("D-FINE-nano", 640, 1),
    ("D-FINE-nano", 640, 16),
    ("RF-DETR-nano", 384, 1),
    ("RF-DETR-nano", 384, 16),
    ("rfdetr-nano", 384, 1),
    ("rfdetr-nano", 384, 16),
]
DARKNET = {"yolov4", "yolov4-tiny", "yolov7", "yolo-fastest-1.1"}

# For each precision: PyTorch's type, and the family that the last column caps Besra's kernels at.
TYPES = {"fp16": torch.half, "fp32": torch.float}
CAPS = {"fp16": "mma", "fp32": "simt"}

# A step is reported if it takes this many times its floor, and this share of the frame.
SLOW_RATIO, SLOW_SHARE = 3, 0.03

Row = tuple[str, int, int]
Work = Callable[[], object]


def network(row: Row, folder: Path) -> tuple[nn.Module, list[object]]:
    """The network in PyTorch, and the flags that give Besra the same one."""
    name, side, batch = row
    torch.manual_seed(0)
    flags: list[object] = ["--size", f"{side}x{side}", "--batch", batch]
    if name in DARKNET:
        darknet = Darknet(find_cfg(name)).eval()
        darknet.seed(torch.rand(2, 3, 128, 128))
        return torch.fx.symbolic_trace(darknet), ["-m", find_cfg(name), "--random-weights", *flags]
    model, write = exported_network(name, torch.rand(1, 3, side, side))
    path = folder / f"{name}-{side}-{batch}.onnx"
    if not path.exists():
        write(path, batch)
    return model, ["-m", path, *flags]


class Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    work: Work  # It holds the tensors that the graph reads. The next capture frees unused memory.


def captured(work: Work) -> Capture:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        work()
    return Capture(graph, work)


def replay_ms(capture: Capture) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(110):
        start.record()
        capture.graph.replay()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return statistics.median(times[10:])


def convolutions_alone(model: nn.Module, x: Tensor, layout: torch.memory_format) -> Work:
    """Each convolution bare, on an input of its own."""
    calls = []

    def note(conv: Any, given: tuple[Tensor]) -> None:
        weight = conv.weight.clone(memory_format=layout)
        calls.append((conv, weight, given[0].clone(memory_format=layout)))

    convs = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    hooks = [conv.register_forward_pre_hook(note) for conv in convs]
    model(x)
    for hook in hooks:
        hook.remove()

    def run() -> None:
        for conv, weight, given in calls:
            torch.nn.functional.conv2d(
                given, weight, None, conv.stride, conv.padding, 1, conv.groups
            )

    return run


def fastest_convolutions(model: nn.Module, x: Tensor) -> Capture:
    """Tensor cores want the channels last. Without them, cuDNN may be faster in either layout."""
    layouts = [torch.channels_last]
    if x.dtype == torch.float:
        layouts.append(torch.contiguous_format)
    return min((captured(convolutions_alone(model, x, each)) for each in layouts), key=replay_ms)


def attempt(row: Row, make: Callable[[], Any]) -> Any:
    """None if it fails, so that one peer's trouble does not cost the other figures."""
    try:
        return make()
    except Exception:
        print(row, traceback.format_exc(), file=sys.stderr, flush=True)
        return None


def slow_steps(row: Row, timing: Any) -> list[list[object]]:
    """Resizing and NMS have no floor. A chain's is the sum of its layers'."""
    slow, floor = [], 0.0
    for step in timing["layers"]:
        floor += step["floor_ms"]
        if step["kernel"] == "chained":
            continue
        share = step["ms"] / timing["median_ms"]
        if step["kernel"] and step["ms"] > SLOW_RATIO * floor and share > SLOW_SHARE:
            names = [row[0], row[2], step["op"], step["shape"], step["kernel"]]
            slow.append([*names, 1e3 * step["ms"], 1e3 * floor, 100 * share])
        floor = 0.0
    return slow


def measure(row: Row, folder: Path, compiles: bool, precision: str, ready: Any, turn: Any) -> Any:
    """The row's figures, and its slow steps."""
    _, side, batch = row
    torch.set_grad_enabled(False)
    torch.set_num_threads(2)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    try:
        model, flags = network(row, folder)
        model.to("cuda", TYPES[precision]).to(memory_format=torch.channels_last)
        x = torch.rand(batch, 3, side, side).to(
            "cuda", TYPES[precision], memory_format=torch.channels_last
        )
        torch.set_default_device("cuda")  # A CUDA graph cannot copy a new constant from the host.
        # cuDNN picks its kernels by timing them, so it needs the GPU to itself.
        ready.wait()
        with turn:
            graphs = [attempt(row, lambda: fastest_convolutions(model, x))]
        ready.wait()
        if compiles:
            fused = torch.compile(model, fullgraph=True, options={"freezing": True})
            graphs.append(attempt(row, lambda: captured(lambda: fused(x))))
        ready.wait()
    except BaseException:
        ready.abort()
        raise
    with turn:
        peers = [replay_ms(graph) if graph else math.nan for graph in graphs]
        flags += ["--device", "cuda", "--precision", precision, "--runs", 100, "--json"]
        timing = besra_json("bench", *flags, "--profile")
        capped = besra_json("bench", *flags, BESRA_CUDA_FAMILY=CAPS[precision])["median_ms"]
    ours = timing["median_ms"]
    print(row, ours, peers, capped, file=sys.stderr, flush=True)
    ratios = (figure for peer in peers for figure in (peer, peer / ours))
    return [*row, ours, timing["floor_ms"], *ratios, capped], slow_steps(row, timing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--no-compile", action="store_true", help="skip torch.compile, which takes minutes"
    )
    parser.add_argument("--exports", type=Path, help="keep the ONNX files here, and use them again")
    parser.add_argument("--precision", choices=TYPES, default="fp16")
    parser.add_argument("models", nargs="*", help="only the rows of these")
    options = parser.parse_args()
    compiles = not options.no_compile
    chosen = [row for row in ROWS if row[0] in options.models or not options.models]
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        context.Manager() as manager,
        context.Pool(len(chosen)) as pool,
    ):
        folder = options.exports or Path(scratch)
        folder.mkdir(exist_ok=True)
        shared = folder, compiles, options.precision, manager.Barrier(len(chosen)), manager.Lock()
        results = pool.starmap(measure, [(row, *shared) for row in chosen], chunksize=1)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; milliseconds per batch")
    print_table(
        ["model", "size", "batch", "Besra", "floor", "convolutions alone", "ratio"]
        + ["compiled", "ratio"] * compiles
        + [CAPS[options.precision]],
        [figures for figures, _ in results],
    )
    print(f"\nSteps over {SLOW_RATIO} times their floor and {SLOW_SHARE:.0%} of the frame")
    print_table(
        ["model", "batch", "op", "output", "kernel", "us", "floor us", "% of the frame"],
        [step for _, steps in results for step in steps],
    )
    if any(math.isnan(figure) for figures, _ in results for figure in figures[3:]):
        sys.exit("A peer failed; its error is above.")


if __name__ == "__main__":
    main()
