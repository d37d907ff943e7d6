"""The engine's API, on a model whose answers can be worked out by hand."""

import re

import numpy as np
import pytest
from support import models
from support.engine import Buffer, Engine, Model, frame_of
from support.library import BesraError, call, create, struct
from support.models import BLUE, GREEN, RED, spot_box, spotted

THREE_SPOTS = spotted(64, 32, (0, 0, RED), (3, 2, GREEN), (7, 3, BLUE))


def assert_three_spots(found):
    found = np.sort(found, order="class_id")
    assert list(found["class_id"]) == [0, 1, 2]
    np.testing.assert_allclose(
        found["box"], [spot_box(0, 0, 0), spot_box(3, 2, 1), spot_box(7, 3, 1)], atol=1e-3
    )


def test_first_and_last_cell_anchor_and_class(spotter, target):
    (found,) = target.engine(Model(spotter)).detect(THREE_SPOTS)
    assert_three_spots(found)
    assert sorted(found["index"]) == [0, (2 * 8 + 3) * 2 + 1, 8 * 4 * 2 - 1]


@pytest.mark.parametrize(
    ("resize", "size", "scale", "shift"),
    [
        ("STRETCH", (640, 96), (10, 3), (0, 0)),
        ("STRETCH", (128, 480), (2, 15), (0, 0)),
        ("LETTERBOX", (640, 160), (10, 10), (0, 1)),
        ("LETTERBOX", (160, 320), (10, 10), (3, 0)),
        ("LETTERBOX_TOP_LEFT", (640, 160), (10, 10), (0, 0)),
        ("LETTERBOX_TOP_LEFT", (160, 320), (10, 10), (0, 0)),
    ],
)
def test_boxes_land_on_the_computed_pixel(spotter, device, resize, size, scale, shift):
    picture = spotted(*size, (1, 1, GREEN), cell=(8 * scale[0], 8 * scale[1]))
    (found,) = Engine(Model(spotter, resize="RESIZE_" + resize), device).detect(picture)
    np.testing.assert_allclose(found["box"], [spot_box(1, 1, 1) * (scale * 2)], atol=0.01)
    assert found["index"][0] == ((1 + shift[1]) * 8 + 1 + shift[0]) * 2 + 1


def test_another_input_size(spotter, device):
    (found,) = Engine(Model(spotter), device, width=24, height=80).detect(
        spotted(24, 80, (2, 9, RED))
    )
    np.testing.assert_allclose(found["box"], [spot_box(2, 9, 0)], atol=1e-3)


def nv12_of(picture, weights, full):
    r, g, b = picture.transpose(2, 0, 1) / 255
    luma = weights[0] * r + (1 - sum(weights)) * g + weights[1] * b
    chroma = (
        np.stack([(b - luma) / (1 - weights[1]), (r - luma) / (1 - weights[0])], -1)[::2, ::2] / 2
    )
    planes = [luma * 255, chroma * 255 + 128] if full else [luma * 219 + 16, chroma * 224 + 128]
    return np.vstack([plane.reshape(-1, 64) for plane in planes]).round().clip(0, 255).astype("u1")


LAYOUTS = {
    "RGB": (THREE_SPOTS, {}),
    "BGR": (THREE_SPOTS[..., ::-1], {}),
    "RGBA": (np.dstack([THREE_SPOTS, np.full((32, 64), 77, "u1")]), {}),
    "BGRA": (np.dstack([THREE_SPOTS[..., ::-1], np.full((32, 64), 77, "u1")]), {}),
    "NV12 601": (nv12_of(THREE_SPOTS, (0.299, 0.114), False), {}),
    "NV12 709": (nv12_of(THREE_SPOTS, (0.2126, 0.0722), True), {"yuv": "YUV_BT709_FULL"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("memory", ["MEMORY_HOST", "MEMORY_DEVICE"])
def test_pixel_formats_with_a_stride(spotter, device, layout, memory):
    pixels, fields = LAYOUTS[layout]
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, 14)), constant_values=255)
    buffer = Buffer(device, rows, memory)
    frame = struct(
        "frame",
        format="PIXELS_" + layout.split()[0],
        width=64,
        height=32,
        data=buffer.address,
        size=buffer.size,
        stride=rows.shape[1],
        memory=memory,
        **fields,
    )
    (found,) = Engine(Model(spotter), device).detect(frame)
    assert_three_spots(found)
    assert found["score"].min() > 0.95


def test_grey_is_its_rgb(spotter, device):
    grey = np.random.default_rng(0).integers(0, 256, (45, 70), "u1")
    engine = Engine(Model(spotter), device).set(score_threshold=0, skip_nms=1)
    (found,) = engine.detect(frame_of(grey, format="PIXELS_GREY"))
    assert len(found) == 8 * 4 * 2 * 3
    assert (found == engine.detect(np.dstack([grey] * 3))[0]).all()


