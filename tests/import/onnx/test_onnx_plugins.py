"""TensorRT's plugin nodes, against recorded results and against post.h."""

import numpy as np
import pytest
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.library import BesraError
from support.onnx_files import node, noise, save_graph
from support.post import priors

UNIT_STRETCH = {"resize": "RESIZE_STRETCH", "channel_order": "CHANNELS_RGB"}
UNIT_STRETCH |= {"mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}
VARIANCES = [0.1, 0.1, 0.2, 0.2]
OUTPUTS = "count boxes scores classes"
CAFFE = {"shareLocation": 1, "backgroundLabelId": -1, "topK": 200, "keepTopK": 100}
BATCHED = {**CAFFE, "scoreThreshold": 0.05, "iouThreshold": 0.5, "isNormalized": 1, "clipBoxes": 0}
EFFICIENT = {"score_threshold": 0.05, "iou_threshold": 0.5, "max_output_boxes": 100}


def run(device, folder, nodes, inputs, outputs, constants=None):
    path = save_graph(folder, nodes, inputs, outputs, constants)
    return Engine(Model(path), device, precision="PRECISION_FP32").run(*inputs.values())


@pytest.mark.parametrize("plugin", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "EfficientNMS_TRT"])
def test_nvidias_outputs_bit_for_bit(data, device, tmp_path, plugin):
    inputs = {part[0]: np.load(data / f"nms/{part}.npy") for part in ("boxes", "scores")}
    name, attributes = "batched", {**BATCHED, "numClasses": inputs["s"].shape[2]}
    if plugin == "EfficientNMS_TRT":
        name, attributes = "efficient", EFFICIENT
    nodes = [node(plugin, "b s", OUTPUTS, domain="TRT", **attributes)]
    for part, found in zip(OUTPUTS.split(), run(device, tmp_path, nodes, inputs, OUTPUTS)):
        expected = np.load(data / f"nms/{name}.{part}.npy")
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes()), part


def test_efficient_nms_decodes_with_its_anchors(device, tmp_path):
    inputs = {"b": np.float32([[[0.5, 0, np.log(2), 0]]]), "s": np.float32([[[-9, 0]]])}
    attributes = {**EFFICIENT, "box_coding": 1, "score_activation": 1}
    nodes = [node("EfficientNMS_TRT", "b s a", OUTPUTS, **attributes)]
    anchors = {"a": np.float32([[[50, 40, 20, 10]]])}
    count, boxes, scores, classes = run(device, tmp_path, nodes, inputs, OUTPUTS, anchors)
    assert (count[0, 0], scores[0, 0], classes[0, 0]) == (1, 0.5, 1)
    np.testing.assert_allclose(boxes[0, 0], [40, 35, 80, 45], 1e-6)


def test_prior_box(device, tmp_path):
    sizes = {"minSize": [30.0], "maxSize": [60.0], "aspectRatios": [2.0], "variance": VARIANCES}
    nodes = [node("PriorBox_TRT", "map image", "p", flip=1, clip=0, offset=0.5, **sizes)]
    inputs = {"map": noise(1, 4, 2, 3), "image": noise(1, 3, 100, 300)}
    (found,) = run(device, tmp_path, nodes, inputs, "p")
    assert found.shape == (1, 2, 96, 1)
    corners, variances = found.reshape(2, 24, 4)
    np.testing.assert_allclose(corners[20], [235 / 300, 0.6, 265 / 300, 0.9], 1e-6)
    assert (variances == np.float32(VARIANCES)).all()


def ssd_as_uff_gave_it(folder, image):
    """Two levels, with GridAnchor_TRT, FlattenConcat_TRT and NMS_TRT."""
    nodes, constants = [], {}
    for level, (stride, anchors) in enumerate([(16, 3), (32, 6)]):
        for name, fields in ("loc", 4), ("conf", 3):
            constants[f"w{name}{level}"] = noise(anchors * fields, 3, stride, stride) / stride
            nodes += [
                node("Conv", f"x w{name}{level}", f"m{name}{level}", strides=[stride] * 2),
                node("Transpose", f"m{name}{level}", f"{name}{level}", perm=[0, 2, 3, 1]),
            ]
    grids = {"featureMapShapes": [4, 2], "aspectRatios": [1, 2, 0.5, 3, 0.33], "numLayers": 2}
    grids["aspectRatios"] = [float(ratio) for ratio in grids["aspectRatios"]]
    selection = {**CAFFE, "backgroundLabelId": 0, "numClasses": 3, "confSigmoid": 1}
    selection |= {"confidenceThreshold": 0.6, "nmsThreshold": 0.5, "inputOrder": [0, 1, 2]}
    nodes += [
        node("FlattenConcat_TRT", "loc0 loc1", "loc"),
        node("FlattenConcat_TRT", "conf0 conf1", "conf"),
        node("GridAnchor_TRT", "", "p0 p1", variance=VARIANCES, **grids),
        node("Concat", "p0 p1", "priors", axis=2),
        node("NMS_TRT", "loc conf priors", "rows count", **selection),
    ]
    return save_graph(folder, nodes, {"x": image}, "rows count loc conf", constants)


def test_a_whole_ssd_of_plugins(post, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), "u1")
    image = np.float32(pixels.transpose(2, 0, 1)[None] / 255)
    model = Model(ssd_as_uff_gave_it(tmp_path, image), **UNIT_STRETCH)
    engine = Engine(model, post.device, precision="PRECISION_FP32")
    rows, count, offsets, logits = engine.run(image)
    anchors = priors(
        "grid_anchors",
        level_count=2,
        grids=np.uint32([[4, 4], [2, 2]]),
        min_size=0.2,
        max_size=0.95,
        aspect_ratios=np.float32([1, 2, 0.5, 3, 0.33]),
        aspect_ratio_count=5,
    )
    (boxes,) = post.decode(
        "ssd",
        {"offsets": offsets, "priors": anchors},
        {"boxes": (1, 72, 4)},
        batch=1,
        prior_count=72,
        code="SSD_TF_CENTRE",
        variance=tuple(VARIANCES),
    )
    limits = {"score_threshold": 0.6, "iou_threshold": 0.5, "background_class": 0, "logits": 1}
    wanted = post.nms(boxes, logits.reshape(1, 72, 3), "SSD_TRT", ["ssd_rows"], **limits)
    assert count.item() == wanted["counts"][0] > 5
    np.testing.assert_allclose(rows[0, 0], wanted["ssd_rows"][0], atol=1e-5)
    kept = rows[0, 0, : count.item(), 1:] * [1, 1, 64, 64, 64, 64] - [1, 0, 0, 0, 0, 0]
    assert unmatched(kept, rows_of(engine.detect(pixels)[0]), 0, 1e-4, 0.999) == []


def test_a_missing_attribute_is_named(tmp_path):
    nodes = [node("BatchedNMS_TRT", "b s", OUTPUTS, name="nms", **BATCHED)]
    with pytest.raises(BesraError, match="`nms`.*`numClasses`"):
        run("cpu", tmp_path, nodes, {"b": noise(1, 9, 4), "s": noise(1, 9, 2)}, OUTPUTS)
