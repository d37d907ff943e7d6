"""Writes TensorFlow graphs, and computes in NumPy what TensorFlow would make of them."""

from dataclasses import dataclass

import numpy as np
from tensorflow_graphs import DATA_TYPES, field, node_message, shape_message, tensor_message

F = np.float32


@dataclass
class Tensor:
    name: str
    value: np.ndarray | None = None


class Shape(tuple):
    """An attribute that is a shape, not a list."""


def value_message(value):
    if isinstance(value, np.dtype):
        return field(6, DATA_TYPES[value.name])
    if isinstance(value, np.ndarray):
        return field(8, tensor_message(value))
    if isinstance(value, Shape):
        return field(7, shape_message(value))
    if isinstance(value, list):
        return field(1, b"".join(map(value_message, value)))
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def value_text(value):
    if isinstance(value, np.dtype):
        return "type: " + {"float32": "DT_FLOAT"}.get(value.name, "DT_" + value.name.upper())
    if isinstance(value, np.ndarray):
        kind = "float_val" if value.dtype == F else "int_val"
        axes = value_text(Shape(value.shape))
        numbers = " ".join(f"{kind}: {one!r}" for one in value.ravel().tolist())
        return f"tensor {{ d{value_text(value.dtype)} tensor_{axes} {numbers} }}"
    if isinstance(value, Shape):
        return "shape { " + " ".join(f"dim {{ size: {size} }}" for size in value) + " }"
    if isinstance(value, list):
        return "list { " + " ".join(map(value_text, value)) + " }"
    forms = {str: 's: "{}"', int: "i: {}", float: "f: {}", bool: "b: {}"}
    return forms[type(value)].format(str(value).lower() if value in (True, False) else value)


