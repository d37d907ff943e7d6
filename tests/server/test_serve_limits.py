"""The limits, clients that are slow or gone, and stopping."""

import contextlib
import gzip
import json
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support import frame_tasks
from support.cmocka import case_by_case
from support.places import FREES_AT_ONCE
from support.program import PICTURE, require_nvjpeg
from support.serving import encoded, form, reply_from, serving, wait_until

PNG = encoded(PICTURE)

test_replies = case_by_case("test_replies")


def heading(size, *more, path="/detect"):
    lines = f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {size}", *more
    return "\r\n".join([*lines, "", ""]).encode()


def test_the_size_of_a_body(spotter, device):
    with serving("-m", spotter, "--device", device, "--max-body", 1) as server:
        with server.socket(heading(10**12)) as promise:
            assert reply_from(promise).status == 413
        large = bytes(8_000_000)
        for body in large, iter([large]), large[:1_000_001]:
            reply = server.post("/detect", body)
            assert reply.status == 413 and "1000000 bytes" in reply.json["error"]
        assert server.post("/detect", large[:1_000_000]).status == 400
        zipped = {"Content-Encoding": "gzip"}
        assert server.post("/detect", gzip.compress(large), zipped).status == 413
        assert server.post("/detect", gzip.compress(PNG)[:-1], zipped).status == 400
        assert server.post("/detect", PNG).status == 200


def test_the_pixels_of_a_picture(spotter, device):
    fits, too_large = np.zeros((10, 20, 3), "u1"), np.zeros((10, 21, 3), "u1")
    with serving("-m", spotter, "--device", device, "--max-pixels", 200) as server:
        for kind in "JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM":
            assert server.post("/detect", encoded(fits, kind)).status == 200
            reply = server.post("/detect", encoded(too_large, kind))
            assert reply.status == 413 and "21 x 10 pixels" in reply.json["error"]
        assert server.post("/v1/vision/detection", *form(image=PNG)).status == 413
        assert server.infer("model", {"image": fits})[0].status == 200
        assert server.infer("model", {"image": too_large})[0].status == 413


def test_nvjpeg_keeps_to_the_limit_on_pixels(spotter, gpu):
    require_nvjpeg(spotter)
    options = "--device", gpu, "--max-pixels", 100 * 100, "--jpeg-decoder", "nvjpeg"
    with serving("-m", spotter, *options) as server:
        for width, status in (100, 200), (101, 413):
            picture = encoded(np.zeros((100, width, 3), "u1"), "JPEG")
            assert server.post("/detect", picture).status == status


def test_json_that_would_be_kept_while_it_waits(server):
    assert (
        server.infer("model", {"image": [PNG]}, parameters={"priority": [0] * 4000})[0].status
        == 200
    )
    reply, _ = server.infer("model", {"image": [PNG]}, parameters={"a": [0] * 4100})
    assert reply.status == 413 and "outside the inputs" in reply.json["error"]


def slow_picture():
    body = encoded(np.zeros((1500, 1500, 3), "u1"))
    return heading(len(body)) + body


@contextlib.contextmanager
def burst(server, requests, hang_up=False):
    """They all arrive before the server sees any."""
    with contextlib.ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        try:
            clients = [stack.enter_context(server.socket(request)) for request in requests]
            if hang_up:
                stack.close()
        finally:
            server.process.send_signal(signal.SIGCONT)
        yield clients


def test_a_full_queue(spotter, device):
    with serving("-m", spotter, "--device", device, "--max-queue", 2) as server:
        with burst(server, [slow_picture()] * 40) as clients:
            replies = [reply_from(client) for client in clients]
        assert {reply.status for reply in replies} == {200, 429}
        assert all(reply.headers["Retry-After"] for reply in replies if reply.status == 429)
        assert server.post("/detect", PNG).status == 200


def test_pictures_of_clients_that_left_are_dropped(spotter, device):
    with serving("-m", spotter, "--device", device, "--threads", 1, "--batch", 1) as server:
        with burst(server, [slow_picture()] * 40, hang_up=True):
            wait_until(lambda: b'api="besra",code="503"' in server.get("/metrics").body)
        assert server.post("/detect", PNG).status == 200


