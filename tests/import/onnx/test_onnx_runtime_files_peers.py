"""Files that ONNX Runtime's optimiser and quantiser write, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.models import relative_error


def operators_of(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize("name", ["yolox-nano", "nanodet-m-320"])
def test_an_optimised_file_finds_the_same(data, name, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(data / f"onnx/{name}.onnx", options)
    assert operators_of(tmp_path / "optimised.onnx") & {"FusedConv", "QuickGelu"}
    dog = np.asarray(Image.open(data / "images/dog.jpg"))
    wanted, found = (
        rows_of(Engine(Model(path)).detect(dog)[0])
        for path in (data / f"onnx/{name}.onnx", tmp_path / "optimised.onnx")
    )
    assert len(found) == len(wanted) >= 3 and unmatched(wanted, found, 0, 1e-3, 0.999) == []


class Pictures(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def test_a_qoperator_file_is_nearer_to_float_than_its_own_rounding(data, tmp_path):
    original, quantised = data / "onnx/yunet-s-dynamic.onnx", tmp_path / "quantised.onnx"
    photo = Image.open(data / "images/person.jpg").resize((320, 256))
    x = np.asarray(photo, "f4")[None, ..., ::-1].transpose(0, 3, 1, 2).copy()
    quantization.quantize_static(
        original,
        quantised,
        Pictures([{"input": x}]),
        quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
    )
    assert {"QLinearConv", "QLinearAdd", "QLinearSigmoid"} <= operators_of(quantised)
    exact, theirs = (
        np.concatenate(onnxruntime.InferenceSession(path).run(None, {"input": x}), None)
        for path in (original, quantised)
    )
    model = Model(quantised)
    assert model.info.head.startswith(b"yunet")
    ours = np.concatenate(Engine(model, width=320, height=256).run(x), None)
    assert np.abs(ours - exact).mean() <= np.abs(theirs - exact).mean()
    assert relative_error(ours, theirs) < 0.25
