"""Drawing a result on its pixels."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np

from . import _native
from ._arguments import File, whole
from ._errors import ArgumentError
from ._models import Classes
from ._progress import Observer
from ._record import MAP_TYPES, record_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._result import Result


class DrawingOptions(TypedDict, total=False):
    """The keywords of Result.plot and Result.save. They are those of `besra detect --save`."""

    line_width: int | None
    draw_labels: Literal["full", "name", "none"] | None
    background: File | None
    blur: Classes | None
    draw: bool


class _Painter(threading.local):
    """One for each thread. It lasts, so that fonts are found once, and a video keeps its trails."""

    def __init__(self) -> None:
        self.observer = Observer()
        self.handle = _native.painter_create(self.observer.handle)


_painter = _Painter()


def _ids_of(word: int | str, names: tuple[str, ...]) -> list[int]:
    if isinstance(word, (bool, np.bool_)):
        return []
    if not isinstance(word, str):
        class_id = whole("a class", word)
        return [class_id] if class_id < len(names) or not names else []
    return [i for i, name in enumerate(names) if name.lower() == word.lower()]


def _require_detected(result: Result, ids: list[int]) -> None:
    kept = (result._options or {}).get("classes")
    if kept and (missing := set(ids) - set(np.frombuffer(kept, np.int32).tolist())):
        raise ArgumentError(
            f"{result._label(min(missing))!r} cannot be blurred, because it is not detected; add "
            "it to classes"
        )


def _blur(result: Result, pixels: NDArray[np.uint8], classes: Classes) -> None:
    if any(getattr(result, name) is not None for name in ("class_scores", *MAP_TYPES)):
        raise ArgumentError("blur needs a model that finds objects")
    if result.truncated:
        raise ArgumentError("max_det left out objects, which blur would not hide; use max_det=0")
    if isinstance(classes, str) and classes == "all":
        _native.record_blur(record_of(result), pixels, None)
        return
    words = classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    ids = []
    for word in words:
        if not (found := _ids_of(word, result._model.names)):
            raise ArgumentError(f"blur has {word!r}; expected one of the model's classes, or 'all'")
        ids += found
    _require_detected(result, ids)
    if (detected := result._detected_class_ids) is not None:
        if len(detected) != len(result):
            raise ArgumentError("blur needs the tracked rows; choose among them as in result[mask]")
        # A vote must not take a detection out of the classes that are hidden.
        result = copy.copy(result)
        result.class_ids = np.where(np.isin(detected, ids), detected, result.class_ids)
    _native.record_blur(record_of(result), pixels, np.array(ids, np.int32).tobytes())


def _require_known(options: DrawingOptions) -> None:
    if unknown := options.keys() - DrawingOptions.__annotations__.keys():
        known = ", ".join(DrawingOptions.__annotations__)
        raise TypeError(f"there is no option {min(unknown)}; expected one of {known}")


def leaves_cut_out(options: DrawingOptions) -> bool:
    """Whether a matte's foreground stands alone. Lines and labels are not drawn on it."""
    _require_known(options)
    is_plain = options.get("background") is None and options.get("blur") is None
    return is_plain and options.get("draw", True)


def draw(result: Result, pixels: NDArray[np.uint8], options: DrawingOptions) -> None:
    _require_known(options)
    if options.get("background") is not None and result.alpha is None:
        raise ArgumentError("background needs a matte model")
    if (classes := options.get("blur")) is not None:
        _blur(result, pixels, classes)
    if not options.get("draw", True):
        return
    fields = {
        "line_width": options.get("line_width"),
        "labels": options.get("draw_labels"),
        "background": options.get("background"),
    }
    _native.record_draw(record_of(result), pixels, _painter.handle, fields)
    _painter.observer.relay()
