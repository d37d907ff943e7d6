"""Freezes a checkpoint's graph with seeded weights, without TensorFlow.

python3 tests/networks/tensorflow_graphs.py model.ckpt.meta[.xz] frozen_inference_graph.pb
"""

import argparse
import lzma
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

OUTPUTS = ["detection_boxes", "detection_scores", "detection_classes", "num_detections"]
DATA_TYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int64": 9, "bool": 10}


def varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)


def field(number: int, value: int | float | str | bytes) -> bytes:
    """One field of a protobuf message."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def fields(message: bytes, number: int) -> Iterator[Any]:
    """The values of one field of a message, as integers or bytes."""
    at = 0

    def take_varint() -> int:
        nonlocal at
        value = shift = 0
        while message[at] >= 128:
            value, shift, at = value | (message[at] & 127) << shift, shift + 7, at + 1
        at += 1
        return value | message[at - 1] << shift

    while at < len(message):
        tag = take_varint()
        size = {1: 8, 5: 4}.get(tag & 7) or take_varint()
        value = message[at : at + size] if tag & 7 else size
        at += size if tag & 7 else 0
        if tag >> 3 == number:
            yield value


def shape_message(dims: Any) -> bytes:
    return b"".join(field(2, field(1, int(size))) for size in dims)


def tensor_message(array: Any) -> bytes:
    head = field(1, DATA_TYPES[array.dtype.name]) + field(2, shape_message(array.shape))
    return head + field(4, array.tobytes())


def node_message(name: str, op: str, inputs: list[str], values: dict[str, bytes]) -> bytes:
    entries = [field(5, field(1, key) + field(2, value)) for key, value in values.items()]
    return b"".join([field(1, name), field(2, op), *(field(3, one) for one in inputs), *entries])


def seeded(name: str, dims: list[int]) -> Any:
    """Values that keep activations in range, and give a photo some tens of detections."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if len(dims) == 4:
        inputs = dims[0] * dims[1] * (1 if "depthwise" in name.split("/")[-1] else dims[2])
        gain = 0.5 if "project" in name else 1.6 / dims[0] if "Predictor" in name else 2
        return random.standard_normal(dims) * (gain / inputs) ** 0.5
    if name.endswith(("gamma", "moving_variance")):
        return random.uniform(0.8, 1.2, dims)
    return random.standard_normal(dims) * 0.1 - (3 if "ClassPredictor/bias" in name else 0)


def as_constant(name: str, variable: bytes) -> bytes:
    values = {next(fields(entry, 1)): next(fields(entry, 2)) for entry in fields(variable, 5)}
    dims = [next(fields(axis, 1)) for axis in fields(next(fields(values[b"shape"], 7)), 2)]
    tensor = tensor_message(seeded(name, dims).astype("f4"))
    return node_message(name, "Const", [], {"dtype": field(6, 1), "value": field(8, tensor)})


def freeze(meta_path: Path, outputs: list[str] = OUTPUTS) -> bytes:
    """The ancestors of the outputs, with a constant for each variable."""
    meta = meta_path.read_bytes()
    graph = next(fields(lzma.decompress(meta) if meta_path.suffix == ".xz" else meta, 2))
    nodes = {next(fields(node, 1)).decode(): node for node in fields(graph, 1)}
    needed, waiting = set(), list(outputs)
    while waiting:
        name = waiting.pop().lstrip("^").split(":")[0]
        if name not in needed:
            needed.add(name)
            waiting += [source.decode() for source in fields(nodes[name], 3)]
    kept = [
        as_constant(name, node) if next(fields(node, 2)) == b"VariableV2" else node
        for name, node in nodes.items()
        if name in needed
    ]
    return b"".join(field(1, node) for node in kept)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Freezes a checkpoint's graph with seeded weights."
    )
    parser.add_argument("meta", type=Path)
    parser.add_argument("frozen", type=Path)
    arguments = parser.parse_args()
    arguments.frozen.write_bytes(freeze(arguments.meta))


if __name__ == "__main__":
    main()
