"""The transformers library's detectors, against the library itself."""

import functools
import os

import huggingface_hub
import numpy as np
import pytest
import torch
import transformer_networks as networks
import transformers
from networks import export
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model, shaped_for
from support.models import relative_error
from support.pictures import picture
from torch import nn

SIDE = 256
MEAN, STD = (torch.tensor(v)[:, None, None] for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("transformers")


def assert_alike(found, wanted, above):
    assert any(row[1] > above + 0.03 for row in wanted)
    assert unmatched(wanted, rows_of(found), above + 0.03, 0.03, 0.95) == []
    assert unmatched(rows_of(found), wanted, above + 0.03, 0.03, 0.95) == []


def by_the_library(model, processor, pixels, threshold):
    outputs = model(**processor(images=Image.fromarray(pixels), return_tensors="pt"))
    (result,) = processor.post_process_object_detection(outputs, threshold, [pixels.shape[:2]])
    boxes = np.clip(result["boxes"], 0, np.tile(pixels.shape[1::-1], 2))
    return np.column_stack([result["labels"], result["scores"], boxes])


def saved_in(path):
    model = transformers.DetrForObjectDetection.from_pretrained(path).float().eval()
    return model, transformers.DetrImageProcessor.from_pretrained(path)


@functools.cache
def trained_detr(photos):
    path = os.environ.get("BESRA_DETR") or huggingface_hub.snapshot_download(
        "facebook/detr-resnet-50", allow_patterns=["*config.json", "model.safetensors"]
    )
    library = saved_in(path)
    pictures = [np.asarray(Image.open(one).convert("RGB")) for one in sorted(photos.glob("*.jpg"))]
    return path, [(pixels, by_the_library(*library, pixels, 0.5)) for pixels in pictures]


def test_the_default_model_on_photos(device, data):
    path, cases = trained_detr(data / "images")
    engine = Engine(Model(path), device)
    assert len(cases) == 5
    for pixels, wanted in cases:
        assert_alike(engine.detect(pixels)[0], wanted, 0.5)
    assert engine.model.class_names()[18] == "dog"


@pytest.mark.parametrize(
    ("backbone", "stored_as"), [("own", torch.bfloat16), ("timm-dilated", torch.float16)]
)
def test_detr_from_safetensors(device, tmp_path, backbone, stored_as):
    config = networks.detr(activation_function="gelu")
    if backbone != "own":
        small = {"num_labels": 11, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 30}
        config = transformers.DetrConfig(
            backbone="resnet18", dilation=True, use_pretrained_backbone=False, **small
        )
    networks.seeded(config, picture(SIDE, SIDE)[1]).to(stored_as).save_pretrained(tmp_path)
    size = {"shortest_edge": 150, "longest_edge": 250}
    transformers.DetrImageProcessor(
        size=size, image_mean=[0.1, 0.2, 0.3], image_std=[0.9, 1, 1.1]
    ).save_pretrained(tmp_path)
    model, processor = saved_in(tmp_path)
    ours = Model(tmp_path)
    for height, width in [(480, 333), (70, 201)]:
        pixels = picture(height, width)[0]
        assert_alike(
            Engine(ours, device).set(score_threshold=0).detect(pixels)[0],
            by_the_library(model, processor, pixels, 0),
            0,
        )
        given = processor(images=Image.fromarray(pixels), return_tensors="pt").pixel_values
        wanted = model(given)
        logits, boxes = Engine(ours, device, **shaped_for(given)).run(given)
        assert relative_error(logits, wanted.logits.numpy()) < (1e-4 if device == "cpu" else 5e-3)
        assert relative_error(boxes, wanted.pred_boxes.numpy()) < (
            1e-4 if device == "cpu" else 5e-3
        )


@functools.cache
def seeded(name):
    sample = picture(SIDE, SIDE)[1]
    if name == "rf-detr":
        model = networks.seeded(networks.rf_detr(SIDE, 4, num_queries=100), (sample - MEAN) / STD)
        return networks.without_resized_positions(model)
    config = {
        "rt-detr": networks.rt_detr_r18,
        "d-fine": functools.partial(networks.d_fine_nano, num_queries=100),
        "detr": networks.detr,
    }[name]()
    return networks.seeded(config, sample)


@functools.cache
def exported(name, form, folder):
    """Opset 16 spells out its layer norms."""
    model, sample = seeded(name), (picture(SIDE, SIDE)[1],)
    options = {"input_names": ["images"]}
    if form == "sizes":
        sample += (torch.tensor([[SIDE, SIDE]]),)
        names = ["images", "orig_target_sizes"]
        options = {
            "input_names": names,
            "dynamic_axes": {n: [0] for n in names},
            "opset_version": 16,
        }
    whole = (
        networks.WithSizes(model)
        if form == "sizes"
        else networks.Plain(model)
        if form == "plain"
        else networks.Joined(model, form == "best")
    )
    return export(whole, sample, folder / f"{name}-{form}.onnx", **options)


def best_pairs(model, tensor, best_class=False):
    outputs = model(tensor)
    scores, centred = outputs.logits[0].sigmoid(), outputs.pred_boxes[0]
    if best_class:
        scores *= scores == scores.max(1, True).values
    best, pairs = scores.flatten().topk(len(centred))
    boxes = centred[pairs // scores.shape[1]] * SIDE
    corners = torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
    return np.column_stack([pairs % scores.shape[1], best, corners.clamp(0, SIDE)])


def assert_mostly_alike(found, wanted, device):
    """Among seeded scores, FP16 may pick a few other queries at the edge of the top K."""
    above, spare = np.median(wanted[:, 1]), 0 if device == "cpu" else len(wanted) // 20
    assert len(found) == len(wanted)
    assert len(unmatched(wanted, rows_of(found), above, 0.01, 0.95)) <= spare
    assert len(unmatched(rows_of(found), wanted, above, 0.01, 0.95)) <= spare


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("rt-detr", "plain"),
        ("d-fine", "sizes"),
        ("rf-detr", "plain"),
        ("d-fine", "joined"),
        ("d-fine", "best"),
    ],
)
def test_exports_detect(device, folder, name, form):
    model = Model(exported(name, form, folder))
    assert model.info.head.startswith(b"rf-detr" if name == "rf-detr" else b"rt-detr")
    assert model.info.warnings is None
    pictures = [picture(SIDE, SIDE, seed) for seed in range(1 + (form == "sizes"))]
    engine = Engine(model, device, batch=len(pictures)).set(score_threshold=0)
    assert not engine.info.detects_on_host
    for found, (_, tensor) in zip(engine.detect(*(pixels for pixels, _ in pictures)), pictures):
        tensor = (tensor - MEAN) / STD if name == "rf-detr" else tensor
        assert_mostly_alike(found, best_pairs(seeded(name), tensor, form == "joined"), device)
    ops = [layer.op.split()[0].decode() for layer in engine.layers()]
    assert {"attention", "deformable_attention", "layer_norm", "top_k"} <= set(ops)
    assert not {"sample", "normalise"} & set(ops)
    assert b"activation erf" not in [layer.op for layer in engine.layers()]


