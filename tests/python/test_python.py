"""besra.Detector and besra.Network, against the program."""

import gc
import io
import json
import os
import pickle
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import besra
import numpy as np
import pytest
from besra import _models
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from support import models, places
from support.binding import OnlyDlpack, as_float32, found_in
from support.program import BOXES, PICTURE, detect, number_of, numbered_picture, write_numbered
from support.servers import Hub

EXPECTED = [(0, BOXES[0].tolist()), (2, BOXES[1].tolist())]


@pytest.fixture
def detector(spotter, device):
    return besra.Detector(spotter, device=device, names=["red", "green", "blue"])


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_versions_and_the_default_model_agree():
    for file, pattern in (
        ("pyproject.toml", '\nversion = "(.*)"'),
        ("CMakeLists.txt", r"a VERSION (\S*)"),
    ):
        assert re.search(pattern, (places.ROOT / file).read_text())[1] == besra.__version__
    assert re.search(_models.DEFAULT_MODEL + " .* the default", places.besra("models").stdout)


def unusual_layouts():
    wide = np.zeros((320, 700, 4), "u1")
    wide[:, 30:670, :3] = PICTURE
    planar = np.ascontiguousarray(PICTURE.transpose(2, 0, 1))
    upside_down = PICTURE[::-1].copy()
    return [
        wide[:, 30:670],
        wide[:, 30:670, :3],
        planar,
        upside_down[::-1],
        np.asfortranarray(PICTURE),
    ]


def test_every_kind_of_picture(detector, photo):
    image = Image.open(photo)
    turned, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(turned, "PNG", exif=exif)
    pictures = [photo, str(photo), photo.read_bytes(), bytearray(photo.read_bytes()), PICTURE]
    pictures += [image, image.convert("P"), image.convert("RGBA"), Image.open(turned)]
    pictures += [turned.getvalue(), OnlyDlpack(PICTURE), *unusual_layouts()]
    for result in [*map(detector, pictures), *detector(pictures)]:
        assert found_in(result) == EXPECTED
        assert (result.width, result.height, sorted(result.labels)) == (640, 320, ["blue", "red"])
        assert_array_equal(result.plot(), detector(photo).plot())


def test_the_order_of_colours_is_for_arrays_alone(detector, photo):
    for result in detector([PICTURE[..., ::-1], photo, Image.open(photo)], pixels="bgr"):
        assert found_in(result) == EXPECTED
        assert_array_equal(result.plot(), detector(photo).plot())


def test_nv12(detector):
    frame = np.full((48, 64), 128, "u1")
    frame[:32], frame[8:16, 8:16], frame[36:40, 8:16] = 16, 81, [90, 240] * 4
    result = detector(frame, pixels="nv12")
    assert found_in(result) == [(0, models.spot_box(1, 1, 0).tolist())]
    assert result.plot().shape == (32, 64, 3)


def test_deep_grey_is_scaled_as_from_its_file(spotter, tmp_path):
    Image.fromarray(np.arange(0, 65536, 32, "u2").reshape(32, 64)).save(tmp_path / "deep.png")
    result = besra.Detector(spotter, device="cpu", conf=1)(Image.open(tmp_path / "deep.png"))
    assert np.abs(result.plot().astype(int) - besra.read_image(tmp_path / "deep.png")).max() <= 1


@pytest.mark.parametrize(
    ("model", "flags", "options"),
    [
        ("darknet/yolo-fastest-1.1.cfg", "", {}),
        ("onnx/yolox-nano.onnx", "--conf 0.1 --agnostic", {"conf": 0.1, "agnostic": True}),
        (
            "darknet/yolo-fastest-1.1.cfg",
            "--size 256x160 --resize letterbox --pad 9 --channels bgr --mean 1,2,3"
            " --std 250,240,230 --iou 0.7 --conf 0.02 --max-det 4 --classes Dog,0,car",
            {"size": (256, 160), "resize": "letterbox", "pad": 9, "channels": "bgr", "iou": 0.7}
            | {"mean": (1, 2, 3), "std": (250, 240, 230), "conf": 0.02, "max_det": 4}
            | {"classes": ["Dog", 0, "car"]},
        ),
    ],
    ids=["defaults", "onnx", "options"],
)
def test_results_equal_the_programs(data, device, model, flags, options):
    photos = [data / "images/dog.jpg", data / "images/person.jpg"]
    lines = detect("-m", data / model, "--device", device, *flags.split(), *photos)
    results = besra.Detector(data / model, device=device, **options)(photos)
    assert [one.to_dict() for one in results] == list(map(as_float32, lines))
    assert all(map(len, results))


def test_options_last_for_one_call(detector):
    assert detector(PICTURE, classes="blue").labels == ["blue"]
    assert detector(PICTURE, max_det=1).truncated
    assert detector(PICTURE, conf=1).boxes.shape == (0, 4)
    assert len(detector(PICTURE, conf=0)) > len(EXPECTED)
    assert [len(one) for one in detector([PICTURE] * 3, conf=1)] == [0] * 3
    with pytest.raises(TypeError, match="no option confidence"):
        detector(PICTURE, confidence=1)
    assert found_in(detector(PICTURE)) == EXPECTED


