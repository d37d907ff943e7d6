"""Results beyond boxes. Most are made by hand, to reach every field without a model of each."""

import json
import pickle
import tracemalloc

import besra
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support.binding import made_result
from support.frame_tasks import BANDS, CLASS_MAP, OPTIONS, SETTINGS, write_frame_model
from support.program import PICTURE, detect
from support.references import decoded_rle, unpacked

GREY = np.full((200, 300, 3), 128, "u1")


@pytest.fixture
def of_task(tmp_path, device):
    def run(task, **options):
        model = write_frame_model(tmp_path, task)
        detector = besra.Detector(model, task=task, device=device, precision="fp32", **OPTIONS)
        assert detector.task == task
        return detector(BANDS, **options)

    return run


def test_results_of_a_frame_are_arrays(of_task, tmp_path):
    classes = of_task("classify")
    assert classes.class_scores.argsort().tolist() == [0, 1, 2] and classes.class_map is None
    assert classes.classes == classes.to_dict()["classes"] and "class 2 0.44" in repr(classes)
    assert_array_equal(of_task("semantic").class_map, CLASS_MAP)
    np.testing.assert_allclose(of_task("depth").depth, 2 * (CLASS_MAP == 1), atol=1e-5)
    matte = of_task("matte")
    assert len(matte) == 0 and json.loads(matte.to_json())["foreground"] == 0.25
    matte.save(tmp_path / "cut.png", line_width=2)
    assert_array_equal(np.array(Image.open(tmp_path / "cut.png"))[..., 3], matte.alpha)
    assert_array_equal(matte.plot(background="white")[0, [0, 10]], [[255] * 3, [0, 255, 0]])


def test_a_regions_map_is_saved_at_the_pictures_size(of_task, tmp_path):
    region = (32, 8, 64, 32)
    result = of_task("semantic", region=region)
    assert result.map_origin == (32, 8) and result.class_map.shape == (24, 32)
    result.save_map(tmp_path / "map.png")
    expected = np.full((32, 64), 255)
    expected[8:, 32:] = 2
    assert_array_equal(Image.open(tmp_path / "map.png"), expected)
    assert_array_equal((result.plot(draw_labels="none") != BANDS).any(2), expected == 2)
    of_task("depth", region=region).save_map(tmp_path / "map.npy")
    assert_array_equal(np.isnan(np.load(tmp_path / "map.npy")), expected == 255)


def test_masks_equal_the_programs(data, device, tmp_path):
    reference = json.loads((data / "tasks/yolov8n-seg-int8.expected.json").read_text())
    model, photo = unpacked(data, reference, tmp_path), data / "images/dog.jpg"
    result = besra.Detector(model, device=device)(photo)
    (line,) = detect("-m", model, photo, "--device", device)
    assert json.loads(result.to_json()) == line
    expected = np.stack([decoded_rle(one["mask"]) for one in line["detections"]])
    assert_array_equal(np.asarray(result.masks), expected)
    assert_array_equal(result.masks.areas, expected.sum((1, 2)))
    x1, y1, x2, y2 = result.masks.windows[1]
    assert_array_equal(result.masks.crop(1), expected[1, y1:y2, x1:x2])
    part = pickle.loads(pickle.dumps(result[[2, 0]]))
    assert_array_equal(list(part.masks), expected[[2, 0]])


def test_many_masks_on_a_large_frame_stay_packed(spotter):
    count, width, height = 300, 3840, 2160
    boxes = [[i, i, i + 512, i + 512] for i in range(count)]
    result = made_result(spotter, np.zeros((height, width, 3), "u1"), boxes)
    rows = np.array([[i, i, 512, 512, 0] for i in range(count)])
    result.masks = besra.Masks(rows, np.full(512 * 64, 255, "u1"), width, height)
    tracemalloc.start()
    try:
        assert len(result[result.scores > 0].to_dict()["detections"]) == count
        assert result.masks[-1].sum() == 512 * 512 and result.plot()[700, 700].any()
        assert tracemalloc.get_traced_memory()[1] < 8 * width * height
    finally:
        tracemalloc.stop()


def test_every_column_is_sliced_printed_and_checked(spotter):
    result = made_result(spotter, GREY, [[10, 10, 50, 50], [60, 20, 90, 80]])
    result.track_ids = np.array([0, 2**40])
    result.boxes_3d = np.arange(14, dtype="f4").reshape(2, 7)
    result.corners_3d = np.arange(32, dtype="f4").reshape(2, 8, 2)
    result.masks = np.arange(2)[:, None, None] * np.eye(200, 300)
    assert "track_id" not in result.to_dict()["detections"][0]
    (last,) = result[1].to_dict()["detections"]
    assert last["track_id"] == 2**40
    assert last["box_3d"] == {
        "size": [7, 8, 9],
        "position": [10, 11, 12],
        "yaw": 13,
        "corners": result.corners_3d[1].tolist(),
    }
    assert_array_equal(decoded_rle(last["mask"]), np.eye(200, 300))
    for name in ("track_ids", "boxes_3d", "corners_3d", "masks"):
        wrong = result[:]
        setattr(wrong, name, getattr(result, name)[:1])
        with pytest.raises(besra.ArgumentError, match=f"{name} has the shape"):
            wrong.plot()


def test_a_second_model_and_tiles_equal_the_programs(spotter, device, tmp_path):
    photo, second = tmp_path / "a.png", write_frame_model(tmp_path, "classify")
    Image.fromarray(PICTURE).save(photo)
    second.with_suffix(".besra").write_text(SETTINGS)
    options = {"tiles": (640, 160), "second_model": second, "second_classes": [2]}
    result = besra.Detector(spotter, device=device, **options)(photo)
    flags = "--tiles", "640x160", "--second-model", second, "--second-classes", "2"
    assert [json.loads(result.to_json())] == detect(
        "-m", spotter, photo, "--device", device, *flags
    )
    blue = pickle.loads(pickle.dumps(result[result.class_ids == 2]))
    assert blue.second[0].classes[0]["class_id"] == 2
    assert result[result.class_ids == 0].second[0].classes is None
