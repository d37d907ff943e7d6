"""The tensor that a network is given, against its framework's own, for pictures of odd sizes."""

import json

import cv2
import numpy as np
import onnx
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from support.engine import Engine, Model
from support.exporters import LetterBox
from support.graphs import graph_model, node
from support.pictures import picture
from support.references import field

SIZES = [(97, 211), (333, 250), (65, 129), (51, 37), (425, 640)]
GAIN = 0.25  # The sigmoid can then be undone.
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def mirror(folder, height, width, name="x", **metadata):
    """A classifier whose scores are the sigmoids of its input."""
    nodes = [node("Conv", f"{name} w", "a"), node("Sigmoid", "a", "b"), node("Flatten", "b", "y")]
    weights = {"w": GAIN * np.eye(3, dtype="f4")[..., None, None]}
    model = graph_model(nodes, {name: np.zeros((1, 3, height, width), "f4")}, "y", weights)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_inputs(device, path, prepare, sizes=SIZES, levels=1, **options):
    """Within so many grey levels, which is how far integer arithmetic moves a resize."""
    model = Model(path, task="classify", **options)
    engine = Engine(model, device, precision="PRECISION_FP32")
    for size in sizes:
        pixels = picture(*size)[0]
        engine.detect(pixels)
        scores, wanted = field(engine, "CLASS_SCORES"), np.asarray(prepare(pixels), "f4")
        ours = np.log(scores / (1 - scores)) / GAIN
        apart = np.abs(ours.reshape(3, -1) - wanted.reshape(3, -1)) * np.c_[list(model.info.std)]
        assert apart.max() < levels + 0.05, size


def options_for(resize, mean, std, order="RGB"):
    normalising = {"mean": 255 * np.float32(mean), "std": 255 * np.float32(std)}
    return {"resize": "RESIZE_" + resize, "channel_order": "CHANNELS_" + order} | normalising


def test_ultralytics_letterbox(device, tmp_path):
    """The last two sizes scale to 42.5 and 43.5 lines, which go to the even number."""
    letterbox = LetterBox((64, 64))
    assert_inputs(
        device,
        mirror(tmp_path, 64, 64),
        lambda pixels: letterbox(image=pixels).transpose(2, 0, 1) / 255,
        [*SIZES, (85, 128), (87, 128)],
        **options_for("LETTERBOX", [0] * 3, [1] * 3),
    )


@pytest.mark.parametrize("name, flag", [("bilinear", cv2.INTER_LINEAR), ("area", cv2.INTER_AREA)])
def test_opencv_stretch(device, tmp_path, name, flag):
    assert_inputs(
        device,
        mirror(tmp_path, 32, 36),
        lambda pixels: cv2.resize(pixels, (36, 32), interpolation=flag).transpose(2, 0, 1) / 255,
        interpolation=name,
        **options_for("STRETCH", [0] * 3, [1] * 3),
    )


@pytest.mark.parametrize("size", [(56, 56), (32, 56)], ids=str)
def test_ultralytics_classifier(device, tmp_path, size):
    from ultralytics.data.augment import classify_transforms

    path, prepare = mirror(tmp_path, *size, task="classify"), classify_transforms(size)
    assert_inputs(device, path, lambda pixels: prepare(Image.fromarray(pixels)))


def test_torchvision_classifier(device, tmp_path):
    prepare = torchvision.transforms._presets.ImageClassification(crop_size=56, resize_size=64)
    assert_inputs(
        device,
        mirror(tmp_path, 56, 56),
        lambda pixels: prepare(Image.fromarray(pixels)),
        crop_fraction=np.float32([0.875]),
        **options_for("CENTRE_CROP", **IMAGENET),
    )


@pytest.mark.parametrize(
    "config",
    [
        {"interpolation": "bicubic", "crop_pct": 0.95, "crop_mode": "center"},
        {"interpolation": "bilinear", "crop_pct": 1.0, "crop_mode": "squash"},
    ],
    ids=str,
)
def test_timm(device, tmp_path, config):
    config = config | IMAGENET | {"input_size": [3, 56, 56]}
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": config}))
    prepare = timm.data.create_transform(**config)
    path = mirror(tmp_path, 56, 56, "input0")
    assert_inputs(device, path, lambda pixels: prepare(Image.fromarray(pixels)), levels=2)


SQUARE = {"height": 56, "width": 56}
PROCESSORS = {
    "vit": ("ViT", {"size": SQUARE}),
    "resnet": ("ConvNext", {"size": {"shortest_edge": 56}}),
    "bit": ("Bit", {"size": {"shortest_edge": 64}, "crop_size": SQUARE}),
    "mobilevit": ("MobileViT", {"size": {"shortest_edge": 61}, "crop_size": SQUARE}),
    "levit": ("Levit", {"size": {"shortest_edge": 56}, "crop_size": SQUARE}),
    "poolformer": ("PoolFormer", {"size": {"shortest_edge": 56}, "crop_size": SQUARE}),
    "segformer": ("Segformer", {"size": SQUARE}),
    "dpt": ("DPT", {"size": SQUARE}),
}


def saved_processor(folder, model_type, kind, options):
    processor = getattr(transformers, kind + "ImageProcessor")(**options)
    processor.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    return lambda pixels: processor(Image.fromarray(pixels), return_tensors="pt").pixel_values


@pytest.mark.parametrize("model_type", PROCESSORS)
def test_transformers(device, tmp_path, model_type):
    prepare = saved_processor(tmp_path, model_type, *PROCESSORS[model_type])
    assert_inputs(device, mirror(tmp_path, 56, 56, "pixel_values"), prepare, levels=2)


def test_a_stretch_that_is_then_cropped_is_not_guessed(tmp_path):
    saved_processor(tmp_path, "deit", "DeiT", {"crop_size": SQUARE})
    model = Model(mirror(tmp_path, 56, 56, "pixel_values"), task="classify")
    assert b"`resize=" in model.info.preprocessing_problem


def test_depth_anything_keeps_each_pictures_proportions(device, tmp_path):
    options = {"size": SQUARE, "keep_aspect_ratio": True, "ensure_multiple_of": 14}
    prepare = saved_processor(tmp_path, "depth_anything", "DPT", options)
    nodes = [node("Conv", "pixel_values w", "a"), node("Exp", "a", "y")]
    inputs = {"pixel_values": np.zeros((1, 3, 1, 1), "f4")}
    model = graph_model(nodes, inputs, "y", {"w": np.full((1, 3, 1, 1), 0.1, "f4")})
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "any"
    onnx.save(model, tmp_path / "model.onnx")
    engine = Engine(Model(tmp_path / "model.onnx"), device, precision="PRECISION_FP32")
    for size in [*SIZES, (30, 45)]:
        pixels = picture(*size)[0]
        depth = (0.1 * prepare(pixels).sum(1, keepdim=True)).exp()
        wanted = torch.nn.functional.interpolate(depth, size, mode="bilinear")[0, 0]
        engine.detect(pixels)
        np.testing.assert_allclose(field(engine, "DEPTH"), wanted, rtol=0.005)
