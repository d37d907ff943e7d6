"""What is drawn for each task, and where."""

import itertools

import besra
import numpy as np
import pytest
from PIL import Image
from support.binding import made_result
from support.cmocka import case_by_case
from support.frame_tasks import BANDS, CLASS_MAP, OPTIONS, write_frame_model
from support.places import execute
from support.program import detect

DOTS = np.array([[255, 56, 56], [255, 225, 0], [40, 220, 60], [255, 60, 225], [40, 90, 255]])
GREY = np.full((200, 300, 3), 128, "u1")

test_masks = case_by_case("test_masks")


def changed(drawn, picture=GREY):
    return (drawn != picture).any(2)


@pytest.mark.parametrize("kind", ["png", "mp4"])
def test_each_keypoint_of_a_face_gets_a_dot_of_its_own_colour(data, tmp_path, kind):
    source = tmp_path / f"face.{kind}"
    enlarge = ["-vf", "crop=200:200:345:100,scale=960:960"]
    execute("ffmpeg", "-v", "error", "-i", data / "coco/images/000000357888.jpg", *enlarge, source)
    model = ["-m", data / "onnx/yunet-s-dynamic.onnx", "--size", "160x160", "--device", "cpu"]
    (line,) = detect(*model, source, "--save", tmp_path / "out")
    (saved,) = (tmp_path / "out").glob(f"*.{kind}")
    execute("ffmpeg", "-v", "error", "-i", saved, tmp_path / "drawn.png")
    drawn = np.array(Image.open(tmp_path / "drawn.png"))
    colours = [drawn[int(y), int(x)] for x, y, _ in line["detections"][0]["keypoints"]]
    assert np.abs(colours - DOTS).max() <= (1 if kind == "png" else 30)


@pytest.mark.parametrize("class_ids", [[0, 12, 24, 36, 48, 60], [2, 5, 7, 9, 56, 62], [0, 8, 1, 4]])
def test_classes_that_appear_together_have_clearly_different_colours(spotter, class_ids):
    boxes = [[50 * i, 50, 50 * i + 40, 150] for i in range(len(class_ids))]
    colours = made_result(spotter, GREY, boxes, class_ids).plot()[100, : 50 * len(boxes) : 50]
    for a, b in itertools.combinations(colours.astype(int), 2):
        assert np.abs(a - b).max() >= 80
    backwards = made_result(spotter, GREY, boxes[::-1], class_ids[::-1]).plot()
    np.testing.assert_array_equal(backwards[100, : 50 * len(boxes) : 50], colours)


@pytest.mark.parametrize("count", [6, 60])
def test_labels_do_not_cover_small_objects(spotter, count):
    corners = np.random.default_rng(1).integers(0, [170, 180], (count, 2))
    boxes = np.hstack([corners, corners + 16])
    boxes[0] = 0, 0, 16, 16
    boxes[1] = boxes[2] + [0, 18, 0, 18]
    result = made_result(spotter, GREY, boxes)
    has_text = changed(result.plot(), result.plot(draw_labels="none"))
    assert has_text.any() and not any(has_text[y1:y2, x1:x2].any() for x1, y1, x2, y2 in boxes)


def test_line_width_and_labels_are_options(spotter):
    result = made_result(spotter, GREY, [[50, 80, 250, 180]])
    for width in (1, 7):
        drawn = result.plot(line_width=width, draw_labels="none")
        assert changed(drawn).sum() == 200 * 100 - (200 - 2 * width) * (100 - 2 * width)
    full, name = (changed(result.plot(draw_labels=style))[:80].sum() for style in ("full", "name"))
    assert full > name > 0


def test_a_mask_is_tinted_once_by_the_smallest_object(spotter):
    result = made_result(spotter, GREY, [[30, 30, 270, 170], [100, 60, 200, 140]], [0, 1])
    result.masks = np.zeros((2, 200, 300), bool)
    result.masks[0, 40:160, 40:260] = result.masks[1, 70:130, 110:190] = True
    drawn, alone = result.plot(draw_labels="none"), result[1].plot(draw_labels="none")
    np.testing.assert_array_equal(changed(drawn)[32:168, 32:268], result.masks[0, 32:168, 32:268])
    np.testing.assert_array_equal(drawn[70:130, 110:190], alone[70:130, 110:190])
    assert len({tuple(drawn[100, x]) for x in (40, 60, 110, 150)}) == 4  # Outlines and tints.