def test_a_region(detector, photo):
    for source in (PICTURE, photo, Image.open(photo)):
        for result in [
            detector(source, region=(320, 0, 960, 320)),
            *detector([source] * 2, region=np.array([320, 0, 960, 320])),
        ]:
            assert found_in(result) == EXPECTED[1:]
            assert (result.width, result.height) == (640, 320)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_orientation_is_exifs(detector, photo, orientation):
    undo = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(PICTURE)
    image.getexif()[0x0112] = undo
    result = detector(np.array(ImageOps.exif_transpose(image)), orientation=orientation)
    assert found_in(result) == EXPECTED and (result.width, result.height) == (640, 320)
    assert_array_equal(result.plot(), detector(photo).plot())


def test_the_usual_call_runs_no_python(spotter):
    """After a network the caches are cold, and each function would cost microseconds."""
    detector, called = besra.Detector(spotter, device="cpu"), []
    gc.collect()  # Or the finalisers of other tests' garbage could run meanwhile.
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        detector(PICTURE)
        detector(PICTURE, pixels="bgr", conf=0.3, iou=0.6, region=(0, 0, 64, 32), orientation=2)
    finally:
        sys.setprofile(None)
    assert called == []


def test_keypoints(data, device):
    expected = json.loads((data / "tasks/yunet-s-dynamic.expected.json").read_text())
    model, tolerance = data / expected["model"], expected["tolerance"]
    conf, iou = expected["thresholds"]["score"], expected["thresholds"]["nms_iou"]
    detector = besra.Detector(
        model, device=device, size=640, conf=conf - tolerance["score"], iou=iou
    )
    for picture in expected["results"]:
        result = detector(data / picture["image"])
        assert (result.keypoints.shape, result.keypoints.dtype) == ((len(result), 5, 3), "f4")
        assert (result.scores > conf + tolerance["score"]).sum() <= len(picture["detections"])
        for wanted in picture["detections"]:
            face = result[np.abs(result.boxes - wanted["box"]).max(1).argmin()]
            assert np.abs(face.keypoints - wanted["keypoints"]).max() <= tolerance["keypoint_px"]

    photo = data / expected["results"][0]["image"]
    flags = "--size", 640, "--conf", conf, "--iou", iou, "--device", device
    (line,) = detect("-m", model, photo, *flags)
    result = next(detector.stream(photo, conf=conf))
    assert result.to_dict() == as_float32(line) and len(line["detections"][0]["keypoints"]) == 5
    x, y, _ = result.keypoints[0, 2].astype(int)
    drawn, result.keypoints = result.plot(), None
    assert (drawn[y, x] != result.plot()[y, x]).any()


def test_a_result(detector, photo, spotter, tmp_path):
    result = pickle.loads(pickle.dumps(detector(photo)))
    assert found_in(result[result.class_ids == 2]) == EXPECTED[1:]
    assert [one.labels for one in result] == [[label] for label in result.labels]
    assert str(photo) in repr(result) and "red 0.9" in repr(result)
    (tmp_path / "n.names").write_text("red\ngreen\nblue\n")
    flags = "--device", detector.device, "--names", tmp_path / "n.names"
    detect("-m", spotter, photo, *flags, "--save", tmp_path / "out")
    result.save(tmp_path / "drawn.png")
    assert (tmp_path / "drawn.png").read_bytes() == (tmp_path / "out/photo.png").read_bytes()
    shown = np.asarray(Image.open(io.BytesIO(result._repr_jpeg_())), int)
    assert np.abs(shown - result.plot()).mean() < np.abs(shown - PICTURE).mean()
    write_numbered(photo, 1)
    assert result._repr_jpeg_() is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"conf": -1}, "conf is -1; expected a number from 0 to 1"),
        ({"max_det": -1}, "max_det is -1; expected a whole number"),
        ({"batch": 2**32 + 1}, "batch is"),
        ({"size": (1, 2, 3)}, "width, height"),
        ({"classes": ["cat"]}, 'no class "cat"'),
        ({"classes": []}, "classes is empty"),
        ({"classes": 3}, "ids from 0 to 2"),
        ({"mean": [1, 2]}, r"mean has the shape \[2\]; expected \[3\]"),
        ({"resize": "fit"}, "'letterbox'"),
        ({"names": ["a", "b\nc"]}, "a line of text"),
        ({"weights": "a\0b"}, "NUL"),
        ({"device": "tpu"}, "the device is `tpu`"),
    ],
)
def test_wrong_options_are_named(spotter, options, words):
    with pytest.raises(besra.ArgumentError, match=words):
        besra.Detector(spotter, **{"device": "cpu"} | options)