def test_rt_detr_tensors(target, folder):
    """Near ties may order the queries differently, so each is compared with its nearest."""
    tensor = picture(SIDE, SIDE, 1)[1]
    engine = target.engine(Model(exported("rt-detr", "plain", folder)))
    found, other = (np.concatenate(engine.run(x), -1)[0] for x in (tensor, 1 - tensor))
    wanted = torch.cat(networks.Plain(seeded("rt-detr"))(tensor), -1)[0].numpy()

    def errors(rows):
        return np.linalg.norm(wanted[:, None] - rows, axis=2).min(1) / np.linalg.norm(
            wanted, axis=1
        )

    assert np.quantile(errors(found), target.within(0.99, 0.9)) < target.within(1e-4, 5e-3)
    assert np.median(errors(other)) > 0.02, "the output must depend on the input"


def test_the_sizes_input_scales_raw_outputs(device, folder):
    given = picture(SIDE, SIDE)[1], torch.tensor([[1000, 500]])
    engine = Engine(Model(exported("d-fine", "sizes", folder)), device, precision="PRECISION_FP32")
    wanted = networks.WithSizes(seeded("d-fine"))(*given)
    for ours, theirs in zip(engine.run(*given), wanted, strict=True):
        np.testing.assert_allclose(ours[0, :5], theirs[0, :5], 1e-3, 1e-2)


def test_detr_exported_with_its_mask_and_configs(device, tmp_path):
    model, tensor = seeded("detr"), picture(SIDE, SIDE)[1]
    mask = torch.ones(1, SIDE, SIDE, dtype=torch.long)
    names = {"pixel_values": [0, 2, 3], "pixel_mask": [0, 1, 2]}
    (tmp_path / "onnx").mkdir()
    export(
        networks.Plain(model),
        (tensor, mask),
        tmp_path / "onnx/model.onnx",
        input_names=[*names],
        dynamic_axes=names,
    )
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 190, "longest_edge": 300})
    processor.save_pretrained(tmp_path)
    model.config.save_pretrained(tmp_path)
    ours = Model(tmp_path)
    assert (ours.info.head, ours.info.short_side, ours.class_names()[3]) == (
        b"detr",
        190,
        "LABEL_3",
    )
    pixels = picture(301, 222)[0]
    engine = Engine(ours, device).set(score_threshold=0)
    assert_alike(engine.detect(pixels)[0], by_the_library(model, processor, pixels, 0), 0)
    assert b"matmul" not in [layer.op for layer in engine.layers()]

    mask[:, :, 150:] = 0
    padded = Engine(ours, device, precision="PRECISION_FP32", **shaped_for(tensor, mask))
    wanted = model(tensor, mask).logits.numpy()
    assert relative_error(padded.run(tensor, mask)[0], wanted) < 1e-4
    assert relative_error(model(tensor).logits.numpy(), wanted) > 1e-3


