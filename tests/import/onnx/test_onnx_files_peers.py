"""The forms that ONNX files come in, and those that must be refused."""

import resource

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from support.engine import Engine, Model
from support.graphs import graph_model, node, noise, save_graph
from support.library import BesraError
from support.models import relative_error
from support.places import besra

IMAGE, WEIGHTS = {"x": noise(1, 3, 16, 24)}, {"w": noise(8, 3, 3, 3) / 3}
CONV = node("Conv", "x w", "c")


def like_onnx_runtime(path, device, tolerance=1e-4):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (wanted,) = onnxruntime.InferenceSession(path, options).run(None, IMAGE)
    engine = Engine(Model(path), device, precision="PRECISION_FP32")
    assert relative_error(engine.run(IMAGE["x"])[0], wanted) < tolerance
    return engine


@pytest.mark.parametrize("opset", [9, 10, 11, 13, 18, 21])
def test_attributes_that_became_inputs(device, tmp_path, opset):
    def either(operator, source, result, since, **values):
        if opset < since:
            return node(operator, source, result, **values)
        constants.update(
            {
                result + key: np.float32(v) if key in ("min", "max") else np.int64(v)
                for key, v in values.items()
            }
        )
        return node(operator, " ".join([source, *(result + key for key in values)]), result)

    constants = {**WEIGHTS, "scales": np.float32([1, 1, 2, 2])}
    resize = helper.make_node("Resize", ["p", *[""] * (opset > 10), "scales"], ["r"])
    if opset in (11, 12):
        resize.input[1], constants["roi"] = "roi", np.float32([])
    nodes = [
        CONV,
        either("Clip", "c", "k", 11, min=0.0, max=2.0),
        either("Slice", "k", "s", 10, starts=[2], ends=[6], axes=[1]),
        either("Pad", "s", "p", 11, pads=[0, 0, 1, 0, 0, 0, 0, 2]),
        resize if opset > 9 else node("Upsample", "p scales", "r"),
        node("Softmax", "r", "m", axis=1),
        either("ReduceMax", "m", "top", 18, axes=[2]),
        either("Squeeze", "top", "y", 13, axes=[2]),
    ]
    like_onnx_runtime(save_graph(tmp_path, nodes, IMAGE, "y", constants, opset), device)


SPELLED_OUT = {
    "swish": [node("Sigmoid", "c", "s"), node("Mul", "c s", "y")],
    "mish": [node("Softplus", "c", "s"), node("Tanh", "s", "t"), node("Mul", "t c", "y")],
    "hard swish": [node("HardSigmoid", "c", "s", alpha=1 / 6), node("Mul", "c s", "y")],
    "hard swish by clipping": [
        node("Add", "c three", "a"),
        node("Clip", "a zero six", "k"),
        node("Mul", "c k", "m"),
        node("Div", "m six", "y"),
    ],
}


@pytest.mark.parametrize("name", SPELLED_OUT)
def test_spelled_out_activations_join_their_convolution(device, tmp_path, name):
    constants = {**WEIGHTS, "zero": np.float32(0), "three": np.float32(3), "six": np.float32(6)}
    path = save_graph(tmp_path, [CONV, *SPELLED_OUT[name]], IMAGE, "y", constants)
    layers = like_onnx_runtime(path, device).layers()
    assert [one.op[:4] for one in layers if not one.op.startswith(b"copy")] == [b"conv"]


def test_quantise_and_dequantise_nodes(device, tmp_path):
    constants = {
        "q": (WEIGHTS["w"] * 60).astype("i1"),
        "steps": np.linspace(0.01, 0.02, 8, dtype="f4"),
        "step": np.float32(0.01),
        "zero": np.uint8(100),
    }
    nodes = [
        node("QuantizeLinear", "x step zero", "bytes"),
        node("DequantizeLinear", "bytes step zero", "real"),
        node("DequantizeLinear", "q steps", "w", axis=0),
        node("Conv", "real w", "y"),
    ]
    # The activations keep their range, but are not rounded.
    like_onnx_runtime(save_graph(tmp_path, nodes, IMAGE, "y", constants), device, 5e-3)


def with_external_data(folder):
    path = folder / "model.onnx"
    model = graph_model([CONV], IMAGE, "c", WEIGHTS)
    onnx.save(model, path, save_as_external_data=True, location="data.bin", size_threshold=0)
    return path


def test_external_data(tmp_path):
    path, data = with_external_data(tmp_path), tmp_path / "data.bin"
    like_onnx_runtime(path, "cpu")
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(BesraError, match=r"data\.bin.*863"):
        Model(path)
    data.unlink()
    with pytest.raises(BesraError, match=r"data\.bin"):
        Model(path)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_external_data_stays_in_the_models_folder(tmp_path, is_absolute):
    model = onnx.load(with_external_data(tmp_path), load_external_data=False)
    location = f"{tmp_path}/data.bin" if is_absolute else "../data.bin"
    model.graph.initializer[0].external_data[0].value = location
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(BesraError, match="expected a file beside the model"):
        Model(tmp_path / "inner/model.onnx")


def test_unsupported_operators_are_all_listed(tmp_path):
    nodes = [
        CONV,
        node("LSTM", "c", "a"),
        node("Det", "a", "b"),
        node("Mine", "b", "y", domain="my"),
    ]
    with pytest.raises(BesraError) as refusal:
        Model(save_graph(tmp_path, nodes, IMAGE, "y", WEIGHTS))
    assert all(name in str(refusal.value) for name in ("LSTM", "Det", "Mine"))


def nested(depth):
    inner = helper.make_graph([], "g", [], [])
    for _ in range(depth):
        inner = helper.make_graph([node("If", "x", "c", then_branch=inner)], "g", [], [])
    return graph_model(inner.node, IMAGE, "c")


def huge_claim():
    model = graph_model([CONV], IMAGE, "c", WEIGHTS)
    model.graph.initializer[0].dims[0] = 1 << 26
    return model


def huge_constant():
    nodes = [node("ConstantOfShape", "shape", "zeros"), node("Add", "zeros zeros", "c")]
    return graph_model(nodes, IMAGE, "c", {"shape": np.int64([1 << 15, 1 << 14])})


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: nested(20), "graphs inside each other"),
        (lambda: graph_model([onnx.NodeProto()] * 300000, IMAGE, "c"), "262144"),
        (lambda: graph_model([], {"x": noise(*[1] * 9)}, "x"), "axes"),
        (huge_claim, "`w`"),
        (huge_constant, "memory"),
    ],
)
def test_limits_under_a_memory_cap(tmp_path, make, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))

    (tmp_path / "m.onnx").write_bytes(make().SerializeToString())
    done = besra("inspect", "-m", tmp_path / "m.onnx", expect=1, preexec_fn=cap)
    assert message in done.stderr and "out of memory" not in done.stderr


def test_every_cut_of_a_file_is_refused(tmp_path):
    whole = graph_model([CONV], IMAGE, "c", WEIGHTS).SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        with pytest.raises(BesraError, match=r"m\.onnx"):
            Model(tmp_path / "m.onnx")


def test_nodes_out_of_order(tmp_path):
    nodes = [node("Add", "r c", "y"), node("Relu", "c", "r"), CONV]
    like_onnx_runtime(save_graph(tmp_path, nodes, IMAGE, "y", WEIGHTS), "cpu")
    nodes[1] = node("Relu", "y", "r")
    with pytest.raises(BesraError, match="no earlier node gives"):
        Model(save_graph(tmp_path, nodes, IMAGE, "y", WEIGHTS))
