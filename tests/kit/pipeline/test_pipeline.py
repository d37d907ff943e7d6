"""<besra/kit/pipeline.h> as a C program uses it."""

import contextlib
import os
import threading

import numpy as np
import pytest
from support.engine import Engine, Model, frame_of
from support.headers import ffi
from support.library import BesraError, bytes_at, call, create, from_c, out, query, struct
from support.program import numbered_picture, write_numbered

FOR_EVER = -1


@contextlib.contextmanager
def listed(*paths, **options):
    sources = create("sources_create", struct("sources_options", **options) if options else None)
    texts = [ffi.new("char[]", os.fsencode(path)) for path in paths]
    try:
        call("sources_add", sources, ffi.new("char *[]", texts), len(texts))
        yield sources
    finally:
        call("sources_destroy", sources)


@contextlib.contextmanager
def opened(engine, sources=None, **options):
    engines = np.array([engine.handle], "uintp")
    given = struct("pipeline_options", **options) if options else None
    pipeline = create("pipeline_open_on_engines", engines, 1, sources, given)
    try:
        yield pipeline
    finally:
        call("pipeline_close", pipeline)


def take(pipeline, timeout=FOR_EVER):
    item = out("besra_item *")
    call("pipeline_next", pipeline, timeout, item)
    return item[0] or None


