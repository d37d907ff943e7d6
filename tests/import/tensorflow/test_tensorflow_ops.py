"""TensorFlow's ops, one at a time, against NumPy."""

import re

import numpy as np
import pytest
from support.engine import Engine, Model, shaped_for
from support.frozen import F, Graph, Tensor, fake_quantised, resized, windows
from support.library import BesraError
from support.places import ROOT

X = np.random.RandomState(0).randn(2, 7, 6, 3).astype(F)
W = np.random.RandomState(1).randn(3, 3, 3, 2).astype(F)
C, POSITIVE = F([1.5, -2, 3]), np.abs(X)
STEP_1, STEP_2 = {"strides": [1, 1, 1, 1]}, {"strides": [1, 2, 2, 1]}
POOL = {"ksize": [1, 3, 3, 1], "padding": "SAME", **STEP_2}
BYTES = np.uint8([0, 100, 255])


def conv(x, *window, **options):
    return np.einsum("bhwcyx,yxcf->bhwf", windows(x, 3, *window, **options), W)


def one(op, *constants, **attributes):
    return lambda g, x: g.add(op, x, *constants, **attributes)


def of_positive(op):
    return lambda g, x: g.add(op, g.add("Abs", x))


def plus(op, *inputs, **attributes):
    return lambda g, x: g.add("Add", x, g.add(op, *inputs, **attributes))


def dilated(g, x):
    x = g.add("SpaceToBatchND", x, (2, 2), [(2, 3), (2, 2)])
    x = g.add("Conv2D", x, W, padding="VALID", **STEP_1)
    return g.add("BatchToSpaceND", x, (2, 2), [(0, 1), (0, 0)])


def branches(g, x):
    switch = g.add("Switch", x, g.add("PlaceholderWithDefault", np.array(False)))
    return g.add("Merge", g.add("Dropout", Tensor(switch.name + ":1")), g.add("Neg", switch))


def scales_and_shifts(g, x):
    x = g.add("FusedBatchNormV3", x, C, C, C, C * C, epsilon=0.0, is_training=False)
    return g.add("BiasAdd", g.add("Mul", C, x), C)


