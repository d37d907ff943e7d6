"""Caffe's layers, its SSD head, and files that are wrong."""

import numpy as np
import pytest
from caffe_files import caffemodel
from support.caffe_cases import CASES, INPUT, OLD_SYNTAX, B, Case, W, X, layer, small_ssd
from support.engine import Engine, Model
from support.library import BesraError
from support.references import assert_reference
from tensorflow_graphs import field

PLAIN_PIXELS = {"mean": np.zeros(3, "f4"), "std": np.ones(3, "f4")}


def assert_result(case, device, folder, is_old=False):
    engine = Engine(Model(case.write(folder, is_old)), device, batch=2, precision="PRECISION_FP32")
    (found,) = engine.run(X)
    assert found.shape == case.wanted.shape
    np.testing.assert_allclose(found, case.wanted, rtol=1e-4, atol=1e-4 * np.abs(case.wanted).max())


@pytest.mark.parametrize("name", CASES)
def test_layer(name, device, tmp_path):
    assert_result(CASES[name], device, tmp_path)


def test_old_syntax(device, tmp_path):
    assert_result(OLD_SYNTAX, device, tmp_path, is_old=True)


@pytest.mark.parametrize(
    "numbers",
    [
        field(8, X[0, 0, 0, :6].astype("f8").tobytes()),
        b"".join(field(5, float(one)) for one in X[0, 0, 0, :6]),
        field(10, 1) + field(12, X[0, 0, 0, :6].tobytes()),
        field(10, 2) + field(12, X[0, 0, 0, :6].astype("f2").tobytes()),
    ],
    ids=["doubles", "unpacked", "raw", "fp16"],
)
def test_other_forms_of_a_blob(numbers, device, tmp_path):
    path = Case(INPUT + layer("Bias"), [], None).write(tmp_path)
    blob = field(7, field(1, 6)) + numbers
    path.with_suffix(".caffemodel").write_bytes(field(100, field(1, "out") + field(7, blob)))
    (found,) = Engine(Model(path), device, precision="PRECISION_FP32").run(X[:1] * 0)
    np.testing.assert_allclose(found[0, :, 0, 0], X[0, 0, 0, :6], rtol=1e-3)


def test_spelled_prelu_is_one_step(tmp_path):
    engine = Engine(Model(CASES["spelled prelu"].write(tmp_path)))
    assert len([one for one in engine.layers() if one.op.startswith(b"binary")]) == 1


def test_reference(data, device, tmp_path):
    assert_reference(data, "wechat-qr", device, tmp_path)


def spotted():
    picture = np.zeros((16, 32, 3), "u1")
    picture[:8, 8:16, 0] = picture[8:, 16:24, 2] = 255
    return picture


def test_ssd_has_caffes_labels_and_defaults(device, tmp_path):
    """The size is truncated to 8, and the one variance is 0.1, so an offset of 5 is half a side."""
    model = Model(small_ssd().write(tmp_path), **PLAIN_PIXELS)
    for found in Engine(model, device, batch=2).detect(spotted(), spotted()):
        found = np.sort(found, order="class_id")
        assert found["class_id"].tolist() == [1, 2]
        np.testing.assert_allclose(found["box"], [[12, 0, 20, 8], [20, 8, 28, 16]], atol=0.05)
    assert model.info.iou_threshold == pytest.approx(0.3)


@pytest.mark.parametrize("code", ["", "code_type: CORNER"])
def test_ssd_with_offsets_for_its_corners(code, device, tmp_path):
    """With a variance of 0.01, an offset of 5 moves the left side by 5% of the picture."""
    path = small_ssd(prior="min_size: 8 variance: 0.01").write(tmp_path)
    path.write_text(path.read_text().replace("code_type: CENTER_SIZE", code))
    for found in Engine(Model(path, **PLAIN_PIXELS), device, batch=2).detect(spotted(), spotted()):
        boxes = np.sort(found, order="class_id")["box"]
        np.testing.assert_allclose(boxes, [[9.6, 0, 16, 8], [17.6, 8, 24, 16]], atol=0.05)


def test_a_prototxt_as_windows_saves_it(tmp_path):
    path = small_ssd().write(tmp_path)
    text = "# Gerät\n" + path.read_text().replace('"', "'")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Model(path).info.class_count == 3
    path.write_text(text, encoding="utf-16")
    with pytest.raises(BesraError, match="Save the file as UTF-8"):
        Model(path)


def test_ssd_without_a_background(device, tmp_path):
    model = Model(small_ssd(ending="background_label_id: -1").write(tmp_path), **PLAIN_PIXELS)
    assert sorted(Engine(model, device).detect(spotted())[0]["class_id"]) == [0] * 6 + [1, 2]


