"""The CPU benchmark's models, as Besra's stock files and in the forms that the peers read."""

import importlib.util
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import DATA, ROOT, find_cfg


@dataclass
class Model:
    name: str
    height: int
    width: int
    is_darknet: bool = False

    def besra_flags(self, folder: Path) -> list[object]:
        if self.name.startswith("ultraface"):
            priors = json.loads((DATA / f"onnx/{self.name}.expected.json").read_text())["priors"]
            sys.path.append(str(ROOT / "tests"))
            made = importlib.import_module("support.models").ultraface_priors(priors)
            np.save(folder / "priors.npy", made)
            settings = ["--priors", folder / "priors.npy", "--mean", "127,127,127"]
            return ["-m", DATA / f"onnx/{self.name}.onnx", *settings, "--std", "128,128,128"]
        if not self.is_darknet:
            return ["-m", DATA / f"onnx/{self.name}.onnx"]
        cfg = find_cfg(self.name)
        weights = [] if cfg.with_suffix(".weights").exists() else ["--random-weights"]
        return ["-m", cfg, "--size", f"{self.width}x{self.height}", *weights]


MODELS = [
    Model("yolov4", 416, 416, is_darknet=True),
    Model("yolov4-tiny", 416, 416, is_darknet=True),
    Model("yolo-fastest-1.1", 320, 320, is_darknet=True),
    Model("yolox-nano", 416, 416),
    Model("yolov5n-fp16", 640, 640),
    Model("nanodet-m-320", 320, 320),
    Model("ultraface-rfb-320-raw", 240, 320),
]


def export_darknet(model: Model, path: Path) -> None:
    import torch
    from darknet_torch import Darknet
    from networks import export

    network = Darknet(find_cfg(model.name)).eval()
    network.seed(torch.rand(2, 3, 128, 128))
    export(network, torch.rand(1, 3, model.height, model.width), path)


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


def prepare_for_peers(model: Model, folder: Path) -> Path:
    """An ONNX file, with ncnn's files beside it if pnnx is installed and can convert it."""
    path = folder / ("".join(filter(str.isalnum, model.name)) + ".onnx")
    if not path.exists():
        (export_darknet if model.is_darknet else copy_in_fp32)(model, path)
    pnnx = importlib.util.find_spec("pnnx")
    if pnnx and pnnx.origin and not path.with_suffix(".ncnn.bin").exists():
        shape = f"inputshape=[1,3,{model.height},{model.width}]"
        command = [str(Path(pnnx.origin).with_name("pnnx")), path.name, shape, "fp16=0"]
        subprocess.run(command, cwd=folder, capture_output=True)
    return path
