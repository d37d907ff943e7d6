"""One node for each ONNX operator, with its result by NumPy. A peer test holds these results to
ONNX Runtime's."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.onnx_files import RUNTIME, graph, model, node, noise

F = np.float32
X, Y, ROW = noise(2, 3, 4), noise(2, 3, 4, seed=1), noise(4)
POSITIVE = np.abs(X) + F(0.5)
MAP, WEIGHTS, BIAS = noise(1, 4, 6, 6), noise(2, 4, 3, 3) / 6, noise(2)
CHANNELS = [np.abs(noise(4, seed=i)) + F(0.5) for i in range(4)]
MATRIX = noise(4, 5)


@dataclass
class Case:
    operator: str
    inputs: list  # The first is given when it runs, and the rest are constants.
    expected: list
    attributes: dict
    opset: int
    tolerance: float

    def file(self):
        names = ["-" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        given = [(name, x) for name, x in zip(names, self.inputs) if x is not None]
        outputs = " ".join(f"y{i}" for i in range(len(self.expected)))
        nodes = [node(self.operator, " ".join(names), outputs, **self.attributes)]
        return model(nodes, dict(given[:1]), outputs, dict(given[1:]), opset=self.opset)


CASES = []


def case(operator, inputs, *expected, opset=21, tolerance=1e-4, **attributes):
    inputs = [x if x is None else np.asarray(x) for x in inputs]
    CASES.append(Case(operator, inputs, [*map(np.asarray, expected)], attributes, opset, tolerance))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, size, stride=1, pad=0, fill=0):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


def conv(x, weights, bias=(0, 0), **window):
    sums = np.einsum("ncyxij,fcij->nfyx", windows(x, weights.shape[2], **window), weights)
    return sums + np.reshape(bias, (-1, 1, 1))


def per_channel(index):
    return CHANNELS[index].reshape(4, 1, 1)


# ---- Arithmetic

for name, result in {
    "Neg": -X,
    "Abs": np.abs(X),
    "Sign": np.sign(X),
    "Floor": np.floor(X),
    "Ceil": np.ceil(X),
    "Round": np.round(X),
    "Exp": np.exp(X),
    "Erf": np.vectorize(math.erf)(X),
    "Sin": np.sin(X),
    "Cos": np.cos(X),
    "Tanh": np.tanh(X),
    "Sigmoid": sigmoid(X),
    "Relu": np.maximum(X, 0),
    "HardSwish": X * np.clip(X / 6 + 0.5, 0, 1),
    "HardSigmoid": np.clip(X * 0.2 + 0.5, 0, 1),
    "Softplus": np.log1p(np.exp(X)),
    "Mish": X * np.tanh(np.log1p(np.exp(X))),
    "LeakyRelu": np.where(X > 0, X, X / 100),
    "Elu": np.where(X > 0, X, np.expm1(X)),
    "Selu": 1.050701 * np.where(X > 0, X, 1.673263 * np.expm1(X)),
    "Gelu": gelu(X),
    "IsNaN": np.isnan(X),
    "Identity": X,
    "Dropout": X,
    "Softmax": softmax(X),
    "LogSoftmax": np.log(softmax(X)),
    "LpNormalization": X / np.linalg.norm(X, axis=-1, keepdims=True),
    "Shape": X.shape,
    "Size": X.size,
    "Flatten": X.reshape(2, 12),
    "Transpose": X.T,
}.items():
    case(name, [X], result)
case("Swish", [X], X * sigmoid(X), opset=24)
for name, function in {"Sqrt": np.sqrt, "Log": np.log, "Reciprocal": np.reciprocal}.items():
    case(name, [POSITIVE], function(POSITIVE))
for name, function in {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Min": np.minimum,
    "Max": np.maximum,
    "Sum": np.add,
    "Mean": lambda x, y: (x + y) / 2,
}.items():
    case(name, [POSITIVE, ROW], function(POSITIVE, ROW))
for name, function in {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
}.items():
    case(name, [X.round(), ROW.round()], function(X.round(), ROW.round()))
for name, function in {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor}.items():
    case(name, [X > 0, Y > 0], function(X > 0, Y > 0))
case("Not", [X > 0], X <= 0)
case("Mod", [[7, -7, 7], [3, 3, -3]], [1, 2, -2])
case("PRelu", [X, ROW], np.where(X > 0, X, X * ROW))
case("Where", [X > 0, Y, ROW], np.where(X > 0, Y, ROW))
case("Clip", [X, F(-0.5), F(1)], X.clip(-0.5, 1))
case("Cast", [X * 3], (X * 3).astype("i4"), to=6)
case("CastLike", [X * 3, [1]], (X * 3).astype("i8"))
for name, result in {
    "ReduceSum": X.sum(1),
    "ReduceMean": X.mean(1),
    "ReduceProd": X.prod(1),
    "ReduceMin": X.min(1),
    "ReduceMax": X.max(1),
    "ReduceL1": np.abs(X).sum(1),
    "ReduceL2": np.linalg.norm(X, axis=1),
    "ReduceSumSquare": (X * X).sum(1),
}.items():
    case(name, [X, [1]], result, keepdims=0)
case("ArgMax", [X], X.argmax(2), axis=2, keepdims=0)
case("ArgMin", [X], X.argmin(1)[:, None], axis=1)
case("CumSum", [X, 1], X.cumsum(1))
# Each bin's one sample lies in the middle of four cells.
case(
    "RoiAlign",
    [MAP, F([[0, 0, 12, 8]]), np.int64([0])],
    MAP[..., :4, :].reshape(1, 4, 2, 2, 3, 2).mean((3, 5)),
    output_height=2,
    output_width=3,
    sampling_ratio=1,
    spatial_scale=0.5,
)
case("Trilu", [X, 1], np.triu(X, 1))
case("Trilu", [X], np.tril(X), upper=0)

# ---- Layers

CONVOLVED = conv(MAP, WEIGHTS, BIAS)
case("Conv", [MAP, WEIGHTS, BIAS], CONVOLVED)
case("Conv", [MAP, WEIGHTS], conv(MAP, WEIGHTS, stride=2, pad=1), strides=[2, 2], pads=[1] * 4)
SPREAD = noise(4, 2, 2, 2)
case(
    "ConvTranspose",
    [MAP, SPREAD],
    np.einsum("ncyx,cfij->nfyixj", MAP, SPREAD).reshape(1, 2, 12, 12),
    strides=[2, 2],
)
ONE_DOWN = np.tile(F([1, 0]), 9).reshape(1, 18, 1, 1) * np.ones((4, 4), F)
RAISED = np.pad(MAP[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])
case("DeformConv", [MAP, WEIGHTS, ONE_DOWN, BIAS], conv(RAISED, WEIGHTS, BIAS), opset=22)
case(
    "Resize",
    [MAP, None, F([1, 1, 1 / 3, 1 / 3])],
    MAP[:, :, ::3, ::3],
    coordinate_transformation_mode="asymmetric",
    nearest_mode="floor",
)
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
case("MaxPool", [MAP], windows(MAP, 3, 2, 1, -np.inf).max((4, 5)), **POOL)
case("AveragePool", [MAP], np.nanmean(windows(MAP, 3, 2, 1, np.nan), (4, 5)), **POOL)
case("GlobalMaxPool", [MAP], MAP.max((2, 3), keepdims=True))
case("GlobalAveragePool", [MAP], MAP.mean((2, 3), keepdims=True))
case("MatMul", [X, MATRIX], X @ MATRIX)
case("Gemm", [X[0], MATRIX.T.copy(), noise(5)], 2 * X[0] @ MATRIX + noise(5), alpha=2.0, transB=1)
case("Einsum", [X, Y], np.einsum("bik,bjk->bij", X, Y), equation="bik,bjk->bij")
case(
    "BatchNormalization",
    [MAP, *CHANNELS],
    (MAP - per_channel(2)) / np.sqrt(per_channel(3) + 1e-5) * per_channel(0) + per_channel(1),
)
for name, groups, extra in [
    ("InstanceNormalization", 4, {}),
    ("GroupNormalization", 2, {"num_groups": 2}),
]:
    plain = standardised(MAP.reshape(groups, -1), 1).reshape(MAP.shape)
    case(name, [MAP, *CHANNELS[:2]], plain * per_channel(0) + per_channel(1), **extra)
case("LayerNormalization", [X, *CHANNELS[:2]], standardised(X, 2) * CHANNELS[0] + CHANNELS[1])
NEIGHBOURS = sliding_window_view(np.pad(MAP**2, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1).sum(-1)
case("LRN", [MAP], MAP / (1 + 0.1 * NEIGHBOURS) ** 0.75, size=3, alpha=0.3)


def attended(queries, keys, values, bias=0):
    return softmax(queries @ keys.swapaxes(2, 3) / queries.shape[3] ** 0.5 + bias) @ values


HEADS = [noise(2, 2, 5, 8, seed=i) for i in range(3)]
JOINED = [x.swapaxes(1, 2).reshape(2, 5, 16) for x in [*HEADS, attended(*HEADS)]]
LOWER = np.tri(5, dtype=bool)
case("Attention", HEADS, attended(*HEADS), opset=23)
case("Attention", JOINED[:3], JOINED[3], opset=23, q_num_heads=2, kv_num_heads=2)
case("Attention", [*HEADS, LOWER], attended(*HEADS, np.where(LOWER, 0, -np.inf)), opset=23)
case("Attention", HEADS, attended(*HEADS, np.where(LOWER, 0, -np.inf)), opset=23, is_causal=1)
GROUPED = [noise(1, 4, 5, 8), noise(1, 2, 5, 8), noise(1, 2, 5, 8, seed=1)]
case("Attention", GROUPED, attended(GROUPED[0], *(x.repeat(2, 1) for x in GROUPED[1:])), opset=23)

# ---- Shapes and indices

case("Constant", [], X, value=X)
case("ConstantOfShape", [[2, 3]], np.full((2, 3), F(7)), value=F([7]))
case("Range", [F(1), F(7), F(2)], F([1, 3, 5]))
case("Expand", [ROW, [3, 1]], np.tile(ROW, (3, 1)))
case("Reshape", [X, [0, -1]], X.reshape(2, 12))
case("Squeeze", [MAP, [0]], MAP[0])
case("Unsqueeze", [X, [-1]], X[..., None])
case("Concat", [X, Y], np.concatenate([X, Y], 1), axis=1)
case("Split", [X, [1, 3]], X[..., :1], X[..., 1:], axis=2)
case("Slice", [X, [-1], [0], [2], [-2]], X[..., -1:0:-2])
SPACE = MAP.reshape(1, 2, 2, 1, 6, 6).transpose(0, 3, 4, 1, 5, 2).reshape(1, 1, 12, 12)
case("DepthToSpace", [MAP], SPACE, blocksize=2)
case("SpaceToDepth", [SPACE], MAP, blocksize=2)
case("Gather", [X, [2, -3]], X[:, [2, 0]], axis=1)
case("GatherElements", [X, Y.argsort(2)], np.take_along_axis(X, Y.argsort(2), 2), axis=2)
case("GatherND", [X, [[1, 2], [0, 0]]], X[[1, 0], [2, 0]])
case("ScatterND", [X, [[1]], Y[:1]], [X[0], Y[0]])
case("ScatterElements", [ROW, [3, 0], F([5, 6])], F([6, ROW[1], ROW[2], 5]))
case("Tile", [X, [1, 2, 1]], np.tile(X, (1, 2, 1)))
case("Pad", [X, [0, 1, 2, 0, 0, 1]], np.pad(X, [(0, 0), (1, 0), (2, 1)], "reflect"), mode="reflect")
DOUBLED = MAP.repeat(2, 2).repeat(2, 3)
case("Resize", [MAP, None, F([1, 1, 2, 2])], DOUBLED)
case("Resize", [MAP, None, None, [1, 4, 3, 3]], windows(MAP, 2, 2).mean((4, 5)), mode="linear")
case("Upsample", [MAP, F([1, 1, 2, 2])], DOUBLED, opset=9)
case("GridSample", [MAP, F([[[[0, 0]]]])], MAP[:, :, 2:4, 2:4].mean((2, 3), keepdims=True))

# ---- Those that run on the host

case("NonZero", [X > 1], np.nonzero(X > 1))
case("TopK", [X, [2]], -np.sort(-X)[..., :2], np.argsort(-X)[..., :2])
BRANCHES = {
    f"{name}_branch": graph([node("Constant", "", name, value=value)], {}, name)
    for name, value in {"then": X, "else": Y}.items()
}
case("If", [False], Y, **BRANCHES)
BRANCHES_WITH_ONE_NAME = {
    f"{name}_branch": graph([node("Identity", "own", name)], {}, name, {"own": value})
    for name, value in {"then": X, "else": Y}.items()
}
case("If", [True], X, **BRANCHES_WITH_ONE_NAME)
case("If", [False], Y, **BRANCHES_WITH_ONE_NAME)
BOXES = F([[[0, 0, 4, 4], [0, 1, 4, 4], [5, 5, 6, 6], [8, 8, 9, 9]]])
SCORES = F([[[0.8, 0.9, 0.5, 0.1]]])
case("NonMaxSuppression", [BOXES, SCORES, [9], F([0.5]), F([0.2])], [[0, 0, 1], [0, 0, 2]])

# ---- Quantised

SCALE, ZERO = F(0.05), np.uint8(128)


def quantised(x):
    return (np.round(x / SCALE) + ZERO).clip(0, 255).astype("u1")


def rounded(x):
    return (quantised(x) - F(ZERO)) * SCALE


def triple(x):
    return [quantised(x), SCALE, ZERO]


def requantised(operator, inputs, result, **attributes):
    case(operator, inputs, quantised(result), tolerance=1, **attributes)


case("QuantizeLinear", [X, SCALE, ZERO], quantised(X))
case("DequantizeLinear", triple(X), rounded(X))
case("DynamicQuantizeLinear", [F([-1, 0, 1.55])], [0, 100, 255], 0.01, 100)
STEPS = [rounded(x) / SCALE for x in (MAP, WEIGHTS, X, MATRIX)]
case("ConvInteger", [quantised(MAP), quantised(WEIGHTS), ZERO, ZERO], conv(*STEPS[:2]).round())
case("MatMulInteger", [quantised(X), quantised(MATRIX), ZERO, ZERO], (STEPS[2] @ STEPS[3]).round())
OUTPUT = [SCALE, ZERO]
requantised(
    "QLinearConv", triple(MAP) + triple(WEIGHTS) + OUTPUT, conv(rounded(MAP), rounded(WEIGHTS))
)
requantised("QLinearMatMul", triple(X) + triple(MATRIX) + OUTPUT, rounded(X) @ rounded(MATRIX))

# ---- ONNX Runtime's own

for name, inputs, result, extra in [
    ("QLinearAdd", triple(X) + triple(Y) + OUTPUT, rounded(X) + rounded(Y), {}),
    ("QLinearMul", triple(X) + triple(Y) + OUTPUT, rounded(X) * rounded(Y), {}),
    ("QLinearSigmoid", triple(X) + OUTPUT, sigmoid(rounded(X)), {}),
    ("QLinearLeakyRelu", triple(X) + OUTPUT, np.maximum(X, X / 2), {"alpha": 0.5}),
    ("QLinearSoftmax", triple(X) + OUTPUT, softmax(X, 1), {"axis": 1, "opset_": 13}),
    ("QLinearGlobalAveragePool", triple(MAP) + OUTPUT, MAP.mean((2, 3), keepdims=True), {}),
    (
        "QLinearAveragePool",
        triple(MAP) + OUTPUT,
        windows(MAP, 2).mean((4, 5)),
        {"kernel_shape": [2, 2]},
    ),
    ("QLinearConcat", OUTPUT + triple(X) + triple(Y), np.concatenate([X, Y], 2), {"axis": 2}),
    (
        "QGemm",
        triple(X[0]) + triple(MATRIX) + [np.full(5, 400, "i4")] + OUTPUT,
        (rounded(X[0]) @ rounded(MATRIX) + 1) / 2,
        {"alpha": 0.5},
    ),
]:
    requantised(name, inputs, result, domain=RUNTIME, **extra)
for name, inputs, result, extra in [
    ("FusedConv", [MAP, WEIGHTS, BIAS], np.maximum(CONVOLVED, 0), {"activation": "Relu"}),
    (
        "FusedConv",
        [MAP, WEIGHTS, BIAS, noise(1, 2, 4, 4)],
        np.clip(CONVOLVED + noise(1, 2, 4, 4), 0, 0.5),
        {"activation": "Clip", "activation_params": [0, 0.5]},
    ),
    (
        "FusedGemm",
        [X[0], MATRIX],
        np.maximum(X[0] @ MATRIX, X[0] @ MATRIX / 4),
        {"activation": "LeakyRelu", "activation_alpha": 0.25},
    ),
    ("FusedMatMul", [X, Y], X @ Y.swapaxes(1, 2) / 2, {"transB": 1, "alpha": 0.5}),
    ("QuickGelu", [X], X * sigmoid(1.702 * X), {}),
    ("BiasGelu", [X, ROW], gelu(X + ROW), {}),
    ("FastGelu", [X], X * (1 + np.tanh(0.7978846 * (X + 0.044715 * X**3))) / 2, {}),
    ("SkipLayerNormalization", [X, Y, ROW], standardised(X + Y, 2) * ROW, {"epsilon": 1e-5}),
]:
    case(name, inputs, result, domain=RUNTIME, **extra)


def assert_gives(one, found):
    for got, wanted in zip(found, one.expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got.astype(float), wanted, 1e-4, one.tolerance)
