"""Instance masks: their pixels, their memory, and frames with none or with hundreds."""

import numpy as np
import pytest
from PIL import Image
from support.engine import Engine, frame_of
from support.references import field, mask_iou, masks_of
from support.tasks import bilinear, trained

SIDE, CELL, CLASSES = 320, 4, 80


@pytest.fixture(scope="module")
def segmenter(data, tmp_path_factory):
    return trained(data, "yolov8n-seg-int8", tmp_path_factory.mktemp("masks"))


@pytest.fixture(scope="module")
def dog(data):
    return Image.open(data / "images/dog.jpg").convert("RGB")


def test_a_mask_is_its_logits_sampled_inside_its_box(segmenter, dog, device):
    zoom, rows, top = 3, 242, 39
    small = np.asarray(dog.resize((SIDE, rows)))
    engine = Engine(segmenter, device, precision="PRECISION_FP32").set(score_threshold=0.02)
    letterboxed = np.pad(small, [(top, top), (0, 0), (0, 0)], constant_values=114)
    table, prototypes = engine.run(letterboxed.transpose(2, 0, 1)[None] / np.float32(255))
    (found,) = engine.detect(small.repeat(zoom, 0).repeat(zoom, 1))
    assert len(found) > 5

    y, x = np.arange(rows * zoom), np.arange(SIDE * zoom)
    down = (((y + 0.5) / zoom).clip(0.5, rows - 0.5) + top) / CELL - 0.5
    for one, mask in zip(found, masks_of(engine, len(y), len(x))):
        logits = np.tensordot(table[0, 4 + CLASSES :, one["index"]], prototypes[0], 1)
        x1, y1, x2, y2 = one["box"]
        inside = ((y >= y1) & (y < y2))[:, None] & (x >= x1) & (x < x2)
        wanted = (bilinear(logits, down, (x + 0.5) / zoom / CELL - 0.5) > 0) & inside
        assert mask.any() and mask_iou(mask, wanted) > 0.995


def test_a_picture_without_objects_has_no_rows(segmenter, device):
    engine = Engine(segmenter, device)
    (found,) = engine.detect(np.full((50, 70, 3), 114, "u1"))
    assert len(found) == 0
    assert field(engine, "MASK_WINDOWS").shape == (0, 5) and field(engine, "MASK_BITS").size == 0


def test_300_masks_on_a_4k_frame_take_a_bit_for_each_pixel_of_their_boxes(segmenter, dog, device):
    width, height = 3840, 2160
    large, small = np.asarray(dog.resize((width, height))), np.asarray(dog)
    engine = Engine(segmenter, device, batch=2)
    engine.detect(small)
    alone = masks_of(engine, *small.shape[:2])

    crowded = frame_of(large, score_threshold=1e-4, iou_threshold=1)
    found, _ = engine.detect(crowded, small)
    windows, bits = field(engine, "MASK_WINDOWS"), field(engine, "MASK_BITS")
    assert 290 < len(found) <= 300 and engine.results.truncated()
    assert np.array_equal(windows[:, :2], np.ceil(found["box"][:, :2]))
    assert np.array_equal(windows[:, :2] + windows[:, 2:4], np.ceil(found["box"][:, 2:]))
    pixels = (windows[:, 2] * windows[:, 3]).sum()
    assert 8 * width * height < pixels and bits.size < 1.1 * pixels / 8
    ends = [*windows[1:, 4], bits.size]
    assert all(bits[start:end].any() for start, end in zip(windows[:, 4], ends))
    assert np.array_equal(masks_of(engine, *small.shape[:2], frame=1), alone)


def test_masks_of_a_region_lie_in_the_whole_picture(segmenter, dog, device):
    picture, engine = np.asarray(dog), Engine(segmenter, device)
    engine.detect(picture[150:560, 100:420])
    wanted = np.pad(masks_of(engine, 410, 320), [(0, 0), (150, 16), (100, 348)])
    region = {"region_x": 100, "region_y": 150, "region_width": 320, "region_height": 410}
    engine.detect(frame_of(np.rot90(picture, -1), orientation=8, **region))
    found = masks_of(engine, *picture.shape[:2])
    assert len(found) == len(wanted) > 0
    assert min(map(mask_iou, found, wanted)) > 0.99
