"""From whatever a detector is given to a result for each picture and frame, in order.

The kit's pipeline does the reading, decoding and batching. This file decides what it is told to
list, what is pushed into it, and what is detected at once because nothing could overlap."""

from __future__ import annotations

import contextlib
import operator
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Union

from . import _native
from ._arguments import FILES, File
from ._arrays import place_of
from ._engines import Engines
from ._errors import ArgumentError, BesraError
from ._options import Options
from ._pictures import CONTENTS, Frame, copy_of, frame_of, picture_path, shown
from ._pipeline import Tally, advance, open_pipeline
from ._result import ModelFacts, PassingFrame, Result, with_origin

if TYPE_CHECKING:
    from ._native import Handle

Outcome = Union[Result, BesraError]


def _require_device(frame: Frame, devices: tuple[str, ...]) -> None:
    if frame.device != "cpu" and frame.device not in devices:
        raise ArgumentError(
            f"a picture is on {frame.device}, and the detector on {', '.join(devices)}; move one "
            "of them"
        )


def detect_batch(
    engines: Engines, model: ModelFacts, pictures: Sequence[Any], options: Options
) -> list[Outcome]:
    """On the calling thread, and on the device that the pictures are on. It is one at most."""
    frames = [frame_of(picture, options) for picture in pictures]
    index = 0
    for frame in frames:
        if frame.device != "cpu":
            _require_device(frame, engines.devices)
            index = engines.devices.index(frame.device)
    with engines.lock:
        structs = [frame.struct for frame in frames]
        outcomes = _native.detect(engines.ready()[index], options.selection, structs)
    drawing = options.for_drawing()
    return [with_origin(one, picture, drawing, model) for one, picture in zip(outcomes, pictures)]


def _is_one_picture(path: File) -> bool:
    if not os.path.isfile(path):
        return False
    sources = _native.sources_list(None, [path])
    if _native.sources_info(sources)["count"] != 1:
        return False
    source = _native.sources_get(sources, 0)
    return bool(source["kind"] == "picture" and source["path"] == os.fsdecode(path))


def _until_failure(sources: Iterable[Any], failures: list[Exception]) -> Iterator[Any]:
    """Holds back the sources' own exception, so that the pictures before it get their results."""
    try:
        for source in sources:  # noqa: UP028 - `yield from` would close the generator.
            yield source
    except Exception as error:
        failures.append(error)


