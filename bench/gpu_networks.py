"""Besra's whole frame beside PyTorch's network alone, in FP16 on one GPU.

Each row has its own process, so that they compile side by side. They are then timed one at a time.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from common import besra_json, find_cfg, print_table
from darknet_torch import Darknet
from networks import RetinaHeads, YoloV8, export, seeded
from torch import Tensor, nn
from transformer_networks import Plain, rt_detr_r18
from transformer_networks import seeded as seeded_transformer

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
]


def network(name: str, side: int, folder: Path) -> tuple[nn.Module, list[object]]:
    """The network in PyTorch, and the flags that give Besra the same one."""
    torch.manual_seed(0)
    sample = torch.rand(1, 3, side, side)
    if name in ("RetinaNet-R50", "YOLOv8-s"):
        model = seeded(YoloV8(32, side) if name == "YOLOv8-s" else RetinaHeads(), sample)
        return model, ["-m", export(model, sample, folder / "model.onnx")]
    if name == "RT-DETR-R18":
        config = rt_detr_r18(anchor_image_size=[side] * 2, disable_custom_kernels=True)
        model = Plain(seeded_transformer(config, sample))
        # As plain attributes they would stay on the host, and be copied in every run.
        inner = model.get_submodule("model.model")
        for constant in ("anchors", "valid_mask"):
            inner.register_buffer(constant, vars(inner).pop(constant), persistent=False)
        return model, ["-m", export(model, sample, folder / "model.onnx")]
    darknet = Darknet(find_cfg(name)).eval()
    darknet.seed(torch.rand(2, 3, 128, 128))
    flags = ["-m", find_cfg(name), "--random-weights", "--size", f"{side}x{side}"]
    return torch.fx.symbolic_trace(darknet), flags


def captured(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        work()
    return graph


def replay_ms(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(110):
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)))
    return statistics.median(times[10:])


def convolutions_alone(model: nn.Module, x: Tensor) -> Callable[[], None]:
    """Each convolution bare, on an input of its own."""
    calls = []

    def note(conv: Any, given: tuple[Tensor]) -> None:
        calls.append((conv, given[0].clone(memory_format=torch.channels_last)))

    convs = [module for module in model.modules() if isinstance(module, nn.Conv2d)]
    hooks = [conv.register_forward_pre_hook(note) for conv in convs]
    model(x)
    for hook in hooks:
        hook.remove()

    def run() -> None:
        for conv, given in calls:
            torch.nn.functional.conv2d(
                given, conv.weight, None, conv.stride, conv.padding, 1, conv.groups
            )

    return run


def measure(row: tuple[str, int, int], compiles: bool, ready: Any, turn: Any) -> list[object]:
    name, side, batch = row
    torch.set_grad_enabled(False)
    torch.set_num_threads(2)
    torch.backends.cudnn.benchmark = True
    folder = tempfile.TemporaryDirectory()
    try:
        model, flags = network(name, side, Path(folder.name))

        model.to("cuda", torch.half).to(memory_format=torch.channels_last)
        x = torch.rand(batch, 3, side, side).to(
            "cuda", torch.half, memory_format=torch.channels_last
        )
        # cuDNN picks its kernels by timing them, so it needs the GPU to itself.
        ready.wait()
        with turn:
            works: list[Callable[[], object]] = [convolutions_alone(model, x)]
            works[0]()
            torch.cuda.synchronize()
        ready.wait()
        if compiles:
            fused = torch.compile(model, fullgraph=True, options={"freezing": True})
            works.append(lambda: fused(x))
        graphs = [captured(work) for work in works]
        ready.wait()
    except BaseException:
        ready.abort()
        raise
    with turn:
        peers = [replay_ms(graph) for graph in graphs]
        flags += ["--batch", batch, "--device", "cuda", "--precision", "fp16", "--runs", 100]
        timing = besra_json("bench", *flags, "--json")
        capped = besra_json("bench", *flags, "--json", BESRA_CUDA_FAMILY="mma")["median_ms"]
    ours = timing["median_ms"]
    print(row, ours, peers, capped, file=sys.stderr, flush=True)
    return [
        *row,
        ours,
        timing["floor_ms"],
        *(figure for peer in peers for figure in (peer, peer / ours)),
        capped,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--no-compile", action="store_true", help="skip torch.compile, which takes minutes"
    )
    parser.add_argument("models", nargs="*", help="only the rows of these")
    options = parser.parse_args()
    compiles = not options.no_compile
    chosen = [row for row in ROWS if row[0] in options.models or not options.models]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(chosen)) as pool:
        ready, turn = manager.Barrier(len(chosen)), manager.Lock()
        rows = pool.starmap(measure, [(row, compiles, ready, turn) for row in chosen], chunksize=1)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; milliseconds per batch")
    print_table(
        ["model", "size", "batch", "Besra", "floor", "convolutions alone", "ratio"]
        + ["compiled", "ratio"] * compiles
        + ["mma"],
        rows,
    )


if __name__ == "__main__":
    main()
