"""Against what Darknet itself gave."""

import json

import numpy as np
import pytest
from PIL import Image
from support.engine import Engine, Model
from support.models import relative_error


def read_json(path):
    return json.loads(path.read_text())


def read_picture(path):
    return np.asarray(Image.open(path).convert("RGB"))


def assert_same_detections(found, expected, picture, threshold, score_slack, box_slack):
    height, width, _ = picture.shape
    unmatched = list(found)
    for want in sorted(expected, key=lambda one: -one["score"]):
        box = np.clip(want["box"], 0, [width, height] * 2)
        matches = [
            i
            for i, got in enumerate(unmatched)
            if got["class_id"] == want["class_id"]
            and abs(got["score"] - want["score"]) <= score_slack
            and np.abs(got["box"] - box).max() <= box_slack
        ]
        assert matches or want["score"] <= threshold + score_slack, f"{want} is not in {unmatched}"
        if matches:
            del unmatched[matches[0]]
    assert [got for got in unmatched if got["score"] > threshold + score_slack] == []


def test_layer_cases(data, target):
    folder = data / "darknet/layers"
    cases = read_json(folder / "index.json")["cases"]
    assert len(cases) == 16
    for case in cases:
        engine = target.engine(Model(folder / f"{case['name']}.cfg"))
        outputs = engine.run(np.load(folder / case["input"]))
        assert len(outputs) == len(case["outputs"])
        for found, name in zip(outputs, case["outputs"]):
            assert relative_error(found, np.load(folder / name)) < target.within(1e-4, 5e-3), name
        if "detections" not in case:
            continue
        expected, picture = (
            read_json(folder / case["detections"]),
            read_picture(folder / case["image"]),
        )
        slack = target.within((1e-3, 0.05), (0.03, 3))
        for key, skip_nms in ("detections", 0), ("before_nms", 1):
            engine.set(score_threshold=expected["thresh"], max_detections=0, skip_nms=skip_nms)
            assert expected[key]
            assert_same_detections(
                engine.detect(picture)[0], expected[key], picture, expected["thresh"], *slack
            )


def test_tensor_case(data, target):
    stem = data / "darknet/expected/yolo-fastest-1.1.dog"
    engine = target.engine(Model(data / "darknet/yolo-fastest-1.1.cfg"))
    outputs = engine.run(np.load(f"{stem}.input.npy"))
    for found, layer in zip(outputs, (120, 129), strict=True):
        assert relative_error(found, np.load(f"{stem}.layer{layer}.npy")) < target.within(
            1e-4, 5e-3
        )


@pytest.mark.parametrize(
    "name", ["yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yolo-fastest-1.1.letterbox"]
)
def test_photos(data, target, name):
    expected = read_json(data / f"darknet/expected/{name}.detections.json")
    resize = "RESIZE_LETTERBOX" if "letterbox" in name else "RESIZE_DEFAULT"
    engine = target.engine(Model(data / "darknet" / expected["cfg"], resize=resize))
    for image in sorted({one["image"] for one in expected["detections"]}):
        picture = read_picture(data / "images" / image)
        wanted = [one for one in expected["detections"] if one["image"] == image]
        slack = target.within((0.02, 1.5), (0.03, 3))
        assert_same_detections(engine.detect(picture)[0], wanted, picture, 0.25, *slack)


def test_every_cfg_has_darknets_shapes_and_a_tight_arena(data, device):
    shapes = read_json(data / "darknet/expected/cfg-shapes.json")
    cfgs = sorted((data / "darknet").glob("*.cfg")) + sorted((data / "darknet/cfg").glob("*.cfg"))
    assert len(cfgs) == 21
    for cfg in cfgs:
        model, want = Model(cfg, random_weights=1), shapes[cfg.name]
        engine, info = Engine(model, device), model.info
        assert [info.channels, info.height, info.width] == want["input_chw"]
        assert (info.layer_count, info.parameter_count) == (want["layers"], want["weight_floats"])
        assert engine.output_shapes() == [(1, *shape) for shape in want["head_inputs"].values()]
        assert engine.info.arena_bytes <= 1.25 * engine.info.live_bytes, cfg.name


def test_every_cfg_gives_the_cpus_tensors_on_a_gpu(data, gpu):
    for cfg in sorted((data / "darknet/cfg").glob("*.cfg")):
        model, size = Model(cfg, random_weights=1), {"batch": 2, "width": 192, "height": 128}
        tensor = np.random.default_rng(0).random((2, 3, 128, 192))
        expected = Engine(model, "cpu", **size).run(tensor)
        for precision, tolerance in ("PRECISION_FP32", 1e-4), ("PRECISION_FP16", 5e-3):
            for found, want in zip(
                Engine(model, gpu, precision=precision, **size).run(tensor), expected
            ):
                assert relative_error(found, want) < tolerance, cfg.name


def test_each_image_of_a_batch_gets_its_own_result(data, target):
    model = Model(data / "darknet/yolo-fastest-1.1.cfg")
    pictures = [read_picture(path) for path in sorted((data / "images").glob("*.jpg"))[:5]]
    alone = target.engine(model)
    expected = [alone.detect(picture)[0] for picture in pictures]
    for batch in 2, 4:
        engine = target.engine(model, batch=batch)
        found = [
            one for at in range(0, 5, batch) for one in engine.detect(*pictures[at : at + batch])
        ]
        for got, want, picture in zip(found, expected, pictures, strict=True):
            assert_same_detections(
                got, want, picture, 0.25, *target.within((1e-4, 0.01), (0.01, 1))
            )
