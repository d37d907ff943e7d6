"""What a graph's last nodes show of its task, and of whether it gives probabilities already."""

import json

import numpy as np
import pytest
from support.engine import Engine, Model
from support.library import BesraError, constant
from support.onnx_files import node, noise, save_graph
from support.references import field

SIDE = 8
PIXELS = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), "u1")
UNIT = PIXELS.transpose(2, 0, 1)[None] / np.float32(255)
PLAIN = {"resize": "RESIZE_STRETCH", "channel_order": "CHANNELS_RGB"}
PLAIN |= {"mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}


def model_of(folder, task, ending):
    """The ending reads the logits `a` and `b`."""
    shape = (5, 3, SIDE, SIDE) if task == "classify" else (1, 3, 1, 1)
    nodes = [node("Conv", "x v", "a"), node("Conv", "x w", "b"), *ending]
    weights = {"v": noise(*shape) / 4, "w": noise(*shape, seed=1) / 4, "axis": np.int64([1])}
    weights |= {"one": np.float32([1]), "two": np.float32([2])}
    return Model(save_graph(folder, nodes, {"x": UNIT}, "y", weights), task=task, **PLAIN)


def mean_of(function, **attributes):
    both = [node(function, "a", "p", **attributes), node(function, "b", "q", **attributes)]
    return [*both, node("Add", "p q", "sum"), node("Div", "sum two", "y")]


SPELLED = [node("Exp", "a", "e"), node("ReduceSum", "e axis", "sum"), node("Div", "e sum", "y")]
STACKED = [*mean_of("Softmax", axis=1)[:2], node("Concat", "p q", "both", axis=2)]
ENDINGS = {
    "mean along an axis": ("classify", [*STACKED, node("ReduceMean", "both", "y", axes=[2])]),
    "mean of softmaxes": ("classify", mean_of("Softmax", axis=1)),
    "spelled softmax": ("classify", SPELLED),
    "exp of log softmax": (
        "classify",
        [node("LogSoftmax", "a", "l", axis=1), node("Exp", "l", "y")],
    ),
    "mean of sigmoids": ("matte", mean_of("Sigmoid")),
    "inverted sigmoid": ("matte", [node("Sigmoid", "a", "p"), node("Sub", "one p", "y")]),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_probabilities_stay_as_they_are(name, device, tmp_path):
    task, ending = ENDINGS[name]
    engine = Engine(model_of(tmp_path, task, ending), device, precision="PRECISION_FP32")
    wanted = engine.run(UNIT)[0].squeeze()
    engine.detect(PIXELS)
    found = field(engine, "CLASS_SCORES") if task == "classify" else field(engine, "ALPHA") / 255
    np.testing.assert_allclose(found, wanted, atol=0.003)


@pytest.mark.parametrize("task", ["classify", "matte"])
def test_scaled_probabilities_are_refused(task, tmp_path):
    first = node("Softmax", "a", "p", axis=1) if task == "classify" else node("Sigmoid", "a", "p")
    with pytest.raises(BesraError, match=f"do not suit the task `{task}`"):
        model_of(tmp_path, task, [first, node("Mul", "p two", "y")])


def linear_list(folder, count=512, output="y"):
    weights = {"w": noise(count, 3, SIDE, SIDE)}
    return save_graph(folder, [node("Conv", "x w", output)], {"x": UNIT}, output, weights)


def test_an_embedding_is_not_taken_for_classes(tmp_path):
    model = Model(linear_list(tmp_path), **PLAIN)
    assert not model.info.task and b"`task=classify`" in model.info.head_problem


@pytest.mark.parametrize(
    "graph, options",
    [
        ({"count": 1000}, {}),
        ({"count": 1001}, {}),
        ({"output": "logits"}, {}),
        ({"count": 2}, {"names": "cat\ndog"}),
        ({}, {"task": "classify"}),
    ],
)
def test_what_shows_that_a_list_is_of_classes(tmp_path, graph, options):
    model = Model(linear_list(tmp_path, **graph), **PLAIN, **options)
    assert model.info.task == constant("TASK_CLASSIFY")


@pytest.mark.parametrize("count, task", [(7, "CLASSIFY"), (512, "NONE")])
def test_timms_config_must_count_as_many_classes(tmp_path, count, task):
    config = {"num_classes": 7, "pretrained_cfg": {"input_size": [3, SIDE, SIDE]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    nodes, weights = [node("Conv", "input0 w", "y")], {"w": noise(count, 3, SIDE, SIDE)}
    model = Model(save_graph(tmp_path, nodes, {"input0": UNIT}, "y", weights), **PLAIN)
    assert model.info.task == constant(f"TASK_{task}")


@pytest.mark.parametrize("ending", ["Relu", "Softplus", "Exp"])
def test_a_map_that_is_never_negative_is_depth_only_if_it_is_named_so(tmp_path, ending):
    def load(output):
        nodes = [node("Conv", "x w", "a"), node(ending, "a", output)]
        return Model(save_graph(tmp_path, nodes, {"x": UNIT}, output, {"w": noise(1, 3, 1, 1)}))

    named, unnamed = load("depth"), load("depth_to_space")
    assert named.info.task == constant("TASK_DEPTH")
    assert not unnamed.info.task and b"`task=depth`" in unnamed.info.head_problem
