"""Files from ONNX Runtime's quantiser: what is fused, what is clamped, and INT8 by their scales."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from exported_networks import exported_network
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.engine import Engine, Model
from support.graphs import node, noise, save_graph
from support.models import relative_error


class Samples(quantization.CalibrationDataReader):
    def __init__(self, name, x):
        self.feeds = iter([{name: x}])

    def get_next(self):
        return next(self.feeds, None)


def quantised(path, name, x, **options):
    quantization.quantize_static(
        path, path.with_name("quantised.onnx"), Samples(name, x), **options
    )
    return path.with_name("quantised.onnx")


def as_onnx_runtime(path, x):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, settings)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def ops_of(engine):
    return [one.op.decode() for one in engine.layers()]


def write_layers(folder, x, zero, shapes, per_filter=True):
    """Each shape is that of a layer's weights."""
    nodes, constants, name = [], {"zero": zero}, "x"
    for i, shape in enumerate(shapes):
        weights = noise(*shape, seed=i) / np.sqrt(np.prod(shape[1:]), dtype="f4")
        scales = np.abs(weights).max((1, 2, 3) if per_filter else None) / np.float32(127)
        whole = np.rint(weights / np.reshape(scales, (-1, 1, 1, 1))).astype("i1")
        constants |= {f"step{i}": np.float32(0.0213 + i / 100), f"whole{i}": whole}
        constants[f"scales{i}"] = scales
        window = {"pads": [shape[2] // 2] * 4, "group": x.shape[1] if shape[1] == 1 else 1}
        nodes += [
            node("QuantizeLinear", f"{name} step{i} zero", f"q{i}"),
            node("DequantizeLinear", f"q{i} step{i} zero", f"d{i}"),
            node("DequantizeLinear", f"whole{i} scales{i}", f"w{i}", axis=0),
            node("Conv", f"d{i} w{i}", f"c{i}", **window),
            node("LeakyRelu", f"c{i}", name := f"y{i}", alpha=0.1),
        ]
    return save_graph(folder, nodes, {"x": x}, name, constants)


@pytest.mark.parametrize("per_filter", [True, False])
@pytest.mark.parametrize("zero", [np.int8(0), np.int8(-77), np.uint8(100)])
def test_stated_scales_are_used(tmp_path, device, zero, per_filter):
    x = noise(1, 32, 12, 10).astype("f2").astype("f4")
    shapes = [(32, 32, 3, 3), (32, 1, 3, 3), (32, 32, 3, 3)]
    path = write_layers(tmp_path, x, zero, shapes, per_filter)
    engine = Engine(Model(path), device, precision="PRECISION_INT8")
    error = relative_error(engine.run(x)[0], as_onnx_runtime(path, x))
    # A GPU finds layers this small quicker in FP16, where nothing is rounded to the levels. Three
    # roundings to steps of 0.02 to 0.04, and what saturates, are about 5% of these maps.
    if device == "cpu":
        assert [op[:9] for op in ops_of(engine)] == ["conv int8"] * 3
    assert error < (5e-3 if device == "cpu" else 0.08)


def test_a_depthwise_layer_of_one_tap(tmp_path):
    x = noise(1, 32, 12, 10)
    path = write_layers(tmp_path, x, np.int8(0), [(32, 32, 3, 3), *[(32, 1, 1, 1)] * 4])
    engine = Engine(Model(path), precision="PRECISION_INT8")
    assert relative_error(engine.run(x)[0], as_onnx_runtime(path, x)) < 5e-3


def test_thin_layers_stay_in_fp32(tmp_path):
    x = noise(1, 8, 12, 10)
    path = write_layers(tmp_path, x, np.int8(0), [(8, 8, 1, 1), (8, 1, 3, 3)])
    assert Engine(Model(path), precision="PRECISION_INT8").info.int8_flops == 0


@pytest.mark.parametrize("precision", ["PRECISION_FP32", "PRECISION_INT8"])
@pytest.mark.parametrize("bounds", [(0, 6), (-1, 1), (0, 1e9), (-1, 1e9), (-1e9, 0.7)])
def test_an_activation_that_the_quantiser_deletes_is_kept(tmp_path, device, bounds, precision):
    """After a sum, where the clamp is not free, and before another."""
    x = 3 * noise(1, 32, 12, 10)
    constants = {f"w{i}": noise(32, 32, 3, 3, seed=i) / 17 for i in range(2)}
    constants |= {"least": np.float32(bounds[0]), "most": np.float32(bounds[1])}
    nodes = [
        node("Conv", "x w0", "a", pads=[1] * 4),
        node("Add", "a x", "sum"),
        node("Clip", "sum least most", "clipped"),
        node("Conv", "clipped w1", "b", pads=[1] * 4),
        node("Add", "b clipped", "y"),
    ]
    original = save_graph(tmp_path, nodes, {"x": x}, "y", constants)
    path = quantised(original, "x", x)
    assert b"Clip" not in path.read_bytes()
    found = Engine(Model(path), device, precision=precision).run(x)[0]
    assert relative_error(found, as_onnx_runtime(original, x)) < 0.06


ENDINGS = {
    "a depth head after a swish": [
        node("Sigmoid", "a", "gate"),
        node("Mul", "a gate", "swish"),
        node("Conv", "swish single", "last"),
        node("Relu", "last", "rectified"),
    ],
    "an embedding after a gated sum": [
        node("Conv", "a square", "b"),
        node("GlobalAveragePool", "b", "means"),
        node("Sigmoid", "means", "gate"),
        node("Mul", "b gate", "gated"),
        node("Add", "gated a", "last"),
        node("Relu", "last", "map"),
        node("GlobalAveragePool", "map", "rectified"),
    ],
    "a ReLU after a swish": [
        node("Sigmoid", "a", "gate"),
        node("Mul", "a gate", "last"),
        node("Relu", "last", "rectified"),
    ],
    "a clip after a leaky ReLU": [
        node("LeakyRelu", "a", "last", alpha=0.3),
        node("Clip", "last minus_half large", "rectified"),
    ],
    "a clip after a concat": [
        node("Conv", "a square", "b"),
        node("Concat", "a b", "last", axis=1),
        node("Clip", "last minus_half large", "rectified"),
    ],
    "a clip after a product": [
        node("Conv", "a square", "b"),
        node("Mul", "a b", "last"),
        node("Clip", "last minus_half large", "rectified"),
    ],
    "a probability less a number": [
        node("Sigmoid", "a", "gate"),
        node("Add", "gate minus_half", "last"),
        node("Relu", "last", "rectified"),
    ],
    "a ceiling after a swish": [
        node("Sigmoid", "a", "gate"),
        node("Mul", "a gate", "last"),
        node("Clip", "last small ceiling", "rectified"),
    ],
    "a ceiling after a number is added": [
        node("LeakyRelu", "a", "leaky", alpha=0.3),
        node("Add", "leaky minus_half", "last"),
        node("Clip", "last small ceiling", "rectified"),
    ],
    "a ReLU before a swish": [
        node("Relu", "a", "last"),
        node("Sigmoid", "last", "gate"),
        node("Mul", "last gate", "rectified"),
    ],
}
# No range gives these away. Only the quantiser's value_info does.
HIDDEN_ENDINGS = {
    "a ceiling before a swish": [
        node("Clip", "a small ceiling", "last"),
        node("Sigmoid", "last", "gate"),
        node("Mul", "last gate", "rectified"),
    ],
    "a ceiling within attention": [
        node("Transpose", "a", "keys", perm=[0, 1, 3, 2]),
        node("MatMul", "a keys", "scores"),
        node("Clip", "scores small ceiling", "last"),
        node("Softmax", "last", "weights", axis=-1),
        node("MatMul", "weights a", "rectified"),
    ],
    "a ceiling within a decode": [
        node("Sigmoid", "a", "offsets"),
        node("Add", "offsets grid", "last"),
        node("Clip", "last small ceiling", "rectified"),
    ],
}
QOPERATOR = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}


def prune_value_info(path):
    """As a graph editor does, after which nothing seems to have been deleted."""
    model = onnx.load(path)
    computed = {name for one in model.graph.node for name in one.output}
    kept = [one for one in model.graph.value_info if one.name in computed]
    del model.graph.value_info[:]
    model.graph.value_info.extend(kept)
    onnx.save(model, path)


def infer_shapes_anew(path):
    """As a simplifier does, which loses the record of what was deleted."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


@pytest.mark.parametrize(
    ("ending", "form"),
    [
        *itertools.product(ENDINGS, ["QDQ", "simplified"]),
        ("an embedding after a gated sum", "pruned"),
        ("a ReLU after a swish", "pruned"),
        ("a probability less a number", "pruned"),
        *itertools.product(HIDDEN_ENDINGS, ["QDQ", "QOperator"]),
    ],
)
def test_a_deleted_activation_after_the_last_layer_is_kept(tmp_path, device, ending, form):
    x = noise(1, 3, 8, 8)
    constants = {
        "first": noise(16, 3, 1, 1),
        "single": noise(1, 16, 1, 1) / 4,
        "square": noise(16, 16, 1, 1) / 4,
        "grid": np.arange(8, dtype="f4") / 4,
        "minus_half": np.float32(-0.5),
        "ceiling": np.float32(1.37),
        "small": np.float32(-1e9),
        "large": np.float32(1e9),
    }
    layers = (ENDINGS | HIDDEN_ENDINGS)[ending]
    nodes = [node("Conv", "x first", "a"), *layers, node("Flatten", "rectified", "y")]
    original = save_graph(tmp_path, nodes, {"x": x}, "y", constants)
    path = quantised(original, "x", x, **(QOPERATOR if form == "QOperator" else {}))
    if form == "simplified":
        infer_shapes_anew(path)
    if form == "pruned":
        prune_value_info(path)
    assert not {"Relu", "Clip"} & {one.op_type for one in onnx.load(path).graph.node}
    found = Engine(Model(path), device, precision="PRECISION_FP32").run(x)[0]
    assert relative_error(found, as_onnx_runtime(original, x)) < 0.05


def test_a_deleted_clip_of_the_picture_is_kept(tmp_path, device):
    x = np.random.default_rng(0).random((1, 3, 8, 8), "f4")
    constants = {"gain": np.float32(1.5), "zero": np.float32(0), "one": np.float32(1)}
    nodes = [
        node("Mul", "x gain", "bright"),
        node("Clip", "bright zero one", "clipped"),
        node("Conv", "clipped w", "y"),
    ]
    original = save_graph(tmp_path, nodes, {"x": x}, "y", constants | {"w": noise(16, 3, 1, 1)})
    found = Engine(Model(quantised(original, "x", x)), device, precision="PRECISION_FP32").run(x)[0]
    assert relative_error(found, as_onnx_runtime(original, x)) < 0.02


@pytest.mark.parametrize("precision", ["PRECISION_FP32", "PRECISION_INT8"])
def test_a_deleted_relu_that_never_fired_is_kept(tmp_path, device, precision):
    x = noise(1, 16, 8, 8)
    constants = {"w": noise(16, 16, 1, 1) / 200, "b": np.full(16, np.float32(-0.3))}
    nodes = [node("Conv", "x w b", "c"), node("Relu", "c", "dead"), node("Add", "dead x", "y")]
    path = quantised(save_graph(tmp_path, nodes, {"x": x}, "y", constants), "x", x)
    assert relative_error(Engine(Model(path), device, precision=precision).run(x)[0], x) < 0.02


@pytest.mark.parametrize(
    "chances, least, reader", [("zv", -0.3, "Tanh"), ("z", -0.3, "Conv"), ("z", -0.5, "Tanh")]
)
def test_chance_ranges_from_zero_hide_no_deleted_clip(tmp_path, device, chances, least, reader):
    x = noise(1, 16, 8, 8)
    constants = {"w": noise(16, 16, 1, 1) / 4, "lift": np.full(16, np.float32(7.7))}
    constants |= {"least": np.float32(least), "most": np.float32(60)}
    constants |= {name: 1 + noise(16) / 8 for name in ("gain", "bias", "mean", "variance")}
    nodes = [
        node("Conv", "x w", "c"),
        node("BatchNormalization", "c gain bias mean variance", "normal"),
        node("Clip", "normal least most", "clipped"),
        node(reader, "clipped w" if reader == "Conv" else "clipped", "read"),
        node("Conv", "read w", "y"),
        *(node("Conv", "x w lift", name) for name in chances),
    ]
    original = save_graph(tmp_path, nodes, {"x": x}, " ".join("y" + chances), constants)
    path = quantised(original, "x", x)
    assert "Clip" not in {one.op_type for one in onnx.load(path).graph.node}
    found = Engine(Model(path), device, precision="PRECISION_FP32").run(x)[0]
    assert relative_error(found, as_onnx_runtime(original, x)) < 0.03


def test_an_input_saturates_whether_or_not_its_layer_is_in_int8(tmp_path, device):
    x = 9 * noise(1, 16, 8, 8)
    path = write_layers(tmp_path, x, np.int8(0), [(16, 16, 1, 1)])
    found = Engine(Model(path), device, precision="PRECISION_INT8").run(x)[0]
    assert relative_error(found, as_onnx_runtime(path, x)) < 0.02


@pytest.fixture(scope="module")
def yolo11n(tmp_path_factory):
    torch.manual_seed(0)
    x, path = torch.rand(1, 3, 96, 96), tmp_path_factory.mktemp("qdq") / "yolo11n.onnx"
    exported_network("yolo11n", x)[1](path, 1)
    # With more contrast than it was seeded on, its ranges go below 0, as in a trained network.
    return path, x.round().numpy()


FORMS = {
    "QDQ": {},
    "QOperator": QOPERATOR,
    "percentile": {"calibrate_method": quantization.CalibrationMethod.Percentile},
    "simplified": {},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_quantised_detector_has_the_steps_of_its_original(yolo11n, device, form):
    original, x = yolo11n
    path = quantised(original, "images", x, **FORMS[form])
    if form == "simplified":
        infer_shapes_anew(path)
    model = Model(path)

    def steps(model):
        return sorted(op.split()[0] for op in ops_of(Engine(model, device)))

    assert steps(model) == steps(Model(original))
    if device == "cpu":
        engine = Engine(model, precision="PRECISION_INT8")
        assert all("int8" in op for op in ops_of(engine) if op.startswith("conv"))
        assert ops_of(engine).count("quantise") <= 3
