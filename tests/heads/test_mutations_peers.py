"""Known exports with their outputs rearranged at random: each is read as before, or refused."""

import functools
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.library import BesraError
from support.places import DATA

CASES = [
    "blazeface-tf2onnx",
    "deepstream-three-outputs",
    "deepstream-v8-rows",
    "edgeai-rows-with-nms",
    "hyperlpr-plate",
    "mmdeploy-dets-labels",
    "pytorch-yolov4-boxes-confs",
    "v5-face",
    "v8-pose-no-metadata",
    "v8-rockchip-levels",
    "v9-two-branches",
    "yolo-nas-boxes-scores",
    "yolo26-agnostic-topk",
    "yolov5-lite-e",
    "yolox-legacy",
]
SEEDS = 18


class Export:
    """A model whose outputs are pairs of a tensor's name and its shape."""

    def __init__(self, path, shapes, seed):
        self.model = onnx.load(path)
        self.random = np.random.default_rng(seed)
        self.outputs = [(port.name, shape) for port, shape in zip(self.model.graph.output, shapes)]
        # The fields are the shortest axis that is not 1, or the channels of a map.
        self.field_axes = {name: field_axis(shape) for name, shape in self.outputs}
        self.steps = []

    def add(self, operator, inputs, **attributes):
        graph, names = self.model.graph, []
        for one in inputs:
            if not isinstance(one, str):
                graph.initializer.append(numpy_helper.from_array(one, f"k{len(graph.initializer)}"))
                one = graph.initializer[-1].name
            names.append(one)
        graph.node.append(helper.make_node(operator, names, [f"m{len(graph.node)}"], **attributes))
        return graph.node[-1].output[0]

    def take(self):
        name, shape = self.outputs.pop(self.random.integers(len(self.outputs)))
        return name, list(shape), self.field_axes[name]

    def give(self, name, shape, axis):
        self.outputs.insert(self.random.integers(len(self.outputs) + 1), (name, shape))
        self.field_axes[name] = axis

    def give_columns(self, name, shape, axis, columns):
        shape = [*shape[:axis], len(columns), *shape[axis + 1 :]]
        self.give(self.add("Gather", [name, np.array(columns, "i8")], axis=axis), shape, axis)

    def save(self, path):
        del self.model.graph.output[:]
        del self.model.graph.value_info[:]
        self.model.graph.output.extend(
            helper.make_empty_tensor_value_info(name) for name, _ in self.outputs
        )
        onnx.save(self.model, path)
        return path


def field_axis(shape):
    if len(shape) == 4 and shape[2] == shape[3]:
        return 1
    return 1 if len(shape) == 3 and 4 < shape[1] < 100 and shape[2] > 1000 else len(shape) - 1


def shuffle_outputs(export):
    export.random.shuffle(export.outputs)


def shuffle_columns(export):
    name, shape, axis = export.take()
    export.give_columns(name, shape, axis, export.random.permutation(shape[axis]))


def rotate_columns(export):
    name, shape, axis = export.take()
    shift = export.random.choice([1, 2, -4, -5])
    export.give_columns(name, shape, axis, np.roll(np.arange(shape[axis]), shift))


def put_y_first(export):
    name, shape, axis = export.take()
    order = [1, 0, 3, 2] if shape[axis] >= 4 else []
    export.give_columns(name, shape, axis, [*order, *range(len(order), shape[axis])])


def split_columns(export):
    name, shape, axis = export.take()
    for part in np.split(np.arange(shape[axis]), [export.random.choice([2, 4, 5])]):
        if len(part):
            export.give_columns(name, shape, axis, part)


def transpose(export):
    name, shape, axis = export.take()
    order = [0, *(1 + export.random.permutation(len(shape) - 1)).tolist()]
    order = order[::-1] if len(shape) == 2 and shape[0] > 1 else order
    moved = export.add("Transpose", [name], perm=order)
    export.give(moved, [shape[i] for i in order], order.index(axis))


