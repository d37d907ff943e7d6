"""The transformers library's classifiers, segmenters and depth networks, small and seeded, with the
open axes that Optimum gives them."""

import numpy as np
import pytest
import torch
import transformers
from networks import export
from PIL import Image
from support.engine import Engine, Model
from support.library import BesraError
from support.pictures import picture
from support.references import field

PIXELS = picture(90, 131)[0]
SQUARE = {"height": 56, "width": 56}
ENCODER = {"hidden_size": 32, "num_attention_heads": 2, "image_size": 56, "patch_size": 14}


def both(device, folder, kind, config, processor):
    """The engine after it has seen the picture, and the library's outputs for it."""
    torch.manual_seed(0)
    config.initializer_range, config.architectures = 0.2, [kind.__name__]
    network = kind(config).eval().requires_grad_(False)
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    tensor = processor(Image.fromarray(PIXELS), return_tensors="pt").pixel_values
    axes = {"pixel_values": dict(enumerate(["batch", "channels", "height", "width"]))}
    export(network, tensor, folder / "model.onnx", input_names=[*axes], dynamic_axes=axes)
    engine = Engine(Model(folder), device, precision="PRECISION_FP32")
    engine.detect(PIXELS)
    return engine, network(tensor)


@pytest.mark.parametrize("problem", [None, "multi_label_classification"])
def test_vit(device, tmp_path, problem):
    labels = dict(enumerate(["ant", "bee", "cat"]))
    config = transformers.ViTConfig(
        **ENCODER, num_hidden_layers=1, intermediate_size=32, id2label=labels, problem_type=problem
    )
    processor = transformers.ViTImageProcessor(size=SQUARE)
    engine, outputs = both(
        device, tmp_path, transformers.ViTForImageClassification, config, processor
    )
    wanted = outputs.logits.sigmoid() if problem else outputs.logits.softmax(1)
    np.testing.assert_allclose(field(engine, "CLASS_SCORES"), wanted[0], atol=0.005)
    assert engine.model.class_names() == list(labels.values())


def test_a_regression_is_no_classifier(tmp_path):
    config = transformers.ViTConfig(
        **ENCODER, num_hidden_layers=1, intermediate_size=32, problem_type="regression"
    )
    processor = transformers.ViTImageProcessor(size=SQUARE)
    with pytest.raises(BesraError, match="`problem_type` is `regression`"):
        both("cpu", tmp_path, transformers.ViTForImageClassification, config, processor)


def test_segformer(device, tmp_path):
    config = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[8, 16, 20, 32], decoder_hidden_size=16, num_labels=6
    )
    processor = transformers.SegformerImageProcessor(size={"height": 64, "width": 64})
    engine, outputs = both(
        device, tmp_path, transformers.SegformerForSemanticSegmentation, config, processor
    )
    (wanted,) = processor.post_process_semantic_segmentation(outputs, [PIXELS.shape[:2]])
    assert len(wanted.unique()) > 1
    assert (field(engine, "CLASS_MAP") == wanted.numpy()).mean() > 0.99


def test_depth_anything(device, tmp_path):
    backbone = transformers.Dinov2Config(
        **ENCODER, num_hidden_layers=4, out_indices=[1, 2, 3, 4], reshape_hidden_states=False
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=32,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
    )
    processor = transformers.DPTImageProcessor(
        size=SQUARE, keep_aspect_ratio=True, ensure_multiple_of=14
    )
    engine, outputs = both(
        device, tmp_path, transformers.DepthAnythingForDepthEstimation, config, processor
    )
    depth = outputs.predicted_depth[None]
    wanted = torch.nn.functional.interpolate(depth, PIXELS.shape[:2], mode="bilinear")[0, 0].numpy()
    assert np.abs(field(engine, "DEPTH") - wanted).mean() < 0.005 * np.ptp(wanted)
