"""Safetensors and their configs, and engines whose size follows the picture."""

import numpy as np
import pytest
from PIL import Image
from support.detr import QUERIES, detr_tensors, write_detr
from support.engine import Engine, Model, shaped_for
from support.library import BesraError


def noise(height, width):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), "u1")


def everything(model, device="cpu", **options):
    return Engine(model, device, **options).set(score_threshold=0)


def test_what_the_configs_say(tmp_path):
    model = Model(write_detr(tmp_path, processor={"image_mean": [0.5, 0.25, 0], "image_std": 0.5}))
    info = model.info
    assert (info.format, info.short_side, info.long_side_limit) == (b"transformers", 48, 80)
    assert (info.width, info.height, info.warnings) == (64, 48, None)
    assert [*info.mean, *info.std] == [127.5, 63.75, 0, 127.5, 127.5, 127.5]
    assert model.class_names() == ["caf\u00e9", 'a "bird" \U0001f426', "kite"]
    assert Model(tmp_path, width=32, height=40).info.short_side == 0


def test_configs_saved_on_windows_and_unaligned_weights(tmp_path):
    plain = everything(Model(write_detr(tmp_path))).detect(noise(48, 64))[0]
    write_detr(tmp_path, skew=1)
    for path in tmp_path.glob("*.json"):
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert everything(Model(tmp_path)).detect(noise(48, 64))[0].tobytes() == plain.tobytes()


@pytest.mark.parametrize(
    ("source", "size"),
    [((300, 411), (48, 65)), ((37, 21), (80, 45)), ((40, 400), (8, 80)), ((1, 999), (1, 80))],
)
def test_pictures_are_resized_as_pillow_does(device, tmp_path, source, size):
    model = Model(write_detr(tmp_path, processor={"do_normalize": False}))
    pixels = noise(*source)
    resized = np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.BILINEAR))
    tensor = resized.transpose(2, 0, 1)[None] / 255
    logits, _ = Engine(model, **shaped_for(tensor)).run(tensor)
    shares = np.exp(logits[0]) / np.exp(logits[0]).sum(1, keepdims=True)
    found = everything(model, device, precision="PRECISION_FP32").detect(pixels)[0]
    np.testing.assert_allclose(found["score"], shares[found["index"], :-1].max(1), atol=2e-4)
    assert len(found) == QUERIES


def test_batches_of_mixed_shapes_in_flight(device, tmp_path):
    model = Model(write_detr(tmp_path))
    pictures = [noise(48, 48 + 2 * i) for i in range(12)] + [noise(96, 128)]
    options = {"precision": "PRECISION_FP32"}
    alone = [everything(model, device, **options).detect(one)[0] for one in pictures]
    engine = everything(model, device, batch=3, in_flight=3, **options)
    for _ in range(2):
        groups = [[12, 8, 12], [1, 1, 1], [0, 12], [2, 3, 4], [5, 6, 7], [9, 10, 11]]
        for three in (groups[:3], groups[3:]):
            for group in three:
                engine.submit(*(pictures[i] for i in group))
            for group in three:
                for found, i in zip(engine.wait(), group, strict=True):
                    np.testing.assert_allclose(found["box"], alone[i]["box"], atol=1e-2)
    for class_id in range(3):
        engine.set(score_threshold=0, classes=np.array([class_id], "i4"), class_count=1)
        found = engine.detect(pictures[11])[0]
        assert len(found) == np.count_nonzero(alone[11]["class_id"] == class_id)


def test_an_overflow_at_another_size_is_an_error(device, tmp_path):
    tensors = detr_tensors()
    tensors["model.encoder.layers.0.fc1.bias"][0] = np.inf
    with pytest.raises(BesraError, match="NUMERIC.*infinity or a NaN"):
        Engine(Model(write_detr(tmp_path, tensors)), device).detect(noise(50, 50))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "rt_detr_v2"}, "`model_type` in .* is `rt_detr_v2`.*ONNX export"),
        ({"position_embedding_type": "learned"}, "is `learned`; expected sine"),
        ({"backbone": "convnext_tiny"}, "is `convnext_tiny`"),
        (
            {"encoder_layers": 2},
            "lacks the tensor `model.encoder.layers.1.self_attn.q_proj.weight`",
        ),
        ({"encoder_layers": "six"}, "`encoder_layers` in .* is no number"),
        ({"decoder_attention_heads": 3}, "has 3 heads for 16 channels"),
        ({"processor": {"size": {"max_height": 9}}}, "preprocessor_config.json: its `size`"),
        ({"processor": {"image_std": [1, 1]}}, "`image_std` is no list of three"),
        ({"processor": {"pad_size": {"height": 9, "width": 9}}}, "has a `pad_size`"),
        (
            {"tensors": detr_tensors() | {"mask_head.weight": np.ones(1)}},
            "`mask_head.weight`, which .* has no place",
        ),
        (
            {"tensors": detr_tensors() | {"model.decoder.layernorm.bias": np.ones(3)}},
            "is 3, which does not fit",
        ),
    ],
)
def test_what_would_change_the_result_is_refused(tmp_path, change, message):
    with pytest.raises(BesraError, match=message):
        Model(write_detr(tmp_path, **change))


def test_missing_and_cut_files(tmp_path):
    weights, config = write_detr(tmp_path) / "model.safetensors", tmp_path / "config.json"
    whole, text = weights.read_bytes(), config.read_text()
    for length in (100, len(whole) - 1):
        weights.write_bytes(whole[:length])
        with pytest.raises(BesraError, match="Is the download complete"):
            Model(weights)
    weights.write_bytes(whole)
    for length in range(1, len(text), 7):
        config.write_text(text[:length])
        with pytest.raises(BesraError, match=r"config.json: line \d+ has"):
            Model(weights)
    config.unlink()
    with pytest.raises(BesraError, match="config.json, which describes their network, is not"):
        Model(weights)
