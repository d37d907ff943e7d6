"""Small Caffe networks, each with its result by NumPy."""

from dataclasses import dataclass

import numpy as np
from caffe_files import caffemodel

RANDOM = np.random.RandomState(0)
INPUT = 'input: "data"\ninput_shape { dim: 10 dim: 6 dim: 7 dim: 8 }\n'


def numbers(*shape):
    return RANDOM.normal(size=shape).astype("f4")


X = numbers(2, 6, 7, 8)


@dataclass
class Case:
    text: str
    blobs: list
    wanted: np.ndarray

    def write(self, folder, is_old=False):
        (folder / "net.prototxt").write_text(self.text)
        (folder / "net.caffemodel").write_bytes(caffemodel(self.blobs, is_old))
        return folder / "net.prototxt"


def layer(kind, parameters="", bottoms="data", tops="out", name=None):
    edges = [f'bottom: "{one}"' for one in bottoms.split()]
    edges += [f'top: "{one}"' for one in tops.split()]
    return f'layer {{ name: "{name or tops}" type: "{kind}" {" ".join(edges)} {parameters} }}\n'


def case(text, wanted, **blobs):
    return Case(INPUT + text, list(blobs.items()), wanted)


def each(values):
    return values[:, None, None]


def convolved(x, w, stride=(1, 1), pad=(0, 0), dilation=1):
    x = np.pad(x, [(0, 0), (0, 0), pad[:1] * 2, pad[1:] * 2])
    reach = [(size - 1) * dilation + 1 for size in w.shape[2:]]
    views = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    views = views[:, :, :: stride[0], :: stride[1], ::dilation, ::dilation]
    groups = x.shape[1] // w.shape[1]
    parts = zip(np.split(views, groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwyx,ocyx->nohw", *pair) for pair in parts], 1)


def deconvolved(x, w, stride, pad):
    spread = np.zeros((*x.shape[:2], *((np.array(x.shape[2:]) - 1) * stride + 1)), "f4")
    spread[..., ::stride, ::stride] = x
    return convolved(spread, w.swapaxes(0, 1)[..., ::-1, ::-1], pad=(w.shape[2] - 1 - pad,) * 2)


def pooled(x, size, stride, pad, averages):
    """As pooling_layer.cpp."""
    starts = [
        [at for at in range(-pad, side + pad - size + stride, stride) if at < side]
        for side in x.shape[2:]
    ]
    out = np.zeros((*x.shape[:2], *map(len, starts)), "f4")
    for row, column in np.ndindex(out.shape[2:]):
        top, left = starts[0][row], starts[1][column]
        window = x[..., max(top, 0) : top + size, max(left, 0) : left + size]
        area = min(size, x.shape[2] + pad - top) * min(size, x.shape[3] + pad - left)
        out[..., row, column] = window.sum((2, 3)) / area if averages else window.max((2, 3))
    return out


def window_means(x, size):
    padded = np.pad(x, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3)).mean((4, 5))


def response_normalised(x, size, alpha, beta, k):
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    sums = sum(squares[:, i : i + x.shape[1]] for i in range(size))
    return x * (k + alpha / size * sums) ** -beta


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def spelled_prelu(inner):
    text = layer("ReLU", tops="a") + layer("Scale", tops="b") + layer("ReLU", "", "b", "b", "r")
    text += layer("Scale", "", "b", "b", "c") + layer("Eltwise", bottoms="a b")
    wanted = X.clip(0) + each(A) * (each(inner) * X).clip(0)
    return case(text, wanted, b=[inner], c=[A])


A, B, V = numbers(6), numbers(6), np.abs(numbers(6)) + 0.5
W, GROUPED, WIDE, DEPTHWISE = (
    numbers(*s) for s in [(6, 6, 3, 3), (4, 3, 3, 2), (6, 5, 4, 4), (6, 1, 3, 3)]
)
DENSE = numbers(6, X[0].size)
FILLED = 'convolution_param { num_output: 6 kernel_size: 3 weight_filler { type: "xavier" } '
NORMALISED = (X - each(A) / 2) / np.sqrt(each(V) / 2 + 1e-5)
HALVES = layer("Slice", tops="a b")
MAXIMA = X.max((2, 3), keepdims=True)

CASES = {
    "convolution": case(
        layer("Convolution", FILLED + "pad: 2 dilation: 2 engine: CUDNN } param { lr_mult: 1 }"),
        convolved(X, W, pad=(2, 2), dilation=2) + each(B),
        out=[W, B],
    ),
    "uneven convolution": case(
        layer(
            "Convolution",
            "convolution_param { num_output: 4 group: 2 bias_term: false kernel_h: 3 kernel_w: 2 "
            "stride: 1 stride: 2 pad_h: 1 pad_w: 0 }",
        ),
        convolved(X, GROUPED, (1, 2), (1, 0)),
        out=[GROUPED],
    ),
    "depthwise": case(
        layer("ConvolutionDepthwise", FILLED + "}"),
        convolved(X, DEPTHWISE) + each(B),
        out=[DEPTHWISE, B],
    ),
    "deconvolution": case(
        layer(
            "Deconvolution", "convolution_param { num_output: 5 kernel_size: 4 stride: 2 pad: 1 }"
        ),
        deconvolved(X, WIDE, 2, 1) + each(B[:5]),
        out=[WIDE, B[:5]],
    ),
    "inner products": case(
        layer("InnerProduct", "inner_product_param { num_output: 6 }", tops="a")
        + layer("InnerProduct", "inner_product_param { num_output: 6 transpose: true }", "a"),
        (X.reshape(2, -1) @ DENSE.T + B) @ W[..., 0, 0] + A,
        a=[DENSE, B],
        out=[W[..., 0, 0], A],
    ),
    **{
        f"pool {kind} {size} {stride} {pad}": case(
            layer(
                "Pooling",
                f"pooling_param {{ pool: {kind} kernel_size: {size} stride: {stride} pad: {pad} }}",
            ),
            pooled(X, size, stride, pad, kind == "AVE"),
        )
        for kind in ("MAX", "AVE")
        for size, stride, pad in [(3, 2, 0), (3, 2, 1), (2, 2, 1), (3, 3, 2)]
    },
    "pool that rounds down": case(
        layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 round_mode: FLOOR }"),
        pooled(X, 2, 2, 0, False)[:, :, :3],
    ),
    "global pool": case(layer("Pooling", "pooling_param { global_pooling: true }"), MAXIMA),
    "batch norm and scale": case(
        layer("BatchNorm", tops="out", name="n")
        + layer("Scale", "scale_param { bias_term: true }", "out"),
        NORMALISED * each(B) + each(A),
        n=[A, V, [2]],
        out=[B, A],
    ),
    "batch norm without statistics": case(
        layer("BatchNorm", "batch_norm_param { eps: 0.25 }"), X * 2, out=[A, V, [0]]
    ),
    "scale by a bottom": case(
        layer("Pooling", "pooling_param { global_pooling: true }", tops="a")
        + layer("Flatten", "", "a", "b")
        + layer("Scale", "scale_param { axis: 0 }", "data b"),
        X * MAXIMA,
    ),
    "bias": case(layer("Bias", "bias_param { axis: 2 num_axes: -1 }"), X + X[0, 0], out=[X[0, 0]]),
    "leaky": case(layer("ReLU", "relu_param { negative_slope: 0.1 }"), np.maximum(X, X * 0.1)),
    "steep": case(layer("ReLU", "relu_param { negative_slope: 3 }"), np.minimum(X, X * 3)),
    "prelu": case(layer("PReLU"), np.where(X < 0, X * each(A), X), out=[A]),
    "spelled prelu": spelled_prelu(-V),
    "no prelu": spelled_prelu(B),
    "elu": case(layer("ELU", "elu_param { alpha: 2 }"), np.where(X < 0, 2 * np.expm1(X), X)),
    "clip": case(layer("Clip", "clip_param { min: -1 max: 0.5 }"), X.clip(-1, 0.5)),
    "sigmoid": case(layer("Sigmoid"), 1 / (1 + np.exp(-X))),
    "tanh": case(layer("TanH"), np.tanh(X)),
    "bnll": case(layer("BNLL"), np.log1p(np.exp(X))),
    "power": case(
        layer("AbsVal", tops="a")
        + layer("Power", "power_param { power: 1.5 scale: 2 shift: 1 }", "a"),
        (2 * np.abs(X) + 1) ** 1.5,
    ),
    "lrn": case(layer("LRN"), response_normalised(X, 5, 1, 0.75, 1)),
    "lrn of 3": case(
        layer("LRN", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 k: 2 }"),
        response_normalised(X, 3, 0.5, 0.6, 2),
    ),
    "lrn within a channel": case(
        layer("LRN", "lrn_param { norm_region: WITHIN_CHANNEL local_size: 3 alpha: 0.5 }"),
        X / (1 + 0.5 * window_means(X * X, 3)) ** 0.75,
    ),
    "a phase, and a global pool that spells out its padding": case(
        "state { phase: TEST }"
        + layer("Pooling", "pooling_param { global_pooling: true pad_h: 0 pad_w: 0 }"),
        X.max((2, 3), keepdims=True),
    ),
    "normalize": case(
        layer("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
        X / np.sqrt((X * X).sum(1, keepdims=True)) * each(A),
        out=[A],
    ),
    "normalize all": case(
        layer("Normalize"), X / np.sqrt((X * X).sum((1, 2, 3), keepdims=True)) * 3, out=[[3]]
    ),
    "softmax": case(layer("Softmax"), softmax(X, 1)),
    "weighted sum": case(
        HALVES + layer("Eltwise", "eltwise_param { coeff: 1 coeff: -2 }", "a b"),
        X[:, :3] - 2 * X[:, 3:],
    ),
    "maximum": case(
        HALVES + layer("Eltwise", "eltwise_param { operation: MAX }", "a b"),
        np.maximum(X[:, :3], X[:, 3:]),
    ),
    "axpy": case(
        layer("Pooling", "pooling_param { global_pooling: true }", tops="a")
        + layer("Axpy", "", "a data data"),
        X * MAXIMA + X,
    ),
    "slice and concat": case(
        layer("Slice", "slice_param { axis: -1 slice_point: 1 slice_point: 3 }", tops="a b c")
        + layer("Silence", "", "b", "", "s")
        + layer("Concat", "concat_param { axis: 3 }", "c a"),
        X[..., [3, 4, 5, 6, 7, 0]],
    ),
    "permute and reshape": case(
        layer("Permute", "permute_param { order: 0 order: 3 }", tops="a")
        + layer("Reshape", "reshape_param { shape { dim: -1 dim: 3 } axis: 1 num_axes: 2 }", "a"),
        X.transpose(0, 3, 1, 2).reshape(2, -1, 3, 7),
    ),
    "crop": case(
        layer("Pooling", "pooling_param { kernel_size: 4 }", tops="a")
        + layer("Crop", "crop_param { offset: 1 offset: 2 }", "data a"),
        X[..., 1:5, 2:7],
    ),
    "shuffle": case(
        layer("ShuffleChannel", "shuffle_channel_param { group: 2 }"), X[:, [0, 3, 1, 4, 2, 5]]
    ),
    "phases": case(
        layer("Data", "include { phase: TRAIN }", "", "data label")
        + layer("TanH", "exclude { phase: TEST }", tops="data")
        + layer("Dropout", "dropout_param { dropout_ratio: 0.4 } include { phase: TEST }"),
        X,
    ),
}

OLD_SYNTAX = Case(
    """name: "old" input: "data" input_dim: 10 input_dim: 6 input_dim: 7 input_dim: 8
    layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: 1 weight_decay: 1
             inner_product_param { num_output: 6 } }
    layers { name: "relu" type: RELU bottom: "fc" top: "fc" }""",
    [("fc", [DENSE, B])],
    (X.reshape(2, -1) @ DENSE.T + B).clip(0),
)


def small_ssd(prior="min_size: 8.9", ending="background_label_id: 0"):
    """Of 32x16 pixels in 4x2 cells. A red cell is class 1, and a blue one class 2."""
    kernel = "kernel_size: 8 stride: 8"
    text = 'input: "data" input_dim: 1 input_dim: 3 input_dim: 16 input_dim: 32\n'
    for name, count in (("loc", 4), ("conf", 3)):
        text += layer(
            "Convolution", f"convolution_param {{ num_output: {count} {kernel} }}", tops=name
        )
        text += layer("Permute", "permute_param { order: [0, 2, 3, 1] }", name, name + "_p")
    text += layer("PriorBox", f"prior_box_param {{ {prior} }}", "loc data", "priors")
    text += layer("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 3 } }", "conf_p", "rows")
    text += layer("Softmax", "softmax_param { axis: 2 }", "rows", "scores")
    ending += " num_classes: 3 code_type: CENTER_SIZE confidence_threshold: 0.5"
    text += layer(
        "DetectionOutput", f"detection_output_param {{ {ending} }}", "loc_p scores priors"
    )
    colours = np.array([[0, 0, 0], [0, 0, 1], [1, 0, 0]])[..., None, None] * np.ones((8, 8)) / 1600
    blobs = [("loc", [np.zeros((4, 3, 8, 8)), [5, 0, 0, 0]]), ("conf", [colours, [5, 0, 0]])]
    return Case(text, blobs, None)
