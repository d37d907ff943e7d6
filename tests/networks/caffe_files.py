"""Writes caffemodels, and seeds the weights of a deploy prototxt.

python3 tests/networks/caffe_files.py deploy.prototxt seeded.caffemodel
"""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np
from tensorflow_graphs import field, varint

Blobs = list[tuple[str, list[Any]]]


def blob_message(array: Any, is_old: bool) -> bytes:
    array = np.asarray(array)
    numbers = field(5, array.astype("<f4").tobytes())
    if not is_old:
        return field(7, field(1, b"".join(map(varint, array.shape)))) + numbers
    dims = (1,) * (4 - array.ndim) + array.shape
    return b"".join(field(number, size) for number, size in enumerate(dims, 1)) + numbers


def caffemodel(layers: Blobs, is_old: bool = False) -> bytes:
    """From each layer's name and blobs. The old form has V1 layers, and blobs of four axes."""
    in_net, of_name, of_blobs = (2, 4, 6) if is_old else (100, 1, 7)
    return field(1, "net") + b"".join(
        field(
            in_net,
            field(of_name, name)
            + b"".join(field(of_blobs, blob_message(blob, is_old)) for blob in blobs),
        )
        for name, blobs in layers
    )


def seeded_blobs(prototxt: str) -> Blobs:
    """For convolutions, batch norms and scales, and inner products of a pooled map."""
    random = np.random.RandomState(0)
    channels = {"data": 3}
    layers: Blobs = []
    for text in re.split(r"^layer ", re.sub(r"#.*", "", prototxt), flags=re.M)[1:]:
        values: dict[str, list[str]] = {}
        for key, value in re.findall(r'(\w+): *"?([^"\s]+)', text):
            values.setdefault(key, []).append(value)
        given = {key: each[0] for key, each in values.items()}
        depths = [channels[name] for name in values.get("bottom", ["data"])]
        depth = sum(depths) if given["type"] == "Concat" else depths[0]
        filters = channels[given["top"]] = int(given.get("num_output", depth))
        blobs: list[Any] = []
        if "num_output" in given:
            window = [int(given["kernel_size"])] * 2 if "kernel_size" in given else []
            shape = [filters, depth // int(given.get("group", 1)), *window]
            blobs = [random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)]
            blobs += [random.normal(0, 0.1, filters)] * (given.get("bias_term") != "false")
        if given["type"] == "BatchNorm":
            blobs = [random.normal(0, 0.2, depth), random.uniform(1.6, 2.4, depth), np.array([2])]
        if given["type"] == "Scale":
            blobs = [random.uniform(0.8, 1.2, depth), random.normal(0, 0.1, depth)]
        layers.append((given["name"], blobs))
    return layers


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prototxt", type=Path)
    parser.add_argument("caffemodel", type=Path)
    paths = parser.parse_args()
    paths.caffemodel.write_bytes(caffemodel(seeded_blobs(paths.prototxt.read_text())))