@pytest.mark.parametrize(
    "names",
    [
        "red\nblue\n",
        "none\nred\nblue\n",
        'item { name: "none_of_the_above" label: 0 display_name: "background" }\n'
        'item { name: "b" label: 2 display_name: "blue" } item { name: "red" label: 1 }',
    ],
)
def test_names_with_or_without_the_background(names, tmp_path):
    model = Model(small_ssd().write(tmp_path), names=names)
    assert model.class_names() == ["background", "red", "blue"]


def test_pixels_are_not_guessed(tmp_path):
    with pytest.raises(BesraError, match="nothing says how it takes pixels.*mean=104,117,123"):
        Engine(Model(small_ssd().write(tmp_path))).detect(spotted())


def test_weights_are_found_or_asked_for(tmp_path):
    path = CASES["prelu"].write(tmp_path)
    weights = (tmp_path / "net.caffemodel").rename(tmp_path / "trained.caffemodel")
    assert Model(path).info.parameter_count == 6
    (tmp_path / "other.caffemodel").write_bytes(b"")
    with pytest.raises(BesraError, match="more than one caffemodel beside it"):
        Model(path)
    assert Model(path, weights_path=weights).info.parameter_count == 6
    assert Model(path, random_weights=1).info.parameter_count == 6
    with pytest.raises(BesraError, match="pass its deploy prototxt"):
        Model(weights)


CONVOLUTION = layer("Convolution", "convolution_param { num_output: 6 kernel_size: 3 }")


@pytest.mark.parametrize(
    "weights, message",
    [
        (caffemodel([("out", [W, B])])[:-9], "caffemodel: layer `out`: .*download complete"),
        (caffemodel([("other", [W, B])]), r"layer `out` \(Convolution\): is not in the caffemodel"),
        (caffemodel([("out", [W])]), "layer `out`.* has 1 blobs in the caffemodel; expected more"),
        (caffemodel([("out", [W, B, B])]), "layer `out`.* has 3 blobs .*expected 2"),
        (caffemodel([("out", [W.reshape(3, 12, 3, 3), B])]), "3x12x3x3 .*expected 6x6x3x3"),
        (caffemodel([("out", [W * np.nan, B])]), "layer `out`: its weights hold an infinity"),
        (b"<!DOCTYPE html><html>", "is an HTML page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_weights(weights, message, tmp_path):
    path = Case(INPUT + CONVOLUTION, [], None).write(tmp_path)
    path.with_suffix(".caffemodel").write_bytes(weights)
    with pytest.raises(BesraError, match=message):
        Model(path)


def test_a_kernel_that_lies_the_other_way_is_refused(tmp_path):
    upright = layer("Convolution", "convolution_param { num_output: 6 kernel_h: 3 kernel_w: 1 }")
    path = Case(INPUT + upright, [], None).write(tmp_path)
    path.with_suffix(".caffemodel").write_bytes(caffemodel([("out", [W[:, :, :1], B])]))
    with pytest.raises(BesraError, match="6x6x1x3 .*expected 6x6x3x1"):
        Model(path)


@pytest.mark.parametrize(
    "text, message",
    [
        (layer("ReLU")[:-4], "ends in line 3"),
        (layer("ReLU", bottoms="dta"), "layer `out`: has the bottom `dta`, which no layer"),
        (layer("Python") + layer("LSTM", "", "out", "b"), r"Python \(`out`\), LSTM \(`b`\)"),
        (layer("ReLU", "relu_param { threshold: 6 }"), "layer `out`.* attribute `threshold`"),
        (layer("ReLU", bottoms="data data"), "has 2 bottoms; expected 1"),
        (layer("ReLU", tops="a b"), "has 2 tops; expected 1"),
        (layer("ImageData", bottoms=""), "prototxt for training"),
        (layer("Input", "", "", "im_info") + layer("ReLU"), "second input, `im_info`"),
        ("state { phase: TRAIN }" + layer("ReLU"), "expected only the phase TEST"),
        (layer("Pooling", "pooling_param { kernel_size: 1.5 }"), "`kernel_size` has `1.5`"),
        (
            layer("Pooling", "pooling_param { kernel_size: 1 stride: 2 }"),
            "last window lies outside",
        ),
        (layer("BatchNorm", "batch_norm_param { use_global_stats: false }"), "from the batch"),
        (layer("ReLU") * 8193, "8193 layers, over the limit of 8192"),
    ],
    ids=lambda value: value[:40],
)
def test_wrong_prototxt(text, message, tmp_path):
    with pytest.raises(BesraError, match=message):
        Model(Case(INPUT + text, [], None).write(tmp_path))
