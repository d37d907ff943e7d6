"""OpenCV's trained face detector, and two graphs of the model zoo with seeded weights."""

import json

import numpy as np
import pytest
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Engine, Model
from support.post import priors
from tensorflow_graphs import freeze

FACES = "tensorflow/opencv_face_detector_uint8"


def test_face_detector(data, device):
    expected = json.loads((data / f"{FACES}.expected.json").read_text())
    model = Model(data / f"{FACES}.pb")
    assert list(model.info.mean) == [104, 177, 123]
    pictures = [np.asarray(Image.open(data / path).convert("RGB")) for path in expected["images"]]
    results = Engine(model, device, batch=3).set(score_threshold=0.5).detect(*pictures)
    fields = ["class_id", "score", "x1", "y1", "x2", "y2"]
    within = 0.55, 0.02, 0.97
    for path, found in zip(expected["images"], results, strict=True):
        wanted = [
            [one[k] for k in fields] for one in expected["detections"] if one["image"] == path
        ]
        assert len(wanted) > 0
        assert unmatched(wanted, rows_of(found), *within) == []
        assert unmatched(rows_of(found), wanted, *within) == []


def test_zoo_graph(data, tmp_path):
    (tmp_path / "v1.pb").write_bytes(freeze(next(data.glob("tensorflow/graphs/*v1*.meta.xz"))))
    info = (model := Model(tmp_path / "v1.pb")).info
    assert (info.width, info.height, info.class_count, info.warnings) == (300, 300, 90, None)
    assert (info.score_threshold, info.iou_threshold) == pytest.approx((0.3, 0.6))
    layers = Engine(model).layers()
    assert [one.name for one in layers if not one.op.startswith(b"conv")] == [b"priors"]
    assert b"reference" not in [one.kernel for one in layers]

    name = np.frombuffer(b"priors\0", "u1")
    engine = Engine(model, outputs=np.uint64([name.ctypes.data]), output_count=1)
    grids = np.uint32([19, 10, 5, 3, 2, 1]).repeat(2)
    ratios = {"aspect_ratios": np.float32([1, 2, 0.5, 3, 0.3333]), "aspect_ratio_count": 5}
    wanted = priors(
        "grid_anchors", level_count=6, grids=grids, min_size=0.2, max_size=0.95, **ratios
    )
    np.testing.assert_allclose(engine.run(np.zeros((1, 300, 300, 3)))[0], wanted, atol=1e-6)
