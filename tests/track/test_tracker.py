"""The tracker and its counts, on made-up boxes, through besra.Tracker."""

import besra
import numpy as np
import pytest
from PIL import Image
from support.cmocka import case_by_case

test_parts = case_by_case("test_assignment")

GATE = {"gate": [(0, 300), (600, 300)]}
YARD = {"yard": [(200, 0), (400, 0), (400, 600), (200, 600)]}


def box(x, y, width=40, height=80):
    """By the middle of its bottom edge."""
    return [x - width / 2, y - height, x + width / 2, y]


def follow(tracker, frames, scores=None, rate=25):
    """Each frame's ids, and all events."""
    ids, events = [], []
    for number, boxes in enumerate(frames):
        given = np.broadcast_to(0.9 if scores is None else scores[number], len(boxes))
        ids.append(tracker.update(boxes, given, time=number / rate).tolist())
        events += tracker.events
    tracker.finish()
    return ids, events + tracker.events


def events_along(points, places, **options):
    frames = [[box(*point)] for point in points]
    return follow(besra.Tracker(places=places, **options), frames)[1]


def kinds(events):
    return [event["event"] for event in events]


def test_objects_that_cross_keep_their_ids():
    frames = [[box(100 + 8 * i, 200), box(420 - 8 * i, 204)] for i in range(40)]
    ids, _ = follow(besra.Tracker(), frames)
    assert ids == [[1, 2]] * 40


def test_uneven_times_do_no_harm():
    """Counted in frames, the last gap would put each track on its neighbour."""
    tracker = besra.Tracker()
    for time in [0, 0.04, 0.08, 0.12, 0.2, 0.24, 0.4, 0.44, 0.84]:
        boxes = [box(150 * time + 60 * i, 200) for i in range(4)]
        assert tracker.update(boxes, [0.9] * 4, time=time).tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(tracker.tracks["velocity"], [[150, 0]] * 4, atol=5)


@pytest.mark.parametrize(("gap", "last_id"), [(25, 1), (55, 2)])
def test_a_missed_track_is_predicted_until_it_expires(gap, last_id):
    tracker = besra.Tracker()
    for i in range(20 + gap + 3):
        boxes = [] if 20 <= i < 20 + gap else [box(4 * i, 200)]
        ids = tracker.update(boxes, [0.9] * len(boxes), time=i / 25)
        if i == 30:
            (missed,) = tracker.tracks
            assert (missed["detection"], missed["last_seen"]) == (-1, 19 / 25)
            np.testing.assert_allclose(missed["box"], box(4 * i, 200), atol=2)
    assert ids.tolist() == [last_id]


def test_ids_are_given_on_confirmation():
    flashes = [[], [box(500, 500)], [], [box(300, 500)], []]
    ids, _ = follow(besra.Tracker(), flashes + [[box(100, 100)]] * 3)
    assert ids == [[], [0], [], [0], [], [0], [1], [1]]


def test_weak_boxes_continue_a_track_but_start_none():
    frames = [[box(100 + i, 200), box(400, 200)] for i in range(90)]
    scores = [[0.15 if 10 < i < 80 else 0.9, 0.2] for i in range(90)]
    assert follow(besra.Tracker(), frames, scores)[0] == [[1, 0]] * 90


def test_a_faint_object_beside_a_clear_one_is_tracked_through_its_misses():
    frames = [[box(100, 200), box(400 + i, 200)][: 1 if i % 10 == 9 else 2] for i in range(39)]
    ids, _ = follow(besra.Tracker(), frames, [[0.95, 0.3][: len(boxes)] for boxes in frames])
    assert {tuple(pair) for pair in ids[4:]} == {(1,), (1, 2)}


def test_a_clear_object_does_not_keep_a_faint_fast_one_from_being_counted():
    frames = [[box(900, 900), box(300, 100 + 15 * i, 100, 40)] for i in range(25)]
    _, events = follow(besra.Tracker(places=GATE), frames, [[0.95, 0.35]] * 25, rate=10)
    assert kinds(events) == ["out"]