class Stream:
    def __init__(
        self,
        engines: Engines,
        model: ModelFacts,
        options: Options,
        tally: Tally,
        fields: dict[str, Any],
        keep_frames: bool = False,
        return_ends: bool = False,
    ) -> None:
        """The fields are besra_pipeline_options'."""
        self._engines, self._model, self._options, self._tally = engines, model, options, tally
        self._fields, self._keep_frames = fields, keep_frames
        self._return_ends = return_ends
        self._drawing = options.for_drawing()
        self._closer = contextlib.ExitStack()
        self._pushing: Handle | None = None
        self._capacity = 0
        # Each picture whose outcome is still to come, with what keeps it alive or with its error.
        self._pending: deque[tuple[Any, object]] = deque()

    def of_anything(self, sources: Iterable[Any]) -> Generator[Outcome, None, None]:
        is_listed = isinstance(sources, (list, tuple)) and "orientation" not in self._options.frame
        if is_listed and all(isinstance(source, FILES) for source in sources):
            return self._of_paths(list(sources), is_whole_job=True)
        return self._of_each(sources, paths_are_pictures=False)

    def of_pictures(self, pictures: Iterable[Any]) -> Generator[Outcome, None, None]:
        """Exactly one outcome for each."""
        return self._of_each(pictures, paths_are_pictures=True)

    def _of_each(
        self, sources: Iterable[Any], paths_are_pictures: bool
    ) -> Generator[Outcome, None, None]:
        # A camera or a video reader may refill one buffer, and may be slow to give the next.
        may_refill = not isinstance(sources, (list, tuple)) and not hasattr(sources, "__dlpack__")
        overlaps = not may_refill or self._engines.info["batch"] * len(self._engines.devices) > 1
        self._tally.total = operator.length_hint(sources)
        failures: list[Exception] = []
        with self._closer:
            for source in _until_failure(sources, failures):
                is_path = isinstance(source, FILES)
                if is_path and not paths_are_pictures and not _is_one_picture(source):
                    yield from self._end_pushing()
                    yield from self._of_paths([source], is_whole_job=False)
                    continue
                self._require_no_tracking()
                if is_path or isinstance(source, CONTENTS):
                    yield from self._push(copy_of(source))
                elif overlaps and self._suits_every_device(source):
                    yield from self._push(copy_of(source) if may_refill else source)
                else:
                    yield from self._end_pushing()
                    is_kept = may_refill and self._keep_frames
                    yield self._at_once(copy_of(source) if is_kept else source)
            yield from self._end_pushing()
        if failures:
            raise failures[0]

    def _require_no_tracking(self) -> None:
        if self._fields.get("tracking"):
            raise ArgumentError(
                "only videos are tracked, and the sources hold pictures; give their results and "
                "times to a besra.Tracker"
            )

    def _suits_every_device(self, picture: Any) -> bool:
        if len(set(self._engines.devices)) == 1:
            return True
        with contextlib.suppress(BesraError):
            return place_of(picture).device == "cpu"
        return False

    def _at_once(self, picture: Any) -> Outcome:
        try:
            return detect_batch(self._engines, self._model, [picture], self._options)[0]
        except BesraError as error:
            self._engines.require_open()
            return error

    def _open(
        self, sources: Handle | None, **more: int
    ) -> contextlib.AbstractContextManager[Handle]:
        fields = self._fields | more
        return open_pipeline(self._engines, sources, self._options, self._tally, **fields)

    def _push(self, picture: Any) -> Iterator[Outcome]:
        """Gives the outcomes that are ready by then."""
        if self._pushing is None:
            self._pushing = self._closer.enter_context(self._open(None))
            self._capacity = _native.pipeline_capacity(self._pushing)
        try:
            self._pending.append((picture, self._hand_over(self._pushing, picture)))
        except BesraError as error:
            self._pending.append((picture, error))
        while self._pending:
            must_wait = len(self._pending) >= self._capacity
            if (outcome := self._take(self._pushing, must_wait)) is None:
                return
            yield outcome

    def _hand_over(self, pipeline: Handle, picture: Any) -> Frame | None:
        if isinstance(picture, FILES) and not self._options.has_geometry:
            _native.pipeline_push_file(pipeline, picture_path(picture))
            return None
        if isinstance(picture, bytes) and not self._options.has_geometry:
            _native.pipeline_push_bytes(pipeline, picture)
            return None
        frame = frame_of(picture, self._options)
        _require_device(frame, self._engines.devices)
        _native.pipeline_push_frame(pipeline, frame.struct)
        return frame

    def _take(self, pipeline: Handle, must_wait: bool) -> Outcome | None:
        self._engines.require_open()
        picture, outcome = self._pending[0]
        if not isinstance(outcome, BesraError):
            if not (
                advance(pipeline, self._tally)
                if must_wait
                else _native.pipeline_advance(pipeline, 0)
            ):
                return None
            outcome = _native.pipeline_outcome(pipeline)
        self._pending.popleft()
        assert isinstance(outcome, (Result, BesraError))
        return with_origin(outcome, picture, self._drawing, self._model)

    def _end_pushing(self) -> Iterator[Outcome]:
        if self._pushing is None:
            return
        _native.pipeline_end_pushing(self._pushing)
        while self._pending:
            outcome = self._take(self._pushing, must_wait=True)
            assert outcome is not None, "each push gives an item"
            yield outcome
        self._pushing = None
        self._closer.close()

    def _of_paths(self, paths: list[File], is_whole_job: bool) -> Generator[Outcome, None, None]:
        if not paths:
            return
        region = self._options.for_sources(shown(paths[0]))
        observer = self._tally.observer
        sources = observer.follow(_native.sources_list, observer.handle, paths)
        listed = _native.sources_info(sources)
        has_frames = listed["pictures"] + listed["failed"] < listed["count"]
        if listed["pictures"] and not has_frames:
            self._require_no_tracking()
        self._tally.total = listed["count"] if is_whole_job and not has_frames else 0
        with self._open(sources, **region) as pipeline:
            while advance(pipeline, self._tally):
                self._engines.require_open()
                outcome = _native.pipeline_outcome(pipeline)
                if isinstance(outcome, BesraError):
                    yield outcome
                if not isinstance(outcome, Result) or (outcome.is_end and not self._return_ends):
                    continue
                item = _native.pipeline_describe(pipeline)
                if is_whole_job and listed["count"] == 1:
                    self._tally.total = round(item["rate"] * item["duration"])
                frame = PassingFrame(pipeline)
                try:
                    yield self._complete(
                        outcome, item, frame if has_frames and not outcome.is_end else None
                    )
                finally:
                    frame.pipeline = None

    def _complete(
        self, result: Result, item: dict[str, Any], frame: PassingFrame | None
    ) -> Outcome:
        picture = result.source = item["source"]
        if frame and (item["is_video"] or not os.path.isfile(picture)):
            picture = frame.pixels() if self._keep_frames else frame
        if item["is_video"]:
            result.frame, result.time = item["frame"], item["time"]
        if item["is_live"]:
            result.received, result.dropped = item["received"], item["dropped"]
        result._take_voted_classes()
        drawing = {name: self._drawing[name] for name in ("sample_range", "classes")}
        return with_origin(result, picture, drawing, self._model)