def test_tensors_of_clients_that_left_are_dropped(spotter, device):
    """Each has another shape, so it takes long to compile."""

    def request(name, width):
        size = 4 * 3 * 512 * width
        tensor = dict(name=name, datatype="FP32", shape=[1, 3, 512, width])
        text = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": size}}]})
        body = gzip.compress(text.encode() + bytes(size), 1)
        more = "Content-Encoding: gzip", f"Inference-Header-Content-Length: {len(text)}"
        return heading(len(body), *more, path="/v2/models/model_raw/infer") + body

    with serving("-m", spotter, "--device", device) as server:
        (described,) = server.get("/v2/models/model_raw").json["inputs"]
        requests = [request(described["name"], 8 * cells) for cells in range(10, 50)]
        with burst(server, requests, hang_up=True):
            wait_until(lambda: b'api="kserve",code="503"' in server.get("/metrics").body)


def slow_clients_give_way(server):
    """False if a stall used up the server's 2 seconds of patience before the refusal was seen."""
    began = time.monotonic()
    with (
        server.socket(b"POST /det") as first,
        server.socket(heading(len(PNG)) + PNG[:50]) as second,
    ):
        with server.connect() as third:
            third.request("POST", "/detect", PNG)
            assert reply_from(third).status == 200
            reply = server.post("/detect", PNG)
            if reply.status == 200 and time.monotonic() - began >= 2:
                return False
            assert reply.status == 429 and "3 connections" in reply.json["error"]
            wait_until(lambda: server.post("/detect", PNG).status == 200)
        assert first.recv(1) == b""
        second.sendall(PNG[50:])
        assert reply_from(second).status == 200
    return True


def test_slow_clients_give_way(spotter, device):
    def attempt():
        with serving("-m", spotter, "--device", device, "--max-connections", 3) as server:
            return slow_clients_give_way(server)

    wait_until(attempt)


def test_a_closed_connection_frees_its_place_at_once(spotter, device):
    with serving("-m", spotter, "--device", device, "--max-connections", 2) as server:
        assert {server.get("/health").status for _ in range(200)} == {200}


def test_sigterm_finishes_the_requests_in_hand(spotter, device):
    with (
        serving("-m", spotter, "--device", device) as server,
        server.connect() as idle,
        server.socket(heading(len(PNG), "Expect: 100-continue")) as begun,
    ):
        assert begun.recv(100).startswith(b"HTTP/1.1 100")
        idle.request("GET", "/ready")
        assert reply_from(idle).status == 200
        server.process.terminate()
        wait_until(lambda: idle.request("GET", "/ready") or reply_from(idle).status == 503)
        with pytest.raises(ConnectionRefusedError):
            server.socket()
        begun.sendall(PNG)
        assert len(reply_from(begun).json["detections"]) == 2
        assert server.process.wait(60) == 0


def test_the_maps_of_large_pictures_are_not_kept(tmp_path, device):
    """A large batch makes the pipeline long, and each picture takes the next place in it."""
    model = frame_tasks.write_frame_model(tmp_path, "depth")
    options = "--task", "depth", *frame_tasks.FLAGS, "--device", device, "--batch", 32
    options += "--threads", 1  # The allocator keeps a freed picture for each thread.
    picture = encoded(np.zeros((3000, 3000, 3), "u1"), "JPEG")
    map_kb = 3000 * 3000 * 4 // 1024
    with serving("-m", model, *options, env={"ASAN_OPTIONS": FREES_AT_ONCE}) as server:

        def resident_kb_after(count):
            assert all(server.post("/detect", picture).status == 200 for _ in range(count))
            assert server.post("/detect", PNG).status == 200
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(re.search(r"VmRSS:\s*(\d+)", status)[1])

        before = resident_kb_after(1)
        assert resident_kb_after(4) - before < 3 * map_kb