def test_preprocessing_overrides(spotter, device):
    model = Model(
        spotter, channel_order="CHANNELS_BGR", mean=np.full(3, 100, "f4"), std=np.full(3, 51, "f4")
    )
    assert_three_spots(Engine(model, device).detect(THREE_SPOTS[..., ::-1] // 5 + 100)[0])


def test_batches_in_flight_come_back_in_order(spotter, device):
    engine = Engine(Model(spotter), device, batch=2, in_flight=3)
    for first in range(3):
        for column in range(first, first + 3):
            engine.submit(*[spotted(64, 32, (column, row, RED)) for row in range(1 + column % 2)])
        with pytest.raises(BesraError, match="3 batches are in flight"):
            engine.submit(THREE_SPOTS)
        for column in range(first, first + 3):
            indices = [list(found["index"]) for found in engine.wait()]
            assert indices == [[(row * 8 + column) * 2] for row in range(1 + column % 2)]
    with pytest.raises(BesraError, match="nothing is in flight"):
        engine.wait()


def test_ten_thousand_boxes_and_none(spotter, device):
    engine, red = (
        Engine(Model(spotter), device, width=800, height=800),
        np.full((800, 800, 3), RED, "u1"),
    )
    assert len(engine.detect(red)[0]) == 300
    assert engine.results.truncated()
    assert list(engine.set(max_detections=0).detect(red)[0]["index"]) == list(range(0, 20000, 2))
    assert not engine.results.truncated()
    assert len(engine.detect(red * 0)[0]) == 0


def test_classes_agnostic_and_no_nms(spotter, device):
    engine, cyan = Engine(Model(spotter), device), spotted(64, 32, (1, 1, (0, 255, 255)))
    assert list(engine.detect(cyan)[0]["class_id"]) == [1, 2]
    assert list(engine.set(agnostic=1).detect(cyan)[0]["class_id"]) == [1]
    assert list(engine.set(agnostic=1, skip_nms=1).detect(cyan)[0]["class_id"]) == [1, 2]
    only_last = {"classes": np.array([2], "i4"), "class_count": 1}
    assert list(engine.set(agnostic=1, **only_last).detect(cyan)[0]["class_id"]) == [2]


def test_mish_at_the_extremes(tmp_path, target):
    cfg = "[net]\nwidth=4\nheight=1\nchannels=8\n[conv]\nfilters=8\nsize=1\nactivation=mish\n"
    engine = target.engine(Model(models.write_model(tmp_path, cfg, np.zeros(8), np.eye(8))))
    tensor = np.broadcast_to([-100, 12, 88, 60000], (1, 8, 1, 4))
    np.testing.assert_allclose(engine.run(tensor)[0], tensor.clip(0), rtol=1e-5, atol=1e-5)


def test_an_overflow_is_an_error_for_its_own_frame(spotter, device):
    engine = Engine(Model(spotter, std=np.float32([1e-37, 1e-37, 1])), device, batch=2)
    with pytest.raises(BesraError, match="NUMERIC: .* frame 1 "):
        engine.detect(THREE_SPOTS * 0, THREE_SPOTS)
    assert [call("results_status", engine.results.handle, i) != 0 for i in (0, 1)] == [False, True]
    with pytest.raises(BesraError, match="NUMERIC: .*layer0"):
        engine.run(np.full((2, 3, 32, 64), np.nan))
    assert len(engine.detect(THREE_SPOTS * 0)[0]) == 0


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"size": 64 * 32 * 3 - 1}, "6143.*6144"),
        ({"stride": 191}, "stride"),
        ({"width": 0}, "width and height are 0 and 32"),
        ({"format": 99}, "format"),
        ({"data": None}, "data"),
        ({"struct_size": 0}, "struct_size"),
    ],
)
def test_a_wrong_frame_is_an_error(spotter, device, fields, message):
    engine = Engine(Model(spotter), device)
    with pytest.raises(BesraError, match="ARGUMENT: .*" + message):
        engine.detect(frame_of(THREE_SPOTS, **fields))
    assert_three_spots(engine.detect(THREE_SPOTS)[0])


def test_a_wrong_tensor_length_or_count_is_an_error(spotter, device):
    engine = Engine(Model(spotter), device, batch=8)
    with pytest.raises(BesraError, match=r"inputs\[0\].size is 24576; expected 196608"):
        engine.run(np.zeros((1, 3, 32, 64)))
    with pytest.raises(BesraError, match="9 frames"):
        engine.detect(*[THREE_SPOTS] * 9)


def test_device_frames_are_checked(spotter, gpu):
    engine, short = Engine(Model(spotter), gpu), Buffer(gpu, THREE_SPOTS[:16])
    with pytest.raises(BesraError, match="frame 0: it is ordinary host memory"):
        engine.detect(frame_of(THREE_SPOTS, memory="MEMORY_DEVICE"))
    with pytest.raises(BesraError, match="frame 0: its allocation ends after 3072 bytes"):
        engine.detect(frame_of(THREE_SPOTS, memory="MEMORY_DEVICE", data=short.address))


