"""Batches that the CPU runs at once give the bits of those that it runs one at a time."""

import numpy as np
import pytest
from support.detr import write_detr
from support.engine import Engine, Model
from support.headers import ffi
from support.library import call, create, struct
from support.places import besra
from support.program import lines_of, number_of, write_numbered


def picture(height, width, seed):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1")


def assert_same_in_flight(model, pictures, **options):
    plain = Engine(model, threads=1).set(score_threshold=0)
    wanted = [plain.detect(pixels)[0].tobytes() for pixels in pictures]
    assert len(set(wanted)) == len(pictures)
    engine, found = Engine(model, **options).set(score_threshold=0), []
    for pixels in pictures:
        if len(engine.in_flight) == options["in_flight"]:
            found.append(engine.wait()[0].tobytes())
        engine.submit(pixels)
    while engine.in_flight:
        found.append(engine.wait()[0].tobytes())
    assert found == wanted
    assert engine.detect(pictures[0])[0].tobytes() == wanted[0]
    engine.submit(pictures[0])  # It is destroyed with this in flight.


@pytest.mark.parametrize(("threads", "side_by_side"), [(3, 3), (4, 2), (2, 9)])
def test_a_trained_model(data, threads, side_by_side):
    model = Model(data / "darknet/yolo-fastest-1.1.cfg")
    pictures = [picture(60, 80, seed) for seed in range(7)]
    assert_same_in_flight(model, pictures, threads=threads, in_flight=4, side_by_side=side_by_side)


def test_more_shapes_than_are_kept(tmp_path):
    pictures = [picture(48, 48 + i // 2, i) for i in range(140)]
    model = Model(write_detr(tmp_path))
    assert_same_in_flight(model, pictures, threads=3, in_flight=4, side_by_side=3)


def test_a_folder_keeps_its_order_and_its_failures(spotter, tmp_path):
    paths = [write_numbered(tmp_path / f"in/{number:03}.png", number) for number in range(90)]
    for path in paths[1::17]:
        path.write_bytes(b"")
    flags = "-m", spotter, tmp_path / "in", "--device", "cpu", "--format", "jsonl"
    done = besra("detect", *flags, "--threads", 5, expect=1)
    assert done.stdout == besra("detect", *flags, "--threads", 1, expect=1).stdout
    for number, line in enumerate(lines_of(done.stdout)):
        assert "error" in line if number % 17 == 1 else number_of(line) == number % 32


@pytest.mark.parametrize(
    ("pictures", "threads", "side", "expected"),
    [(64, 16, 640, 16), (64, 1, 640, 0), (7, 16, 640, 0), (20, 16, 640, 4), (64, 16, 2048, 2)],
)
def test_a_job_runs_as_many_as_its_pictures_and_their_size_allow(
    spotter, tmp_path, pictures, threads, side, expected
):
    for number in range(pictures):
        write_numbered(tmp_path / f"in/{number}.png", number)
    model, sources = Model(spotter), create("sources_create", None)
    folder = ffi.new("char[]", bytes(tmp_path / "in"))
    call("sources_add", sources, ffi.new("char *[]", [folder]), 1)
    options = struct("engine_options", threads=threads, width=side, height=side)
    call("pipeline_choose_engine", model.handle, sources, "cpu", options)
    call("sources_destroy", sources)
    assert options.side_by_side == expected
    assert options.in_flight > expected
