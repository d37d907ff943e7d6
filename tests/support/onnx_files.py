"""Writes small ONNX files without the onnx package. Field numbers are those of onnx.proto."""

import numpy as np
from tensorflow_graphs import field

ELEMENTS = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
RUNTIME = "com.microsoft"


class Subgraph(bytes):
    pass


def tensor(array, name=""):
    dims = b"".join(field(1, size) for size in array.shape)
    return dims + field(2, ELEMENTS[array.dtype.name]) + field(8, name) + field(9, array.tobytes())


def attribute(name, value):
    if isinstance(value, Subgraph):
        kind, content = 5, field(6, value)
    elif isinstance(value, np.ndarray):
        kind, content = 4, field(5, tensor(value))
    elif isinstance(value, str):
        kind, content = 3, field(4, value)
    elif not isinstance(value, list):
        kind, content = (1, field(2, value)) if isinstance(value, float) else (2, field(3, value))
    elif any(isinstance(item, float) for item in value):
        kind, content = 6, b"".join(field(7, float(item)) for item in value)
    else:
        kind, content = 7, b"".join(field(8, item) for item in value)
    return field(1, name) + content + field(20, kind)


def node(operator, inputs, outputs, name="", domain="", **attributes):
    """Tensors are named between spaces, and `-` is one that is left out."""
    parts = [field(1, one.strip("-")) for one in inputs.split()]
    parts += [field(2, one) for one in outputs.split()]
    parts += [field(5, attribute(key.rstrip("_"), x)) for key, x in attributes.items()]
    return b"".join(parts) + field(3, name) + field(4, operator) + field(7, domain)


def port(name, like):
    shape = b"".join(
        field(1, field(2 if isinstance(size, str) else 1, size)) for size in like.shape
    )
    kind = field(1, ELEMENTS[like.dtype.name]) + field(2, shape)
    return field(1, name) + field(2, field(1, kind))


def graph(nodes, inputs, outputs, constants=None):
    """Inputs are arrays by name, of which only the type and shape count."""
    parts = [field(1, one) for one in nodes] + [field(2, "test")]
    parts += [field(5, tensor(np.asarray(x), name)) for name, x in (constants or {}).items()]
    parts += [field(11, port(name, x)) for name, x in inputs.items()]
    parts += [field(12, field(1, name)) for name in outputs.split()]
    return Subgraph(b"".join(parts))


def model(*arguments, opset=17, metadata=None):
    parts = [field(1, 9), field(7, graph(*arguments))]
    parts += [field(8, field(2, opset)), field(8, field(1, RUNTIME) + field(2, 1))]
    parts += [field(14, field(1, key) + field(2, text)) for key, text in (metadata or {}).items()]
    return b"".join(parts)


def save_graph(folder, *arguments, **options):
    (folder / "model.onnx").write_bytes(model(*arguments, **options))
    return folder / "model.onnx"


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "f4")
