"""One peer engine with one ONNX file, in a process of its own.

For each line of standard input, it runs the network for that many seconds and prints the median
milliseconds, and the megabytes by which the engine has raised the process's peak.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], object]
WARM_UP_SECONDS = 0.2  # As in besra bench.
LEAST_RUNS = 2


def peak_mb(process: int | str = "self") -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return (
        max((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), default=0) / 1e3
    )


def open_onnxruntime(path: str, x: Any, threads: int) -> tuple[Run, str]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed), onnxruntime.__version__


def open_openvino(path: str, x: Any, threads: int, in_fp32: bool = True) -> tuple[Run, str]:
    """By default it takes BF16 where the processor has it."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if in_fp32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x))
    return lambda: request.infer(share_outputs=True), openvino.__version__.split("-")[0]


def open_ncnn(path: str, x: Any, threads: int) -> tuple[Run, str]:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    stem = path.removesuffix(".onnx")
    if net.load_param(f"{stem}.ncnn.param") or net.load_model(f"{stem}.ncnn.bin"):
        raise ValueError("pnnx's conversion does not load")
    picture = ncnn.Mat(x[0]).clone()

    def run() -> None:
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], picture)
            if any(extractor.extract(name)[0] for name in net.output_names()):
                raise ValueError("pnnx's conversion does not run")

    return run, ncnn.__version__


def open_opencv(path: str, x: Any, threads: int) -> tuple[Run, str]:
    import cv2

    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromONNX(path)
    net.setInput(x)
    names = net.getUnconnectedOutLayersNames()
    return lambda: net.forward(names), cv2.__version__


PEERS: dict[str, Callable[[str, Any, int], tuple[Run, str]]] = {
    "ONNX Runtime": open_onnxruntime,
    "OpenVINO": open_openvino,
    "OpenVINO's default": partial(open_openvino, in_fp32=False),
    "ncnn": open_ncnn,
    "OpenCV": open_opencv,
}


def main() -> None:
    peer, path, height, width, threads = sys.argv[1:]
    x = np.random.default_rng(0).random((1, 3, int(height), int(width)), np.float32)
    before = peak_mb()
    run, version = PEERS[peer](path, x, int(threads))
    run()
    print(version, flush=True)
    for line in sys.stdin:
        times: list[float] = []
        warm_until = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < warm_until:
            run()
        end = time.perf_counter() + float(line)
        while len(times) < LEAST_RUNS or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append((time.perf_counter() - start) * 1000)
        print(statistics.median(times), peak_mb() - before, flush=True)


if __name__ == "__main__":
    main()
