"""What each frame has for itself: a region, an orientation and thresholds. And keypoints."""

import json

import numpy as np
import pytest
from PIL import Image
from support.engine import Buffer, Engine, Model, frame_of
from support.library import BesraError
from support.models import BLUE, GREEN, RED, spotted
from support.program import detect

# From the upright picture to the pixels that a camera stores with each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
PAD = 90


def picture(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1")


def region(x, y, width, height):
    return {"region_x": x, "region_y": y, "region_width": width, "region_height": height}


def every_candidate(spotter, device, **options):
    model = Model(spotter, pad_value=np.float32([PAD]))
    engine = Engine(model, device, precision="PRECISION_FP32", **options)
    return engine.set(score_threshold=0, skip_nms=1, max_detections=0)


def nv12_frame(luma, chroma, **fields):
    planes = np.vstack([luma, chroma.reshape(len(chroma), -1)])
    return frame_of(planes, format="PIXELS_NV12", height=len(luma), **fields)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("part", [{}, region(7, 3, 51, 40), region(-9, 21, 120, 45)])
def test_an_orientation_gives_the_upright_pictures_result(spotter, device, orientation, part):
    engine, store = every_candidate(spotter, device), STORED[orientation]
    upright = picture(50, 94)
    (wanted,) = engine.detect(frame_of(upright, **part))
    (found,) = engine.detect(frame_of(store(upright), orientation=orientation, **part))
    assert len(set(wanted["score"])) > 10
    assert found.tobytes() == wanted.tobytes()

    luma, chroma = upright[..., 0], picture(25, 47, seed=1)[..., :2]
    (wanted,) = engine.detect(nv12_frame(luma, chroma, **part))
    (found,) = engine.detect(
        nv12_frame(store(luma), store(chroma), orientation=orientation, **part)
    )
    assert found.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("memory", ["MEMORY_HOST", "MEMORY_DEVICE"])
@pytest.mark.parametrize("place", [(11, 5, 70, 33), (-20, -6, 64, 32), (60, 30, 90, 41)])
def test_a_region_gives_its_padded_crops_result(spotter, device, memory, place):
    x, y, width, height = place
    whole, margin = picture(50, 94), 100
    padded = np.pad(whole, [(margin, margin), (margin, margin), (0, 0)], constant_values=PAD)
    engine = every_candidate(spotter, device)
    (wanted,) = engine.detect(padded[margin + y :, margin + x :][:height, :width])
    buffer = Buffer(device, whole, memory)
    (found,) = engine.detect(frame_of(whole, data=buffer.address, memory=memory, **region(*place)))
    assert np.array_equal(found[["score", "index"]], wanted[["score", "index"]])
    boxes = np.clip(wanted["box"] + (x, y, x, y), 0, (94, 50, 94, 50))
    np.testing.assert_allclose(found["box"], boxes, atol=1e-3)


def test_frames_of_one_batch_have_their_own_thresholds(data, device):
    engine = Engine(Model(data / "onnx/yolox-nano.onnx"), device, batch=3)
    pixels = np.asarray(Image.open(data / "images/horses.jpg"))
    settings = [
        {"score_threshold": 0.01, "iou_threshold": 0.9},
        {"score_threshold": 0.01, "iou_threshold": 0.2},
        {},
    ]
    together = engine.detect(*(frame_of(pixels, **own) for own in settings))
    assert len({len(found) for found in together}) == 3
    for place, own in enumerate(settings):
        alone = engine.set(**own).detect(pixels, pixels, pixels)[place]
        assert together[place].tobytes() == alone.tobytes()


def test_a_threshold_changes_while_batches_are_in_flight(spotter, device):
    engine = Engine(Model(spotter), device, in_flight=2)
    spots = spotted(64, 32, (0, 0, RED), (3, 2, GREEN), (7, 3, BLUE))
    engine.submit(spots)
    engine.set(score_threshold=1).submit(spots)
    with pytest.raises(BesraError, match="in flight"):
        engine.set(max_detections=1)
    assert [len(engine.wait()[0]) for _ in range(2)] == [3, 0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"orientation": 9}, "orientation is 9"),
        (region(3, 0, 0, 5), "region_width and region_height are 0 and 5"),
        (region(64, 0, 5, 5), "lies outside the upright picture of 64x32"),
        ({**region(40, 0, 5, 5), "orientation": 6}, "lies outside the upright picture of 32x64"),
        ({"score_threshold": float("nan")}, "score_threshold is nan"),
        ({"iou_threshold": 1.5}, "iou_threshold is 1.5"),
    ],
)
def test_a_wrong_field_is_an_error(spotter, fields, message):
    with pytest.raises(BesraError, match="frame 0: .*" + message):
        Engine(Model(spotter)).detect(frame_of(picture(32, 64), **fields))


def test_keypoints_match_the_reference(data, device):
    expected = json.loads((data / "tasks/yunet-s-dynamic.expected.json").read_text())
    model = data / expected["model"]
    options = ["--device", device, "--conf", "0.5", "--iou", "0.45"]
    compared = 0
    for case in expected["results"]:
        (line,) = detect("-m", model, data / case["image"], *options)
        for wanted in case["detections"]:
            if wanted["score"] < 0.5 + expected["tolerance"]["score"]:
                continue
            found = min(
                line["detections"], key=lambda d: np.abs(np.subtract(d["box"], wanted["box"])).max()
            )
            np.testing.assert_allclose(
                found["keypoints"], wanted["keypoints"], atol=expected["tolerance"]["keypoint_px"]
            )
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize("max_detections", [300, 0])
def test_keypoints_follow_their_frame_and_region(data, device, max_detections):
    model = Model(data / "onnx/yunet-s-dynamic.onnx")
    engine = Engine(model, device, batch=3, width=320, height=320)
    engine.set(score_threshold=0.05, max_detections=max_detections)
    pixels = np.asarray(Image.open(data / "images/person.jpg"))
    turned = frame_of(STORED[6](pixels), orientation=6, **region(150, 60, 200, 240))
    nothing = frame_of(pixels, score_threshold=1)
    found = engine.detect(pixels[60:300, 150:350], nothing, turned)
    cropped, none, in_place = (engine.results.keypoints(frame) for frame in range(3))
    assert len(found[0]) > 0
    assert cropped.shape == (len(found[0]), 5, 3)
    assert none.shape == (0, 5, 3)
    np.testing.assert_allclose(in_place, cropped + (150, 60, 0), atol=1e-3)


def test_a_detector_has_no_keypoints(spotter):
    engine = Engine(Model(spotter))
    engine.detect(picture(32, 64))
    assert engine.results.keypoints(0) is None