def drop_batch(export):
    name, shape, axis = export.take()
    if shape[0] == 1 and axis > 0:
        shape, axis = shape[1:], axis - 1
        wanted = [-1 if i != axis and len(shape) <= 2 else n for i, n in enumerate(shape)]
        name = export.add("Reshape", [name, np.array(wanted, "i8")])
    export.give(name, shape, axis)


def extend(export):
    """With a column that is made of another, and means nothing."""
    name, shape, axis = export.take()
    name = export.add("Cast", [name], to=onnx.TensorProto.FLOAT)
    picked = np.array([export.random.integers(shape[axis])], "i8")
    extra = export.add("Gather", [name, picked], axis=axis)
    extra = export.add(str(export.random.choice(["Sigmoid", "Neg", "Identity", "Tanh"])), [extra])
    parts = [name, extra] if export.random.integers(2) else [extra, name]
    shape[axis] += 1
    export.give(export.add("Concat", parts, axis=axis), shape, axis)


def strip_metadata(export):
    del export.model.metadata_props[:]


MUTATIONS = [
    shuffle_outputs,
    shuffle_columns,
    rotate_columns,
    put_y_first,
    split_columns,
    transpose,
    drop_batch,
    extend,
    strip_metadata,
]


def detect(path, options, pixels, conf):
    engine = Engine(Model(path, **options), threads=1).set(score_threshold=conf)
    return rows_of(engine.detect(pixels)[0])


def options_of(flags):
    """What the case states, in full, so that only the head is in question."""
    stated = {
        "--resize": "letterbox",
        "--channels": "rgb",
        "--mean": "0,0,0",
        "--std": "255,255,255",
    }
    stated |= dict(zip(flags[::2], flags[1::2]))
    options = {
        "resize": "RESIZE_" + stated["--resize"].upper().replace("-", "_"),
        "channel_order": "CHANNELS_" + stated["--channels"].upper(),
    }
    for name in {"mean", "std", "anchors"} & {flag[2:] for flag in stated}:
        options[name] = np.array(stated["--" + name].split(","), "f4")
    if "anchors" in options:
        options["anchor_count"] = len(options["anchors"]) // 2
    return options


@functools.cache
def original(name):
    folder = DATA / "heads" / name
    case = json.loads((folder / "case.json").read_text())
    picture = folder / case["picture"]
    pixels = np.asarray(
        Image.open(picture if picture.exists() else DATA / case["picture"]).convert("RGB")
    )
    session = onnxruntime.InferenceSession(folder / case["model"])
    zeros = {port.name: np.zeros(port.shape, "f4") for port in session.get_inputs()}
    shapes = [[n or 300 for n in output.shape] for output in session.run(None, zeros)]
    return folder / case["model"], shapes, options_of(case["flags"]), pixels, case["conf"] - 0.05


@pytest.mark.parametrize("name", CASES)
def test_a_rearranged_export_is_right_or_refused(data, tmp_path, name):
    path, shapes, options, pixels, conf = original(name)
    wanted = detect(path, options, pixels, conf)
    assert wanted
    right = 0
    for seed in range(SEEDS):
        export = Export(path, shapes, [seed, *name.encode()])
        steps = export.random.choice(MUTATIONS, 1 + seed % 3)
        for step in steps:
            step(export)
        try:
            found = detect(export.save(tmp_path / "m.onnx"), options, pixels, conf)
        except BesraError:
            continue
        # Another family has another IoU threshold, and may keep more of the lesser boxes.
        story = seed, [step.__name__ for step in steps]
        assert unmatched(wanted[:2], found, 0, 0.001, 0.99) == [], story
        assert unmatched(found[:1], wanted, 0, 0.001, 0.99) == [], story
        assert {row[0] for row in found} == {row[0] for row in wanted}, story
        right += 1
    assert right >= SEEDS // 4
