"""Where a model's preprocessing comes from, and the refusal when nothing says."""

import json
import re
from types import SimpleNamespace

import besra as besra_package
import numpy as np
import pytest
from support.detr import write_detr
from support.engine import Engine, Model
from support.library import BesraError, call, constant
from support.onnx_detectors import PADDLE_CONFIG, yolov8
from support.onnx_files import model as onnx_model
from support.onnx_files import node
from support.places import besra

F = np.float32
IMAGENET = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
UNIT, BYTES = ([0] * 3, [255] * 3), ([0] * 3, [1] * 3)


def load(path, content, **options):
    path.write_bytes(content)
    return Model(path, **options)


def assert_takes(model, resize, channels, normalising, source, pad=None):
    info = model.info
    assert info.preprocessing_source.decode().endswith(source)
    assert info.resize == constant("RESIZE_" + resize)
    assert info.channel_order == constant("CHANNELS_" + channels)
    np.testing.assert_allclose([list(info.mean), list(info.std)], normalising, 1e-5)
    assert pad in (None, info.pad_value)


def test_ultralytics_metadata(tmp_path):
    model = load(
        tmp_path / "m.onnx", yolov8(metadata={"stride": "32", "names": "['a', 'b', 'c', 'd']"})
    )
    assert_takes(model, "LETTERBOX", "RGB", UNIT, "its metadata", 114)


@pytest.mark.parametrize(
    "steps, channels, normalising",
    [
        ([("Div", 255)], "RGB", BYTES),
        ([("Mul", 1 / 127.5), ("Sub", 1)], "RGB", BYTES),
        ([("Sub", IMAGENET[0][::-1]), ("Div", IMAGENET[1][::-1])], "BGR", BYTES),
        ([("Div", 255), ("Sub", [0.406, 0.456, 0.485])], "BGR", BYTES),
        ([("Sub", [0.485, 0.456, 0.406]), ("Div", [0.229, 0.224, 0.225])], "RGB", UNIT),
        ([("Mul", 255), ("Sub", [104, 117, 123])], "BGR", UNIT),
    ],
)
def test_first_nodes(steps, channels, normalising, tmp_path):
    names = ["images", *(f"s{i}" for i in range(len(steps) - 1)), "x"]
    nodes = [node(op, f"{names[i]} c{i}", names[i + 1]) for i, (op, _) in enumerate(steps)]
    constants = {f"c{i}": F(terms).reshape(-1, 1, 1) for i, (_, terms) in enumerate(steps)}
    model = load(tmp_path / "m.onnx", yolov8(nodes, constants))
    assert_takes(model, "LETTERBOX", channels, normalising, "its first nodes")


def test_rf_detrs_metadata(tmp_path):
    stated = {"schema_version": 1, "means": [0.5] * 3, "stds": [0.25] * 3, "num_select": 9}
    stated["class_id_to_name"] = {"1": "cat", "3": "dog"}
    model = load(tmp_path / "m.onnx", yolov8(metadata={"rfdetr_inference": json.dumps(stated)}))
    assert_takes(model, "STRETCH", "RGB", ([127.5] * 3, [63.75] * 3), "its metadata")
    names = [call("model_class_name", model.handle, i) for i in range(4)]
    assert names == [None, b"cat", None, b"dog"]
    with pytest.raises(BesraError, match="`rfdetr_inference`: expected a schema_version of 1"):
        load(tmp_path / "m.onnx", yolov8(metadata={"rfdetr_inference": '{"schema_version": 2}'}))


def test_a_learnt_scale_says_nothing(tmp_path):
    content = yolov8([node("Mul", "images c", "x")], {"c": F(1 / 70)})
    assert_takes(load(tmp_path / "m.onnx", content), "LETTERBOX", "RGB", UNIT, "its family")


