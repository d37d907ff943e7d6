"""The default model's whole frame beside its network alone in ONNX Runtime and PyTorch."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import onnxruntime
import torch
import transformers
from common import besra_json, print_table
from networks import export
from transformer_networks import Plain

ROUNDS, RUNS = 5, 2


def fastest_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", help="of the model; by default it is downloaded")
    options = parser.parse_args()
    folder = options.folder or huggingface_hub.snapshot_download(
        "facebook/detr-resnet-50", allow_patterns=["*config.json", "model.safetensors"]
    )
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    model = Plain(transformers.AutoModelForObjectDetection.from_pretrained(folder))
    x = torch.randn(1, 3, 800, 1066)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    with tempfile.TemporaryDirectory() as scratch:
        path = export(model, x, Path(scratch) / "model.onnx", input_names=["x"])
        session = onnxruntime.InferenceSession(path, settings)
    flags = ["-m", folder, "--device", "cpu", "--threads", options.threads, "--runs", RUNS]

    # They take turns, so that a busy spell of the machine falls on all.
    rounds = [
        (
            besra_json("bench", *flags, "--json")["median_ms"],
            fastest_ms(lambda: session.run(None, {"x": x.numpy()})),
            fastest_ms(lambda: model(x)),
        )
        for _ in range(ROUNDS)
    ]
    ours, runtime, library = map(statistics.median, zip(*rounds))
    print(f"{options.threads} threads, 1066x800; milliseconds")
    print_table(
        ["Besra", f"ONNX Runtime {onnxruntime.__version__}", "ratio"]
        + [f"PyTorch {torch.__version__}", "ratio"],
        [[ours, runtime, runtime / ours, library, library / ours]],
    )


if __name__ == "__main__":
    main()
