"""Classifiers and dense maps in the forms that their authors export, on toy networks."""

import numpy as np
import pytest
import torch
import torchvision
from networks import export, seeded
from support.engine import Engine, Model
from support.graphs import with_metadata
from support.library import BesraError, call
from support.pictures import picture
from support.references import field
from support.toy_heads import CLASSES, HEIGHT, IMAGENET, PIXELS, UNIT, WIDTH, Toy
from torch import nn
from torch.nn import functional

AS_UNIT = {
    "resize": "RESIZE_STRETCH",
    "channel_order": "CHANNELS_RGB",
    "mean": np.zeros(3, "f4"),
    "std": np.full(3, 255, "f4"),
}
AS_IMAGENET = AS_UNIT | {
    "mean": np.float32([123.675, 116.28, 103.53]),
    "std": np.float32([58.395, 57.12, 57.375]),
}


def full(x):
    return functional.interpolate(x, (HEIGHT, WIDTH), mode="bilinear")


def engine_of(device, path, task, is_shown, options=AS_UNIT):
    """Checks that the task is taken from the graph, or else asked for."""
    model = Model(path, **options)
    if not is_shown:
        assert f"`task={task}`" in model.info.head_problem.decode()
        model = Model(path, task=task, **options)
    assert call("task_name", model.info.task) == task.encode()
    return Engine(model, device, batch=2, precision="PRECISION_FP32")


def second_frames(engine, name):
    engine.detect(picture(HEIGHT, WIDTH, 1)[0], PIXELS)
    return field(engine, name, 1)


def exported(network, folder, **options):
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    return export(network, UNIT, folder / "m.onnx", **axes, **options)


SEMANTIC = {
    "logits": (True, lambda x: full(x)),
    "small logits": (False, lambda x: x),
    "softmax": (True, lambda x: full(x).softmax(1)),
    "log softmax": (True, lambda x: full(x).log_softmax(1)),
    "channels last": (True, lambda x: full(x).permute(0, 2, 3, 1).softmax(3)),
    "argmax": (True, lambda x: full(x).argmax(1)),
    "argmax as int32": (True, lambda x: full(x).argmax(1, keepdim=True).int()),
    "three outputs": (False, lambda x: (full(x), full(-x), full(x.flip(1)))),
}


@pytest.mark.parametrize("form", SEMANTIC)
def test_semantic(device, tmp_path, form):
    is_shown, finish = SEMANTIC[form]
    network = Toy(CLASSES, [8], lambda maps: finish(maps[0]))
    engine = engine_of(device, exported(network, tmp_path), "semantic", is_shown)
    assert engine.model.info.class_count == CLASSES
    wanted = full(network.maps(UNIT)[0]).argmax(1)[0].numpy()
    assert (second_frames(engine, "CLASS_MAP") == wanted).mean() > 0.999


@pytest.mark.parametrize("finish", [full, lambda x: full(x).sigmoid()], ids=["logit", "sigmoid"])
def test_a_semantic_map_of_one_channel(device, tmp_path, finish):
    network = Toy(1, [8], lambda maps: finish(maps[0]))
    engine = engine_of(device, exported(network, tmp_path), "semantic", False)
    wanted = (full(network.maps(UNIT)[0]) > 0)[0, 0].numpy()
    assert 0.05 < wanted.mean() < 0.95
    assert (second_frames(engine, "CLASS_MAP") == wanted).mean() > 0.999


def test_ultralytics_names_only_the_foreground_of_one_class(tmp_path):
    path = exported(Toy(1, [8], lambda maps: (full(maps[0])[:, 0] > 0).byte()), tmp_path)
    model = Model(with_metadata(path, task="semantic", names="{0: 'road'}"))
    assert model.class_names() == ["background", "road"]


def test_deeplab_leaves_out_its_auxiliary_output(device, tmp_path):
    torch.manual_seed(0)
    network = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(
        weights_backbone=None, aux_loss=True
    )
    seeded(network, torch.cat([IMAGENET, -IMAGENET]))
    path = exported(network, tmp_path, output_names=["out", "aux"])
    engine = engine_of(device, path, "semantic", True, AS_IMAGENET)
    wanted = network(IMAGENET)["out"].argmax(1)[0].numpy()
    assert len(np.unique(wanted)) > 1
    assert (second_frames(engine, "CLASS_MAP") == wanted).mean() > 0.995


