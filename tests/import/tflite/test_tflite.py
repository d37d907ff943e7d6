"""Trained .tflite files; and written ones for quantisation, metadata, the SSD head and damage."""

import json

import numpy as np
import pytest
from support.engine import Engine, Model, shaped_for
from support.library import BesraError, constant
from support.lite_files import (
    F32,
    I32,
    Lite,
    classifier,
    end_to_end,
    every_operator,
    small_ssd,
    sparse_sum,
)
from support.references import assert_reference, field

UNIT_PIXELS = {"mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}


@pytest.fixture
def load(tmp_path):
    def load(file, **options):
        (tmp_path / "model.tflite").write_bytes(file)
        return Model(tmp_path / "model.tflite", **options)

    return load


def run(model, device, x):
    return Engine(model, device, precision="PRECISION_FP32", **shaped_for(x)).run(x)


@pytest.mark.parametrize(
    "name", ["mobilenet-v1-0.25-128-uint8", "ultraface-slim-postprocess", "yolov8n-int8"]
)
def test_reference(name, data, device, tmp_path):
    assert_reference(data, name + "-tflite", device, tmp_path)


@pytest.mark.parametrize(
    "dtype, zero, lowest, highest",
    [("u1", 0, 0, 6), ("i1", -128, 0, 6), ("u1", 9, -np.inf, np.inf)],
)
def test_a_range_from_zero_is_a_relu(dtype, zero, lowest, highest, load, device):
    g = Lite()
    levels = np.int8([[100, -50, 3], [-7, 20, 90]])
    weights = g.constant(levels[:, None, None], scale=[0.1, 0.02])
    x = g.input((1, 5, 4, 3), dtype, scale=0.02, zero=100)
    y = g.conv(x, weights, g.tensor((1, 5, 4, 2), dtype, scale=6 / 255, zero=zero))
    given = np.random.RandomState(0).randint(0, 128, (1, 5, 4, 3)).astype(dtype)
    wanted = (given - 100.0) * 0.02 @ (levels.T * [0.1, 0.02])
    assert wanted.min() < 0 and wanted.max() > 6
    np.testing.assert_allclose(
        run(load(g.file([y])), device, given)[0], wanted.clip(lowest, highest), atol=1e-4
    )


@pytest.mark.parametrize("scale, zero, bounds", [(6 / 255, -128, (0, 6)), (2 / 255, 0, (-1, 1))])
def test_the_range_of_a_last_sum_is_its_activation(scale, zero, bounds, load, device):
    g = Lite()
    shape, weights = (1, 5, 4, 2), g.constant(np.int8([[[[100, 0]]], [[[0, -100]]]]), scale=0.02)
    x = g.input(shape, "i1", scale=0.02)
    convolved = g.conv(x, weights, g.tensor(shape, "i1", scale=0.04))
    y = g.add("ADD", [convolved, x], g.tensor(shape, "i1", scale=scale, zero=zero))
    given = np.random.RandomState(0).randint(-127, 128, shape).astype("i1")
    wanted = (given * [0.06, -0.02]).clip(*bounds)
    np.testing.assert_allclose(run(load(g.file([y])), device, given)[0], wanted, atol=1e-4)


def test_the_range_between_two_layers_clamps_as_in_training(load, device):
    g = Lite()
    shape, weights = (1, 5, 4, 2), g.constant(np.int8([[[[100, 0]]], [[[0, -100]]]]), scale=0.02)
    x = g.input(shape, "i1", scale=0.02)
    between = g.conv(x, weights, g.tensor(shape, "i1", scale=0.015, zero=10))
    y = g.conv(between, weights, g.tensor(shape, "i1", scale=0.04))
    given = np.random.RandomState(0).randint(-127, 128, shape).astype("i1")
    wanted = (given * [0.04, -0.04]).clip(-138 * 0.015, 117 * 0.015) * [2, -2]
    np.testing.assert_allclose(run(load(g.file([y])), device, given)[0], wanted, atol=1e-4)


def test_unsigned_weights_of_a_real_input_are_signed(load, device):
    g = Lite()
    weights = g.constant(np.uint8([[[[255, 2]]]]), scale=0.5)
    y = g.conv(g.input((1, 1, 1, 2)), weights, g.tensor((1, 1, 1, 1)))
    assert run(load(g.file([y])), device, F32([[[[4, 10]]]]))[0].item() == 8


def test_a_bias_without_a_scale_is_refused(load):
    g = Lite()
    x, weights = g.input((1, 1, 1, 1), "i1", scale=0.01), g.constant(np.int8([[[[1]]]]), scale=0.01)
    options = {0: np.int8(1), 1: I32(1), 2: I32(1)}
    y = g.add("CONV_2D", [x, weights, I32([100])], g.tensor((1, 1, 1, 1), "i1", scale=1), options)
    with pytest.raises(BesraError, match="integers without a scale"):
        load(g.file([y]))


def test_sparse_constant(load, device):
    (found,) = run(load(sparse_sum()), device, np.zeros((2, 4), "f4"))
    assert found.tolist() == [[0, 0, 1, 2], [3, 4, 5, 6]]


def test_a_file_for_one_picture_takes_a_batch(load, device):
    g, output = classifier(dtype="u1", scale=1 / 255)
    engine = Engine(
        load(g.file([output]), resize="RESIZE_STRETCH", channel_order="CHANNELS_RGB"),
        device,
        batch=2,
    )
    engine.detect(*(np.full((4, 4, 3), colour, "u1") for colour in ([0, 255, 0], [0, 0, 255])))
    assert [field(engine, "CLASS_SCORES", frame).argmax() for frame in range(2)] == [1, 2]


@pytest.mark.parametrize(
    "quantisation, mean, std",
    [
        ({}, [1, 2, 3], [50] * 3),
        ({"dtype": "u1", "scale": 1 / 128, "zero": 128}, [128] * 3, [128] * 3),
        ({"dtype": "i1", "scale": 1 / 255, "zero": -128}, [0] * 3, [255] * 3),
        ({"dtype": "i1", "scale": 0.0187, "zero": -14}, [1, 2, 3], [50] * 3),
    ],
)
def test_pixels_by_the_levels_or_else_the_metadata(quantisation, mean, std, load):
    g, output = classifier(**quantisation)
    g.describe([1, 2, 3], [50], "labels.txt")
    info = load(g.file([output], {"labels.txt": "a\nb\nc"})).info
    assert not info.preprocessing_problem
    np.testing.assert_allclose([list(info.mean), list(info.std)], [mean, std], rtol=1e-6)


def test_pixels_are_not_guessed(load):
    g, output = classifier()
    assert b"nothing says how it takes pixels" in load(g.file([output])).info.preprocessing_problem


@pytest.mark.parametrize("count, level", [(3, None), (3, 0), (3, 9), (2000, 1), (2000, 9)])
def test_packed_labels(count, level, load):
    """Stored; and deflated in stored blocks, with the fixed codes, and with codes of their own."""
    names = [f"é{i * i % 977} " + "ab" * (i % 200) + "!" for i in range(count)]
    g, output = classifier(count)
    g.describe([0], [1], "labels.txt")
    packed = {"notes.txt": "x", "labels.txt": "\r\n".join(names)}
    assert load(g.file([output], packed, level)).class_names() == names


@pytest.mark.parametrize(
    "name, text_of", [("metadata.json", json.dumps), ("temp_meta.txt", repr), ("meta.txt", repr)]
)
def test_ultralytics_metadata(name, text_of, load):
    names = {0: "potter's wheel", 1: 'a "b", c: d', 2: "größe"}
    metadata = {"task": "classify", "stride": 1, "args": {"nms": None}, "names": names}
    g, output = classifier()
    model = load(g.file([output], {name: text_of(metadata)}, 6))
    assert model.class_names() == list(names.values())
    assert list(model.info.std) == [255] * 3 and not model.info.preprocessing_problem


def test_a_file_that_is_cut_in_its_metadata(load):
    g, output = classifier()
    with pytest.raises(BesraError, match="ends inside its packed file `metadata.json`"):
        load(g.file([output], {"metadata.json": '{"task": "classify"}'})[:-30])


def test_labels_that_are_missing_or_damaged(load):
    g, output = classifier()
    g.describe([0], [1], "labels.txt")
    whole = g.file([output], {"labels.txt": "red\ngreen\nblue"})
    assert b"names `labels.txt`, which it does not hold" in load(whole[:-5]).info.warnings
    with pytest.raises(BesraError, match="packed file `labels.txt` is damaged"):
        load(whole.replace(b"green", b"greed"))
    with pytest.raises(BesraError, match="expected at most 4194304"):
        load(g.file([output], {"labels.txt": "a" * 5_000_000}, 1))


def purple_and_blue():
    picture = np.zeros((8, 16, 3), "u1")
    picture[:, :8], picture[:, 8:] = (255, 0, 200), (0, 0, 128)
    return picture


@pytest.mark.parametrize("is_regular, classes", [(False, [0, 1]), (True, [0, 1, 1])])
def test_post_process(is_regular, classes, load, device):
    model = load(small_ssd(use_regular_nms=is_regular, _output_quantized=True), **UNIT_PIXELS)
    (found,) = Engine(model, device).detect(purple_and_blue())
    assert found["class_id"].tolist() == classes
    np.testing.assert_allclose(found["box"][[0, -1]], [[3, 2, 7, 6], [11, 2, 15, 6]], atol=0.02)
    boxes, ids, scores, count = run(model, device, F32(purple_and_blue()[None] / 255))
    assert count == len(classes) and ids[0, : len(classes)].tolist() == classes
    np.testing.assert_allclose(scores[0, : len(classes)], found["score"], atol=2e-3)
    np.testing.assert_allclose(boxes[0, 0], [2 / 8, 3 / 16, 6 / 8, 7 / 16], atol=1e-5)


def test_a_final_top_k_is_taken_over(load, device):
    picture = np.zeros((8, 16, 3), "u1")
    picture[:4, 4:8, 0] = picture[4:, 8:12, 2] = 255
    pixels = {"resize": "RESIZE_STRETCH", "channel_order": "CHANNELS_RGB", **UNIT_PIXELS}
    model = load(end_to_end(), **pixels)
    engine = Engine(model, device, precision="PRECISION_FP32")
    (found,) = engine.detect(picture)
    wanted = [[4, 0, 8, 4, 1 / (1 + np.exp(-4)), 0], [8, 4, 12, 8, 1 / (1 + np.exp(-2.4)), 1]]
    assert not engine.info.detects_on_host
    np.testing.assert_allclose(
        np.c_[found["box"], found["score"], found["class_id"]], wanted, atol=1e-4
    )
    pixels = F32(picture[None] / 255)
    for (rows,) in (engine.run(pixels), run(model, device, pixels)):
        np.testing.assert_allclose(rows[0, :2], wanted, atol=1e-4)


def test_the_seeds_for_fuzzing_are_valid(load):
    assert all(Engine(load(file)).info.output_count == 1 for file in every_operator())


def with_operator(name, *more_inputs, shape=(2, 4), options=None):
    g = Lite()
    inputs = [one(g) if callable(one) else one for one in more_inputs]
    return g.file([g.add(name, [g.input((2, 4)), *inputs], g.tensor(shape), options)])


@pytest.mark.parametrize(
    "file, message",
    [
        (with_operator("edgetpu-custom-op"), "compiled for an Edge TPU.*edgetpu-custom-op"),
        (with_operator("FlexErf"), "does not compute `FlexErf`"),
        (with_operator("LSTM"), "does not compute `LSTM`"),
        (with_operator("NMS"), "`NON_MAX_SUPPRESSION_V5`. Export it without NMS"),
        (with_operator("ADD", F32([1]), shape=(3, 4)), "`t1`.* gives 2x4, and the file says 3x4"),
        (with_operator("ADD", F32([1, 2, 3])), "node `t1` .*2x4.*1x3"),
        (with_operator("ADD", 77), "`t1`: refers to tensor 77"),
        (with_operator("ADD", lambda g: g.tensor((4,))), "needs `t0`, which has no data"),
        (with_operator("ADD", lambda g: g.constant(F32([1]), (4,))), "`t0`, of 4, has 4 bytes"),
        (with_operator("ADD", F32([1]), options={0: np.int8(5)}), "fused activation 5"),
        (
            with_operator("ADD", lambda g: g.constant(np.int8([[1] * 4]), scale=[1, 2])),
            "2 scales for axis 0",
        ),
        (with_operator("CONCATENATION", options={0: I32(2)}), "has the axis 2"),
        (with_operator("ADD", F32([1] * 4))[:-30], "Is the download complete"),
        (sparse_sum((1, 0, 2)), "indices of its sparse constant do not fit"),
        (small_ssd(num_classes=7), "`num_classes` does not fit 3 scores"),
        (small_ssd(soft=True), "attribute `soft`"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_wrong_file(file, message, load):
    with pytest.raises(BesraError, match=message):
        Engine(load(file))


def test_blazeface_is_letterboxed_on_black_as_in_mediapipe(load):
    g = Lite()
    x = g.input((1, 32, 32, 3))
    outputs = []
    for width in (16, 1):
        for stride, anchors in ((8, 2), (16, 6)):
            side, channels = 32 // stride, anchors * width
            weights = np.ones((channels, stride, stride, 3), F32)
            level = g.conv(x, weights, g.tensor((1, side, side, channels)), stride)
            rows = g.tensor((1, side * side * anchors, width))
            outputs.append(g.add("RESHAPE", [level, I32([1, -1, width])], rows))
    info = load(g.file(outputs)).info
    assert info.head == b"blazeface"
    assert (info.resize, info.pad_value) == (constant("RESIZE_LETTERBOX"), 0)
