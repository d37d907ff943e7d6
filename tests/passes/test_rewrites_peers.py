"""Random graphs of what the passes look for, and of near misses, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.engine import Engine, Model
from support.models import relative_error


class Writer:
    """Tensors are (name, shape)."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants = [], []
        self.tensors = [("x", (self.pick([1, 2]), 8, 4, 6))]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, array, dtype="f4"):
        self.constants.append(
            numpy_helper.from_array(np.array(array, dtype), f"c{len(self.constants)}")
        )
        return self.constants[-1].name, np.shape(array)

    def weights(self, shape, depth):
        return self.constant(self.random.normal(0, depth**-0.5, shape))

    def node(self, op, *inputs, shape=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [one[0] for one in inputs], [name], **attributes))
        return name, tuple(inputs[0][1] if shape is None else shape)

    def binary(self, op, a, b):
        a, b = (b, a) if op != "Div" and self.pick([False, True]) else (a, b)
        return self.node(op, a, b, shape=np.broadcast_shapes(a[1], b[1]))

    def like(self, x):
        return self.pick([one for one in [*self.tensors, x] if one[1] == x[1]])

    def transposed(self, x, order):
        return self.node("Transpose", x, perm=order, shape=[x[1][i] for i in order])

    def swapped(self, x):
        last = len(x[1]) - 1
        return self.transposed(x, [*range(last - 1), last, last - 1])

    def transpose(self, x):
        return self.transposed(x, self.random.permutation(len(x[1])).tolist())

    def reshape(self, x):
        *lead, a, b = x[1]
        shapes = [[*lead, b, a], [*lead, a * b] if lead else x[1]]
        shapes += [[*lead, a, 2, b // 2]] * (b % 2 == 0 and len(lead) < 3)
        shape = self.pick(shapes)
        return self.node("Reshape", x, self.constant(shape, "i8"), shape=shape)

    def linear(self, x):
        filters = self.pick([x[1][-1], 8])
        weights = self.weights((x[1][-1], filters), x[1][-1])
        y = self.node("MatMul", x, weights, shape=[*x[1][:-1], filters])
        for _ in range(self.pick([0, 1, 3])):
            y = self.pick([self.affine, self.affine, self.activate, self.join, self.reshape])(y)
        return y

    def conv(self, x):
        if len(x[1]) != 4:
            return x
        branches = [
            self.node(
                "Conv",
                x,
                self.weights((8, x[1][1], side, side), x[1][1] * side**2),
                pads=[side // 2] * 4,
                shape=[x[1][0], 8, *x[1][2:]],
            )
            for side in self.pick([[1], [3], [3, 1], [1, 1], [3, 3]])
        ]
        y = self.binary("Add", *branches) if branches[1:] else branches[0]
        return self.affine(self.affine(self.node("Relu", y))) if self.pick([False, True]) else y

    def affine(self, x):
        axis = self.pick(range(len(x[1])))
        shape = self.pick(
            [(), (), x[1][-1:], x[1][-1:], x[1], (x[1][axis],) + (1,) * (len(x[1]) - axis - 1)]
        )
        terms = self.random.uniform(0.5, 1.5, shape) * self.pick([1, 1, -1])
        return self.binary(self.pick(["Add", "Add", "Mul", "Sub", "Div"]), x, self.constant(terms))

    def join(self, x):
        return self.binary(self.pick(["Add", "Add", "Mul"]), x, self.like(x))

    def activate(self, x):
        if self.pick([False, True]):
            return self.node(self.pick(["Relu", "Tanh", "Sigmoid"]), x)
        gate = self.node(
            "Erf", self.binary("Div", x, self.constant(self.pick([2**0.5, 2**0.5, 2])))
        )
        factors = [x, self.binary("Add", gate, self.constant(1)), self.constant(0.5)]
        a, b, c = (factors[i] for i in self.random.permutation(3))
        return self.binary("Mul", self.binary("Mul", a, b), c)

    def norm(self, x):
        axis = self.pick([-1, self.pick(range(len(x[1])))])
        centred = self.node("Sub", x, self.node("ReduceMean", x, axes=[axis]))
        squares = self.node("Pow", centred, self.constant(2))
        variance = self.node("ReduceMean", squares, axes=[self.pick([axis, axis, -1])])
        y = self.node(
            "Div", centred, self.node("Sqrt", self.node("Add", variance, self.constant(0.1)))
        )
        self.tensors.append(y)
        return self.affine(self.affine(y))

    def attention(self, x):
        keys, values = self.like(x), self.like(x)
        scores = self.node("MatMul", x, self.swapped(keys), shape=[*x[1][:-1], x[1][-2]])
        scores = self.binary("Mul", scores, self.constant(0.5 / x[1][-1]))
        scores = self.affine(scores) if self.pick([False, False, True]) else scores
        shares = self.node("Softmax", scores, axis=self.pick([-1, -1, -1, -2]))
        if self.pick([False, True]):
            return self.node("MatMul", shares, values, shape=x[1])
        turned = self.swapped(values)
        return self.node("MatMul", turned, self.swapped(shares), shape=turned[1])

    def model(self):
        steps = [
            self.transpose,
            self.reshape,
            self.linear,
            self.linear,
            self.conv,
            self.join,
            self.norm,
            self.attention,
        ]
        for _ in range(8):
            self.tensors.append(self.pick(steps)(self.pick(self.tensors[-2:])))
        ends = [
            self.node("Identity", self.tensors[-1]),
            self.node("Identity", self.pick(self.tensors)),
        ]
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in group]
            for group in (self.tensors[:1], ends)
        )
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)


@pytest.mark.parametrize("precision", ["FP32", "FP16"])
def test_random_graphs(device, tmp_path, precision):
    if (device, precision) == ("cpu", "FP16"):
        pytest.skip("FP16 needs a GPU")
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    ops = set()
    for seed in range(600 if device == "cpu" else 150):
        writer, path = Writer(seed), tmp_path / f"{seed}.onnx"
        onnx.save(writer.model(), path)
        x = writer.random.uniform(-1, 1, writer.tensors[0][1]).astype("f4")
        engine = Engine(Model(path), device, precision="PRECISION_" + precision)
        wanted = onnxruntime.InferenceSession(path, settings).run(None, {"x": x})
        for ours, theirs in zip(engine.run(x), wanted, strict=True):
            assert relative_error(ours + 1, theirs + 1) < (1e-4 if precision == "FP32" else 1e-2), (
                seed
            )
        ops |= {word for layer in engine.layers() for word in layer.op.split()}
    assert {b"attention", b"layer_norm", b"gelu", b"clamp", b"+residual", b"matmul"} <= ops
