"""Today's detectors with seeded weights, in PyTorch and as their makers' exporters write them."""

import copy
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformer_networks
from networks import RetinaHeads, YoloV8, export, seeded
from torch import Tensor, nn

# Ultralytics would otherwise send usage data, and install packages.
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}

CLASS_BIAS = -4  # As in a trained model, few of the scores then pass the threshold.

Exporter = Callable[[Path, int], object]  # Writes a file that runs at this batch size.


def ultralytics_network(name: str, sample: Tensor) -> tuple[nn.Module, Exporter]:
    import ultralytics

    kind = ultralytics.RTDETR if name.startswith("rtdetr") else ultralytics.YOLO
    wrapper: Any = kind(f"{name}.yaml")
    model: Any = transformer_networks.with_seeded_weights(wrapper.model, sample)

    for key, bias in model.named_parameters():
        if re.search(r"(cv3\.\d\.2|score_head\.\d)\.bias$", key):
            bias.data += CLASS_BIAS

    def write(path: Path, batch: int) -> None:
        model.pt_path = str(path.with_suffix(".pt"))  # The export goes beside it.
        wrapper.export(format="onnx", imgsz=sample.shape[-1], dynamic=batch > 1, device="cpu")

    model.fuse(verbose=False)
    head = model.model[-1]
    head.export, head.format = True, "onnx"
    head.shape = head.shapes = None  # Its anchors are then made again, on the input's device.
    return model, write


def roboflow_network(sample: Tensor) -> tuple[nn.Module, Exporter]:
    import rfdetr

    wrapper: Any = rfdetr.RFDETRNano(pretrain_weights=None, device="cpu")
    model = transformer_networks.with_seeded_weights(wrapper.model.model, sample)

    def write(path: Path, batch: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            shutil.move(wrapper.export(folder, verbose=False, dynamic_batch=batch > 1), path)

    deployed: Any = copy.deepcopy(model)
    deployed.export()
    return deployed, write


def transformers_network(config: Any, sample: Tensor) -> tuple[nn.Module, Exporter]:
    model: Any = transformer_networks.seeded(config, sample)
    if config.model_type == "rf_detr":
        transformer_networks.without_resized_positions(model)
    # As plain attributes they would stay on the host, and be copied in every run.
    for constant in {"anchors", "valid_mask"} & vars(model.model).keys():
        model.model.register_buffer(constant, vars(model.model).pop(constant), persistent=False)
    plain = transformer_networks.Plain(model)

    def write(path: Path, batch: int) -> None:
        axes = {"pixel_values": {0: "batch"}} if batch > 1 else None
        export(plain, sample, path, input_names=["pixel_values"], dynamic_axes=axes)

    return plain, write


def exported_network(name: str, sample: Tensor) -> tuple[nn.Module, Exporter]:
    """RF-DETR-nano is the transformers library's, and rfdetr-nano is Roboflow's own."""
    side = sample.shape[-1]
    if name in ("RetinaNet-R50", "YOLOv8-s"):
        model = seeded(YoloV8(32, side) if name == "YOLOv8-s" else RetinaHeads(), sample)
        return model, lambda path, _: export(model, sample, path)
    fixed: dict[str, Any] = {"anchor_image_size": [side, side], "disable_custom_kernels": True}
    if name == "RT-DETR-R18":
        return transformers_network(transformer_networks.rt_detr_r18(**fixed), sample)
    if name == "D-FINE-nano":
        return transformers_network(transformer_networks.d_fine_nano(**fixed), sample)
    if name == "RF-DETR-nano":
        return transformers_network(transformer_networks.rf_detr(side), sample)
    if name == "rfdetr-nano":
        return roboflow_network(sample)
    return ultralytics_network(name, sample)
