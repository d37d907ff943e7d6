"""Pictures in, boxes out."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, overload

from . import _models
from ._errors import ArgumentError, BesraError
from ._library import Handles, c_text, call, choice, exception_for, floats, lib, pair, whole
from ._pictures import CONTENTS, FILES, PackedFrame, copy_of, frame_of
from ._result import Result
from ._selection import Classes, Selection
from ._structs import ENUMS, Error, Output

if TYPE_CHECKING:
    from typing_extensions import Unpack

File = Union[str, "os.PathLike[str]"]
_LISTS = (list, tuple)
_MOST_DECODERS = 32


class CallOptions(TypedDict, total=False):
    pixels: str
    conf: float | None
    iou: float | None
    max_det: int | None
    classes: Classes | None
    agnostic: bool | None


class Detector:
    """A model compiled for one device. Threads may share it, and then take turns.

    The model is a file, a name from `besra models`, or hf:OWNER/REPO[/FILE]. The options are those
    of `besra detect`, and None is the model's own. A size is one side, or (width, height).
    """

    device: str
    """Where it runs: "cpu" or "cuda:N"."""
    precision: str
    size: tuple[int, int]
    batch: int
    names: tuple[str, ...]
    """The label of each class id."""

    def __init__(
        self,
        model: File = _models.DEFAULT_MODEL,
        *,
        device: object = "auto",
        conf: float | None = None,
        iou: float | None = None,
        max_det: int | None = None,
        classes: Classes | None = None,
        agnostic: bool = False,
        nms: bool = True,
        size: int | str | tuple[int, int] | None = None,
        batch: int | None = None,
        precision: Literal["fp32", "fp16", "int8"] | None = None,
        calibration: File | None = None,
        threads: int | None = None,
        tune: bool = False,
        weights: File | None = None,
        random_weights: bool = False,
        names: File | Sequence[str] | None = None,
        settings: File | None = None,
        resize: Literal["stretch", "letterbox", "letterbox-top-left"] | None = None,
        channels: Literal["rgb", "bgr"] | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        pad: float | None = None,
        head: str | None = None,
        priors: Any = None,
        variances: Sequence[float] | None = None,
        anchors: Any = None,
    ) -> None:
        width, height = (0, 0) if size is None else pair("size", size)
        most = 0 if batch is None else whole("batch", batch, 1)
        options = _models.engine_options(
            precision, calibration, threads, tune, batch=most, width=width, height=height
        )
        prior_rows = None if isinstance(priors, FILES) else floats("priors", priors, -1, 4)
        anchor_rows = floats("anchors", anchors, -1, 2)
        self._owner = Handles()
        handle, model_info = _models.load_model(
            self._owner,
            model,
            weights_path=c_text(weights),
            random_weights=bool(random_weights),
            settings_path=c_text(settings),
            width=width,
            height=height,
            resize=choice("resize", resize),
            channel_order=choice("channels", channels),
            mean=floats("mean", mean, 3),
            std=floats("std", std, 3),
            pad_value=floats("pad", pad, 1),
            head=c_text(head),
            priors_path=c_text(priors) if prior_rows is None else None,
            priors=prior_rows,
            prior_count=0 if prior_rows is None else len(prior_rows),
            variances=floats("variances", variances, 4),
            anchors=anchor_rows,
            anchor_count=0 if anchor_rows is None else len(anchor_rows),
            **_models.names_fields(names),
        )
        self.names = tuple(
            (lib.model_class_name(handle, i) or b"class %d" % i).decode(errors="replace")
            for i in range(model_info.class_count)
        )
        self._default = Selection(nms=nms).but(self.names, conf, iou, max_det, classes, agnostic)
        self._engine, info = _models.create_engine(self._owner, handle, device, options)
        self.device, self.precision = info.device.decode(), ENUMS["precision"][info.precision]
        self.size, self.batch = (info.width, info.height), info.batch
        self._model = os.fsdecode(model)
        self._decoders = min(threads or len(os.sched_getaffinity(0)), _MOST_DECODERS)
        # The lock guards the engine, and all that follows.
        self._lock = threading.Lock()
        self._results = self._owner.create("results")
        self._error = Error()
        self._error_at = ctypes.byref(self._error)
        self._make_room(1)
        self._selected: Selection | None = None
        self._select(self._default)

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, source: list[Any] | tuple[Any, ...], **options: Unpack[CallOptions]
    ) -> list[Result]: ...
    @overload
    def __call__(self, source: object, **options: Unpack[CallOptions]) -> Result: ...
    def __call__(self, source: Any, **options: Unpack[CallOptions]) -> Result | list[Result]:
        """Detects in a path, a file's bytes, a PIL image or a uint8 array, or in a list of them.

        An array is RGB unless pixels="bgr" or "nv12". conf, iou, max_det, classes and agnostic
        replace the detector's own for this call.
        """
        if isinstance(source, _LISTS) or getattr(source, "ndim", 0) == 4:
            return list(self.stream(source, **options))
        order, selection = self._read_options(**options) if options else ("rgb", self._default)
        frame = frame_of(source, order, self.device)
        with self._lock:
            status = self._detect(frame[0], 1, selection)
            if status:
                raise self._failure(status, source)
            return self._result(0, frame, source, order)

    @overload
    def stream(
        self,
        sources: Iterable[Any],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[CallOptions],
    ) -> Iterator[Result]: ...
    @overload
    def stream(
        self, sources: Iterable[Any], *, return_errors: bool, **options: Unpack[CallOptions]
    ) -> Iterator[Result | BesraError]: ...
    def stream(
        self, sources: Iterable[Any], *, return_errors: bool = False, **options: Unpack[CallOptions]
    ) -> Iterator[Result | BesraError]:
        """A result for each picture in turn, in bounded memory, with files decoded ahead.

        With return_errors, a picture that fails gives its exception, and the rest go on.
        """
        if isinstance(sources, FILES + CONTENTS) or getattr(sources, "ndim", 4) < 4:
            raise ArgumentError("sources is one picture or path; expected an iterable of pictures")
        return self._stream(sources, return_errors, *self._read_options(**options))

    def close(self) -> None:
        """Frees the device now, which otherwise happens when the detector is collected."""
        with self._lock:
            self._owner.free()
            self._selected = None

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        width, height = self.size
        return f"<besra.Detector {self._model}, {width}x{height}, {self.device}, {self.precision}>"

    def _read_options(
        self,
        *,
        pixels: str = "rgb",
        conf: float | None = None,
        iou: float | None = None,
        max_det: int | None = None,
        classes: Classes | None = None,
        agnostic: bool | None = None,
    ) -> tuple[str, Selection]:
        return pixels, self._default.but(self.names, conf, iou, max_det, classes, agnostic)

    def _select(self, selection: Selection) -> None:
        if not self._owner.free.alive:
            raise ArgumentError("the detector is closed; make a new one")
        self._selected = None
        call(lib.engine_set_detect_options, self._engine, ctypes.byref(selection.struct()))
        self._selected = selection

    def _detect(self, packed: bytes, count: int, selection: Selection) -> int:
        """The status, if it concerns single frames; any other failure is raised."""
        if selection is not self._selected and selection != self._selected:
            self._select(selection)
        status: int = lib.engine_detect(self._engine, packed, count, self._results, self._error_at)
        if status and not lib.results_frame_count(self._results):
            raise exception_for(status, self._error)
        return status

    def _failure(self, status: int, source: Any) -> BesraError:
        where = os.fsdecode(source) if isinstance(source, FILES) else None
        return exception_for(status, self._error, where)

    def _result(self, index: int, frame: PackedFrame, source: Any, order: str) -> Result:
        while (size := lib.python_columns(self._results, index, self._room_at)) < 0:
            self._make_room(-size)
        return Result(self._room[:size], self.names, frame[1], frame[2], source, order)

    def _make_room(self, size: int) -> None:
        self._room = bytearray(size)
        self._room_at = Output(ctypes.addressof(ctypes.c_char.from_buffer(self._room)), size)

    def _detect_batch(
        self, batch: list[tuple[Any, Any]], order: str, selection: Selection
    ) -> list[Result | BesraError]:
        good = [frame[0] for _, frame in batch if not isinstance(frame, BesraError)]
        outcomes: list[Result | BesraError] = []
        with self._lock:
            status, index = self._detect(b"".join(good), len(good), selection) if good else 0, 0
            for source, frame in batch:
                if isinstance(frame, BesraError):
                    outcomes.append(frame)
                    continue
                if status and lib.results_status(self._results, index):
                    outcomes.append(self._failure(status, source))
                else:
                    outcomes.append(self._result(index, frame, source, order))
                index += 1
        return outcomes

    def _frames(self, sources: Iterable[Any], order: str) -> Iterator[tuple[Any, Any]]:
        """Each source with its frame, or its exception. Only files go to other threads, since a
        tensor's stream belongs to the calling one."""
        # An iterator, such as a camera, may refill one buffer while a batch is being gathered.
        copies = self.batch > 1 and not isinstance(sources, Sized)

        def attempt(source: Any) -> Any:
            try:
                return frame_of(source, order, self.device)
            except BesraError as error:
                return error

        decoding: deque[tuple[Any, Future[Any]]] = deque()

        def all_but(count: int) -> Iterator[tuple[Any, Any]]:
            while len(decoding) > count:
                source, future = decoding.popleft()
                yield source, future.result()

        pool = ThreadPoolExecutor(self._decoders)
        try:
            for source in sources:
                if isinstance(source, (*FILES, bytes)):
                    decoding.append((source, pool.submit(attempt, source)))
                    yield from all_but(2 * (self.batch + self._decoders))
                else:
                    yield from all_but(0)
                    kept = copy_of(source) if copies else source
                    yield kept, attempt(kept)
            yield from all_but(0)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _stream(
        self, sources: Iterable[Any], return_errors: bool, order: str, selection: Selection
    ) -> Iterator[Result | BesraError]:
        ready = self._frames(sources, order)
        while batch := list(itertools.islice(ready, self.batch)):
            for outcome in self._detect_batch(batch, order, selection):
                if isinstance(outcome, BesraError) and not return_errors:
                    raise outcome
                yield outcome