def test_rotated_boxes_cuboids_and_limbs_follow_their_points(spotter):
    def shows(points, **fields):
        result = made_result(spotter, GREY, [[20, 20, 280, 190]])
        for name, value in fields.items():
            setattr(result, name, np.float32([value]))
        drawn = changed(result.plot(draw_labels="none"))
        return [bool(drawn[y, x]) for x, y in points]

    # Clockwise on screen, its end is at the lower right.
    assert shows([(198, 136), (198, 64)], oriented_boxes=[150, 100, 120, 20, 0.6435]) == [1, 0]
    bottom = np.array([[100, 180], [200, 180], [240, 140], [140, 140]])
    on_edges, on_front, on_side = [(220, 160), (240, 100), (190, 60)], (120, 120), (220, 120)
    corners = np.vstack([bottom, bottom - [0, 80]])
    assert shows([*on_edges, on_front, on_side], corners_3d=corners) == [1, 1, 1, 1, 0]
    points = np.zeros((17, 3))
    points[[5, 6, 7]] = (100, 50, 1), (200, 50, 1), (100, 150, 0.4)  # Shoulders, a hidden elbow.
    assert shows([(150, 50), (100, 100)], keypoints=points) == [1, 0]
    assert shows([(150, 50), (100, 50)], keypoints=points[:16]) == [0, 1]
    points[[5, 6]] = (-1e30, 50, 1), (np.nan, 50, 1)
    assert shows([(150, 50)], keypoints=points) == [0]


def test_maps_are_coloured(tmp_path, device):
    def plot(task, **options):
        model = write_frame_model(tmp_path, task)
        detector = besra.Detector(model, task=task, device=device, **OPTIONS, **options)
        result = detector(BANDS)
        assert (result.plot() != result.plot(draw_labels="none")).any(), "it has a legend"
        return result.plot(draw_labels="none")

    overlay = plot("semantic", names=["road", "background", "sky"])
    np.testing.assert_array_equal(changed(overlay, BANDS), CLASS_MAP != 1)
    lightness = plot("depth").mean(2)
    assert lightness[CLASS_MAP == 1].min() > 200 and lightness[CLASS_MAP != 1].max() < 20
    np.testing.assert_array_equal(plot("classify"), BANDS)


def test_blurring_leaves_no_detail_in_the_chosen_classes(spotter):
    noise = np.random.default_rng(0).integers(0, 256, GREY.shape, "u1")
    result = made_result(spotter, noise, [[20, 20, 120, 120], [200, 50, 290, 190]], [1, 0])
    hidden = result.plot(blur=[1], draw=False)
    assert hidden[20:120, 20:120].std() < 5
    np.testing.assert_array_equal(hidden[:, 140:], noise[:, 140:])
    assert result.plot(blur="all", draw=False)[50:190, 200:290].std() < 5
    with pytest.raises(besra.ArgumentError, match="blur has 'faces'"):
        result.plot(blur="faces")
    result.truncated = True
    with pytest.raises(besra.ArgumentError, match="use max_det=0"):
        result.plot(blur="all")


def test_a_video_shows_trails_lines_and_zones(spotter):
    places = {"line": [(20, 30), (280, 30)], "zone": [(200, 150), (290, 150), (290, 195)]}
    tracker = besra.Tracker(places=places)
    result = made_result(spotter, GREY, [[20, 60, 60, 120]])
    for frame in range(35):
        result.frame, result.time = frame, frame / 10
        drawn = tracker.track(result).plot(draw_labels="none")
        result.boxes = result.boxes + np.float32([5, 0, 5, 0])
    # The middle of its bottom edge went from 40 to 210, and was at 110 two seconds ago.
    assert changed(drawn)[120, [100, 130, 180]].tolist() == [False, True, True]
    assert drawn[30, 60].tolist() == [255] * 3
    assert changed(drawn)[[165, 185], [275, 220]].tolist() == [True, False]
