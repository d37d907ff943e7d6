"""Small ONNX files. Only the peer tests have the onnx package."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def node(operator, inputs, outputs, **attributes):
    return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)


def graph_model(nodes, inputs, outputs, constants=None, opset=17):
    """Inputs are arrays by name, of which only the type and shape count."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", ports, results, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def save_graph(folder, *arguments, **options):
    onnx.save(graph_model(*arguments, **options), folder / "model.onnx")
    return folder / "model.onnx"


def with_metadata(path, **metadata):
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "f4")
