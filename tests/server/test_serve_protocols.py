"""DeepStack's and KServe's protocols, written by hand. test_clients_peers.py has real clients."""

import base64
import json

import numpy as np
import pytest
from support import models
from support.places import besra
from support.program import BOXES, PICTURE
from support.serving import encoded, form, outputs_of, serving

PNG = encoded(PICTURE)
EMPTY = encoded(models.spotted(64, 32))
TENSOR = np.float32(models.spotted(64, 32, (2, 1, models.RED)).transpose(2, 0, 1)[None] / 255)


def test_deepstack(server):
    for path in "/v1/vision/detection", "/v1/vision/custom/model":
        reply = server.post(path, *form(api_key="", image=PNG)).json
        assert (reply["success"], reply["count"], reply["truncated"]) == (True, 2, False)
        found = {
            one["label"]: [one[key] for key in ("x_min", "y_min", "x_max", "y_max")]
            for one in reply["predictions"]
        }
        assert found == {"motorcycle": list(BOXES[0]), "tv": list(BOXES[1])}
        assert all(type(value) is int for value in found["tv"])
    assert server.post("/v1/vision/custom/list").json["models"] == ["model"]
    assert server.get("/v1/status/updateavailable").json["updateAvailable"] is False


def test_deepstack_order_and_counts(server):
    def predictions(query="", **fields):
        return server.post("/v1/vision/detection" + query, *form(image=PNG, **fields)).json

    many = predictions(min_confidence="0")["predictions"]
    scores = [one["confidence"] for one in many]
    assert len(many) > 20 and scores == sorted(scores, reverse=True)
    assert '<b>"gr\u00fcn"' in {one["label"] for one in many}
    capped = predictions("?min_confidence=0&max_predictions=20")
    assert (capped["predictions"], capped["count"], capped["truncated"]) == (many[:20], 20, True)
    assert predictions("?min_confidence=0", api_key="")["predictions"] == many[:20]  # Frigate.
    assert predictions("?min_confidence=0&max_predictions=21", api_key="")["count"] == 21
    assert predictions(api_key="", min_confidence="0")["predictions"] == many
    assert predictions(min_confidence="0,999")["predictions"] == []
    assert predictions(min_confidence="")["count"] == 2


@pytest.mark.parametrize(
    "path, fields, status",
    [
        ("detection", {"picture": PNG}, 400),
        ("detection", {"image": b""}, 400),
        ("detection", {"image": PNG, "min_confidence": "40"}, 400),
        ("detection?max_predictions=0", {"image": PNG}, 400),
        ("custom/other", {"image": PNG}, 404),
        ("face", {"image": PNG}, 404),
    ],
)
def test_deepstack_errors(server, path, fields, status):
    reply = server.post("/v1/vision/" + path, *form(**fields))
    assert (reply.status, reply.json["success"]) == (status, False) and reply.json["error"]


def test_a_form_that_is_cut_anywhere_is_refused(server):
    body, headers = form(min_confidence="0.5", image=EMPTY)
    whole = len(body) - len(b"--\r\n")
    for size in range(0, len(body), 3):
        reply = server.post("/v1/vision/detection", body[:size], headers)
        assert reply.status == (200 if size >= whole else 400)


def test_kserve_pictures(server):
    reply, outputs = server.infer("model/versions/1", {"image": [PNG, EMPTY, PNG]}, id="7")
    assert b'"id":"7"' in reply.body
    assert outputs["counts"].tolist() == [2, 0, 2]
    order = outputs["class_ids"][:2].argsort()
    np.testing.assert_allclose(outputs["boxes"][2:][order], BOXES, atol=0.01)
    assert outputs["labels"][order].tolist() == ["motorbike", "tvmonitor"]
    assert [len(json.loads(line)["detections"]) for line in outputs["json"]] == [2, 0, 2]

    _, from_pixels = server.infer("model", {"image": np.stack([0 * PICTURE, PICTURE])})
    assert from_pixels["counts"].tolist() == [0, 2]
    np.testing.assert_allclose(from_pixels["boxes"], outputs["boxes"][:2], atol=0.01)

    asked = [{"name": "scores"}, {"name": "boxes", "parameters": {"binary_data": False}}]
    _, none = server.infer("model", {"image": [PNG]}, parameters={"conf": 1}, outputs=asked)
    assert [(name, value.shape) for name, value in none.items()] == [
        ("scores", (0,)),
        ("boxes", (0, 4)),
    ]


def test_kserve_in_json_alone(server):
    _, binary = server.infer("model", {"image": [PNG]})
    for padding in range(3):
        text = base64.b64encode(PNG + b"\0" * padding).decode()
        image = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [text]}
        reply = server.post("/v2/models/model/infer", json.dumps({"inputs": [image]}))
        assert reply.json["model_name"] == "model"
        outputs = outputs_of(reply)
        assert all(np.array_equal(outputs[name], binary[name]) for name in binary)