def test_the_class_is_voted_and_a_second_label_is_no_second_object():
    tracker = besra.Tracker()
    for i, classes in enumerate([[7, 2], [2, 7], [2, 7], [2, 7], [7, 2], [2, 7], [7, 2]]):
        ids = tracker.update([box(5 * i, 200)] * 2, [0.7, 0.6], classes, time=i / 25)
        assert ids.tolist() == [1, 0]
        assert tracker.tracks["class_id"].tolist() == [7 if i < 2 else 2]


def test_a_rider_and_a_bicycle_are_two_objects():
    boxes = [box(100, 200), box(100, 220)]
    assert besra.Tracker().update(boxes, [0.9, 0.8], [0, 1], time=0).tolist() == [1, 2]


def test_units_and_the_scale_of_scores_do_not_matter():
    random = np.random.default_rng(1)
    paths = random.uniform(0, 400, (12, 2)) + random.normal(0, 4, (60, 12, 2)).cumsum(0)
    frames = np.array([[box(*point) for point in points] for points in paths])
    scores = random.uniform(0.6, 0.95, (60, 12))
    expected, _ = follow(besra.Tracker(), frames, scores)
    assert follow(besra.Tracker(), frames / 1024, scores / 2)[0] == expected


def test_a_great_crowd_and_a_great_heap():
    """Comparing all pairs would take these hours."""
    x, y = np.divmod(np.arange(40000), 200)
    crowd = np.stack([x, y, x + 0.9, y + 0.9], 1) * 20
    ids, _ = follow(besra.Tracker(), [crowd, crowd + 1])
    assert ids[0] == ids[1] == list(range(1, 40001))
    ids, _ = follow(besra.Tracker(), [np.tile(box(50, 50), (40000, 1))] * 2)
    assert np.count_nonzero(ids[1]) == 1


@pytest.mark.parametrize("way", ["given", "estimated", "ignored"])
def test_a_camera_that_jerks(way):
    random = np.random.default_rng(2)
    scene = Image.fromarray(random.integers(0, 256, (60, 100, 3), "u1")).resize((1000, 600))
    tracker, ids, last = besra.Tracker(), [], 100
    for i, left in enumerate([100, 100, 100, 163, 163, 101]):
        motion = {
            "given": {"camera_motion": [[1, 0, last - left], [0, 1, 0]]},
            "estimated": {"picture": np.asarray(scene)[:360, left : left + 640]},
            "ignored": {},
        }
        boxes = [box(300 + 60 * k - left, 200) for k in range(3)]
        ids.append(tracker.update(boxes, [0.9] * 3, time=i / 25, **motion[way]).tolist())
        last = left
    assert (ids == [[1, 2, 3]] * 6) == (way != "ignored")


def test_a_turn_and_zoom_are_estimated_past_a_moving_object():
    random = np.random.default_rng(3)
    scene = Image.fromarray(random.integers(0, 256, (45, 80), "u1")).resize((800, 450))
    a, b = 1.02 * np.cos(0.02), 1.02 * np.sin(0.02)
    motion = np.array([[a, -b, 21], [b, a, -17], [0, 0, 1]])
    back = np.linalg.inv(motion)[:2].ravel()
    first = np.array(scene)
    second = np.array(scene.transform(scene.size, Image.AFFINE, back, Image.BICUBIC))
    second[100:300, 110:310] = first[100:300, 100:300]
    tracker = besra.Tracker()
    tracker.update([[680, 380, 720, 420]], [0.9], time=0, picture=first)
    tracker.update([], [], time=0.04, picture=second)
    centre = tracker.tracks["box"].reshape(2, 2).mean(0)
    np.testing.assert_allclose(centre, (motion @ [700, 400, 1])[:2], atol=1)


def test_tracks_and_places_follow_a_change_of_size():
    tracker, events = besra.Tracker(places=GATE), []
    for i in range(30):
        scale = 1 if i < 10 else 3
        boxes = np.array([box(300, 200 + 6 * i)]) * scale
        assert tracker.update(boxes, [0.9], time=i / 25, size=(600 * scale,) * 2).tolist() == [1]
        events += tracker.events
    assert [(event["event"], event["time"]) for event in events] == [("out", 17 / 25)]