class OnlyPixels(networks.Plain):
    def forward(self, pixels):
        outputs = self.model(pixels)
        return outputs.logits, outputs.pred_boxes


@pytest.mark.parametrize(
    ("name", "labels"), [("Yolos", 5), ("ConditionalDetr", 5), ("DeformableDetr", 1)]
)
def test_relatives_of_detr_are_told_by_their_configs(device, tmp_path, name, labels):
    small = {"num_labels": labels, "hidden_size": 48, "intermediate_size": 64}
    config = transformers.YolosConfig(
        image_size=[96, 128], num_detection_tokens=20, num_hidden_layers=1, **small
    )
    if name != "Yolos":
        config = getattr(transformers, name + "Config")(
            backbone_config=networks.detr().backbone_config,
            **{"num_labels": labels, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 30},
            num_feature_levels=2,  # An export's linspace gives NaN for a level of one cell.
        )
    # Deformable DETR's export follows the library only at the size that was traced.
    tensor = picture(*((143, 106) if name == "DeformableDetr" else (112, 144)))[1]
    model = networks.seeded(config, tensor)
    for parameter_name, parameter in model.named_parameters():
        if parameter_name.endswith(("detection_tokens", "position_embeddings")):
            nn.init.normal_(parameter)
    axes = {"pixel_values": [2, 3]}
    export(
        OnlyPixels(model), tensor, tmp_path / "model.onnx", input_names=[*axes], dynamic_axes=axes
    )
    size = {"shortest_edge": 106, "longest_edge": 300}
    processor = getattr(transformers, name + "ImageProcessor")(size=size)
    processor.save_pretrained(tmp_path)
    model.config.save_pretrained(tmp_path)
    pixels = picture(301, 222)[0]
    ours = Model(tmp_path)
    photo = processor(images=Image.new("RGB", (640, 480)), return_tensors="pt").pixel_values
    assert (ours.info.height, ours.info.width) == photo.shape[2:]
    found = Engine(ours, device).set(score_threshold=0).detect(pixels)[0]
    wanted = by_the_library(model, processor, pixels, 0)
    assert len(found) == len(wanted)
    np.testing.assert_allclose(found["score"], np.sort(wanted[:, 1])[::-1], atol=0.01)
    # Conditional DETR keeps its best hundred, and FP16 may choose others at the end of that list.
    assert_alike(found, wanted, 0 if name == "Yolos" else wanted[:, 1].min())


class LoudBlock(nn.Module):
    """Its tokens fit FP16, but neither their squares nor their attention scores do."""

    def __init__(self):
        super().__init__()
        self.patches, self.norm, self.last = (
            nn.Conv2d(3, 32, 4, 4),
            nn.LayerNorm(32),
            nn.Linear(32, 8),
        )
        self.patches.weight.data *= 4000

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        found = (x @ x.transpose(1, 2) * 2e-7).softmax(-1) @ x
        return self.last(self.norm(x + found)), x


@pytest.mark.parametrize("opset", [16, 17])
def test_norms_and_attention_do_not_overflow(target, tmp_path, opset):
    torch.manual_seed(0)
    model, tensor = LoudBlock().eval(), picture(32, 32)[1]
    wanted, tokens = model(tensor)
    assert tokens.square().max() > 10 * 65504
    path = export(model, tensor, tmp_path / "loud.onnx", opset_version=opset)
    found, _ = target.engine(Model(path)).run(tensor)
    assert relative_error(found, wanted.numpy()) < target.within(1e-4, 5e-3)


class TorchLayers(nn.Module):
    """PyTorch's own attention, as the authors of DETR and RT-DETR use it: tokens first, and heads
    merged with the batch."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 64, 4, 4)
        self.layer = nn.TransformerDecoderLayer(64, 4, 96, activation="gelu")
        self.queries = nn.Parameter(torch.randn(9, 1, 64))

    def forward(self, x):
        memory = self.patches(x).flatten(2).permute(2, 0, 1)
        return self.layer(self.queries + memory[:9], memory).transpose(0, 1)


@pytest.mark.parametrize("opset", [14, 17])
def test_pytorchs_own_attention_is_fused(target, tmp_path, opset):
    torch.manual_seed(0)
    model = TorchLayers().eval()
    tensor = torch.cat([picture(24, 20, seed)[1] for seed in range(3)])
    engine = target.engine(
        Model(export(model, tensor, tmp_path / "layers.onnx", opset_version=opset))
    )
    assert relative_error(engine.run(tensor)[0], model(tensor).numpy()) < target.within(1e-4, 5e-3)
    ops = [layer.op.split()[0] for layer in engine.layers()]
    assert (ops.count(b"attention"), ops.count(b"layer_norm"), ops.count(b"matmul")) == (2, 3, 0)
