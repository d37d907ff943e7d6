"""The CPU benchmark's models, as Besra's stock files and in the forms that the peers read.

As a program, it writes those forms into a folder, for cpu_networks.py's --folder.
"""

import argparse
import importlib.util
import json
import logging
import multiprocessing
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import DATA, ROOT, find_cfg

DARKNET_HEAD_BIAS = -8  # As in a trained model, few of the scores then pass the threshold.


@dataclass
class Model:
    name: str
    height: int
    width: int
    source: str = "onnx"  # A file of the reference data; or "darknet", or its makers' "exporter".

    def float_path(self, folder: Path) -> Path:
        return folder / ("".join(filter(str.isalnum, self.name)) + ".onnx")

    def qdq_path(self, folder: Path) -> Path:
        return self.float_path(folder).with_suffix(".qdq.onnx")

    def besra_flags(self, folder: Path, precision: str) -> list[object]:
        flags: list[object] = ["--precision", precision, "--size", f"{self.width}x{self.height}"]
        if self.name.startswith("ultraface"):
            flags += ["--priors", folder / "priors.npy"]
            flags += ["--mean", "127,127,127", "--std", "128,128,128"]
        if precision == "int8":
            if self.source == "darknet":
                flags += ["--head", "yolov3", "--resize", "stretch", "--channels", "rgb"]
                flags += ["--mean", "0,0,0", "--std", "255,255,255"]
                flags += ["--anchors", darknet_anchors(find_cfg(self.name))]
            return ["-m", self.qdq_path(folder), *flags]
        if self.source == "darknet":
            cfg = find_cfg(self.name)
            weights = [] if cfg.with_suffix(".weights").exists() else ["--random-weights"]
            return ["-m", cfg, *weights, *flags]
        stock = DATA / f"onnx/{self.name}.onnx"
        return ["-m", stock if self.source == "onnx" else self.float_path(folder), *flags]


MODELS = [
    Model("yolov4", 416, 416, "darknet"),
    Model("yolov4-tiny", 416, 416, "darknet"),
    Model("yolo-fastest-1.1", 320, 320, "darknet"),
    Model("yolox-nano", 416, 416),
    Model("yolov5n-fp16", 640, 640),
    Model("nanodet-m-320", 320, 320),
    Model("ultraface-rfb-320-raw", 240, 320),
    Model("yolo11n", 640, 640, "exporter"),
    Model("yolo26n", 640, 640, "exporter"),
    Model("yolo12n", 640, 640, "exporter"),
    Model("RT-DETR-R18", 640, 640, "exporter"),
]


def choose_models(names: list[str]) -> list[Model]:
    known = [model.name for model in MODELS]
    if unknown := set(names) - set(known):
        sys.exit(f"no model {', '.join(sorted(unknown))}; the models are {', '.join(known)}")
    return [model for model in MODELS if model.name in names or not names]


def darknet_anchors(cfg: Path) -> str:
    """Those that the masks use, from small to large."""
    lines = [line.replace(" ", "").partition("=") for line in cfg.read_text().splitlines()]
    sides = next(value for key, _, value in lines if key == "anchors").split(",")
    used = sorted(int(i) for key, _, value in lines if key == "mask" for i in value.split(","))
    return ",".join(side for i in used for side in sides[2 * i : 2 * i + 2])


def export_darknet(model: Model, path: Path) -> None:
    import torch
    from darknet_torch import Darknet
    from networks import export

    network: Any = Darknet(find_cfg(model.name)).eval()
    network.seed(torch.rand(2, 3, 128, 128))
    for index, section in enumerate(network.sections):
        if section["type"] == "yolo":
            network.convs[str(index - 1)].bias.data += DARKNET_HEAD_BIAS
    export(network, torch.rand(1, 3, model.height, model.width), path)


def export_as_its_makers_do(model: Model, path: Path) -> None:
    import torch
    from exported_networks import exported_network

    torch.manual_seed(0)
    _, write = exported_network(model.name, torch.rand(1, 3, model.height, model.width))
    write(path, 1)


def copy_in_fp32(model: Model, path: Path) -> None:
    """Weights that are also listed as inputs would keep ONNX Runtime from folding them."""
    import onnx
    from onnx import TensorProto, numpy_helper

    file = onnx.load(DATA / f"onnx/{model.name}.onnx")
    graph, attributes = file.graph, [a for node in file.graph.node for a in node.attribute]
    for tensor in [*graph.initializer, *(a.t for a in attributes if a.HasField("t"))]:
        if tensor.data_type == TensorProto.FLOAT16:
            wide = numpy_helper.to_array(tensor).astype("float32")
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
    file.ir_version = max(file.ir_version, 4)
    onnx.save(file, path)


WRITERS = {"onnx": copy_in_fp32, "darknet": export_darknet, "exporter": export_as_its_makers_do}


def quantise(model: Model, folder: Path) -> None:
    """By ONNX Runtime's quantiser at its defaults. One picture of noise will do for timing."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    from onnx import version_converter
    from onnxruntime import quantization

    least_opset = 13  # Older QuantizeLinear nodes have no axis.
    file = onnx.load(model.float_path(folder))
    if next(entry.version for entry in file.opset_import if not entry.domain) < least_opset:
        file = version_converter.convert_version(file, least_opset)
    noise = np.random.default_rng(0).random((1, 3, model.height, model.width), np.float32)
    feeds = iter([{file.graph.input[0].name: noise}])

    class Pictures:
        def get_next(self) -> Any:
            return next(feeds, None)

    logging.disable(logging.WARNING)
    quantization.quantize_static(file, model.qdq_path(folder), Pictures())


def convert_for_ncnn(model: Model, folder: Path) -> None:
    """If pnnx is installed and can convert it."""
    path, pnnx = model.float_path(folder), importlib.util.find_spec("pnnx")
    if pnnx and pnnx.origin and not path.with_suffix(".ncnn.bin").exists():
        shape = f"inputshape=[1,3,{model.height},{model.width}]"
        command = [str(Path(pnnx.origin).with_name("pnnx")), path.name, shape, "fp16=0"]
        subprocess.run(command, cwd=folder, capture_output=True)


def write_priors(model: Model, path: Path) -> None:
    priors = json.loads((DATA / f"onnx/{model.name}.expected.json").read_text())["priors"]
    sys.path.append(str(ROOT / "tests"))
    np.save(path, importlib.import_module("support.models").ultraface_priors(priors))


def prepare(model: Model, folder: Path, with_qdq: bool = True) -> None:
    """Writes the files that the folder lacks."""
    folder.mkdir(exist_ok=True)
    if not model.float_path(folder).exists():
        WRITERS[model.source](model, model.float_path(folder))
    if model.name.startswith("ultraface") and not (folder / "priors.npy").exists():
        write_priors(model, folder / "priors.npy")
    if with_qdq and not model.qdq_path(folder).exists():
        quantise(model, folder)
    convert_for_ncnn(model, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="only these")
    options = parser.parse_args()
    jobs = [(model, options.folder) for model in choose_models(options.models)]
    processes = min(len(jobs), len(os.sched_getaffinity(0)))
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        pool.starmap(prepare, jobs, chunksize=1)


if __name__ == "__main__":
    main()
