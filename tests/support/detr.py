"""A tiny DETR, saved as the transformers library would."""

import json

import numpy as np

WIDE, CLASSES, QUERIES = 16, 3, 5


def detr_tensors():
    random, tensors = np.random.default_rng(0), {}

    def layer(name, *shape):
        tensors[name + ".weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        tensors[name + ".bias"] = random.normal(0, 0.1, shape[0])

    root = "model.backbone.conv_encoder.model"
    for name, norm, shape in [("conv1", "bn1", (8, 3, 7, 7))] + [
        (f"layer2.0.{conv}", f"layer2.0.{norm}", (8, 8, side, side))
        for conv, norm, side in [
            ("conv1", "bn1", 3),
            ("conv2", "bn2", 3),
            ("downsample.0", "downsample.1", 1),
        ]
    ]:
        layer(f"{root}.{name}", *shape)
        del tensors[f"{root}.{name}.bias"]
        for part in ["weight", "bias", "running_mean", "running_var"]:
            tensors[f"{root}.{norm}.{part}"] = random.uniform(0.5, 1, 8)
    layer("model.input_projection", WIDE, 8, 1, 1)
    for side, parts in [("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])]:
        block = f"model.{side}.layers.0"
        for name in [f"{part}.{kind}_proj" for part in parts for kind in ["q", "k", "v", "out"]] + [
            "fc1",
            "fc2",
        ]:
            layer(f"{block}.{name}", WIDE, WIDE)
        for name in [*parts, "final"]:
            layer(f"{block}.{name}_layer_norm", WIDE)
    layer("model.decoder.layernorm", WIDE)
    tensors["model.query_position_embeddings.weight"] = random.normal(0, 3, (QUERIES, WIDE))
    layer("class_labels_classifier", CLASSES + 1, WIDE)
    for i, filters in enumerate([WIDE, WIDE, 4]):
        layer(f"bbox_predictor.layers.{i}", filters, WIDE)
    return tensors


def write_detr(folder, tensors=None, processor=None, skew=0, **config):
    """`skew` puts the tensors off their alignment."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in (tensors or detr_tensors()).items():
        offsets = [len(data), len(data) + 4 * tensor.size]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + skew)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    usual = {"model_type": "detr", "encoder_layers": 1, "decoder_layers": 1}
    usual |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    usual["id2label"] = {"0": "caf\u00e9", "1": 'a "bird" \U0001f426', "2": "kite"}
    (folder / "config.json").write_text(json.dumps(usual | config, indent=2))
    size = {"size": {"shortest_edge": 48, "longest_edge": 80}}
    (folder / "preprocessor_config.json").write_text(json.dumps(size | (processor or {})))
    return folder
