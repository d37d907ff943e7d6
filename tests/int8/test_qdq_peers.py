"""ONNX files with QuantizeLinear and DequantizeLinear nodes, in INT8 by their own scales."""

import numpy as np
import onnxruntime
import pytest
from support.engine import Engine, Model
from support.graphs import node, noise, save_graph
from support.models import relative_error


def write_two_layers(folder, x, zero):
    nodes, constants, name = [], {"zero": zero}, "x"
    for i, step in enumerate((0.0313, 0.0517)):
        weights = noise(32, 32, 3, 3, seed=i) / 17
        scales = np.abs(weights).max((1, 2, 3)) / 127
        whole = np.rint(weights / scales[:, None, None, None]).astype("i1")
        constants |= {f"step{i}": np.float32(step), f"whole{i}": whole, f"scales{i}": scales}
        nodes += [
            node("QuantizeLinear", f"{name} step{i} zero", f"q{i}"),
            node("DequantizeLinear", f"q{i} step{i} zero", f"d{i}"),
            node("DequantizeLinear", f"whole{i} scales{i}", f"w{i}", axis=0),
            node("Conv", f"d{i} w{i}", f"c{i}", pads=[1] * 4),
            node("LeakyRelu", f"c{i}", name := f"y{i}", alpha=0.1),
        ]
    return save_graph(folder, nodes, {"x": x}, name, constants)


def as_onnx_runtime(path, x):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, settings).run(None, {"x": x})[0]


@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(100)])
def test_stated_scales_are_used(tmp_path, device, zero):
    x = noise(1, 32, 12, 10).astype("f2").astype("f4")
    path = write_two_layers(tmp_path, x, zero)
    engine = Engine(Model(path), device, precision="PRECISION_INT8")
    assert engine.info.int8_flops == engine.info.flops
    error = relative_error(engine.run(x)[0], as_onnx_runtime(path, x))
    if zero == 0:
        assert [one.op.split()[0] for one in engine.layers()] == [b"quantise", b"conv", b"conv"]
    assert error < (0.05 if zero else 1e-5 if device == "cpu" else 0.01)
