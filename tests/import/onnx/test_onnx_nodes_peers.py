"""ONNX's own node tests, for every operator that Besra lists."""

import functools
import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from support.engine import Engine, Model
from support.library import BesraError
from support.onnx_cases import CASES, assert_gives
from support.places import besra

LISTED = re.findall(r"^\| (\w+) \|", besra("inspect", "--operators").stdout, re.M)[1:]
STANDARD = [name for name in LISTED if onnx.defs.has(name) and name != "Einsum"]
TYPES = {
    getattr(TensorProto, name)
    for name in ["FLOAT", "FLOAT16", "INT64", "INT32", "INT8", "UINT8", "BOOL"]
}
# The limits that docs/operators.md states. Those cases must be refused, and no others.
REFUSED = re.compile(
    r"pool_3d|pool_\dd_dilations|with_argmax|convtranspose_3d|crop_and_resize|training|_blocked|"
    r"scatter.*_(add|mul|max|min|mean|duplicate_indices)|gridsample_(bicubic|volumetric)|"
    r"roialign_mode_max|attention_.*(past|qk_matmul|softcap|padded_kv|nonpad|window)"
)


def operators_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


@functools.cache
def cases_by_operator():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    found = {}
    for case in cases:
        # Before 1.24 these expect what no runtime gives.
        if re.search("downsample_scales.*align_corners", case.name) and onnx.__version__ < "1.24":
            continue
        graph = case.model.graph
        has_our_types = all(
            port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output]
        )
        if len(graph.node) == 1 and has_our_types and set(operators_in(graph)) <= set(LISTED):
            found.setdefault(graph.node[0].op_type, []).append(case)
    return found


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def with_constants(case, inputs, first_constant):
    """As in a real model, where weights and shapes are stored, so the node runs on the device."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, value in list(zip(model.graph.input, inputs))[first_constant:]:
        model.graph.initializer.append(numpy_helper.from_array(value, port.name))
    return model


@pytest.mark.parametrize("operator", STANDARD)
def test_operator(device, tmp_path, operator):
    passed = 0
    for case in cases_by_operator()[operator]:
        inputs, outputs = ([as_array(one) for one in group] for group in case.data_sets[0])
        for live in {len(inputs), min(len(inputs), 1), 0}:
            if any(x.size == 0 for x in inputs[:live]):
                continue
            onnx.save(with_constants(case, inputs, live), tmp_path / "node.onnx")
            try:
                engine = Engine(Model(tmp_path / "node.onnx"), device, precision="PRECISION_FP32")
                found = engine.run(*inputs[:live], allow_non_finite=True)
            except BesraError as error:
                assert REFUSED.search(case.name), f"{case.name}, {live} live inputs: {error}"
                continue
            for got, want in zip(found, outputs, strict=True):
                assert (got.dtype, got.shape) == (want.dtype, want.shape), case.name
                tolerance = 2e-3 if want.dtype == "f2" else 1e-4
                np.testing.assert_allclose(
                    got, want, max(case.rtol, tolerance), tolerance / 10, err_msg=case.name
                )
            passed += 1
    assert passed


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("i,j->ij", [(3,), (4,)]),
        ("bmchw,bnmc->bmhwn", [(2, 3, 4, 5, 2), (2, 6, 3, 4)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ba", [(2, 3)]),
        ("ijk->j", [(2, 3, 4)]),
        ("ab,bc,cd->d", [(2, 3), (3, 4), (4, 5)]),
        ("i,i", [(5,), (5,)]),
    ],
)
def test_einsum(device, tmp_path, equation, shapes):
    """ONNX's own cases for it are all in double precision."""
    inputs = [np.random.default_rng(len(shape)).random(shape, "f4") for shape in shapes]
    names = [f"x{i}" for i in range(len(inputs))]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Einsum", names, ["y"], equation=equation)],
        "einsum",
        [
            onnx.helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
            for n, s in zip(names, shapes)
        ],
        [onnx.helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    onnx.save(onnx.helper.make_model(graph), tmp_path / "einsum.onnx")
    (found,) = Engine(Model(tmp_path / "einsum.onnx"), device, precision="PRECISION_FP32").run(
        *inputs
    )
    wanted = np.einsum(equation, *inputs)
    assert found.shape == wanted.shape
    np.testing.assert_allclose(found, wanted, 1e-5)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.operator)
def test_onnx_runtime_agrees_with_the_cases_of_make_test(case):
    session = onnxruntime.InferenceSession(case.file())
    assert_gives(case, session.run(None, dict(zip(["x0"], case.inputs))))
