"""Class scores and dense maps: their way from the network's cells to the picture's pixels."""

import numpy as np
import pytest
from PIL import Image
from support.engine import Engine, Model, frame_of
from support.library import BesraError, call, constant, query
from support.onnx_files import node, noise, save_graph
from support.references import field
from support.tasks import bilinear

HEIGHT, WIDTH, CELL = 48, 64, 4
PLAIN = {"channel_order": "CHANNELS_RGB", "mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}
FIELDS = {"semantic": "CLASS_MAP", "depth": "DEPTH", "matte": "ALPHA"}


def map_model(folder, task, channels=1, resize="RESIZE_STRETCH", gain=1.0, metadata=None):
    nodes = [node("Conv", "x w", "y" if task != "matte" else "logits", strides=[CELL, CELL])]
    nodes += [node("Sigmoid", "logits", "y")] * (task == "matte")
    weights = {"w": noise(channels, 3, CELL, CELL) * np.float32(gain)}
    path = save_graph(
        folder, nodes, {"x": np.zeros((1, 3, HEIGHT, WIDTH), "f4")}, "y", weights, metadata=metadata
    )
    return Model(path, task=task, resize=resize, pad_value=np.float32([0]), **PLAIN)


def blocks(height, width, zoom, seed=0):
    """A picture of flat blocks, and the input that it shrinks to exactly."""
    small = np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1")
    return small.repeat(zoom, 0).repeat(zoom, 1), small


def cells_of(engine, network_input):
    (cells,) = engine.run(network_input.transpose(2, 0, 1)[None] / np.float32(255))
    return cells[0]


def assert_same_map(found, task, values):
    if task == "semantic":
        wanted = values.argmax(0) if len(values) > 1 else values[0] > 0
        assert len(np.unique(wanted)) > 1 and (found == wanted).mean() > 0.999
    else:
        scale, tolerance = (255, 0.51) if task == "matte" else (1, 1e-3)
        np.testing.assert_allclose(found, values[0] * scale, atol=tolerance)


@pytest.mark.parametrize("task, channels", [("semantic", 7), ("depth", 1), ("matte", 1)])
def test_a_map_is_resized_to_the_picture_without_its_letterbox(tmp_path, device, task, channels):
    model = map_model(tmp_path, task, channels, "RESIZE_LETTERBOX")
    engine = Engine(model, device, precision="PRECISION_FP32")
    zoom, rows, top = 9, 30, 9
    picture, small = blocks(rows, WIDTH, zoom)
    cells = cells_of(engine, np.pad(small, [(top, top), (0, 0), (0, 0)]))
    (detections,) = engine.detect(picture)
    assert len(detections) == 0
    down = ((np.arange(rows * zoom) + 0.5) / zoom).clip(0.5, rows - 0.5) + top
    across = (np.arange(WIDTH * zoom) + 0.5) / zoom
    wanted = bilinear(cells, down / CELL - 0.5, across / CELL - 0.5)
    assert_same_map(field(engine, FIELDS[task]), task, wanted)


def test_ultralytics_depth_is_resized_with_aligned_corners(tmp_path, device):
    model = map_model(tmp_path, "depth", metadata={"task": "depth"})
    engine = Engine(model, device, precision="PRECISION_FP32")
    zoom = 3
    picture, small = blocks(HEIGHT, WIDTH, zoom)
    cells = cells_of(engine, small)
    engine.detect(picture)
    down, across = (np.linspace(0, side // CELL - 1, side * zoom) for side in (HEIGHT, WIDTH))
    assert_same_map(field(engine, "DEPTH"), "depth", bilinear(cells, down, across))


@pytest.mark.parametrize("with_argmax", [False, True])
@pytest.mark.parametrize("corners", ["half_pixel", "align_corners", "asymmetric"])
def test_a_networks_last_resize_is_left_to_the_engine(tmp_path, device, corners, with_argmax):
    """Unless it places its cells in a way that the engine does not."""
    nodes = [
        node("Conv", "x w", "small", strides=[2 * CELL] * 2),
        node(
            "Resize",
            "small - scales",
            "large",
            mode="linear",
            coordinate_transformation_mode=corners,
        ),
        node("ArgMax", "large", "y", axis=1) if with_argmax else node("Identity", "large", "y"),
    ]
    constants = {"w": noise(7, 3, 1, 1), "scales": np.float32([1, 1, 2 * CELL, 2 * CELL])}
    path = save_graph(tmp_path, nodes, {"x": np.zeros((1, 3, HEIGHT, WIDTH), "f4")}, "y", constants)
    model = Model(path, task="semantic", resize="RESIZE_STRETCH", **PLAIN)
    engine = Engine(model, device, precision="PRECISION_FP32")
    zoom = 3
    picture, small = blocks(HEIGHT, WIDTH, zoom)
    cells = cells_of(engine, small)
    engine.detect(picture)
    if with_argmax:
        assert np.array_equal(field(engine, "CLASS_MAP"), cells[0].repeat(zoom, 0).repeat(zoom, 1))
    else:
        down, across = ((np.arange(side * zoom) + 0.5) / zoom - 0.5 for side in (HEIGHT, WIDTH))
        assert (
            field(engine, "CLASS_MAP") == bilinear(cells, down, across).argmax(0)
        ).mean() > 0.995
    ops = [layer.op.decode() for layer in engine.layers()]
    assert any(op.startswith("resample") for op in ops) == (corners == "asymmetric")


def test_each_frame_of_a_batch_has_its_own_size_and_place(tmp_path, device):
    engine = Engine(map_model(tmp_path, "depth"), device, batch=4, in_flight=2)
    pictures = [
        blocks(*shape, 1, seed)[0] for seed, shape in enumerate([(5, 3), (90, 700), (1, 1)])
    ]
    alone = []
    for picture in pictures:
        engine.detect(picture)
        alone.append(field(engine, "DEPTH"))
    engine.submit(*pictures)
    engine.submit(*pictures[::-1])
    for wanted in (alone, alone[::-1]):
        engine.wait()
        for frame, depth in enumerate(wanted):
            assert np.array_equal(field(engine, "DEPTH", frame), depth)

    padded = np.pad(pictures[1], [(10, 0), (0, 0), (0, 0)])[:50, 600:]
    engine.detect(padded)
    wanted = field(engine, "DEPTH")[10:]
    region = {"region_x": 600, "region_y": -10, "region_width": 100, "region_height": 50}
    engine.detect(frame_of(np.rot90(pictures[1]), orientation=6, **region))
    assert np.array_equal(field(engine, "DEPTH"), wanted)
    view = query("results_field", "field_view", engine.results.handle, 0, constant("FIELD_DEPTH"))
    assert list(view.to_source) == [1, 0, 600, 0, 1, 0] and not view.per_detection


@pytest.mark.parametrize("task, channels", [("semantic", 3), ("depth", 1)])
def test_a_map_that_is_not_finite_fails_its_own_frame(tmp_path, device, task, channels):
    model = map_model(tmp_path, task, channels, gain=5e37)
    engine = Engine(model, device, batch=2, precision="PRECISION_FP32")
    black, white = (np.full((20, 20, 3), level, "u1") for level in (0, 255))
    with pytest.raises(BesraError, match="infinity or a NaN for frame 1"):
        engine.detect(black, np.tile(white, (1, 2, 1)) * (blocks(20, 40, 1)[0] > 128))
    assert call("results_status", engine.results.handle, 0) == constant("OK")
    assert field(engine, FIELDS[task], 0).shape == (20, 20)
    assert field(engine, FIELDS[task], 1) is None
    engine.detect(black, black)


def test_what_a_map_cannot_honour_is_refused(tmp_path):
    picture = np.zeros((8, 8, 3), "u1")
    with pytest.raises(BesraError, match="a centre crop would hide"):
        Engine(map_model(tmp_path, "depth", resize="RESIZE_CENTRE_CROP")).detect(picture)
    with pytest.raises(BesraError, match="257 classes, and a class map holds at most 256"):
        Engine(map_model(tmp_path, "semantic", 257)).detect(picture)
    with pytest.raises(BesraError, match="task semantic, which gives no detections"):
        Engine(map_model(tmp_path, "semantic", 3)).set(classes=np.int32([1]), class_count=1)


@pytest.mark.parametrize("size", [(301, 97), (64, 135), (20, 23)])
@pytest.mark.parametrize(
    "interpolation, resampling", [("antialiased", Image.BILINEAR), ("bicubic", Image.BICUBIC)]
)
def test_a_centre_crop_is_torchvisions(tmp_path, device, size, interpolation, resampling):
    """The classifier's logits are its input, so their differences show every pixel."""
    side, short = 28, 32
    nodes = [node("Flatten", "x", "flat"), node("Gemm", "flat w", "logits")]
    nodes += [node("Softmax", "logits", "y")]
    weights = {"w": np.eye(3 * side * side, dtype="f4")[:, ::7]}
    path = save_graph(tmp_path, nodes, {"x": np.zeros((1, 3, side, side), "f4")}, "y", weights)
    options = {"interpolation": interpolation, "crop_fraction": np.float32([side / short])}
    model = Model(path, resize="RESIZE_CENTRE_CROP", **options, **PLAIN)
    engine = Engine(model, device, precision="PRECISION_FP32")
    picture = blocks(*size[::-1], 1)[0]
    engine.detect(picture)

    resized = [length * short // min(size) for length in size]
    left, top = (round((length - side) / 2) for length in resized)
    crop = np.asarray(Image.fromarray(picture).resize(resized, resampling))
    wanted = crop[top : top + side, left : left + side].transpose(2, 0, 1).ravel()[::7]
    differences = np.log(field(engine, "CLASS_SCORES")) * 255 - wanted
    differences -= np.median(differences)
    assert abs(differences).max() < 1.1 and (abs(differences) > 0.1).mean() < 0.05
