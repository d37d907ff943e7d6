"""Pictures in, boxes out."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from . import _models, _native
from ._arguments import FILES, File, floats, pair, whole
from ._engines import Engines, second_class_fields, tile_fields
from ._errors import ArgumentError, BesraError
from ._models import Classes
from ._options import CallOptions, Options
from ._pictures import CONTENTS, shown
from ._pipeline import Tally
from ._progress import Observer, Progress
from ._result import ModelFacts, Result
from ._stream import Outcome, Stream, detect_batch
from ._tracker import Anchor, Places, tracker_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_BATCH_RANK = 4
_TASKS_WITHOUT_BOXES = ("classify", "semantic", "depth", "matte")


class StreamOptions(CallOptions, total=False):
    progress: Progress
    keep_frames: bool
    max_frames: int | None
    reconnect: float | None
    tls_trust: File | None
    every: int
    video_decoder: Literal["auto", "cpu", "nvdec"]
    track: bool
    places: Places | None
    anchor: Anchor | None
    lost_seconds: float | None
    camera_motion: bool
    return_ends: bool


def _result_of(outcome: Outcome) -> Result:
    if isinstance(outcome, BesraError):
        raise outcome
    return outcome


def _deliver(
    outcomes: Generator[Outcome, None, None], tally: Tally, return_errors: bool
) -> Iterator[Outcome]:
    with tally.observer, contextlib.closing(outcomes):
        for outcome in outcomes:
            tally.count()
            yield outcome if return_errors else _result_of(outcome)
        tally.show()


class Detector(_native.Caller):
    """A model compiled for a device, or for each of a list. Threads may share it.

    The model is a file, a name from `besra models`, or hf:OWNER/REPO[@REVISION][/FILE]. An option
    that is None is the model's own. A size is one side, or (width, height).

    Call it with a path, a file's bytes, a PIL image or an array, or with a list of them. An array
    is RGB unless pixels="bgr" or "nv12". region is the x1, y1, x2, y2 that the network sees, and
    orientation is EXIF's number for how to turn the picture upright. conf, iou, max_det, classes,
    agnostic and sample_range replace the detector's own for that call.
    """

    device: str
    """Where a single picture is detected: "cpu" or "cuda:N"."""
    devices: tuple[str, ...]
    """The devices among which a list or a stream is shared."""
    task: str
    """What its results hold, as `besra inspect` names it: "detect", "segment" and so on."""
    second_task: str | None
    """The same for the second model, if there is one."""
    precision: str
    """The one in use, such as "fp16"."""
    size: tuple[int, int]
    """The network's input, as width and height."""
    batch: int
    """The most pictures that run at a time."""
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
        precision: Literal["fp32", "fp16", "int8", "bf16"] | None = None,
        calibration: File | None = None,
        threads: int | None = None,
        tune: bool = False,
        weights: File | None = None,
        random_weights: bool = False,
        names: File | Sequence[str] | None = None,
        settings: File | None = None,
        resize: Literal["stretch", "letterbox", "letterbox-top-left", "centre-crop"] | None = None,
        interpolation: str | None = None,
        crop_fraction: float | None = None,
        min_face: float | None = None,
        channels: Literal["rgb", "bgr"] | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        pad: float | None = None,
        task: str | None = None,
        camera: Any = None,
        head: str | None = None,
        priors: Any = None,
        variances: Sequence[float] | None = None,
        anchors: Any = None,
        tiles: int | str | tuple[int, int] | None = None,
        second_model: File | None = None,
        second_classes: Classes | None = None,
        sample_range: str | tuple[float, float] | None = None,
        progress: Progress = None,
    ) -> None:
        width, height = (0, 0) if size is None else pair("size", size)
        engine_options = _models.engine_options(precision, calibration, threads, tune)
        engine_options.update(width=width, height=height)
        engine_options["batch"] = 0 if batch is None else whole("batch", batch, 1)
        prior_rows = None if isinstance(priors, FILES) else floats("priors", priors, -1, 4)
        anchor_rows = floats("anchors", anchors, -1, 2)
        model_options = {
            "weights_path": weights,
            "random_weights": bool(random_weights),
            "settings_path": settings,
            "width": width,
            "height": height,
            "resize": resize,
            "channels": channels,
            "mean": floats("mean", mean, 3),
            "std": floats("std", std, 3),
            "pad_value": floats("pad", pad, 1),
            "interpolation": interpolation,
            "crop_fraction": floats("crop_fraction", crop_fraction, 1),
            "min_face": floats("min_face", min_face, 1),
            "task": task,
            "camera": floats("camera", None if camera is None else np.ravel(camera), 12),
            "head": head,
            "priors_path": priors if prior_rows is None else None,
            "priors": prior_rows,
            "prior_count": 0 if prior_rows is None else len(prior_rows),
            "variances": floats("variances", variances, 4),
            "anchors": anchor_rows,
            "anchor_count": 0 if anchor_rows is None else len(anchor_rows),
        }
        loaded = _models.load_model(model, model_options | _models.names_fields(names), progress)
        self.task = _native.model_info(loaded)["task"]
        self.names = _models.class_names(loaded)
        files = _models.files_of(loaded)
        if calibration is not None:
            files.append(os.path.abspath(calibration))
        if second_classes is not None and second_model is None:
            raise ArgumentError("second_classes was given without second_model")
        engine_options |= tile_fields(tiles) | second_class_fields(loaded, second_classes)
        second = None if second_model is None else _models.load_model(second_model, {}, progress)
        self.second_task = _native.model_info(second)["task"] if second else None
        second_names = _models.class_names(second) if second else ()
        files += _models.files_of(second) if second else []
        self._model, self._name = ModelFacts(self.names, files, second_names), shown(model)

        defaults: dict[str, Any] = {
            "conf": conf,
            "iou": iou,
            "max_det": max_det,
            "classes": classes,
        }
        defaults.update(agnostic=agnostic, sample_range=sample_range)
        self._default = Options({"skip_nms": not nms}, {}).but(loaded, defaults).for_engine()
        self._decoder_threads = threads or 0
        self._engines = Engines(loaded, device, engine_options, second)
        at_hand, selection = self._engines.at_hand, self._default.selection
        _native.select_detections(at_hand[0], selection)
        super().__init__(at_hand, self._engines.lock, selection, self._model)
        info = self._engines.info
        self.device, self.devices = info["device"], self._engines.devices
        self.precision, self.batch = info["precision"], info["batch"]
        self.size = info["width"], info["height"]

    def _call(self, source: Any, **options: Any) -> Result | list[Result]:
        """Every call that the base class does not make by itself."""
        if isinstance(source, (list, tuple)) or getattr(source, "ndim", 0) == _BATCH_RANK:
            return [_result_of(outcome) for outcome in self._detect_all(source, options)]
        return _result_of(
            detect_batch(self._engines, self._model, [source], self._options(options))[0]
        )

    @overload
    def stream(
        self,
        sources: File | Iterable[Any],
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[StreamOptions],
    ) -> Iterator[Result]: ...
    @overload
    def stream(
        self,
        sources: File | Iterable[Any],
        *,
        return_errors: bool,
        **options: Unpack[StreamOptions],
    ) -> Iterator[Result | BesraError]: ...
    def stream(
        self,
        sources: File | Iterable[Any],
        *,
        return_errors: bool = False,
        progress: Progress = False,
        keep_frames: bool = False,
        max_frames: int | None = None,
        reconnect: float | None = None,
        tls_trust: File | None = None,
        every: int = 1,
        video_decoder: Literal["auto", "cpu", "nvdec"] = "auto",
        track: bool = False,
        places: Places | None = None,
        anchor: Anchor | None = None,
        lost_seconds: float | None = None,
        camera_motion: bool = False,
        return_ends: bool = False,
        **options: Unpack[CallOptions],
    ) -> Iterator[Result | BesraError]:
        """A result for each picture and frame in turn, in bounded memory.

        The sources are a video, folder, list file, address or camera, or an iterable of those and
        of pictures. With return_errors, one that fails gives its exception, and the rest go on.
        A frame can be drawn until the next is taken, or with keep_frames at any time.

        With track, or any of a Tracker's options, each video is tracked. With places and
        return_ends, its last result is_end, and holds no frame but the final counts.
        """
        if isinstance(sources, CONTENTS) or getattr(sources, "ndim", _BATCH_RANK) < _BATCH_RANK:
            raise ArgumentError("sources is one picture; expected a path, or an iterable")
        if reconnect is not None and not reconnect >= 0:
            raise ArgumentError(f"reconnect is {reconnect!r}; expected seconds from 0 up")
        fields: dict[str, Any] = {
            "decoder_threads": self._decoder_threads,
            "max_frames": None if max_frames is None else whole("max_frames", max_frames, 1),
            "reconnect": reconnect,
            "tls_trust": tls_trust,
            "every": whole("every", every, 1),
            "video_decoder": video_decoder,
            "camera_motion": bool(camera_motion),
        }
        if track or camera_motion or (places, anchor, lost_seconds) != (None, None, None):
            if self.task in _TASKS_WITHOUT_BOXES:
                raise ArgumentError(
                    f"the model's task is {self.task}, which gives no boxes to track"
                )
            fields["tracking"] = tracker_options(places, anchor, lost_seconds)
        tally = Tally(Observer(progress))
        stream = Stream(
            self._engines,
            self._model,
            self._options(options),
            tally,
            fields,
            keep_frames,
            return_ends,
        )
        outcomes = stream.of_anything([sources] if isinstance(sources, FILES) else sources)
        return _deliver(outcomes, tally, return_errors)

    def close(self) -> None:
        """Frees the devices now, which otherwise happens when the detector is collected."""
        self._engines.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        width, height = self.size
        devices = ",".join(self.devices)
        return f"<besra.Detector {self._name}, {width}x{height}, {devices}, {self.precision}>"

    def _options(self, given: Mapping[str, Any]) -> Options:
        return self._default.but(self._engines.require_open(), given) if given else self._default

    def _detect_all(
        self, pictures: Any, given: Mapping[str, Any], return_errors: bool = False
    ) -> list[Outcome]:
        """An outcome for each picture."""
        options = self._options(given)
        is_one_batch = 0 < len(pictures) <= self.batch and len(self.devices) == 1
        is_decoded = not any(isinstance(picture, (*FILES, *CONTENTS)) for picture in pictures)
        if is_one_batch and is_decoded and not return_errors:
            return detect_batch(self._engines, self._model, list(pictures), options)
        tally, fields = Tally(Observer()), {"decoder_threads": self._decoder_threads}
        stream = Stream(self._engines, self._model, options, tally, fields)
        with self._engines.lock:  # Other threads wait their turn, rather than compile engines.
            return list(_deliver(stream.of_pictures(pictures), tally, return_errors))
