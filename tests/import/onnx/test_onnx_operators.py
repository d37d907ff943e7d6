"""Each operator that Besra lists, against NumPy."""

import re

import numpy as np
import pytest
from support.engine import Engine, Model
from support.library import BesraError
from support.onnx_cases import CASES, HEADS, MAP, SCALE, ZERO, assert_gives, attended, windows
from support.onnx_files import node, noise, save_graph
from support.places import besra


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.operator)
def test_operator(case, device, tmp_path):
    (tmp_path / "node.onnx").write_bytes(case.file())
    engine = Engine(Model(tmp_path / "node.onnx"), device, precision="PRECISION_FP32")
    assert_gives(case, engine.run(*case.inputs[:1]))


@pytest.mark.parametrize(
    "case",
    [one for one in CASES if one.inputs[:1] and one.inputs[0] is MAP],
    ids=lambda case: case.operator,
)
def test_an_operator_for_one_image_takes_a_batch_or_refuses(case, tmp_path):
    (tmp_path / "node.onnx").write_bytes(case.file())
    try:
        engine = Engine(Model(tmp_path / "node.onnx"), batch=2)
    except BesraError as error:
        assert "was exported for a batch of 1" in str(error)
        return
    assert_gives(case, [y[len(y) // 2 :] for y in engine.run(np.concatenate([-MAP, MAP]))])


def test_a_view_between_layers_takes_a_batch(tmp_path):
    nodes = [node("Conv", "x w", "map"), node("Flatten", "map", "row"), node("Relu", "row", "y")]
    model = Model(save_graph(tmp_path, nodes, {"x": MAP}, "y", {"w": noise(2, 4, 3, 3)}))
    found = Engine(model, batch=2).run(np.concatenate([-MAP, MAP]))[0]
    np.testing.assert_array_equal(found[1:], Engine(model).run(MAP)[0])


def test_a_computed_size_is_refused(tmp_path):
    nodes = [node("Upsample", "x scales - x", "y")]
    path = save_graph(tmp_path, nodes, {"x": noise(1, 1, 2, 2)}, "y", {"scales": np.ones(4, "f4")})
    with pytest.raises(BesraError, match="input 3 is computed"):
        Engine(Model(path))


def test_every_standard_operator_has_a_case():
    listed = re.findall(r"^\| (\w+) \|", besra("inspect", "--operators").stdout, re.M)[1:]
    standard = {name for name in listed if not re.search("_TRT|ModulatedDeform", name)}
    assert standard == {case.operator for case in CASES}


def test_attention_runs_as_one_kernel(tmp_path):
    inputs = dict(zip("qkv", HEADS))
    engine = Engine(Model(save_graph(tmp_path, [node("Attention", "q k v", "y")], inputs, "y")))
    assert any(layer.op.startswith(b"attention") for layer in engine.layers())
    np.testing.assert_allclose(engine.run(*HEADS)[0], attended(*HEADS), atol=1e-5)


@pytest.mark.parametrize("share", [0, 0.125])
def test_a_query_with_every_key_masked_gets_the_stated_share(tmp_path, device, share):
    x, mask = noise(1, 8, 16), np.zeros((1, 8, 8), "f4")
    mask[0, 0] = -np.inf
    nodes = [
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("IsNaN", "weights", "lost"),
        node("Where", "lost share weights", "guarded"),
        node("MatMul", "guarded x", "y"),
    ]
    path = save_graph(tmp_path, nodes, {"x": x}, "y", {"mask": mask, "share": np.float32(share)})
    found = Engine(Model(path), device, precision="PRECISION_FP32").run(x)[0]
    np.testing.assert_allclose(found[0, 0], share * x[0].sum(0), atol=1e-5)


def test_attention_with_a_cache_is_refused(tmp_path):
    nodes = [node("Attention", "q k v - k v", "y")]
    with pytest.raises(BesraError, match="has a cache of keys"):
        Engine(Model(save_graph(tmp_path, nodes, dict(zip("qkv", HEADS)), "y")))


def test_moved_quantised_tensors_are_not_rounded(tmp_path):
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node("MaxPool", "q", "pooled", kernel_shape=[2, 2]),
        node("DequantizeLinear", "pooled scale zero", "y"),
    ]
    path = save_graph(tmp_path, nodes, {"x": MAP}, "y", {"scale": SCALE, "zero": ZERO})
    np.testing.assert_array_equal(Engine(Model(path)).run(MAP)[0], windows(MAP, 2).max((4, 5)))