@pytest.fixture
def paddle(tmp_path):
    def with_config(text, **options):
        (tmp_path / "infer_cfg.yml").write_text(text)
        return load(tmp_path / "m.onnx", yolov8(picture="image"), **options)

    return with_config


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_paddles_config(paddle, newline):
    model = paddle(PADDLE_CONFIG.replace("\n", newline))
    assert_takes(model, "STRETCH", "RGB", ([127.5, 102, 51], [25.5, 51, 102]), "infer_cfg.yml")
    assert model.class_names() == ["traffic light", "7", "no entry", "狗"]


@pytest.mark.parametrize(
    "steps, expected",
    [
        ("- {type: NormalizeImage, norm_type: none, mean: [9, 9, 9]}", ("STRETCH", UNIT)),
        ("- {type: NormalizeImage, is_scale: false, mean: 0, std: 1}", ("STRETCH", BYTES)),
        ("- type: Permute", ("STRETCH", BYTES)),
        (
            "- {type: Pad, size: [32, 32], fill_value: [114.0, 114, 114]}",
            ("LETTERBOX_TOP_LEFT", BYTES),
        ),
    ],
)
def test_paddles_steps(paddle, steps, expected):
    resize = f"- {{type: Resize, target_size: 32, keep_ratio: {'Pad' in steps}}}"
    model = paddle(f"Preprocess:\n{resize}\n{steps}\n")
    assert_takes(model, expected[0], "RGB", expected[1], "yml", 114 if "Pad" in steps else None)


def test_a_step_that_cannot_be_followed_is_refused_until_options_say(paddle):
    text = "Preprocess:\n- type: WarpAffine\n"
    model = paddle(text)
    assert b"cannot follow its step `WarpAffine`" in model.info.warnings
    with pytest.raises(BesraError, match="nothing says how it takes pixels"):
        Engine(model).detect(np.zeros((8, 8, 3), "u1"))
    given = {"resize": "RESIZE_STRETCH", "channel_order": "CHANNELS_BGR"}
    model = paddle(text, **given, mean=F(BYTES[0]), std=F(BYTES[1]))
    assert_takes(model, "STRETCH", "BGR", BYTES, "the options")


@pytest.mark.parametrize(
    "text, message",
    [
        ("a: 1\n  b: 2", "line 2 .* less indentation"),
        ("a: [1, 2", "closing bracket"),
        ("a: 'b", "closing quote"),
        ("a: *b", "an anchor before its alias"),
        ("a: " + "[" * 99, "at most 32 levels"),
        ("a:\n" + "- " * 99 + "b", "at most 32 levels"),
        ("<html>", "line 1 .* `key: value`"),
    ],
)
def test_bad_yaml(paddle, text, message):
    with pytest.raises(BesraError, match="MALFORMED: .*infer_cfg.yml: .*" + message):
        paddle(text)


RESIZE = {"type": "Resize", "keep_ratio": True, "size": [32, 32]}
NORMALIZE = {"type": "Normalize", "mean": IMAGENET[0], "std": IMAGENET[1], "to_rgb": False}
PAD = {"type": "Pad", "size": [32, 32], "pad_val": {"img": [114] * 3}}
DIVISOR = {"type": "Pad", "size_divisor": 32}


@pytest.mark.parametrize(
    "steps, resize, channels, normalising, pad",
    [
        ([RESIZE, PAD, NORMALIZE, DIVISOR], "LETTERBOX_TOP_LEFT", "BGR", IMAGENET, 114),
        (
            [RESIZE, NORMALIZE | {"to_rgb": True}, DIVISOR],
            "LETTERBOX_TOP_LEFT",
            "RGB",
            IMAGENET,
            -1,
        ),
        ([RESIZE | {"keep_ratio": False}], "STRETCH", "BGR", BYTES, None),
        ([{"type": "LetterResize", "pad_val": {"img": 9}}], "LETTERBOX", "BGR", BYTES, 9),
    ],
)
def test_mmdeploys_pipeline(steps, resize, channels, normalising, pad, tmp_path):
    steps = [{"type": "LoadImageFromFile"}, *steps, {"type": "Collect", "keys": ["img"]}]
    tasks = [{"module": "Transform", "transforms": steps}, {"module": "Net"}]
    (tmp_path / "pipeline.json").write_text(json.dumps({"pipeline": {"tasks": tasks}}))
    model = load(tmp_path / "end2end.onnx", yolov8())
    assert_takes(model, resize, channels, normalising, "pipeline.json", pad)


