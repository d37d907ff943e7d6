"""The GPU's stages give the CPU's bits, on the paths that only the GPU's kernels have. The networks
have small whole weights, so that their sums are exact on both devices."""

import numpy as np
import pytest
from support.engine import Engine, Model, frame_of
from support.library import constant
from support.onnx_files import node, noise, save_graph
from support.post import Post
from support.references import MAPS, field

SIDE = 96
IMAGE = {"x": np.zeros((1, 3, SIDE, SIDE), "f4")}
EXACT = {
    "channel_order": "CHANNELS_RGB",
    "mean": np.full(3, 128, "f4"),
    "std": np.full(3, 128, "f4"),
    "resize": "RESIZE_STRETCH",
}
# Smaller than the map, about its size, and wider than one tile.
SIZES = [(23, 31), (97, 90), (70, 531)]


def weights(filters):
    return np.round(2 * noise(filters, 3, 1, 1)).clip(-2, 2)


def picture(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3), "u1")


def assert_same_fields(model, frames, names, precision="PRECISION_FP32"):
    """In a batch that has a place to spare. Gives the CPU's engine."""
    batch = len(frames) + 1
    on_cpu = Engine(model, "cpu", batch=batch)
    on_gpu = Engine(model, "cuda", batch=batch, precision=precision)
    wanted, found = on_cpu.detect(*frames), on_gpu.detect(*frames)
    for frame in range(len(frames)):
        assert found[frame].tobytes() == wanted[frame].tobytes()
        for name in names:
            assert np.array_equal(field(on_gpu, name, frame), field(on_cpu, name, frame)), name
    return on_cpu


@pytest.mark.parametrize("precision", ["PRECISION_FP32", "PRECISION_FP16"])
def test_a_class_map_of_whole_and_partial_vectors(tmp_path, gpu, precision):
    nodes = [node("Conv", "x w", "y", strides=[4, 4])]
    path = save_graph(tmp_path, nodes, IMAGE, "y", {"w": weights(19)})
    model = Model(path, task="semantic", **EXACT)
    engine = assert_same_fields(model, [picture(*size) for size in SIZES], ["CLASS_MAP"], precision)
    classes = field(engine, "CLASS_MAP", 2)
    assert classes.min() < 8 and classes.max() >= 16


@pytest.mark.parametrize("classes", [2, 19, 70])
def test_a_coarse_class_map_with_ties_and_plain_areas(tmp_path, gpu, classes):
    nodes = [node("Conv", "x w", "y", strides=[8, 8])]
    path = save_graph(tmp_path, nodes, IMAGE, "y", {"w": weights(classes)})
    frames = [picture(150, 272), picture(131, 203)]
    for frame in frames:
        frame[:, 100:] = frame[0, 0]
    engine = assert_same_fields(Model(path, task="semantic", **EXACT), frames, ["CLASS_MAP"])
    found = field(engine, "CLASS_MAP", 0)
    assert len(np.unique(found[:, 130:])) == 1 and found.max() >= classes * 3 // 4


@pytest.mark.parametrize("stride", [1, 8])
@pytest.mark.parametrize(("task", "name"), MAPS.items())
def test_a_map_of_one_channel_in_one_pass_and_in_several(tmp_path, gpu, task, name, stride):
    nodes = [node("Conv", "x w", "y", strides=[stride] * 2)]
    path = save_graph(tmp_path, nodes, IMAGE, "y", {"w": weights(1)})
    frames = [picture(*size) for size in [(1, 1), (40, 3), *SIZES]]
    engine = assert_same_fields(Model(path, task=task, **EXACT), frames, [name])
    assert len(np.unique(field(engine, name, 4))) > 1


