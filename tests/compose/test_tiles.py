"""Sliced inference, from the engine and from the program."""

import numpy as np
import pytest
from PIL import Image
from support.boxes import iou
from support.cmocka import case_by_case
from support.engine import Engine, Model, frame_of
from support.library import BesraError, constant
from support.models import BLUE, GREEN, RED, spot_box, spotted
from support.places import besra
from support.program import detect
from support.references import mask_iou, masks_of
from support.tasks import trained

test_tile_merge = case_by_case("test_tile_merge")

# The spotter takes 64x32, so these tiles start every 48 and every 24 pixels: on its cells.
WIDTH, HEIGHT = 208, 80
SPOTS = [(1, 1, RED), (7, 3, BLUE), (13, 6, GREEN), (24, 8, RED)]
PICTURE = spotted(WIDTH, HEIGHT, *SPOTS)
BOXES = sorted(spot_box(x, y, colour != RED).tolist() for x, y, colour in SPOTS)


def tiled(model, device, **options):
    auto = constant("TILES_AUTO")
    return Engine(model, device, **{"tile_width": auto, "tile_height": auto, **options})


def test_small_objects_are_found_once_each(spotter, device):
    model = Model(spotter)
    assert len(Engine(model, device).detect(PICTURE)[0]) == 0
    engine = tiled(model, device, batch=2, in_flight=2)
    small = spotted(64, 32, (2, 2, RED))
    engine.submit(PICTURE, small)
    engine.submit(frame_of(np.rot90(PICTURE), orientation=6))
    found, alone = engine.wait()
    np.testing.assert_allclose(sorted(found["box"].tolist()), BOXES, atol=0.01)
    np.testing.assert_allclose(alone["box"], [spot_box(2, 2, 0)], atol=0.01)
    assert engine.wait()[0].tobytes() == found.tobytes()


def test_a_stated_limit_is_for_the_whole_picture(spotter, device):
    engine = tiled(Model(spotter), device).set(max_detections=3)
    assert len(engine.detect(PICTURE)[0]) == 3 and engine.results.truncated()
    assert len(engine.set().detect(PICTURE)[0]) == 4 and not engine.results.truncated()


def test_the_program_takes_a_size_or_auto(spotter, device, tmp_path):
    Image.fromarray(PICTURE.repeat(2, 0).repeat(2, 1)).save(tmp_path / "wide.png")
    arguments = ("-m", spotter, tmp_path / "wide.png", "--device", device, "--tiles")
    (line,) = detect(*arguments, "128x64")
    boxes = sorted(one["box"] for one in line["detections"])
    np.testing.assert_allclose(boxes, 2 * np.array(BOXES), atol=0.02)
    assert "expected auto, or a size" in besra("detect", *arguments, "big", expect=2).stderr


def test_what_tiles_cannot_do_is_refused(spotter, data, tmp_path):
    model = Model(spotter)
    with pytest.raises(BesraError, match="expected sides of at least 32"):
        tiled(model, "cpu", tile_width=8)
    with pytest.raises(BesraError, match="expected at most 16384"):
        tiled(model, "cpu", tile_width=32).detect(np.zeros((4000, 4000, 3), "u1"))
    with pytest.raises(BesraError, match="`skip_nms` was given with `tiles`"):
        tiled(model, "cpu").set(skip_nms=1).detect(PICTURE)
    with pytest.raises(BesraError, match="task classify, which needs the whole picture"):
        tiled(trained(data, "mobilenet-v1-0.25-128-w8", tmp_path), "cpu")


def test_an_object_that_tiles_cut_has_one_whole_mask(data, device, tmp_path):
    model = trained(data, "yolov8n-seg-int8", tmp_path)
    picture = np.asarray(Image.open(data / "images/dog.jpg"))
    dogs = {"classes": np.int32([16]), "class_count": 1}
    whole = Engine(model, device).set(**dogs)
    sliced = tiled(model, device, tile_width=768, tile_height=400).set(**dogs)
    ((wanted,),), ((found,),) = whole.detect(picture), sliced.detect(picture)
    assert wanted["box"][1] < 400 < wanted["box"][3] and iou(found["box"], wanted["box"]) > 0.85
    (mask,), (wanted_mask,) = (masks_of(one, *picture.shape[:2]) for one in (sliced, whole))
    assert mask_iou(mask, wanted_mask) > 0.85


def test_a_frames_own_threshold_acts_as_the_engines(data, tmp_path):
    model = trained(data, "yolov8n-seg-int8", tmp_path)
    picture = np.asarray(Image.open(data / "images/horses.jpg"))
    engine = tiled(model, "cpu", tile_width=256, tile_height=256)
    (wanted,) = engine.set(score_threshold=0.05).detect(picture)
    (firm,) = engine.set(score_threshold=0.7).detect(picture)
    (found,) = engine.detect(frame_of(picture, score_threshold=0.05))
    assert found.tobytes() == wanted.tobytes()
    (tracked,) = engine.detect(frame_of(picture, score_threshold=0.05, firm_score=0.7))
    assert tracked[: len(firm)].tobytes() == firm.tobytes() != wanted[: len(firm)].tobytes()
