"""Scoring a dataset, as `besra eval` does."""

from __future__ import annotations

import itertools
import json
from typing import TYPE_CHECKING, Any

from . import _native
from ._arguments import File, encoded
from ._detector import Detector
from ._errors import ArgumentError, BesraError, FileError, warn
from ._pictures import shown
from ._pipeline import Tally, advance, open_pipeline
from ._progress import Observer, Progress

if TYPE_CHECKING:
    from ._native import Handle


def _detect(
    evaluation: Handle, detector: Detector, options: dict[str, Any], observer: Observer
) -> None:
    engines, chosen = detector._engines, detector._options(options)
    chosen.require_no_geometry("the dataset")
    pictures = observer.follow(_native.evaluation_begin, evaluation, engines.require_open())
    _native.evaluation_keep_classes(evaluation, chosen.selection.get("classes", b""))
    tally = Tally(observer, _native.sources_info(pictures)["count"])
    threads = detector._decoder_threads
    with open_pipeline(engines, pictures, chosen, tally, decoder_threads=threads) as pipeline:
        while advance(pipeline, tally):
            if isinstance(outcome := _native.pipeline_outcome(pipeline), BesraError):
                warn(str(outcome))
            _native.evaluation_add(evaluation, pipeline)
            tally.count()
    tally.show()


def _files_of(evaluation: Handle) -> list[File | None]:
    paths = (_native.evaluation_file(evaluation, index) for index in itertools.count())
    return list(itertools.takewhile(bool, paths))


def evaluate(
    model: Detector | File | None = None,
    *,
    data: File | None = None,
    split: str | None = None,
    labels: File | None = None,
    images: File | None = None,
    ignore_label: int | None = 255,
    results: File | None = None,
    report: File | None = None,
    overwrite: bool = False,
    partial: bool = False,
    progress: Progress = None,
    **options: Any,
) -> dict[str, Any]:
    """The figures for a model or for stored results, as `besra eval --json` gives them.

    data is a whole dataset, such as Ultralytics' data.yaml. Otherwise the labels are COCO
    annotations or a folder. The options are a call's for a Detector, and Detector's for a model's
    name; conf is 0.001 unless it is given here. An image that cannot be used is an error, unless
    partial accepts the figures of the rest.
    """
    if (model is None) == (results is None):
        raise ArgumentError("expected either a model or results to score")
    fields = {"data": data, "split": split, "labels": labels, "images": images}
    fields["ignore_label"] = "none" if ignore_label is None else str(ignore_label)
    if model is None:
        fields["names_path"] = options.pop("names", None)
        fields["task"] = options.pop("task", None)
        if options:
            raise ArgumentError(
                f"results are scored as they are; {', '.join(options)} needs a model"
            )
    elif options.get("conf") is None:
        options["conf"] = _native.evaluation_threshold()

    with Observer(progress) as observer:
        if model is not None and not isinstance(model, Detector):
            model, options = Detector(model, progress=progress, **options), {}
        loaded = model._engines.require_open() if model else None
        evaluation = observer.follow(_native.evaluation_open, observer.handle, fields, loaded)
        inputs: list[File | None] = []
        if report is not None:
            inputs = [results, *_files_of(evaluation), *(model._model.files if model else ())]
            _native.write_file(encoded(report), None, inputs, overwrite)  # Refuses before the work.
        if model is not None:
            _detect(evaluation, model, options, observer)
        elif results is not None:
            observer.follow(_native.evaluation_read_results, evaluation, encoded(results))
        figures: dict[str, Any] = json.loads(observer.follow(_native.evaluation_score, evaluation))

    if figures["images_left_out"] and not partial:
        raise FileError(
            f"{shown(data or labels or images or '')}: {figures['images_left_out']} images could "
            f"not be used; with `partial=True`, the other {figures['images']} are scored"
        )
    if report is not None:
        subject = model._name if model else shown(results or "")
        page = _native.evaluation_report(evaluation, subject.encode())
        _native.write_file(encoded(report), page, inputs, overwrite)
    return figures
