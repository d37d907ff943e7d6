"""Besra's own routes."""

import gzip
import io
import json
import re
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import models
from support.places import ROOT, besra, curl
from support.program import PICTURE, boxes_of, number_of, numbered_picture
from support.references import unpacked
from support.serving import NO_KEY, encoded, form, reply_from, serving

PNG = encoded(PICTURE)


def program_line(model, picture, device, *options):
    arguments = "-m", model, picture.name, "--device", device, "--format", "jsonl", *options
    return besra("detect", *arguments, cwd=picture.parent).stdout.encode()


def test_the_reply_is_the_programs_line(server, served_model, device, tmp_path):
    picture = tmp_path / "a b.png"
    picture.write_bytes(PNG)
    line = program_line(served_model, picture, device, "--precision", "fp32")
    assert len(json.loads(line)["detections"]) == 2
    url = server.url + "/detect?source=a%20b.png"
    for how in ["--data-binary", f"@{picture}"], ["-F", f"image=@{picture}"]:
        assert curl(*how, url).encode() == line
    for encoding, compress in ("gzip", gzip.compress), ("deflate", zlib.compress):
        reply = server.post("/detect?source=a+b.png", compress(PNG), {"Content-Encoding": encoding})
        assert reply.body == line
    assert server.post("/detect?source=a+b.png", iter([PNG[:99], PNG[99:]])).body == line


TASKS = {
    "segment": ("yolov8n-seg-int8", b'"mask"', "boxes"),
    "pose": ("yolo11n-pose-w8", b'"keypoints"', "keypoints"),
    "classify": ("mobilenet-v1-0.25-128-w8", b'"classes"', "class_scores"),
    "matte": ("selfie-segmentation", b'"width"', "alpha"),
}


@pytest.mark.parametrize("task", TASKS)
def test_other_tasks(task, data, device, tmp_path):
    name, key, output = TASKS[task]
    reference = json.loads((data / f"tasks/{name}.expected.json").read_text())
    model, picture = unpacked(data, reference, tmp_path), data / "images/person.jpg"
    options = ["--task", task, "--threads", 1, *reference.get("flags", [])]
    line = program_line(model, picture, device, *options)
    assert key in line
    with serving("-m", model, "--device", device, *options) as server:
        assert server.post("/detect?source=person.jpg", picture.read_bytes()).body == line
        _, outputs = server.infer(name, {"image": [picture.read_bytes()]})
        mapped = server.post("/map", picture.read_bytes())
    results = json.loads(line)
    if task == "matte":
        alpha = np.asarray(Image.open(io.BytesIO(mapped.body)))
        assert alpha.shape == (results["height"], results["width"]) and alpha.any()
        assert np.array_equal(outputs[output], alpha[None])
    elif task == "classify":
        assert outputs[output].argmax() == results["classes"][0]["class_id"]
    else:
        wanted = [one["box" if task == "segment" else output] for one in results["detections"]]
        np.testing.assert_allclose(outputs[output], wanted, atol=0.06)
    assert mapped.status == (200 if task == "matte" else 400)


def test_thresholds_belong_to_their_request(server):
    def count(query):
        return len(server.post("/detect" + query, PNG).json["detections"])

    queries = ["", "?conf=0.999", "?conf=0&iou=1", "?conf=0&iou=0"] * 6
    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(count, queries))
    assert counts == counts[:4] * 6
    assert counts[:3] == [2, 0, 8 * 4 * 2 * 3] and 2 < counts[3] < counts[2]


def test_a_form_may_hold_the_parameters(server):
    found = server.post("/detect", *form(image=PNG, conf="0.999", source="door", iou="")).json
    assert (found["source"], found["detections"]) == ("door", [])
    assert server.post("/detect", *form(image=PNG, model="other")).status == 404
    assert "in the form" in server.post("/detect?conf=1", *form(image=PNG, conf="0")).json["error"]
    body, headers = form(image=PNG, other=PNG)
    twice = body.replace(b"name=other", b"name=image")
    assert "several pictures" in server.post("/detect", twice, headers).json["error"]


def test_no_threshold_is_passed_over(server):
    deepstack = "/v1/vision/detection?min_confidence=0.999"
    assert server.post(deepstack, *form(image=PNG, min_confidence="0.1")).json["predictions"] == []
    reply, _ = server.infer("model", {"image": [PNG]}, parameters={"confidence": 0.999})
    assert reply.status == 400 and "no parameter `confidence`" in reply.json["error"]


