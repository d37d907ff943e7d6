"""GoogLeNet and MobileNet-SSD with seeded weights, against OpenCV 4."""

import ctypes

import cv2
import numpy as np
import pytest
from caffe_files import caffemodel, seeded_blobs
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.references import field

pytestmark = pytest.mark.skipif(not cv2.__version__.startswith("4."), reason="needs OpenCV 4")


def both(data, name, folder, side, mean, std):
    """Besra's model, a picture of its size, and OpenCV's network with that picture."""
    prototxt, weights = data / "tasks" / f"{name}.prototxt", folder / "seeded.caffemodel"
    weights.write_bytes(caffemodel(seeded_blobs(prototxt.read_text())))
    picture = np.asarray(Image.open(data / "images/dog.jpg").resize((side, side)))
    mean, std = np.full(3, mean, "f4"), np.full(3, std, "f4")
    pixels = ((picture[..., ::-1] - mean) / std).transpose(2, 0, 1)[None].copy()
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(weights))
    net.setInput(pixels)
    return Model(prototxt, weights_path=weights, mean=mean, std=std), picture, pixels, net


def assert_close(found, wanted):
    assert found.shape == wanted.shape
    assert np.linalg.norm(found - wanted) <= 1e-4 * np.linalg.norm(wanted)


def test_googlenet(data, device, tmp_path):
    """Pixels in 0..255 make its LRN layers matter, and logits that large need no softmax."""
    model, _, pixels, net = both(data, "googlenet", tmp_path, 224, (104, 117, 123), 1)
    names = ["conv2/norm2", "loss3/classifier"]
    texts = (ctypes.c_char_p * 2)(*map(str.encode, names))
    chosen = {"outputs": np.frombuffer(texts, "u1"), "output_count": 2}
    engine = Engine(model, device, precision="PRECISION_FP32", **chosen)
    for found, name in zip(engine.run(pixels), names):
        assert_close(found, net.forward(name))


def test_googlenet_classifies(data, device, tmp_path):
    model, picture, _, net = both(data, "googlenet", tmp_path, 224, (104, 117, 123), 200)
    engine = Engine(model, device, precision="PRECISION_FP32")
    engine.detect(picture)
    assert_close(field(engine, "CLASS_SCORES"), net.forward()[0])


def test_mobilenet_ssd(data, device, tmp_path):
    model, picture, pixels, net = both(data, "mobilenet-ssd", tmp_path, 300, 127.5, 127.5)
    engine = Engine(model, device, precision="PRECISION_FP32")
    for found, name in zip(engine.run(pixels), ["mbox_loc", "mbox_conf_flatten"]):
        assert_close(found, net.forward(name))
    rows = net.forward()[0, 0]
    wanted = rows[rows[:, 2] > 0, 1:]
    wanted[:, 2:] = wanted[:, 2:].clip(0, 1) * 300
    found = rows_of(engine.detect(picture)[0])
    assert len(found) == len(wanted) > 10
    assert unmatched(wanted, found, 0, 1e-4, 0.999) == []


def test_weights_that_opencv_shrank_to_fp16(data, device, tmp_path):
    prototxt, shrunk = data / "tasks/wechat-qr.prototxt", tmp_path / "fp16.caffemodel"
    cv2.dnn.shrinkCaffeModel(str(prototxt.with_suffix(".caffemodel")), str(shrunk))
    assert shrunk.stat().st_size < 0.7 * prototxt.with_suffix(".caffemodel").stat().st_size
    pixels = np.random.RandomState(0).rand(1, 1, 384, 384).astype("f4")
    net = cv2.dnn.readNetFromCaffe(str(prototxt), str(shrunk))
    net.setInput(pixels)
    engine = Engine(Model(prototxt, weights_path=shrunk), device, precision="PRECISION_FP32")
    assert_close(engine.run(pixels)[0], net.forward("mbox_loc"))
