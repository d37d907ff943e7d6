"""A slice is only a view, so each kernel meets its strides, which may be negative."""

import numpy as np
import pytest
from support.engine import Engine, Model
from support.models import relative_error
from support.onnx_files import node, noise, save_graph

CONSTANTS = {
    "dense": noise(16, 16, 3, 3) / 12,
    "depthwise": noise(16, 1, 3, 3) / 3,
    "linear": noise(16, 16) / 4,
    "gain": noise(16),
    "places": noise(2, 4, 4, 2) / 2,
    "scales": np.float32([1, 1, 2, 2]),
    "three": np.int64([3]),
}
OF_MAPS = [
    node("Conv", "v dense", "convolved", pads=[1] * 4),
    node("Conv", "v depthwise", "filtered", pads=[1] * 4, group=16),
    node("Add", "filtered v", "residual"),
    node("MaxPool", "v", "pooled", kernel_shape=[2, 2]),
    node("Resize", "v - scales", "resized", mode="linear"),
    node("GridSample", "v places", "sampled"),
    node("Softmax", "v", "shares", axis=1),
    node("GlobalAveragePool", "v", "means"),
]
OF_TOKENS = [
    node("MatMul", "v linear", "projected"),
    node("LayerNormalization", "v gain", "normalised"),
    node("Softmax", "v", "shares"),
    node("ReduceMax", "v", "largest", axes=[-1]),
    node("TopK", "v three", "best positions"),
    node("Transpose", "v", "keys", perm=[0, 2, 1]),
    node("MatMul", "v keys", "scores"),
    node("Softmax", "scores", "weights"),
    node("MatMul", "weights v", "attended"),
]
OF_BOTH = [
    node("Relu", "v", "rectified"),
    node("Mul", "v v", "squares"),
    node("Concat", "v v", "joined", axis=1),
    node("Tanh", "v", "bent"),
    node("Sub", "bent v", "expression"),
]
BOTH_OUTPUTS = "rectified squares joined expression"
KINDS = {
    "map": ((2, 16, 8, 8), OF_MAPS, "convolved residual pooled resized sampled shares means"),
    "tokens": ((2, 24, 16), OF_TOKENS, "projected normalised shares largest best attended"),
}


@pytest.mark.parametrize("step", [-1, -2, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sliced_input_gives_what_its_copy_would(tmp_path, target, kind, step):
    shape, nodes, outputs = KINDS[kind]
    nodes, outputs = nodes + OF_BOTH, f"{outputs} {BOTH_OUTPUTS}"
    v = noise(*shape).astype("f2").astype("f4")
    expected = Engine(Model(save_graph(tmp_path, nodes, {"v": v}, outputs, CONSTANTS))).run(v)
    for axis, length in enumerate(shape):
        x = np.zeros((*shape[:axis], length * abs(step), *shape[axis + 1 :]), "f4")
        start, end = (1, 1000) if step > 0 else (-1, -1000)
        x[(slice(None),) * axis + (slice(start, end, step),)] = v
        bounds = {"start": start, "end": end, "axis": axis, "step": step}
        constants = CONSTANTS | {name: np.int64([value]) for name, value in bounds.items()}
        sliced = [node("Slice", "x start end axis step", "v"), *nodes]
        model = Model(save_graph(tmp_path, sliced, {"x": x}, outputs, constants))
        found = target.engine(model).run(x)
        for name, one, wanted in zip(outputs.split(), found, expected, strict=True):
            assert relative_error(one, wanted) < target.within(1e-4, 5e-3), (name, axis)