def test_running_out_of_gpu_memory(spotter, gpu):
    with pytest.raises(BesraError, match="MEMORY: out of GPU memory.*smaller batch"):
        Engine(
            Model(spotter),
            gpu,
            batch=400,
            width=1024,
            height=1024,
            in_flight=64,
            precision="PRECISION_FP32",
        )
    assert_three_spots(Engine(Model(spotter), gpu).detect(THREE_SPOTS)[0])


def test_gpu_memory_stays_flat(spotter, gpu):
    def free_mebibytes():
        with pytest.raises(BesraError) as refusal:
            create("buffer_create", gpu, 1, 1 << 46)
        return int(re.search(r"(\d+) of \d+ MiB are free", str(refusal.value))[1])

    model = Model(spotter)
    Engine(model, gpu).detect(THREE_SPOTS)
    # Other processes move the figure too, but only a leak moves it in every round.
    losses = []
    for _ in range(3):
        before = free_mebibytes()
        for _ in range(100):
            Engine(model, gpu).detect(THREE_SPOTS)
        losses.append(before - free_mebibytes())
    assert min(losses) <= 0


@pytest.mark.parametrize("family", ["mma", "wgmma"])
def test_overlapped_launches_change_no_bit(data, gpu, monkeypatch, family):
    monkeypatch.setenv("BESRA_CUDA_FAMILY", family)
    model = Model(data / "darknet/cfg/yolov4.cfg", random_weights=1)
    tensor = np.random.default_rng(0).random((1, 3, model.info.height, model.info.width))
    overlapped = Engine(model, gpu)
    monkeypatch.setenv("BESRA_CUDA_SERIAL", "1")
    expected = Engine(model, gpu).run(tensor)
    for _ in range(1000):
        assert all((a == b).all() for a, b in zip(overlapped.run(tensor), expected))


def test_a_model_from_memory(spotter, device):
    text, weights = spotter.read_bytes(), np.fromfile(spotter.with_suffix(".weights"), "u1")
    model = Model.__new__(Model)
    options = struct("model_options", weights=weights, weights_size=weights.size, names="a\nb\nc")
    model.handle = create("model_load_memory", text, len(text), options)
    weights[:] = 0
    assert_three_spots(Engine(model, device).detect(THREE_SPOTS)[0])
    assert call("model_class_name", model.handle, 2) == b"c"


def test_structs_of_other_ages(spotter):
    model, older = Model(spotter), struct("engine_options", batch=3, threads=9999, struct_size=8)
    call("engine_destroy", create("engine_create", model.handle, "cpu", older))
    size = len(older)
    newer = bytearray(struct("engine_options", struct_size=size + 8)) + bytes(8)
    call("engine_destroy", create("engine_create", model.handle, "cpu", bytes(newer)))
    newer[size] = 1
    with pytest.raises(BesraError, match="does not know"):
        create("engine_create", model.handle, "cpu", bytes(newer))


def seeded_tiny(data):
    return Model(data / "darknet/cfg/yolov4-tiny-3l.cfg", random_weights=1)


def test_branches_side_by_side_change_no_bit(data, target, monkeypatch):
    if target.device == "cpu":
        pytest.skip("only a GPU runs branches side by side")
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), "u1")
    options = {"score_threshold": 0, "skip_nms": 1, "max_detections": 20000}
    engine = target.engine(seeded_tiny(data)).set(**options)
    monkeypatch.setenv("BESRA_CUDA_SERIAL", "1")
    wanted = target.engine(seeded_tiny(data)).set(**options).detect(pixels)[0]
    assert len(wanted) == 20000
    for _ in range(50):
        assert engine.detect(pixels)[0].tobytes() == wanted.tobytes()


def test_tuning_is_kept_and_stays_right(data, gpu, tmp_path):
    model, folder = seeded_tiny(data), tmp_path / "tuning"
    tensor = np.random.default_rng(0).random((1, 3, 608, 608))
    first = Engine(model, gpu, tuning_folder=folder)
    (file,) = folder.iterdir()
    assert first.info.timed_layer_count > 10 and file.read_text().startswith("besra-tuning 1\n")
    for tuned, plain in zip(first.run(tensor), Engine(model, gpu).run(tensor), strict=True):
        assert models.relative_error(tuned, plain) < 2e-3
    assert 0.005 < sum(layer.floor_ms for layer in first.layers()) < 10
    again = Engine(model, gpu, tuning_folder=folder)
    assert again.info.timed_layer_count == 0
    assert [one.kernel for one in again.layers()] == [one.kernel for one in first.layers()]
    assert Engine(model, gpu, batch=2, tuning_folder=folder).info.timed_layer_count > 10
    file.write_text(file.read_text()[:100])
    assert Engine(model, gpu, tuning_folder=folder).info.timed_layer_count > 10
    with pytest.raises(BesraError, match="cannot keep the tuning there"):
        Engine(model, gpu, tuning_folder=file / "inside")