def test_masks_of_pictures_smaller_and_larger_than_the_prototypes(tmp_path, gpu):
    coefficients, stride = 11, 32
    nodes = [
        node("Conv", "x distance_w distance_b", "distances", strides=[stride] * 2),
        node("Conv", "x class_w", "logits", strides=[stride] * 2),
        node("Conv", "x mask_w", "mask", strides=[stride] * 2),
        node("Split", "distances halves", "before after", axis=1),
        node("Sub", "points before", "low"),
        node("Add", "points after", "high"),
        node("Concat", "low high", "corners", axis=1),
        node("Mul", "corners stride", "boxes"),
        node("Sigmoid", "logits", "scores"),
        node("Concat", "boxes scores mask", "cells", axis=1),
        node("Reshape", "cells flat", "table"),
        node("Conv", "x prototype_w", "prototypes"),
    ]
    constants = {
        "distance_w": weights(4) / 8,
        "distance_b": np.full(4, 2, "f4"),
        "class_w": weights(2),
        "mask_w": weights(coefficients)[::-1].copy(),
        "prototype_w": weights(coefficients),
        "halves": [2, 2],
        "points": np.float32([np.meshgrid(*[np.arange(SIDE // stride) + 0.5] * 2)]),
        "stride": np.float32(stride),
        "flat": [1, 4 + 2 + coefficients, -1],
    }
    metadata = {"task": "segment", "names": "{0: 'a', 1: 'b'}"}
    path = save_graph(tmp_path, nodes, IMAGE, "table prototypes", constants, metadata=metadata)
    frames = [frame_of(picture(*size), iou_threshold=1, score_threshold=0.01) for size in SIZES]
    engine = assert_same_fields(Model(path, **EXACT), frames, ["MASK_WINDOWS", "MASK_BITS"])
    for frame in range(len(SIZES)):
        assert len(field(engine, "MASK_WINDOWS", frame)) == 9
        assert 0.2 < np.unpackbits(field(engine, "MASK_BITS", frame)).mean() < 0.8


@pytest.mark.parametrize("format", ["PIXELS_RGB", "PIXELS_NV12"])
def test_regions_that_share_an_upload(tmp_path, gpu, format):
    path = save_graph(tmp_path, [node("Conv", "x w", "y")], IMAGE, "y", {"w": weights(5)})
    first, second = picture(150, 120), picture(90, 120)
    frames = []
    for pixels, top, orientation in (first, 70, 1), (first, 3, 1), (first, 41, 6), (second, 9, 3):
        fields = {"region_x": 5, "region_y": top, "region_width": 50, "region_height": 21}
        if format == "PIXELS_NV12":
            pixels = pixels.reshape(len(pixels), -1)
            fields["height"] = len(pixels) * 2 // 3
        frames.append(frame_of(pixels, format=format, orientation=orientation, **fields))
    model = Model(path, task="semantic", **EXACT)
    engine = assert_same_fields(model, frames, ["CLASS_MAP"])
    assert len({field(engine, "CLASS_MAP", frame).tobytes() for frame in range(4)}) == 4


@pytest.mark.parametrize(
    "dtype, limits",
    [
        ("f4", {"max_detections": 0}),
        ("f2", {"max_detections": 0, "top_k": 1100}),
        ("f4", {"max_detections": 0, "top_k_per_class": 300, "max_per_class": 50}),
    ],
)
def test_oriented_nms_within_limits(gpu, dtype, limits):
    rng = np.random.default_rng(5)
    boxes = rng.uniform((0, 0, 5, 5, -4), (500, 500, 90, 30, 4), (2, 700, 5)).astype(dtype)
    scores = rng.random((2, 700, 2), "f4").astype(dtype)
    scores[1, 100:] = 0
    wanted, found = (
        Post(device).nms(
            boxes[..., :4],
            scores,
            inputs={"angles": boxes[..., 4]},
            overlap=constant("OVERLAP_PROBIOU"),
            box_format=constant("BOXES_CENTRE"),
            score_threshold=0.05,
            iou_threshold=0.3,
            **limits,
        )
        for device in ("cpu", gpu)
    )
    assert 50 < wanted["counts"][0] < 1000 and bool(wanted["truncated"][0]) == (len(limits) > 1)
    for name in wanted:
        assert found[name].tobytes() == wanted[name].tobytes(), name
