"""Real clients."""

import deepstack.core
import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from support import models
from support.manual import examples
from support.program import BOXES, PICTURE, detect
from support.serving import KEY, encoded, serving
from tritonclient.utils import InferenceServerException

PNG = encoded(PICTURE)


def tensor(name, datatype, array, **options):
    given = triton.InferInput(name, list(array.shape), datatype)
    given.set_data_from_numpy(array, **options)
    return given


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=4) as opened:
        yield opened


def test_tritonclient_asks_about_the_server(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("model", "1") and not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert [one["name"] for one in client.get_model_repository_index()] == ["model", "model_raw"]
    metadata, config = client.get_model_metadata("model"), client.get_model_config("model", "1")
    assert metadata["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]
    assert metadata["outputs"][0] == {"name": "boxes", "datatype": "FP32", "shape": [-1, 4]}
    assert config["input"] == [{"name": "image", "data_type": "TYPE_STRING", "dims": [-1]}]
    with pytest.raises(InferenceServerException, match="no model `other`"):
        client.get_model_metadata("other")


def test_the_manuals_client(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dog.jpg").write_bytes(PNG)
    (example,), names = examples("serving.md", "python"), {}
    before, after = example.replace("yolov4", "model").split(":8000")
    exec(f"{before}:{server.port}{after}", names)
    assert names["result"].as_numpy("boxes").shape == (len(BOXES), 4)


def test_tritonclient_sends_pictures(client):
    image = tensor("image", "BYTES", np.array([PNG], object))
    in_json = [triton.InferRequestedOutput(name, False) for name in ("boxes", "class_ids")]
    results = [
        client.infer("model", [image], request_id="a"),
        client.infer("model", [image], outputs=in_json),
        client.infer("model", [image], request_compression_algorithm="gzip"),
        client.infer("model", [image], request_compression_algorithm="deflate", sequence_id=5),
        client.infer("model", [tensor("image", "UINT8", PICTURE)]),
        client.async_infer("model", [image], model_version="1").get_result(),
    ]
    for result in results:
        order = result.as_numpy("class_ids").argsort()
        np.testing.assert_allclose(result.as_numpy("boxes")[order], BOXES, atol=0.01)
    assert sorted(results[0].as_numpy("labels")) == [b"motorbike", b"tvmonitor"]
    assert client.infer("model", [image], parameters={"conf": 1}).as_numpy("boxes").shape == (0, 4)
    with pytest.raises(InferenceServerException, match="image 1: does not begin as"):
        client.infer("model", [tensor("image", "BYTES", np.array([PNG, b"text"], object))])
    assert client.get_inference_statistics("model")["model_stats"][0]["inference_count"] >= 8


def test_a_trained_model_through_tritonclient_and_deepstack(data, device):
    model, picture = data / "onnx/yolox-nano.onnx", data / "images/dog.jpg"
    options = "-m", model, "--names", "coco", "--device", device, "--precision", "fp32"
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 3, 416, 416)).astype("f4")
    with serving(*options, env={"BESRA_API_KEY": KEY}) as server:
        with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
            inputs, headers = [tensor("images", "FP32", pixels)], {"Authorization": f"Bearer {KEY}"}
            raw = client.infer("yolox-nano_raw", inputs, headers=headers).as_numpy("output")
        place = {"ip": "127.0.0.1", "port": server.port, "min_confidence": 0.6}
        found = [
            deepstack.core.DeepstackObject(**place, api_key=KEY, custom_model=name).detect(
                picture.read_bytes()
            )
            for name in ("", "yolox-nano")
        ]
        with pytest.raises(deepstack.core.DeepstackException, match="401"):
            deepstack.core.DeepstackObject(**place).detect(picture.read_bytes())
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"images": pixels})
    assert models.relative_error(raw, expected) < 1e-4
    (line,) = detect(*options, picture, "--conf", 0.6)
    assert found[0] == found[1]
    assert [one["label"] for one in found[0]] == ["dog", "bicycle", "car"]
    boxes = [[one[key] for key in ("x_min", "y_min", "x_max", "y_max")] for one in found[0]]
    np.testing.assert_allclose(boxes, [one["box"] for one in line["detections"]], atol=0.55)


def test_prometheus_reads_the_metrics(tmp_path, spotter, device):
    name = 'a "b" \\ \u00fc'
    for suffix in ".cfg", ".weights":
        spotter.with_suffix(suffix).rename(tmp_path / f"{name}{suffix}")
    with serving("-m", tmp_path / f"{name}.cfg", "--device", device) as server:
        server.post("/detect", PNG)
        families = list(text_string_to_metric_families(server.get("/metrics").body.decode()))
    assert [family.type for family in families] == ["counter", "histogram", "counter", "gauge"]
    count = families[1].samples[-1]
    assert (count.name, count.labels, count.value) == (
        "besra_inference_seconds_count",
        {"model": name},
        1,
    )