@pytest.mark.parametrize("order", [1, -1])
def test_monodepth2_gives_its_largest_disparity(device, tmp_path, order):
    network = Toy(1, (1, 2, 4, 8), lambda maps: [m.sigmoid() for m in maps][::order])
    engine = engine_of(device, exported(network, tmp_path), "depth", False)
    wanted = network.maps(UNIT)[0].sigmoid()[0, 0]
    np.testing.assert_allclose(second_frames(engine, "DEPTH"), wanted, atol=1e-4)


def test_depth_anything_has_no_axis_for_its_channel(device, tmp_path):
    network = Toy(1, [2], lambda maps: maps[0].relu().squeeze(1))
    engine = engine_of(device, exported(network, tmp_path, output_names=["depth"]), "depth", True)
    wanted = full(network(UNIT)[None])[0, 0]
    np.testing.assert_allclose(second_frames(engine, "DEPTH"), wanted, atol=1e-4)


def as_modnet(x):
    return functional.instance_norm(x).sigmoid()


def as_modnet_in_training(maps):
    (semantic, _), (detail, matte) = maps
    return semantic.sigmoid(), detail.sigmoid(), matte.sigmoid()


MATTES = {
    "modnet": (1, [1], lambda maps: as_modnet(maps[0]), lambda maps: as_modnet(maps[0])),
    "with its other branches": (
        (1, 1),
        [16, 1],
        as_modnet_in_training,
        lambda m: m[1][1].sigmoid(),
    ),
    "logits": (1, [1], lambda maps: maps[0], lambda maps: maps[0].sigmoid()),
    "clamped": (1, [1], lambda maps: maps[0].clamp(0, 1), lambda maps: maps[0].clamp(0, 1)),
}


@pytest.mark.parametrize("form", MATTES)
def test_matte(device, tmp_path, form):
    *toy, alpha = MATTES[form]
    network = Toy(*toy)
    engine = engine_of(device, exported(network, tmp_path), "matte", False)
    wanted = 255 * alpha(network.maps(UNIT))[0, 0]
    np.testing.assert_allclose(second_frames(engine, "ALPHA"), wanted, atol=0.6)


@pytest.mark.parametrize("order", [1, -1])
def test_enlarged_side_outputs_give_way_to_the_finest(device, tmp_path, order):
    network = Toy(1, (1, 2, 4), lambda maps: [full(m).sigmoid() for m in maps][::order])
    engine = engine_of(device, exported(network, tmp_path), "matte", False)
    wanted = 255 * network.maps(UNIT)[0].sigmoid()[0, 0]
    np.testing.assert_allclose(second_frames(engine, "ALPHA"), wanted, atol=0.6)


def test_equal_maps_are_told_apart_by_name_or_refused(tmp_path):
    network = Toy(2, [1], lambda maps: (maps[0][:, :1].exp(), maps[0][:, 1:].sigmoid()))
    path = exported(network, tmp_path, output_names=["depth", "confidence"])
    columns = Model(path, task="depth", **AS_UNIT).info.head_columns.decode().splitlines()
    assert columns[0].endswith("depth") and columns[1].endswith("not read")
    unnamed = Model(exported(network, tmp_path, output_names=["a", "b"]), task="depth", **AS_UNIT)
    assert b"`a` and `b` could each be the depth" in unnamed.info.head_problem


def test_class_ids_are_read_rather_than_their_scores(tmp_path):
    network = Toy(4, [1], lambda maps: tuple(maps[0].softmax(1).max(1)))
    engine = engine_of("cpu", exported(network, tmp_path), "semantic", False)
    wanted = network(UNIT)[1][0].numpy()
    assert wanted.max() > 1 and (second_frames(engine, "CLASS_MAP") == wanted).mean() > 0.995


