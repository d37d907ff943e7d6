"""Models whose input follows the shape of each picture."""

import json
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support.detr import write_detr
from support.engine import Engine, Model, frame_of
from support.library import call, out
from support.places import FREES_AT_ONCE
from support.program import detect


def picture(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1")


def input_size(engine, pixels, **fields):
    width, height = out("uint32_t"), out("uint32_t")
    call("engine_input_size", engine.handle, frame_of(pixels, **fields), width, height)
    return width[0], height[0]


def at_a_fixed_size(model, device, pixels, size, **options):
    engine = Engine(model, device, width=size[0], height=size[1])
    return engine.set(**options).detect(pixels)[0]


@pytest.fixture
def detr(tmp_path, monkeypatch):
    """Wide enough that the weights which are derived from its own are shared."""
    monkeypatch.setattr("support.detr.WIDE", 96)
    return Model(write_detr(tmp_path))


def test_each_shape_gives_the_bits_of_an_engine_of_its_own(detr, device):
    """There are more shapes than the CPU keeps, and each runs often enough to get a CUDA graph."""
    engine = Engine(detr, device, in_flight=2).set(score_threshold=0)
    pictures = [picture(48, 48 + 3 * i, i) for i in range(10)] + [picture(77, 48)]
    wanted = [
        at_a_fixed_size(detr, device, pixels, pixels.shape[1::-1], score_threshold=0)
        for pixels in pictures
    ]
    for _ in range(8):
        engine.submit(pictures[0])
        for number, expected in enumerate(wanted):
            if number + 1 < len(pictures):
                engine.submit(pictures[number + 1])
            assert engine.wait()[0].tobytes() == expected.tobytes()


def test_a_batch_of_several_shapes_keeps_its_order(detr, device):
    pictures = [picture(48, width, seed) for seed, width in enumerate([60, 60, 60, 70, 60, 52])]
    alone = Engine(detr, device, precision="PRECISION_FP32").set(score_threshold=0)
    engine = Engine(detr, device, precision="PRECISION_FP32", batch=6).set(score_threshold=0)
    for found, pixels in zip(engine.detect(*pictures), pictures, strict=True):
        (wanted,) = alone.detect(pixels)
        np.testing.assert_allclose(found["score"], wanted["score"], atol=1e-4)


def test_a_batch_that_shrinks_gives_the_bits_of_a_smaller_engine(data, gpu):
    model = Model(data / "darknet/yolo-fastest-1.1.cfg")
    options = {"width": 64, "height": 64}
    engine = Engine(model, gpu, batch=6, shrinks_batches=1, **options).set(score_threshold=1e-4)
    assert not engine.info.follows_frames
    pictures = [picture(50, 70, seed) for seed in range(6)]
    for count, batch in (1, 1), (6, 6), (3, 4), (1, 1):
        smaller = Engine(model, gpu, batch=batch, **options).set(score_threshold=1e-4)
        wanted = smaller.detect(*pictures[:count])
        assert len(wanted[0]) > 0
        for found, expected in zip(engine.detect(*pictures[:count]), wanted, strict=True):
            assert found.tobytes() == expected.tobytes()


def test_the_input_size_is_that_of_the_upright_region(detr):
    engine, pixels = Engine(detr), picture(100, 150)
    assert engine.info.follows_frames
    assert input_size(engine, pixels) == (72, 48)
    assert input_size(engine, pixels, orientation=6) == (48, 72)
    assert input_size(engine, pixels, region_width=30, region_height=30) == (48, 48)
    assert input_size(Engine(detr, width=40, height=56), pixels) == (40, 56)


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def growth_over_a_thousand_shapes(model, device):
    engine = Engine(Model(model), device, threads=1)
    shapes = [(16, 17 + i * 211 % 500) for i in range(500)]
    for number, (short, long) in enumerate(shapes):
        if number == 150:
            before = resident_bytes()
        engine.detect(np.zeros((short, long, 3), "u1"))
        engine.detect(np.zeros((long, short, 3), "u1"))
    return resident_bytes() - before


def test_memory_stays_flat_over_a_thousand_shapes(tmp_path, device, monkeypatch):
    """In a new process, where no memory that earlier tests freed can hide the growth."""
    model = write_detr(tmp_path, processor={"size": {"shortest_edge": 16, "longest_edge": 600}})
    monkeypatch.setenv("ASAN_OPTIONS", FREES_AT_ONCE)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(growth_over_a_thousand_shapes, model, device).result() < 20e6


def test_a_job_batches_equal_shapes_and_keeps_the_order(tmp_path, device):
    model, folder = write_detr(tmp_path), tmp_path / "pictures"
    folder.mkdir()
    widths = np.random.default_rng(0).choice([48, 60, 60, 60, 72, 80], 300)
    for number, width in enumerate(widths):
        Image.fromarray(picture(48, width, number)).save(folder / f"{number:03}.png")
    (folder / "150.png").write_bytes(b"not a picture")
    options = ["-m", model, folder, "--conf", "0", "--device", device, "--precision", "fp32"]
    alone, batched = (detect(*options, "--batch", batch, expect=1) for batch in (1, 4))
    assert [line["source"] for line in batched] == [line["source"] for line in alone]
    for one, other in zip(alone, batched, strict=True):
        scores = [[d["score"] for d in line.get("detections", [])] for line in (one, other)]
        np.testing.assert_allclose(*scores, atol=2e-4)
    assert len({json.dumps(line.get("detections")) for line in alone}) > 250