@pytest.mark.parametrize(
    "path, body, status, words",
    [
        ("/detect", b"", 400, "is empty"),
        ("/detect?source=/etc/passwd", b"", 400, "is empty"),
        ("/detect", b"http://127.0.0.1:1/a.jpg", 400, "does not begin as"),
        ("/detect", PNG[:200], 400, "PNG"),
        ("/detect?conf=2", PNG, 400, "conf is 2; expected a number from 0 to 1"),
        ("/detect?conf=nan", PNG, 400, "from 0 to 1"),
        ("/detect?iou=", PNG, 400, "from 0 to 1"),
        ("/detect?confidence=0.5", PNG, 400, "no parameter `confidence`"),
        ("/detect?model=%ff", PNG, 404, "no model `\\xff`"),
        ("/detect?" + "conf=1&" * 17, PNG, 400, "more than 16"),
        ("/other", PNG, 404, "nothing at /other"),
        ("/metrics", b"", 405, "expected GET"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_bad_requests(server, path, body, status, words):
    reply = server.post(path, body)
    assert reply.status == status and words in reply.json["error"]


def test_a_source_is_never_opened(server, tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    assert server.post(f"/detect?source={tmp_path}/a.png").status == 400


def test_every_reply_belongs_to_its_picture(spotter, device):
    """In batches over two engines, among bad pictures."""
    files = [encoded(numbered_picture(number)) for number in range(32)]

    def client(first):
        with server.connect() as connection:
            for number in range(first, first + 40):
                is_bad = number % 5 == 0
                connection.request("POST", "/detect", files[number % 32][: 60 if is_bad else None])
                reply = reply_from(connection)
                assert reply.status == (400 if is_bad else 200)
                assert is_bad or number_of(reply.json) == number % 32

    options = "--device", f"{device},{device}", "--batch", 3, "--threads", 1
    with serving("-m", spotter, *options) as server, ThreadPoolExecutor(48) as pool:
        list(pool.map(client, range(0, 48 * 3, 3)))
        metrics = server.get("/metrics").body.decode()
    assert 'besra_requests_total{api="besra",code="400"} 384\n' in metrics
    assert 'besra_inference_failures_total{model="model"} 384\n' in metrics
    assert 'besra_inference_seconds_bucket{model="model",le="+Inf"} 1536\n' in metrics
    assert 'besra_queue_length{model="model"} 0\n' in metrics


def test_a_busy_gpu_server_gives_each_jpeg_its_own_reply(spotter, gpu):
    """nvJPEG then takes some of them, if the GPU has engines for it."""
    zoom = 4
    pictures = [numbered_picture(n).repeat(zoom, 0).repeat(zoom, 1) for n in range(32)]
    files = [encoded(picture, "JPEG") for picture in pictures]

    def client(first):
        for number in range(first, first + 30):
            is_cut, route = number % 7 == 0, "/draw" if number % 5 == 0 else "/detect"
            reply = server.post(route, files[number % 32][: -99 if is_cut else None])
            assert reply.status == (400 if is_cut else 200)
            if is_cut:
                continue
            x, y = number % 8 * 8 * zoom, number // 8 % 4 * 8 * zoom
            if route == "/draw":
                drawn = np.asarray(Image.open(io.BytesIO(reply.body)))
                assert drawn[y : y + 8 * zoom, x : x + 8 * zoom, 0].max() > 200
            else:
                ((x1, y1, _, _),) = boxes_of(reply.json)
                assert 0 <= x1 - x < 8 * zoom and 0 <= y1 - y < 8 * zoom

    options = "--device", gpu, "--threads", 2
    with serving("-m", spotter, *options) as server, ThreadPoolExecutor(32) as pool:
        list(pool.map(client, range(0, 32 * 3, 3)))


def test_drawing(server):
    drawn = np.asarray(Image.open(io.BytesIO(server.post("/draw", PNG).body)))
    assert drawn.shape == PICTURE.shape
    assert not PICTURE[..., 1].any() and drawn[..., 1].max() > 100


def test_several_models(spotter, device, tmp_path):
    wide = tmp_path / "wide"
    wide.mkdir()
    cfg = models.write_spotter(wide, width=128)
    for suffix in ".cfg", ".weights":
        shutil.copy(cfg.with_suffix(suffix), tmp_path / f"wide-1.5{suffix}")
    with serving("-m", spotter, "-m", tmp_path / "wide-1.5.cfg", "--device", device) as server:
        listed = server.get("/models").json
        assert [(one["name"], one["task"]) for one in listed] == [
            ("model", "detect"),
            ("wide-1.5", "detect"),
        ]
        assert len(server.post("/detect", PNG).json["detections"]) == 2
        assert len(server.post("/detect?model=wide-1.5", PNG).json["detections"]) == 4
    clash = besra("serve", "-m", spotter, "-m", cfg, "--port", 0, expect=2, env=NO_KEY)
    assert "both be served as `model`" in clash.stderr


def test_the_description_has_every_route_outside_kserve(server):
    table = re.findall(r'\{"(GET|POST)", "(/[^"]*)"', (ROOT / "server/server.c").read_text())
    routes = {(verb.lower(), path.replace("*", "{model}")) for verb, path in table}
    paths = server.get("/openapi.json").json["paths"]
    described = {(verb, path) for path in paths for verb in paths[path] if verb != "parameters"}
    routes |= {(verb, "/v1/vision/custom/list") for verb in ("get", "post")}
    unlisted = {("get", "/"), ("get", "/openapi.json")}
    assert described == {route for route in routes if not route[1].startswith("/v2")} - unlisted
    assert server.get("/").headers["Content-Type"].startswith("text/html")
    assert server.get("/health").json == server.get("/ready").json == {"status": "ok"}
    assert server.call("HEAD", "/health").status == 200
