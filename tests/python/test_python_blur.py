"""What a result hides when it is drawn with blur."""

import besra
import numpy as np
import pytest
from support import models

SIDE = 40
NOISE = np.random.default_rng(0).integers(0, 60, (160, 320, 1), "u1")
RED, BLUE = 0, 2


def spotted(*spots):
    picture = models.spotted(320, 160, *spots, cell=(SIDE, SIDE))
    picture = np.where(picture.any(2, keepdims=True), picture, NOISE)
    picture[:, SIDE // 2 :: SIDE] = 255
    return picture


def is_hidden(result, box, **options):
    x1, y1, x2, y2 = box.astype(int)
    pixels = np.asarray(result.plot(draw=False, **options))[y1:y2, x1:x2]
    return np.abs(np.diff(pixels.astype(int), axis=1)).max() < 60


@pytest.fixture
def detector(spotter):
    return besra.Detector(spotter, device="cpu")


def test_a_vote_does_not_uncover_a_detection(detector):
    tracker = besra.Tracker()
    for frame in range(6):
        found = detector(spotted((1, 1, models.RED)))
        found.class_ids[:] = RED if frame == 5 else BLUE
        tracked = tracker.track(found, frame / 25)
    assert tracked.class_ids.tolist() == [BLUE]
    assert is_hidden(tracked, found.boxes[0], blur=RED)
    assert is_hidden(tracked[:1], found.boxes[0], blur=RED)
    assert not is_hidden(tracked, found.boxes[0], blur=1)


@pytest.mark.parametrize(
    "frames",
    [
        [[(BLUE, 0.9)]] * 5 + [[(RED, 0.9)], []],
        [[(RED, 0.5)]] * 3 + [[(BLUE, 0.9)]] * 3,
        [[(BLUE, 0.9), (RED, 0.5)], [(BLUE, 0.9)]],
        [[], [(RED, 0.3)], [(RED, 0.2)]],
    ],
    ids=["outvoted", "a changed vote", "a second label", "a weak box before confirmation"],
)
def test_what_was_hidden_stays_hidden(detector, frames):
    tracker, picture = besra.Tracker(), spotted((1, 1, models.RED))
    (box,) = detector(picture).boxes
    for frame, objects in enumerate(frames):
        found = detector(picture)[[0] * len(objects)]
        found.class_ids[:], found.scores[:] = np.reshape(objects, (-1, 2)).T
        tracked = tracker.track(found, frame / 25)
    assert is_hidden(tracked[tracked.scores > 0.25], box, blur=RED)
    assert not is_hidden(tracker.track(found[:0], 3), box, blur=RED)


def test_a_second_label_that_moves_leaves_no_trail(detector):
    tracker, picture = besra.Tracker(), spotted((1, 1, models.RED))
    (start,) = detector(picture).boxes
    for frame in range(30):
        found = detector(picture)[[0, 0]]
        found.class_ids[:], found.scores[:] = [BLUE, RED], [0.9, 0.5]
        found.boxes[:] = start + np.tile([4 * frame, 0], 2)
        tracked = tracker.track(found, frame / 25)
    assert is_hidden(tracked, found.boxes[0], blur=RED) and not is_hidden(tracked, start, blur=RED)


def test_a_class_that_is_not_detected_is_refused(detector):
    result = detector(spotted((1, 1, models.RED)), classes=[BLUE])
    with pytest.raises(besra.ArgumentError, match="cannot be blurred, because it is not detected"):
        result.plot(blur=RED)


def test_true_is_no_class(detector):
    with pytest.raises(besra.ArgumentError, match="blur has True"):
        detector(spotted()).plot(blur=True)
