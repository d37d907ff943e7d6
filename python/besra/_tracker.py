"""Ids that last from frame to frame, and counts at lines and in zones."""

from __future__ import annotations

import copy
import secrets
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _native
from ._arguments import encoded, floats, fraction, pair, shaped
from ._errors import ArgumentError
from ._options import Options
from ._pictures import frame_of
from ._result import ModelFacts, Result, with_origin

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Places = Mapping[str, "ArrayLike"]
Anchor = Literal["bottom", "centre"]
TrackerOptions = tuple[dict[str, Any], list[tuple[bytes, bytes]]]


def tracker_options(
    places: Places | None, anchor: Anchor | None, lost_seconds: float | None
) -> TrackerOptions:
    if not isinstance(places, (Mapping, type(None))):
        raise ArgumentError(f"places is {places!r}; expected a dict of names and their points")
    listed = [
        (encoded(name), floats(name, points, -1, 2).tobytes())
        for name, points in (places or {}).items()
    ]
    # A result takes the votes itself, since blurring needs the detected classes too.
    return {"anchor": anchor, "lost_seconds": lost_seconds, "keeps_classes": 1}, listed


class Tracker:
    """Follows one video's detections, from any detector.

    Only boxes that score above conf start tracks, but give it those down to 0.1, which keep tracks
    alive. places names lines, of two points, and zones, of more: {"gate": [(0, 200), (640, 200)]}.
    """

    def __init__(
        self,
        *,
        conf: float | None = None,
        lost_seconds: float | None = None,
        places: Places | None = None,
        anchor: Anchor | None = None,
    ) -> None:
        fields, listed = tracker_options(places, anchor, lost_seconds)
        fields["conf"] = None if conf is None else fraction("conf", conf)
        self._handle = _native.tracker_create(fields, listed)
        self._model = ModelFacts((), [])
        self._tag = secrets.randbits(63)  # The painter keeps each tag's trails apart.
        self._read_state()

    def update(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        class_ids: ArrayLike | None = None,
        *,
        time: float,
        size: tuple[int, int] | None = None,
        camera_motion: ArrayLike | None = None,
        picture: Any = None,
    ) -> NDArray[np.int64]:
        """Takes a frame's [N,4] corners at a time in seconds, and gives each box's id, or 0.

        If the picture's size changes, tracks and places are scaled with it. camera_motion is the
        2x3 matrix from the last frame's pixels to this one's; or it is estimated from the picture.
        """
        scores = floats("scores", scores, -1)
        count = len(np.asarray(scores))
        boxes = floats("boxes", boxes if np.size(boxes) else np.zeros((0, 4)), -1, 4)
        class_ids = np.zeros(count) if class_ids is None else class_ids
        step = {"time": float(time), "camera_motion": floats("camera_motion", camera_motion, 2, 3)}
        if size is not None:
            step["width"], step["height"] = pair("size", size)
        frame = None if picture is None else frame_of(picture, Options({}, {}))
        columns = boxes, scores, shaped("class_ids", class_ids, np.int64, -1)
        _native.tracker_update(self._handle, step, frame.struct if frame else None, *columns)
        self._read_state()
        ids, seen = np.zeros(count, np.int64), self._state._seen_tracks()
        ids[seen["detection"]] = seen["id"]
        return ids

    def track(
        self,
        result: Result,
        time: float | None = None,
        *,
        camera_motion: ArrayLike | None = None,
        picture: Any = None,
    ) -> Result:
        """A copy with track_ids, voted classes and events. The time defaults to the result's."""
        time = result.time if time is None else time
        if time is None:
            raise ArgumentError("the result is a picture's, and has no time; give time in seconds")
        self._model = result._model
        tracked = copy.copy(result)
        tracked.track_ids = self.update(
            result.boxes,
            result.scores,
            result.class_ids,
            time=time,
            size=(result.width, result.height),
            camera_motion=camera_motion,
            picture=picture,
        )
        assert self._state._tracking
        fields, places = self._state._tracking
        tracked.time, tracked._tracking = time, (fields | {"tag": self._tag}, places)
        tracked._take_voted_classes()
        return tracked

    def finish(self) -> None:
        """Ends every track, which gives the last events and completes the counts."""
        _native.tracker_finish(self._handle)
        self._read_state()

    @property
    def tracks(self) -> NDArray[np.void]:
        """Records of id, box, velocity, score, class_id, detection, first_seen and last_seen.

        A track that was missed has a predicted box, and -1 for its detection.
        """
        return self._state._tracks()

    @property
    def events(self) -> list[dict[str, Any]]:
        """The latest frame's crossings of lines, and entries and exits of zones."""
        return self._state.events

    @property
    def occupancy(self) -> dict[str, int]:
        """How many objects are in each zone."""
        return self._state.occupancy

    @property
    def counts(self) -> list[dict[str, Any]]:
        """The totals so far for each place and class."""
        return self._state.counts

    def _read_state(self) -> None:
        self._state = _native.tracker_state(self._handle)
        with_origin(self._state, None, {}, self._model)