CASES = {
    "conv": (one("Conv2D", W, padding="SAME", **STEP_2), conv(X, 2, "SAME")),
    "conv-dilations": (
        one("Conv2D", W, padding="SAME", dilations=[1, 2, 2, 1], **STEP_1),
        conv(X, 1, "SAME", dilation=2),
    ),
    "conv-explicit": (
        one("Conv2D", W, padding="EXPLICIT", explicit_paddings=[0, 0, 2, 0, 1, 3, 0, 0], **STEP_1),
        conv(np.pad(X, [(0, 0), (2, 0), (1, 3), (0, 0)]), 1, "VALID"),
    ),
    "depthwise-multiplier": (
        one("DepthwiseConv2dNative", W, padding="VALID", **STEP_1),
        np.einsum("bhwcyx,yxcm->bhwcm", windows(X, 3, 1, "VALID"), W).reshape(2, 5, 4, 6),
    ),
    "space-to-batch": (dilated, conv(X, 1, "SAME", dilation=2)),
    "max-pool": (one("MaxPool", **POOL), windows(X, 3, 2, "SAME", -np.inf).max((4, 5))),
    "average-pool": (one("AvgPool", **POOL), np.nanmean(windows(X, 3, 2, "SAME", np.nan), (4, 5))),
    "pad": (
        one("PadV2", [(0, 0), (1, 0), (0, 2), (1, 1)], 7.0),
        np.pad(X, [(0, 0), (1, 0), (0, 2), (1, 1)], constant_values=7),
    ),
    "bilinear": (one("ResizeBilinear", (9, 4)), resized(X, 9, 4)),
    "bilinear-half": (
        one("ResizeBilinear", (9, 4), half_pixel_centers=True),
        resized(X, 9, 4, 0.5),
    ),
    "bilinear-aligned": (
        one("ResizeBilinear", (9, 4), align_corners=True),
        resized(X, 9, 4, aligned=True),
    ),
    "nearest": (one("ResizeNearestNeighbor", (3, 4)), X[:, [0, 2, 4]][:, :, [0, 1, 3, 4]]),
    "scales-and-shifts": (scales_and_shifts, ((X - C) * np.sign(C) + C) * C + C),
    "leaky": (one("LeakyRelu", alpha=0.25), np.maximum(X, X / 4)),
    "elu": (one("Elu"), np.where(X > 0, X, np.expm1(X))),
    "tanh": (one("Tanh"), np.tanh(X)),
    "rsqrt": (of_positive("Rsqrt"), POSITIVE**-0.5),
    "minimum": (one("Minimum", 0.5), np.minimum(X, 0.5)),
    "floor-divide": (one("FloorDiv", C), X // C),
    "floor-of-a-rounded-quotient": (
        lambda g, x: g.add("FloorDiv", g.add("Maximum", g.add("Tanh", x), 1.0), 0.1),
        np.full_like(X, 10),
    ),
    "difference": (one("SquaredDifference", C), (X - C) ** 2),
    "select": (lambda g, x: g.add("SelectV2", g.add("Greater", x, C), x, C), np.maximum(X, C)),
    "mean": (one("Mean", (1, -2)), X.mean((1, 2))),
    "softmax": (one("Softmax"), np.exp(X) / np.exp(X).sum(3, keepdims=True)),
    "strided-slice": (
        one("StridedSlice", (0, 5, -2), (0, 0, 0), (1, -2, 1), ellipsis_mask=1, shrink_axis_mask=4),
        X[..., 5:0:-2, -2],
    ),
    "strided-slice-masks": (
        one(
            "StridedSlice",
            (9, 0, 2),
            (1, 0, 0),
            (1, 1, 3),
            begin_mask=1,
            end_mask=4,
            new_axis_mask=2,
        ),
        X[:1, None, 2::3],
    ),
    "reverse": (one("ReverseV2", [-1]), X[..., ::-1]),
    "gather": (one("GatherV2", (4, 0), 2), X[:, :, [4, 0]]),
    "tile": (one("Tile", (1, 2, 1, 3)), np.tile(X, (1, 2, 1, 3))),
    "tile-often": (one("Tile", (1, 1, 2000, 1)), np.tile(X, (1, 1, 2000, 1))),
    "stack-is-no-upsampling": (
        lambda g, x: g.add("Reshape", g.add("Pack", x, x, axis=2), (2, 7, 12, 3)),
        np.tile(X, (1, 1, 2, 1)),
    ),
    "range": (plus("Range", 1.0, 2.2, 0.5), X + [1, 1.5, 2]),
    "branches": (branches, -X),
    "dequantise": (plus("Dequantize", BYTES, -1.03, 1.52), X + [-1.03, -0.03, 1.52]),
    "dequantise-zeros": (
        lambda g, x: g.add("Mul", x, g.add("Dequantize", BYTES, 0.0, 2.0**-126, mode="MIN_FIRST")),
        X * 0,
    ),
    "fake-quantised-weights": (
        plus("FakeQuantWithMinMaxArgs", C, min=-1.9, max=2.5),
        X + fake_quantised(C, -1.9, 2.5),
    ),
    "fake-quantised-4-bits": (
        plus("FakeQuantWithMinMaxVars", C, -1.4, 1.4, num_bits=4, narrow_range=True),
        X + [1.4, -1.4, 1.4],
    ),
    "fake-quantised-activations": (
        lambda g, x: g.add("FakeQuantWithMinMaxVars", g.add("Relu", x), -1.0, 1.55),
        X.clip(0, 1.55),
    ),
}


def run(build, path, device="cpu"):
    g = Graph()
    build(g, g.placeholder(X, dims=(-1, -1, -1, 3)))
    model = Model(g.save(path))
    return Engine(model, device, precision="PRECISION_FP32", **shaped_for(X)).run(X)[0]


@pytest.mark.parametrize("case", CASES)
def test_op(case, device, tmp_path):
    build, wanted = CASES[case]
    np.testing.assert_allclose(run(build, tmp_path / "op.pb", device), wanted, 1e-4, 1e-5)


@pytest.mark.parametrize(
    "build, message",
    [
        (one("Relu", leak=0.1), r"node `Relu_1` \(Relu\): has the attribute `leak`"),
        (one("BiasAdd", C, data_format="NCHW"), "`data_format` is `NCHW`; expected NHWC"),
        (one("FusedBatchNorm", C, C, C, C, is_training=True), "is_training=False"),
        (one("Conv2D", W * np.nan, padding="SAME", **STEP_1), "weights hold an infinity or a NaN"),
        (one("Conv2D", W[:, :, :2], padding="SAME", **STEP_1), "do not fit an input"),
        (plus("Dequantize", BYTES, 0.0, 1.0, mode="SCALED"), "`mode` is `SCALED`"),
        (plus("Placeholder"), "is an input besides the picture"),
        (plus("VariableV2"), "is not frozen: `VariableV2_1` is a variable"),
        (plus("Fill", (1 << 15, 1 << 15), 0.0), "over the limit on memory"),
        (one("Add", Tensor("nowhere")), "needs `nowhere`, which it does not hold"),
        (lambda g, x: g.add("Neg", g.add("Add", x, Tensor("Add_1"))), "depends on a loop"),
        (lambda g, x: g.add("Erf", g.add("LRN", x)), r"not compute LRN \(`LRN_1`\), Erf \(`Erf_2"),
        (lambda g, x: g.add("Abs", g.add("SpaceToBatchND", x, (2, 2), [0] * 4)), "dilated conv"),
        (one("CropAndResize"), "is a two-stage detector, such as Faster R-CNN"),
    ],
)
def test_refusal(build, message, tmp_path):
    with pytest.raises(BesraError, match=message):
        run(build, tmp_path / "op.pb")


def test_a_deep_graph_needs_no_deep_stack(tmp_path):
    def chain(g, x):
        for _ in range(20001):
            x = g.add("Reshape", x, Tensor("shape"))
        g.add("Neg", x)
        g.constant((2, -1), "shape")

    assert (run(chain, tmp_path / "deep.pb") == -X.reshape(2, -1)).all()


def test_the_page_lists_every_op():
    sources = "".join(path.read_text() for path in (ROOT / "src/import/tensorflow").glob("op*.c"))
    names = set(re.findall(r'\{"([A-Z]\w+)", [a-z]', sources))
    assert len(names) > 90
    assert names - set(re.findall(r"\w+", (ROOT / "docs/tensorflow.md").read_text())) == set()