@pytest.mark.parametrize(
    "finish",
    [
        lambda x: x.argmax(1) + 1,
        lambda x: torch.tensor([7, 8, 11, 26])[x.argmax(1)],
        lambda x: x.argmin(1),
        lambda x: torch.where(x.amax(1) > 0.4, x.argmax(1), 255),
        lambda x: (x[:, :1].tanh() + 1) / 2,
    ],
    ids=["shifted ids", "a table of ids", "argmin", "ids with a void", "tanh"],
)
def test_one_channel_that_is_no_logit_is_not_cut_at_0(tmp_path, finish):
    path = exported(Toy(4, [1], lambda maps: finish(maps[0])), tmp_path)
    with pytest.raises(BesraError, match="do not suit the task `semantic`"):
        Model(path, task="semantic", **AS_UNIT)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_logits_may_come_from_a_transposed_convolution(tmp_path, size):
    torch.manual_seed(0)
    last = nn.ConvTranspose2d(4, 1, size, 2, (size - 1) // 2, size % 2, bias=False)
    network = nn.Sequential(nn.Conv2d(3, 4, 2, 2), nn.ReLU(), last, nn.BatchNorm2d(1)).eval()
    engine = engine_of("cpu", exported(network, tmp_path), "semantic", False)
    wanted = (network(UNIT) > 0)[0, 0].numpy()
    assert (second_frames(engine, "CLASS_MAP") == wanted).mean() > 0.999


def test_the_second_of_two_classes_is_a_matte_if_the_user_says_so(device, tmp_path):
    network = Toy(2, [1], lambda maps: maps[0])
    model = Model(exported(network, tmp_path), task="matte", **AS_UNIT)
    engine = Engine(model, device, batch=2, precision="PRECISION_FP32")
    wanted = 255 * network(UNIT).softmax(1)[0, 1]
    np.testing.assert_allclose(second_frames(engine, "ALPHA"), wanted, atol=0.6)


CLASSIFIERS = {
    "logits": (False, nn.Identity(), nn.Softmax(1)),
    "softmax": (True, nn.Softmax(1), nn.Identity()),
    "log softmax": (False, nn.LogSoftmax(1), nn.Softmax(1)),
    "sigmoid": (False, nn.Sigmoid(), nn.Identity()),
    "as a map": (False, nn.Unflatten(1, (CLASSES, 1, 1)), nn.Softmax(1)),
}


@pytest.mark.parametrize("form", CLASSIFIERS)
def test_classifier(device, tmp_path, form):
    is_shown, last, rest = CLASSIFIERS[form]
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 8, 16, 16),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * 8 * 12, CLASSES),
        last,
    ]
    network = nn.Sequential(*layers).requires_grad_(False)
    engine = engine_of(device, exported(network, tmp_path), "classify", is_shown)
    wanted = rest(network(UNIT)).flatten()
    np.testing.assert_allclose(second_frames(engine, "CLASS_SCORES"), wanted, rtol=1e-4)


@pytest.mark.parametrize(
    "channels, finish",
    [
        (3, full),
        (17, lambda x: x),
        (8, lambda x: x.relu().mean((2, 3))),
        (8, lambda x: functional.normalize(x.mean((2, 3)))),
    ],
    ids=["a picture", "heat maps", "pooled features", "an embedding"],
)
def test_what_only_looks_like_classes_is_not_taken_for_them(tmp_path, channels, finish):
    path = exported(Toy(channels, [4], lambda maps: finish(maps[0])), tmp_path)
    assert not Model(path).info.task


def test_more_classes_than_a_map_holds_are_refused(tmp_path):
    path = exported(Toy(257, [32], lambda maps: maps[0].softmax(1)), tmp_path)
    assert b"257 classes" in Model(path).info.head_problem


def test_a_classifier_of_any_size_asks_for_one(tmp_path):
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, CLASSES))
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {2: "h", 3: "w"}}}
    path = export(network, UNIT, tmp_path / "m.onnx", **axes)
    options = AS_UNIT | {"task": "classify"}
    assert b"`width` and `height`" in Model(path, **options).info.preprocessing_problem
    assert not Model(path, width=32, height=32, **options).info.preprocessing_problem