def test_crossings_by_direction():
    down = [(100, y) for y in range(250, 351, 5)]
    events = events_along(down + down[::-1], GATE)
    assert [(one["event"], one["time"]) for one in events] == [("out", 10 / 25), ("in", 32 / 25)]
    assert kinds(events_along(down, {"back": GATE["gate"][::-1]})) == ["in"]
    assert events_along(down[:-3], GATE, anchor="centre") == []


def test_jitter_counts_once():
    before, after = [(100, y) for y in range(250, 300, 5)], [(100, y) for y in range(305, 350, 5)]
    jitter = [(100, 296), (100, 304)] * 40
    assert kinds(events_along(before + jitter + after, GATE)) == ["out"]
    assert kinds(events_along(before + jitter + before[::-1], GATE)) == []
    assert kinds(events_along(jitter, GATE)) == []
    sideways = [(y - 100, x) for x, y in before + jitter + before[::-1]]
    assert kinds(events_along(sideways, YARD)) == ["enter", "exit"]


def test_a_lines_extension_does_not_count():
    assert events_along([(640, y) for y in range(250, 351, 5)], GATE) == []


def test_a_track_that_ends_just_past_a_line_counts():
    assert kinds(events_along([(100, y) for y in range(250, 304, 2)], GATE)) == ["out"]


def test_a_crossing_before_confirmation_or_while_hidden_counts():
    early = [[], *([box(100, y)] for y in range(298, 350, 5))]
    hidden = [[] if 280 < y < 330 else [box(100, y)] for y in range(220, 350, 5)]
    for frames in early, hidden:
        assert kinds(follow(besra.Tracker(places=GATE), frames)[1]) == ["out"]


def test_occupancy_and_dwell_by_class():
    tracker = besra.Tracker(places=YARD)
    for i in range(80):
        tracker.update([box(102 + 5 * i, 200), box(300, 600)], [0.9, 0.9], [3, 1], time=i / 10)
        if i in (10, 40, 70):
            assert tracker.occupancy == {"yard": 2 if i == 40 else 1}
    tracker.finish()
    assert tracker.occupancy == {"yard": 0}
    totals = [(one["class_id"], one["in"], one["out"], one["dwell"]) for one in tracker.counts]
    assert totals == [(1, 1, 1, 7.9), (3, 1, 1, 4.0)]


def test_a_zone_may_be_concave():
    cup = [(0, 0), (100, 0), (100, 300), (300, 300), (300, 0), (400, 0), (400, 400), (0, 400)]
    events = events_along([(x, 200) for x in range(50, 351, 5)], {"cup": cup})
    assert kinds(events) == ["enter", "exit", "enter", "exit"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"places": {"a": [(1, 1)]}}, "has 1 points"),
        ({"places": {"a": [(1, 1), (1, 1)]}}, "no length"),
        ({"places": {"a": [(0, 0), (1, 1), (2, 2)]}}, "no area"),
        ({"places": {"a": [(0, 0), (1, np.nan)]}}, "coordinate nan"),
        ({"places": {"": GATE["gate"]}}, "needs a name"),
        ({"places": {str(i): GATE["gate"] for i in range(257)}}, "at most 256"),
        ({"lost_seconds": 0}, "lost_seconds"),
        ({"anchor": "top"}, "centre"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(besra.ArgumentError, match=words):
        besra.Tracker(**options)


@pytest.mark.parametrize(
    ("boxes", "step", "words"),
    [
        ([box(0, 0)], {"time": 0.5}, "in their order"),
        ([box(0, 0)], {"time": np.nan}, "expected seconds"),
        ([box(np.inf, 0)], {"time": 9}, "detection 0"),
        ([box(0, 0)], {"time": 9, "camera_motion": np.zeros((2, 3))}, "no inverse"),
        (np.zeros((100001, 4)), {"time": 9}, "at most 100000"),
    ],
)
def test_a_refused_step_changes_nothing(boxes, step, words):
    tracker = besra.Tracker()
    tracker.update([box(0, 0)], [0.9], time=1)
    with pytest.raises(besra.ArgumentError, match=words):
        tracker.update(boxes, np.ones(len(boxes)), **step)
    assert tracker.update([box(0, 0), [5, 5, 5, 5]], [0.9, 0.9], time=1.04).tolist() == [1, 0]
