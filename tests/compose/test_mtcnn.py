"""MTCNN's cascade, with the trained files of tensorrt_demos."""

import re

import numpy as np
import pytest
from caffe_files import caffemodel
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model, frame_of
from support.library import BesraError
from support.references import assert_reference, field
from tensorflow_graphs import fields


@pytest.fixture
def first(data):
    return data / "tasks/det1_relu.prototxt"


@pytest.fixture
def group(data):
    """Four faces."""
    return np.asarray(Image.open(data / "coco/images/000000005001.jpg"))[40:200, 230:470]


@pytest.fixture
def copied(first, tmp_path):
    for path in first.parent.glob("det?_relu.*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    return tmp_path / first.name


def blobs_of(path):
    def array_of(blob):
        dims = next(fields(next(fields(blob, 7)), 1))
        sides = [
            sum((byte & 127) << 7 * i for i, byte in enumerate(one))
            for one in re.findall(rb"[\x80-\xff]*[\0-\x7f]", dims)
        ]
        return np.frombuffer(next(fields(blob, 5)), "f4").reshape(sides)

    return {
        next(fields(layer, 1)).decode(): [array_of(blob) for blob in fields(layer, 7)]
        for layer in fields(path.read_bytes(), 100)
    }


def test_reference(data, device, tmp_path):
    assert_reference(data, "mtcnn-relu", device, tmp_path)


def test_a_first_stage_that_takes_transposed_pictures(first, copied, group, device):
    """The authors' own does."""
    weights = copied.with_suffix(".caffemodel")
    layers = blobs_of(weights).items()
    turned = [
        (name, [b.swapaxes(2, 3) if b.ndim == 4 else b for b in blobs]) for name, blobs in layers
    ]
    weights.write_bytes(caffemodel(turned))
    wanted, found = (Engine(Model(path), device).detect(group)[0] for path in (first, copied))
    assert len(found) == len(wanted) >= 4
    assert unmatched(rows_of(wanted), rows_of(found), 0, 0.01, 0.85) == []


def test_orientations_regions_and_batches(first, group, device):
    engine = Engine(Model(first), device, batch=4)
    wide = np.pad(group, [(30, 5), (17, 40), (0, 0)])
    region = {"region_x": 17, "region_y": 30, "region_width": 240, "region_height": 160}
    turned = frame_of(np.rot90(group), orientation=6)
    plain, rotated, inside, tiny = engine.detect(group, turned, frame_of(wide, **region), group[:9])
    assert len(plain) >= 4 and len(tiny) == 0
    np.testing.assert_array_equal(rotated["box"], plain["box"])
    np.testing.assert_allclose(inside["box"] - [17, 30, 17, 30], plain["box"], atol=2)
    points = engine.results.keypoints(0)[..., :2]
    assert points.shape == (len(plain), 5, 2)
    assert (
        (points > plain["box"][:, None, :2] - 3) & (points < plain["box"][:, None, 2:] + 3)
    ).all()


def test_smallest_face(first, group, device):
    small = np.asarray(Image.fromarray(group).reduce(3))
    assert len(Engine(Model(first), device).detect(small)[0]) == 0
    assert len(Engine(Model(first, min_face=np.float32([12])), device).detect(small)[0]) >= 3


def test_many_faces_in_a_wide_picture(first, group, device):
    """tensorrt_demos stops at 1280 pixels and at 64 boxes."""
    engine = Engine(Model(first), device)
    found = engine.detect(np.tile(group[76:148, 168:228], (1, 70, 1)))[0]
    assert sorted(found["box"][:, ::2].mean(1) // 60) == list(range(70))
    assert (np.diff(found["score"]) <= 0).all()


def test_detect_options(first, group, device):
    engine = Engine(Model(first), device)
    (usual,) = engine.detect(group)
    assert len(engine.set(score_threshold=usual["score"][1]).detect(group)[0]) == 2
    assert len(engine.set(skip_nms=1).detect(group)[0]) > len(usual)
    assert len(engine.set(max_detections=3).detect(group)[0]) == 3 and engine.results.truncated()


def test_the_task_detect_leaves_out_the_landmarks(first, group, device):
    engine = Engine(Model(first, task="detect"), device)
    wanted = rows_of(Engine(Model(first), device).detect(group)[0])
    assert rows_of(engine.detect(group)[0]) == wanted != []
    assert field(engine, "KEYPOINTS") is None


def test_weights_that_are_not_for_faces(copied, device):
    weights = copied.with_name("det2_relu.caffemodel")
    layers = blobs_of(weights)
    layers["conv1"][0] = layers["conv1"][0] * 0
    weights.write_bytes(caffemodel(list(layers.items())))
    with pytest.raises(BesraError, match="det2_relu.prototxt: its weights do not show whether"):
        Engine(Model(copied), device)


def test_landmarks_in_another_order(copied, device):
    weights = copied.with_name("det3_relu.caffemodel")
    layers = blobs_of(weights)
    layers["conv6-3"] = [blob[[0, 5, 1, 6, 2, 7, 3, 8, 4, 9]] for blob in layers["conv6-3"]]
    weights.write_bytes(caffemodel(list(layers.items())))
    with pytest.raises(BesraError, match="its landmarks are not MTCNN's"):
        Engine(Model(copied), device)


def test_what_it_refuses(first, copied, data):
    with pytest.raises(BesraError, match="give `min_face` in place"):
        Engine(Model(first), tile_width=64, tile_height=64)
    with pytest.raises(BesraError, match="does not run in int8"):
        Engine(Model(first), precision="PRECISION_INT8")
    with pytest.raises(BesraError, match="is not MTCNN.*leave out `min_face`"):
        Model(data / "tasks/wechat-qr.prototxt", min_face=np.float32([20]))
    copied.with_name("det3_relu.prototxt").unlink()
    assert b"only the first stage of MTCNN" in Model(copied).info.head_problem