def test_kserve_raw_tensors(server, served_model, device, tmp_path):
    metadata = server.get("/v2/models/model_raw").json
    ((name, shape),) = ((one["name"], one["shape"]) for one in metadata["inputs"])
    (output,) = (one["name"] for one in metadata["outputs"])
    assert shape == [1, 3, 32, 64]
    for tensor in np.concatenate([TENSOR, 1 - TENSOR])[..., :48].copy(), TENSOR:
        np.save(tmp_path / "x.npy", tensor)
        options = "--device", device, "--precision", "fp32", "--output-dir", tmp_path
        besra("run", "-m", served_model, "--input", tmp_path / "x.npy", *options)
        expected = np.load(tmp_path / "output0.npy")
        for model in "model_raw", "model":
            assert np.array_equal(server.infer(model, {name: tensor})[1][output], expected)
    nested = {"name": name, "datatype": "FP32", "shape": shape, "data": TENSOR.tolist()}
    reply = server.post("/v2/models/model_raw/infer", json.dumps({"inputs": [nested]}))
    assert np.array_equal(outputs_of(reply)[output], expected)
    for wrong in {name: np.int32(TENSOR)}, {"other": TENSOR}, {name: TENSOR[:, :2].copy()}:
        assert server.infer("model_raw", wrong)[0].status == 400
    assert server.get("/v2/models/model_raw").json == metadata


def test_a_model_without_a_head_takes_raw_tensors(tmp_path, device):
    cfg = "[net]\nwidth=4\nheight=4\nchannels=3\n[maxpool]\nsize=2\nstride=2\n"
    tensor = np.arange(48, dtype="f4").reshape(1, 3, 4, 4)
    with serving("-m", models.write_model(tmp_path, cfg), "--device", device) as server:
        (described,) = server.get("/v2/models/model").json["inputs"]
        (output,) = server.infer("model", {described["name"]: tensor})[1].values()
        assert np.array_equal(output, tensor[..., 1::2, 1::2])
        assert "raw tensors only" in server.post("/detect", PNG).json["error"]
    assert "raw tensors only" in server.log


def image(**changes):
    return {"inputs": [{"name": "image", "datatype": "BYTES", "shape": [1], **changes}]}


def binary(size, **changes):
    return image(parameters={"binary_data_size": size}, **changes)


GOOD = image(data=[base64.b64encode(PNG).decode()])
BAD_INFERENCES = {
    "expected `inputs`": ([], b""),
    "has no `name`": ({"inputs": [1]}, b""),
    "datatype is `FP64`": (image(datatype="FP64"), b""),
    "whole numbers from 1": (image(shape=[-1]), b""),
    "under 2^32": (image(shape=[2**32, 2**32]), b""),
    "up to 8": (image(shape=[1] * 9), b""),
    "base64": (image(data=["/etc/a.jpg"]), b""),
    "`data` of UINT8": (image(datatype="UINT8", data=[256]), b""),
    "not the 2 BYTES": (image(shape=[2], data=["AAAA"]), b""),
    "not the 1 BYTES": (binary(5), b"\xff\xff\xff\xffa"),
    "4 bytes are left": (binary(5), b"\0\0\0\0"),
    "1 bytes follow": (binary(4), b"\0\0\0\0a"),
    "image 0: is empty": (binary(4), b"\0\0\0\0"),
    "[H,W,3]": (binary(4, datatype="UINT8", shape=[2, 2]), b"\0\0\0\0"),
    "expected `image` alone": (binary(4, name="picture"), b"\0\0\0\0"),
    "no output `mask`": ({**GOOD, "outputs": [{"name": "mask"}]}, b""),
    "twice": ({**GOOD, "outputs": [{"name": "boxes"}] * 20}, b""),
    "classification": (
        {**GOOD, "outputs": [{"name": "a", "parameters": {"classification": 1}}]},
        b"",
    ),
    "conf is 5": ({**GOOD, "parameters": {"conf": 5}}, b""),
}


@pytest.mark.parametrize("words", BAD_INFERENCES)
def test_bad_inferences(server, words):
    request, rest = BAD_INFERENCES[words]
    header = json.dumps(request).encode()
    length = {"Inference-Header-Content-Length": len(header)}
    reply = server.post("/v2/models/model/infer", header + rest, length)
    assert reply.status == 400 and words in reply.json["error"]


def test_bad_framing(server):
    path = "/v2/models/model/infer"
    assert "not JSON" in server.post(path, b"{").json["error"]
    assert server.post(path, b"{}", {"Inference-Header-Content-Length": 3}).status == 400
    assert server.post(path, b"[" + b"0," * 2_000_000 + b"0]").status == 413
    assert server.infer("model", {"image": [b""] * 257})[0].status == 413
    assert server.infer("model/versions/2", {"image": [PNG]})[0].status == 404