def windows(x, size, stride, padding, fill=0, dilation=1):
    """[B,H,W,C,size,size]"""
    reach, pads = (size - 1) * dilation + 1, [(0, 0)] * 4
    for axis in (1, 2) if padding == "SAME" else ():
        total = max((-(-x.shape[axis] // stride) - 1) * stride + reach - x.shape[axis], 0)
        pads[axis] = total // 2, total - total // 2
    padded = np.pad(x, pads, constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (1, 2))
    return views[:, ::stride, ::stride, :, ::dilation, ::dilation]


def resized(x, height, width, shift=0.0, aligned=False):
    """ResizeBilinear."""
    for axis, size in ((1, height), (2, width)):
        last = x.shape[axis] - 1
        step = last / (size - 1) if aligned else (last + 1) / size
        at = np.clip((np.arange(size) + shift) * step - shift, 0, last)
        low = at.astype(int)
        weight = np.expand_dims(at - low, (1, 2)[: 3 - axis])
        x = x.take(low, axis) * (1 - weight) + x.take(np.minimum(low + 1, last), axis) * weight
    return x.astype(F)


def fake_quantised(x, least, most):
    step = (most - least) / 255
    least = -np.round(-least / step) * step
    return (np.round((np.clip(x, least, least + 255 * step) - least) / step) * step + least).astype(
        F
    )


class Graph:
    def __init__(self):
        self.nodes, self.scope, self.random = [], "", np.random.RandomState(0)

    def add(self, op, *inputs, gives=None, name=None, **attributes):
        """Inputs that are not tensors become constants."""
        names = [(one if isinstance(one, Tensor) else self.constant(one)).name for one in inputs]
        name = name or f"{self.scope}{op}_{len(self.nodes)}"
        self.nodes.append((name, op, names, attributes))
        return Tensor(name, gives)

    def constant(self, value, name=None):
        value = np.asarray(value)
        value = value.astype({"f": "f4", "i": "i4"}.get(value.dtype.kind, value.dtype))
        return self.add("Const", gives=value, name=name, value=value, dtype=value.dtype)

    def placeholder(self, value, name="input", dims=None):
        shape = Shape(value.shape if dims is None else dims)
        return self.add("Placeholder", gives=value, name=name, dtype=value.dtype, shape=shape)

    def combine(self, op, x, y):
        x, y = (one if isinstance(one, Tensor) else self.constant(one) for one in (x, y))
        how = {"Mul": np.multiply, "Sub": np.subtract, "RealDiv": np.divide}.get(op, np.add)
        known = x.value is not None and y.value is not None
        return self.add(op, x, y, gives=how(x.value, y.value) if known else None)

    def reshape(self, x, *dims):
        return self.add("Reshape", x, dims, gives=x.value.reshape(dims))

    def concat(self, parts, axis, name=None):
        joined = np.concatenate([part.value for part in parts], axis)
        return self.add("ConcatV2", *parts, axis, gives=joined, name=name)

    def parts(self, op, *inputs, **attributes):
        node = self.add(op, *inputs, **attributes)
        return [Tensor(f"{node.name}:{i}") for i in range(attributes.get("num", 4))]

    def weights(self, *dims, stored="float"):
        values = (self.random.randn(*dims) * (1.5 / np.prod(dims[:3])) ** 0.5).astype(F)
        least, most = float(values.min()), float(values.max())
        if stored == "fake":
            rounded = fake_quantised(values, least, most)
            return self.add("FakeQuantWithMinMaxVars", values, least, most, gives=rounded)
        if stored == "bytes":
            step = (most - least) / 255
            levels = np.round((values - least) / step)
            reals = ((levels + np.round(least / step)) * step).astype(F)
            levels = levels.astype("u1")
            return self.add("Dequantize", levels, least, most, gives=reals, mode="MIN_FIRST")
        return self.add("Identity", values, gives=values)

    def conv(self, x, weights, stride=1, padding="SAME", depthwise=False, name=None):
        patches = windows(x.value, len(weights.value), stride, padding)
        if depthwise:
            value = np.einsum("bhwcyx,yxcm->bhwcm", patches, weights.value)
            value = value.reshape(*patches.shape[:3], -1)
        else:
            value = np.tensordot(patches, weights.value, ((4, 5, 3), (0, 1, 2)))
        op = "DepthwiseConv2dNative" if depthwise else "Conv2D"
        steps = {"strides": [1, stride, stride, 1], "padding": padding}
        return self.add(op, x, weights, gives=value, name=name, **steps)

    def batch_norm(self, x, fused):
        gamma, beta, mean, variance = self.random.uniform(0.5, 1.5, (4, x.value.shape[3])).astype(F)
        mean -= 0.2
        if fused:
            value = (x.value - mean) * gamma / np.sqrt(variance + F(0.01)) + beta
            terms = gamma, beta, mean, variance
            return self.add("FusedBatchNorm", x, *terms, gives=value, epsilon=0.01)
        spread = self.combine("Add", variance, 0.01)
        scale = self.combine("Mul", self.add("Rsqrt", spread, gives=spread.value**-0.5), gamma)
        shift = self.combine("Sub", beta, self.combine("Mul", mean, scale))
        return self.combine("Add", self.combine("Mul", x, scale), shift)

    def map_over(self, batches, body):
        """The edges of tf.map_fn. Returns the stack of the one tensor that the body returns."""
        counter = self.add("Merge", self.add("Enter", 0), Tensor(f"next_{len(self.nodes)}"))
        turn = self.nodes[-1][2][1]
        index = self.add("Switch", counter, self.add("LoopCond", self.add("Less", counter, 1)))
        index = Tensor(index.name + ":1")
        self.add("NextIteration", self.combine("Add", index, 1), name=turn)
        images = []
        for batch in batches:
            array = self.add("TensorArrayV3", 1)
            flow = self.add("TensorArrayScatterV3", array, [0], batch, Tensor(array.name + ":1"))
            ends = self.add("Enter", array), index, self.add("Enter", flow)
            images.append(self.add("TensorArrayReadV3", *ends))
        array = self.add("TensorArrayV3", 1)
        flow = self.add("TensorArrayWriteV3", self.add("Enter", array), index, body(*images), 0.0)
        return self.add("TensorArrayGatherV3", array, [0], self.add("Exit", flow))

    def binary(self):
        return b"".join(
            field(1, node_message(*node[:3], {k: value_message(v) for k, v in node[3].items()}))
            for node in self.nodes
        )

    def text(self):
        lines = []
        for name, op, inputs, attributes in self.nodes:
            lines += ["node {", f'  name: "{name}"', f'  op: "{op}"']
            lines += [f'  input: "{one}"' for one in inputs]
            lines += [
                f'  attr {{ key: "{key}" value {{ {value_text(value)} }} }}'
                for key, value in attributes.items()
            ]
            lines.append("}")
        return "\n".join(lines) + "\n"

    def save(self, path):
        path.write_bytes(self.text().encode() if path.suffix == ".pbtxt" else self.binary())
        return path