def open_sized(folder, steps):
    """Its depth is how far a pixel lies above the mean of the network's whole input."""
    tasks = [{"module": "Transform", "transforms": steps}]
    (folder / "pipeline.json").write_text(json.dumps({"pipeline": {"tasks": tasks}}))
    nodes = [
        node("GlobalAveragePool", "input", "mean"),
        node("Sub", "input mean", "centred"),
        node("Conv", "centred third", "map"),
    ]
    picture = SimpleNamespace(shape=(1, 3, "height", "width"), dtype=np.dtype("f4"))
    content = onnx_model(
        nodes, {"input": picture}, "map", {"third": np.full((1, 3, 1, 1), F(1 / 3))}
    )
    return load(folder / "end2end.onnx", content, task="depth")


@pytest.mark.parametrize(
    "version, task, size",
    [
        ("1.3.1", "Detector", [96, 64]),
        ("0.14.0", "Detector", [64, 96]),
        ("1.3.1", "Segmentor", [64, 96]),
    ],
)
def test_the_order_of_mmdeploys_sides_follows_its_version(tmp_path, version, task, size):
    steps = [RESIZE | {"keep_ratio": False, "size": size}]
    assert b"the version in deploy.json" in open_sized(tmp_path, steps).info.warnings
    (tmp_path / "deploy.json").write_text(json.dumps({"version": version, "task": task}))
    info = open_sized(tmp_path, steps).info
    assert (info.width, info.height) == (96, 64)


def test_a_picture_that_keeps_its_ratio_is_padded_to_the_divisor(tmp_path):
    model = open_sized(tmp_path, [RESIZE | {"size": [330, 320]}, DIVISOR])
    assert (model.info.width, model.info.height) == (352, 256)  # For 640x480.
    white = np.full((108, 192, 3), 255, "u1")
    depth = besra_package.Detector(tmp_path / "end2end.onnx", task="depth", device="cpu")(
        white
    ).depth
    assert depth[50, 90] == pytest.approx(255 * (1 - 330 * 186 / (352 * 192)), abs=0.01)


def test_another_models_configs_are_not_taken(tmp_path):
    (tmp_path / "infer_cfg.yml").write_text(PADDLE_CONFIG)
    (tmp_path / "pipeline.json").write_text("not even JSON")
    assert_takes(load(tmp_path / "m.onnx", yolov8()), "LETTERBOX", "RGB", UNIT, "its family")


def test_settings_outrank_a_config(paddle, tmp_path):
    (tmp_path / "m.besra").write_text("version = 1\nmean = 1, 2, 3\nchannels = bgr")
    assert_takes(paddle(PADDLE_CONFIG), "STRETCH", "BGR", ([1, 2, 3], [25.5, 51, 102]), "m.besra")


@pytest.mark.parametrize(
    "flags, advice",
    [
        (
            "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
            "--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375",
        ),
        ("--mean 0.5,0.5,0.5 --std 1,1,1", "--mean 127.5,127.5,127.5 --std 255,255,255"),
        ("--std 0.0078125,0.0078125,0.0078125", "--std 128,128,128"),
    ],
)
def test_other_units_are_refused_with_the_right_numbers(spotter, flags, advice):
    refusal = besra("inspect", "-m", spotter, *flags.split(), expect=2).stderr
    assert re.search("give (.*)", refusal)[1] == advice
    besra("inspect", "-m", spotter, *advice.split())


def test_yolos_sizes_are_multiples_of_its_patch(tmp_path):
    size = {"shortest_edge": 512, "longest_edge": 1333}
    detr = Model(write_detr(tmp_path, processor={"size": size})).info
    yolos = {"size": size, "image_processor_type": "YolosImageProcessor"}
    yolos = Model(write_detr(tmp_path, processor=yolos)).info
    assert (detr.width, detr.height, yolos.width, yolos.height) == (682, 512, 672, 512)