def test_wrong_pictures_are_named(detector):
    for picture, words in [
        (PICTURE / 255, "float64; expected uint8"),
        (PICTURE[..., :2], r"\[320, 640, 2\]"),
        (PICTURE[:0], r"\[0, 640, 3\]"),
        (None, "NoneType"),
        (b"", "is empty"),
        (Image.new("F", (8, 8)), "mode F"),
    ]:
        with pytest.raises(ValueError, match=words):
            detector(picture)
    with pytest.raises(ValueError, match="pixels is 'BGR'"):
        detector(PICTURE, pixels="BGR")
    with pytest.raises(ValueError, match="an iterable"):
        detector.stream(PICTURE)


def test_errors_carry_the_librarys_message(spotter):
    spotter.with_suffix(".weights").write_bytes(models.HEADER)
    with pytest.raises(besra.MalformedError) as caught:
        besra.Detector(spotter)
    assert str(caught.value) in places.besra("bench", "-m", spotter, expect=1).stderr
    with pytest.raises(besra.FileError, match="no published model"):
        besra.Detector("yolov44")


@pytest.mark.skipif(len(besra.devices()) > 1, reason="needs a machine without a GPU")
@pytest.mark.filterwarnings("error")
def test_only_auto_falls_back(spotter, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert besra.Detector(spotter).device == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.warns(besra.BesraWarning, match="using the CPU, because") as caught:
        assert besra.Detector(spotter).device == "cpu"
    assert caught[0].filename == __file__
    with pytest.raises(besra.DeviceError):
        besra.Detector(spotter, device=0)


def test_a_model_by_name(spotter, tmp_path, monkeypatch, capsys):
    weights = spotter.with_suffix(".weights").read_bytes()
    hub = Hub({"m.cfg": spotter.read_bytes(), "m.weights": weights, "m.names": b"r\ng\nb\n"})
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HF_ENDPOINT", hub.front.url)
    monkeypatch.setenv("BESRA_CACHE", str(tmp_path / "cache"))
    with hub.front, hub.storage:
        detector = besra.Detector("hf:owner/repo", device="cpu", tune=True)
    assert sorted(detector(PICTURE).labels) == ["b", "r"]
    assert "downloading hf:owner/repo" in capsys.readouterr().err


def test_threads_share_a_detector(detector):
    def work(number):
        options = {"max_det": number % 3} if number % 3 else {}
        return number_of(detector(numbered_picture(number), **options).to_dict())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(32))) == list(range(32))


def test_calls_release_the_gil(spotter):
    """With so long an interval, this thread runs only if the other gives way by itself."""
    detector = besra.Detector(spotter, device="cpu", size=1024, threads=1)
    seen, interval = threading.Event(), sys.getswitchinterval()

    def work():
        deadline = time.monotonic() + 30
        while not seen.is_set() and time.monotonic() < deadline:
            detector(PICTURE)

    worker = threading.Thread(target=work)
    sys.setswitchinterval(60)
    try:
        worker.start()
        caller = sys._current_frames().get(worker.ident)
        is_inside = caller is not None and caller.f_code is work.__code__
    finally:
        sys.setswitchinterval(interval)
        seen.set()
    worker.join()
    assert is_inside


def test_engines_are_freed_by_themselves_or_by_close(spotter):
    def threads_beyond(count):
        deadline = time.monotonic() + 30  # A thread is listed for a moment after it is joined.
        while len(os.listdir("/proc/self/task")) > count and time.monotonic() < deadline:
            time.sleep(0.001)
        return len(os.listdir("/proc/self/task")) - count

    gc.collect()
    before = len(os.listdir("/proc/self/task"))
    detector = besra.Detector(spotter, device="cpu", threads=20)
    result = detector(PICTURE)
    assert len(os.listdir("/proc/self/task")) > before
    del detector
    assert threads_beyond(before) <= 0 and found_in(result) == EXPECTED
    with besra.Detector(spotter, device="cpu", threads=20) as detector:
        detector(PICTURE)
    assert threads_beyond(before) <= 0
    with pytest.raises(besra.ArgumentError, match="closed"):
        detector(PICTURE)


def test_a_network_gives_what_run_does(spotter, device, tmp_path):
    x = np.random.default_rng(0).random((2, 3, 16, 24), "f4")
    np.save(tmp_path / "x.npy", x)
    flags = "--input", tmp_path / "x.npy", "--output-dir", tmp_path, "--device", device
    places.besra("run", "-m", spotter, *flags)
    network = besra.Network(spotter, device=device, shapes=[x.shape], outputs=["layer0"])
    assert list(network.inputs.values()) == [x.shape] and network.outputs == ("layer0",)
    assert_array_equal(network(x.astype("f8"))[0], np.load(tmp_path / "output0.npy"))
    with pytest.raises(ValueError, match=r"expected \[2, 3, 16, 24\]"):
        network(x.transpose(0, 1, 3, 2))
    with pytest.raises(ValueError, match="uint8; expected float32"):
        network(x.astype("u1"))
