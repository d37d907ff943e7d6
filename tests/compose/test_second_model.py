"""A second model on the boxes of the first."""

import time

import numpy as np
import pytest
from PIL import Image
from support.boxes import rows_of
from support.engine import Engine, Model, Results, frame_of
from support.library import BesraError, bytes_at, call, constant, out, query
from support.models import BLUE, CELL, RED, spotted, write_spotter
from support.places import besra
from support.references import field
from support.task_models import write_task_model
from support.tasks import trained

PICTURE = spotted(640, 320, (1, 1, RED), (6, 2, BLUE), cell=(80, 80))


def second_field(results, frame, detection, name):
    """The bytes of a field that the second model gave, or None if it did not look."""
    place = out("size_t")
    second = call("results_second", results.handle, frame, detection, place)
    if not second:
        return None
    view = query("results_field", "field_view", second, place[0], constant("FIELD_" + name))
    return bytes_at(view.data, view.size)


def crop_of(picture, box):
    (left, top), (right, bottom) = np.floor(box[:2]), np.ceil(box[2:])
    sides = {"region_width": int(right - left), "region_height": int(bottom - top)}
    return frame_of(picture, region_x=int(left), region_y=int(top), **sides)


@pytest.fixture(scope="module")
def classifier(data, tmp_path_factory):
    return trained(data, "mobilenet-v1-0.25-128-w8", tmp_path_factory.mktemp("second"))


def test_each_box_is_classified(spotter, classifier, device):
    options = {"second_model": classifier.handle, "precision": "PRECISION_FP32"}
    engine = Engine(Model(spotter), device, batch=3, **options)
    alone = Engine(classifier, device, precision="PRECISION_FP32")
    pictures = [PICTURE, np.zeros_like(PICTURE), PICTURE[:, ::-1]]
    found = engine.detect(*pictures)
    assert [len(rows) for rows in found] == [2, 0, 2]
    copy = Results()
    for frame, rows in enumerate(found):
        call("results_copy_frame", engine.results.handle, frame, copy.handle)
        for row, box in enumerate(rows["box"]):
            alone.detect(crop_of(pictures[frame], box))
            scores = second_field(engine.results, frame, row, "CLASS_SCORES")
            wanted = field(alone, "CLASS_SCORES")
            np.testing.assert_allclose(np.frombuffer(scores, "f4"), wanted, atol=1e-4)
            assert second_field(copy, 0, row, "CLASS_SCORES") == scores


def test_no_limit_holds_for_both_models_and_a_truncation_is_told(tmp_path, spotter, device):
    (tmp_path / "fine").mkdir()
    fine = Model(write_spotter(tmp_path / "fine", 20 * CELL, 20 * CELL))
    engine = Engine(Model(spotter), device, second_model=fine.handle, precision="PRECISION_FP32")
    for limit, count in (300, 300), (0, 400), (300, 300):
        engine.set(max_detections=limit).detect(spotted(640, 320, (1, 1, RED), cell=(80, 80)))
        place, found = out("size_t"), out("size_t")
        second = call("results_second", engine.results.handle, 0, 0, place)
        call("results_detections", second, place[0], found)
        assert found[0] == count
        assert bool(call("results_truncated", engine.results.handle, 0)) == bool(limit)


def test_only_chosen_classes_are_looked_at_in_the_whole_pictures_pixels(data, device, tmp_path):
    picture = np.asarray(Image.open(data / "images/person.jpg"))
    poses = trained(data, "yolo11n-pose-w8", tmp_path)
    chosen = {"second_classes": np.int32([0]), "second_class_count": 1}
    first = Model(data / "onnx/yolox-nano.onnx")
    engine = Engine(first, device, second_model=poses.handle, **chosen)
    (found,) = engine.detect(picture)
    assert len(found) > 1 and (found["class_id"] == 0).sum() == 1
    for row, one in enumerate(found):
        keypoints = second_field(engine.results, 0, row, "KEYPOINTS")
        assert (keypoints is not None) == (one["class_id"] == 0)
        if keypoints is not None:
            points = np.frombuffer(keypoints, "f4").reshape(-1, 3)[:, :2]
            assert len(points) == 17
            assert (points > one["box"][:2] - 10).all() and (points < one["box"][2:] + 10).all()


def test_mtcnn_runs_its_whole_cascade_as_a_second_model(data, device):
    picture = np.asarray(Image.open(data / "coco/images/000000357888.jpg"))
    faces = Model(data / "tasks/det1_relu.prototxt")
    engine = Engine(Model(data / "onnx/yolox-nano.onnx"), device, second_model=faces.handle)
    alone = Engine(faces, device)
    (found,) = engine.detect(picture)
    row = found["class_id"].tolist().index(0)
    assert len(alone.detect(crop_of(picture, found["box"][row]))[0]) == 1
    points = second_field(engine.results, 0, row, "KEYPOINTS")
    assert points == field(alone, "KEYPOINTS").tobytes()


def test_models_that_do_not_go_together_are_refused(spotter, classifier, data, tmp_path):
    detector, depth = Model(spotter), Model(write_task_model(tmp_path, "depth"))
    with pytest.raises(BesraError, match="no detections for a second model"):
        Engine(classifier, second_model=detector.handle)
    with pytest.raises(BesraError, match="task depth; expected a classifier or a detector"):
        Engine(detector, second_model=depth.handle)
    chosen = {"second_classes": np.int32([3]), "second_class_count": 1}
    with pytest.raises(BesraError, match="second_classes has the id 3"):
        Engine(detector, second_model=classifier.handle, **chosen)
    arguments = ("detect", "-m", spotter, data / "images/dog.jpg", "--second-classes", "0")
    assert "without --second-model" in besra(*arguments, expect=2).stderr


def test_batches_in_flight_keep_their_order_and_their_thresholds(spotter, device):
    model = Model(spotter)
    options = {"second_model": model.handle, "tile_width": 400, "tile_height": 320}
    engine = Engine(model, device, batch=2, in_flight=3, **options)
    pictures = [PICTURE, np.zeros_like(PICTURE), PICTURE[:, ::-1]]
    wanted = [rows_of(engine.detect(picture)[0]) for picture in pictures]
    assert wanted[0] and wanted[0] != wanted[2]
    for picture in pictures:
        engine.submit(picture)
    engine.set(score_threshold=1)
    while not call("engine_poll", engine.handle):
        time.sleep(0.001)
    for rows in wanted:
        assert rows_of(engine.wait()[0]) == rows
        assert len(rows) == 0 or second_field(engine.results, 0, 0, "KEYPOINTS") is not None
    engine.submit(PICTURE)
    assert len(engine.wait()[0]) == 0
