"""Finding and loading models, and the options of their engines."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Union

from . import _native
from ._arguments import FILES, File, encoded, whole
from ._errors import ArgumentError, FileError, printable, warn
from ._progress import Observer, Progress

if TYPE_CHECKING:
    from ._native import Handle

Classes = Union[int, str, Iterable[Union[int, str]]]
DEFAULT_MODEL = _native.default_model()
_UNTOLD_CLASS_COUNT = 65535  # For a model that does not say how many it has.


def _announce(notice: str) -> None:
    print("besra:", printable(notice), file=sys.stderr)


def _find(name: File, progress: Progress) -> bytes:
    if os.path.isfile(name):
        return encoded(name)
    with Observer(progress, _announce) as observer:
        return observer.follow(_native.resolve_model, observer.handle, name)


def load_model(name: File, options: dict[str, Any], progress: Progress = None) -> Handle:
    """The options are fields of besra_model_options."""
    model = _native.model_load(_find(name, progress), options)
    for line in (_native.model_info(model)["warnings"] or "").splitlines():
        warn(line)
    return model


def class_names(model: Handle) -> tuple[str, ...]:
    classes = range(_native.model_info(model)["class_count"])
    return tuple(_native.model_class_name(model, i) or f"class {i}" for i in classes)


def files_of(model: Handle) -> list[str]:
    """Absolute, since the working folder may change."""
    paths = (_native.model_file(model, index) for index in itertools.count())
    return [os.path.abspath(path or "") for path in itertools.takewhile(bool, paths)]


def names_fields(names: File | Sequence[str] | None) -> dict[str, Any]:
    if names is None or isinstance(names, FILES):
        return {"names_path": names}
    for name in names:
        if not isinstance(name, str) or len(name.strip().splitlines()) != 1:
            raise ArgumentError(f"names has {name!r}; expected a line of text for each class")
    return {"names": "\n".join(name.strip() for name in names).encode()}


def _words_for(model: Handle, item: int | str) -> list[str]:
    """A number is an id. Text is first of all a name, even if it is digits."""
    if not isinstance(item, str):
        return [f"id:{whole('a class', item)}"]
    names = class_names(model) if item.isdigit() else ()
    return [f"id:{i}" for i, name in enumerate(names) if name == item] or [item]


def class_fields(model: Handle, classes: Classes) -> dict[str, Any]:
    """The fields of besra_detect_options that keep these classes alone."""
    items = classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    words = [word for item in items for word in _words_for(model, item)]
    if not words:
        raise ArgumentError("classes is empty; expected ids or names, or None for all")
    class_count = _native.model_info(model)["class_count"] or _UNTOLD_CLASS_COUNT
    ids = _native.find_classes(model, class_count, [word.encode() for word in words])
    return {"classes": ids, "class_count": len(memoryview(ids).cast("i"))}


def _tuning_folder() -> bytes:
    folder = _native.tuning_folder()
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise FileError(f"{error}. Set BESRA_CACHE to a folder that can be written") from None
    return folder


def engine_options(
    precision: str | None, calibration: File | None, threads: int | None, tune: bool
) -> dict[str, Any]:
    return {
        "precision": precision,
        "calibration_path": None if calibration is None else os.path.abspath(calibration),
        "threads": whole("threads", threads or 0),
        "tuning_folder": _tuning_folder() if tune else None,
    }


def device_name(device: object) -> str:
    """The device may be a GPU's number or a torch.device."""
    return f"cuda:{device}" if isinstance(device, int) else str(device)


def describe_engine(engine: Handle) -> dict[str, Any]:
    """Warns if it fell back to the CPU where a GPU is expected."""
    info = _native.engine_info(engine)
    if info["fallback"] and _native.cuda_is_expected():
        warn(f"using the CPU, because {info['fallback']}")
    return info
