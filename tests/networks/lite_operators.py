"""Converts single operators with TensorFlow, and runs them with its Lite interpreter.

It runs as a process of its own, since TensorFlow's libraries clash with PyTorch's. It writes
NAME.tflite, and NAME.npz with each input and output, to the folder that it is given.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

RANDOM = np.random.RandomState(0)
Case = Callable[[Any, Any], Any]
nn = tf.nn


def numbers(*shape: int) -> Any:
    return RANDOM.normal(size=shape).astype("f4")


X, Y = numbers(1, 8, 10, 12), numbers(1, 8, 10, 12)
BIAS, PADS = numbers(12), [[0, 0], [1, 2], [3, 0], [0, 0]]


def conv(*shape: int, strides: Any = 1, padding: str = "SAME", **more: Any) -> Case:
    weights, bias = numbers(*shape) / 8, numbers(12)
    return lambda x, y: nn.conv2d(x, weights, strides, padding, **more) + bias


def depthwise(multiplier: int, stride: int, dilation: int) -> Case:
    weights = numbers(3, 3, 12, multiplier)
    strides, dilations = [1, stride, stride, 1], [dilation] * 2
    return lambda x, y: nn.depthwise_conv2d(x, weights, strides, "SAME", dilations=dilations)


def transposed(size: int, padding: str, height: int, width: int) -> Case:
    weights, bias = numbers(size, size, 12, 12) / 8, numbers(12)
    return lambda x, y: nn.conv2d_transpose(x, weights, [1, height, width, 12], 2, padding) + bias


def resize(op: Any, **rule: bool) -> Case:
    return lambda x, y: op(images=x, size=[13, 7], **rule)


def then(first: Case, second: Callable[[Any], Any]) -> Case:
    return lambda x, y: second(first(x, y))


def of_first(function: Callable[[Any], Any]) -> Case:
    return lambda x, y: function(x)


def best_two(x: Any) -> Any:
    return tf.math.top_k(x, 2).indices


DENSE = numbers(960, 5) / 30
LAYERS: dict[str, Case] = {
    "conv": conv(3, 3, 12, 12),
    "conv_strided": conv(3, 2, 12, 12, strides=[2, 3]),
    "conv_dilated": conv(3, 3, 12, 12, padding="VALID", dilations=[1, 2]),
    "conv_relu": then(conv(1, 1, 12, 12), nn.relu),
    "conv_relu6": then(conv(5, 5, 12, 12), nn.relu6),
    "conv_clipped": then(conv(1, 3, 12, 12), lambda x: tf.clip_by_value(x, -1, 1)),
    "depthwise": depthwise(1, 2, 1),
    "depthwise_multiplied": depthwise(2, 1, 2),
    "transposed_same": transposed(3, "SAME", 16, 19),
    "transposed_valid": then(transposed(4, "VALID", 18, 23), nn.relu),
    "dense": lambda x, y: nn.relu(tf.reshape(x, [1, -1]) @ DENSE + BIAS[:5]),
    "max_pool": lambda x, y: nn.max_pool2d(x, [3, 2], [2, 1], "SAME"),
    "average_pool": lambda x, y: nn.avg_pool2d(x, 3, 2, "SAME"),
    "add": lambda x, y: nn.relu(x + y),
    "mul": lambda x, y: x * y,
    "mean": lambda x, y: tf.reduce_mean(x, [1, 2]),
    "concat": lambda x, y: tf.concat([x, y], -1),
    "sigmoid": of_first(tf.sigmoid),
}
FUNCTIONS = [tf.tanh, nn.elu, nn.leaky_relu, tf.abs, tf.negative, tf.sign, tf.square]
FUNCTIONS += [tf.exp, tf.sin, tf.cos, tf.floor, tf.math.ceil, tf.round, nn.softmax, nn.log_softmax]
PAIRS = [tf.subtract, tf.divide, tf.minimum, tf.maximum, tf.math.squared_difference, tf.less]
PAIRS += [tf.greater_equal, tf.math.floordiv, tf.math.floormod]
RESIZES = {"bilinear": tf.raw_ops.ResizeBilinear, "nearest": tf.raw_ops.ResizeNearestNeighbor}
OTHERS: dict[str, Case] = {
    **{function.__name__: of_first(function) for function in FUNCTIONS},
    **{function.__name__: function for function in PAIRS},
    **{
        f"{name}_{rule}": resize(op, **{rule: True} if rule else {})
        for name, op in RESIZES.items()
        for rule in ("", "align_corners", "half_pixel_centers")
    },
    "conv_grouped": conv(3, 3, 4, 12),
    "roots": lambda x, y: tf.sqrt(x * x) + tf.math.rsqrt(y * y + 1) + tf.math.log(x * x + 1),
    "pow": lambda x, y: tf.abs(x) ** y,
    "gelu_tanh": lambda x, y: nn.gelu(x, approximate=True),
    "hard_swish": lambda x, y: x * nn.relu6(x + 3) * (1 / 6),
    "prelu": lambda x, y: nn.relu(x) + -BIAS * nn.relu(-x),
    "unit_clip": lambda x, y: tf.clip_by_value(x, 0, 1),
    "logic": lambda x, y: tf.where(((x > 0) & ~(y > 1)) | (tf.round(x) != -1), x, y),
    "cast": lambda x, y: tf.cast(x * 5, tf.int32) // 3,
    "l2": lambda x, y: x * tf.math.rsqrt(tf.reduce_sum(tf.square(x), -1, keepdims=True)),
    "lrn": lambda x, y: nn.local_response_normalization(x, 2, 1.5, 0.3, 0.75),
    "matmul": lambda x, y: tf.matmul(x, y, transpose_b=True),
    "reductions": lambda x, y: tf.reduce_max(x, 1) + tf.reduce_min(y, 1) * tf.reduce_prod(x, 1),
    "arg_max": lambda x, y: tf.argmax(x, -1),
    "arg_min": lambda x, y: tf.argmin(x, 1, tf.int32),
    "top_k": lambda x, y: tf.math.top_k(x, 5).values,
    "pad": lambda x, y: tf.pad(x, PADS),
    "pad_channels": lambda x, y: tf.pad(x, [[0, 0]] * 3 + [[1, 4]], constant_values=2),
    "reflect": lambda x, y: tf.pad(x, PADS, "REFLECT"),
    "symmetric": lambda x, y: tf.pad(x, PADS, "SYMMETRIC"),
    "space_to_depth": lambda x, y: nn.space_to_depth(x, 2),
    "depth_to_space": lambda x, y: nn.depth_to_space(x, 2),
    "strided_slice": lambda x, y: x[0, -2:0:-2, None, ..., 3:],
    "split": lambda x, y: tf.split(x, 3, -1)[1] + tf.split(y, [1, -1, 7], -1)[1],
    "stack": lambda x, y: tf.stack(tf.unstack(x, axis=1)[::3], -1),
    "transpose": lambda x, y: tf.reverse(tf.transpose(x, [0, 3, 1, 2]), [1]),
    "tile": lambda x, y: tf.tile(x, [1, 2, 1, 3]),
    "broadcast": lambda x, y: tf.broadcast_to(x[:, :1], [2, 3, 10, 12]),
    "gather": lambda x, y: tf.gather(x, [[3, 0], [9, 3]], axis=2),
    "gather_batched": lambda x, y: tf.gather(x, best_two(y), axis=3, batch_dims=3),
    "gather_nd": lambda x, y: tf.gather_nd(x[0], best_two(y[..., :8])),
}


def convert(cases: dict[str, Case], form: str) -> bytes:
    module = tf.Module()
    specs = [tf.TensorSpec(X.shape, name=name) for name in "xy"]
    module.run = tf.function(
        lambda x, y: [case(x, y) for case in cases.values()], specs, autograph=False
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [module.run.get_concrete_function()]
    )
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if form in ("int8", "uint8", "int16"):
        converter.representative_dataset = lambda: [[X, Y]]
    if form in ("int8", "uint8"):
        converter.inference_input_type = converter.inference_output_type = getattr(tf, form)
    if form == "int16":
        ops = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [ops]
    return bytes(converter.convert())


def write(folder: Path, form: str) -> None:
    cases = LAYERS | OTHERS if form == "float" else LAYERS
    file = convert(cases, form)
    (folder / f"{form}.tflite").write_bytes(file)
    plain = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = tf.lite.Interpreter(model_content=file, experimental_op_resolver_type=plain)
    interpreter.allocate_tensors()
    arrays = {}
    for port, given in zip(interpreter.get_input_details(), (X, Y)):
        scale, zero = port["quantization"]
        arrays[port["name"]] = (np.round(given / scale + zero) if scale else given).astype(
            port["dtype"]
        )
        interpreter.set_tensor(port["index"], arrays[port["name"]])
    interpreter.invoke()
    for name, port in zip(cases, interpreter.get_output_details(), strict=True):
        scale, zero = port["quantization"]
        found = interpreter.get_tensor(port["index"])
        arrays[name] = (found.astype("f4") - zero) * scale if scale else found
    np.savez(folder / f"{form}.npz", **arrays)


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        write(Path(sys.argv[1]), wanted)