def number_in(item):
    """Of a numbered picture; or the failure."""
    if item.failure:
        return from_c(item.failure).decode()
    count = out("size_t")
    found = ffi.cast("besra_detection *", call("results_detections", item.results, 0, count))
    assert count[0] == 1
    return int(found.x1 // 8 + found.y1 // 8 * 8)


def drain(pipeline):
    return [(item.tag, number_in(item)) for item in iter(lambda: take(pipeline), None)]


@pytest.fixture
def engine(spotter, device):
    return Engine(Model(spotter), device, batch=4, in_flight=2)


def test_sources_are_counted_and_walked(tmp_path):
    for name in ["in/b.png", "in/deep/a.png", "in/skip.png"]:
        write_numbered(tmp_path / name, 0)
    skip = ffi.callback("besra_file_filter", lambda _, path: b"skip" in ffi.string(path))
    with listed(tmp_path / "in", "rtsp://127.0.0.1/a", "absent", "-", leave_out=skip) as sources:
        info = query("sources_get_info", "sources_info", sources)
        assert (info.count, info.pictures, info.addresses, info.failed) == (5, 2, 1, 1)
        assert (info.pipes, info.left_out) == (1, 1)
        names = [query("sources_get", "source", sources, index).name for index in (1, 0, 0, 2)]
        assert names == [b"in/deep/a.png", b"in/b.png", b"in/b.png", b""]
        assert b"No such file" in query("sources_get", "source", sources, 3).failure
        with pytest.raises(BesraError, match="no source 5"):
            query("sources_get", "source", sources, 5)


def test_items_come_with_their_pixels_and_progress(engine, tmp_path):
    paths = [write_numbered(tmp_path / f"{number}.png", number) for number in range(5)]
    heard = []
    progress = ffi.callback("besra_progress_callback", lambda *told: heard.append(told[2:]))
    options = {"needs_pixels": 1, "observer": struct("observer", progress=progress)}
    with listed(*paths) as sources, opened(engine, sources, first_source=2, **options) as pipeline:
        for number in (2, 3, 4):
            item = take(pipeline)
            assert (number_in(item), item.width, item.height) == (number, 64, 32)
            assert bytes_at(item.pixels, 64 * 32 * 3) == numbered_picture(number).tobytes()
        assert take(pipeline) is None
        assert call("pipeline_has_ended", pipeline)
        with pytest.raises(BesraError, match="without sources"):
            call("pipeline_push_picture", pipeline, paths[0], None, 0, 0)
    assert heard == [(3, 5), (4, 5), (5, 5)]


def test_pixels_are_made_when_they_are_asked_for(engine, videos, tmp_path):
    paths = [write_numbered(tmp_path / "a.png", 0), videos / "a.y4m"]
    pixels = out("uint8_t *")
    with listed(*paths) as sources, opened(engine, sources, max_frames=2) as pipeline:
        for number in (0, 0, 1):
            assert not take(pipeline).pixels
            call("pipeline_get_pixels", pipeline, pixels)
            made = np.frombuffer(bytes_at(pixels[0], 64 * 32 * 3), "u1").reshape(32, 64, 3)
            centres = np.s_[4::8, 4::8]
            np.testing.assert_allclose(made[centres], numbered_picture(number)[centres], atol=8)
        assert take(pipeline).is_last
        call("pipeline_get_pixels", pipeline, pixels)
        assert not pixels[0]


def test_pushed_frames_and_pictures_keep_their_order_and_fail_alone(engine, tmp_path):
    path = write_numbered(tmp_path / "a.png", 7)
    encoded = bytearray(path.read_bytes())
    pixels = numbered_picture(2)
    with opened(engine) as pipeline:
        call("pipeline_push_frame", pipeline, None, frame_of(pixels), 10)
        call("pipeline_push_frame", pipeline, "short", frame_of(pixels, size=5), 11)
        call("pipeline_push_picture", pipeline, None, encoded, len(encoded), 12)
        call("pipeline_push_picture", pipeline, "cut", encoded, 60, 13)
        call("pipeline_push_frame", pipeline, None, frame_of(pixels), 14)
        call("pipeline_push_picture", pipeline, path, None, 0, 15)
        call("pipeline_end_pushing", pipeline)
        found = drain(pipeline)
        with pytest.raises(BesraError, match="after besra_pipeline_end_pushing"):
            call("pipeline_push_frame", pipeline, None, frame_of(pixels), 0)
    outcomes = [(tag, str(outcome).split(":")[0]) for tag, outcome in found]
    assert outcomes == list(enumerate(["2", "short", "7", "cut", "2", "7"], 10))


def test_many_threads_push_while_one_takes(engine):
    pictures = [numbered_picture(number) for number in range(32)]

    def push(tags):
        for tag in tags:
            call("pipeline_push_frame", pipeline, None, frame_of(pictures[tag % 32]), tag)

    with opened(engine) as pipeline:
        assert take(pipeline, 0) is None
        assert not call("pipeline_has_ended", pipeline)
        threads = [threading.Thread(target=push, args=(range(n, 300, 3),)) for n in range(3)]
        for thread in threads:
            thread.start()
        found = [(item.tag, number_in(item)) for item in (take(pipeline) for _ in range(300))]
        for thread in threads:
            thread.join()
    assert sorted(found) == [(tag, tag % 32) for tag in range(300)]


def test_one_thread_may_push_up_to_the_capacity(engine):
    frame = frame_of(numbered_picture(1))
    with opened(engine) as pipeline:
        capacity = query("pipeline_get_info", "pipeline_info", pipeline).capacity
        for _ in range(2):
            for tag in range(capacity):
                call("pipeline_push_frame", pipeline, None, frame, tag)
            assert [take(pipeline).tag for _ in range(capacity)] == list(range(capacity))
        call("pipeline_push_frame", pipeline, None, frame, 0)
        take(pipeline, 0)
    assert len(engine.detect(numbered_picture(1))[0]) == 1


def test_cancelling_ends_a_wait_for_a_silent_pipe(engine, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    cancel = create("cancel_create")
    observer = struct("observer", cancel=cancel)
    with listed(tmp_path / "pipe") as sources, opened(engine, sources, observer=observer) as one:
        assert take(one, 20) is None
        timer = threading.Timer(0.05, call, ("cancel_request", cancel))
        timer.start()
        with pytest.raises(BesraError, match="CANCELLED"):
            take(one)
        assert call("pipeline_has_ended", one)
        timer.join()
    call("cancel_destroy", cancel)


def test_classes_by_id_and_by_name(spotter):
    def find(*words):
        texts = [ffi.new("char[]", word.encode()) for word in words]
        ids, count = np.zeros(3, "i4"), out("size_t")
        call(
            "classes_find",
            model.handle,
            None,
            3,
            ffi.new("char *[]", texts),
            len(words),
            ids,
            count,
        )
        return ids[: count[0]].tolist()

    model = Model(spotter, names="crane\na, b\nCrane\n")
    assert (find("CRANE"), find("2", "a, b", "2"), find()) == ([0, 2], [1, 2], [])
    for wrong in ["3", "-1", "", "class 0"]:
        with pytest.raises(BesraError, match="there is no class"):
            find(wrong)

    model = Model(spotter, names="1\n7\n2\n")
    assert (find("7"), find("2"), find("0"), find("id:1")) == ([1], [2], [0], [1])
    with pytest.raises(BesraError, match="write id:0 for the class of that name, or id:1 for"):
        find("1")
