"""Finding and loading models, and making engines of them."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._errors import ArgumentError, BesraWarning, FileError
from ._library import Handles, c_text, choice, create, fill, lib, query, take_bytes, text_of, whole
from ._structs import EngineInfo, EngineOptions, ModelInfo, ModelOptions

DEFAULT_MODEL = "detr-resnet-50"
_CALLER = 3  # For warnings: past this module and the class that uses it.
_Progress = ctypes.CFUNCTYPE(
    ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_uint64
)
_Notice = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)


class _Listener(ctypes.Structure):
    _fields_ = [("progress", _Progress), ("notice", _Notice), ("context", ctypes.c_void_p)]


def _find(name: str | os.PathLike[str]) -> bytes | None:
    """A download runs on a thread of its own, so that Ctrl-C reaches this one."""
    if os.path.isfile(name):
        return c_text(name)
    given_up = threading.Event()

    def find() -> bytes:
        listener = _Listener(
            _Progress(lambda *_: not given_up.is_set()),
            _Notice(lambda _, message: print("besra:", text_of(message), file=sys.stderr)),
        )
        return take_bytes(create(lib.python_find_model, c_text(name), ctypes.byref(listener)))

    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(find).result()
    finally:
        given_up.set()
        pool.shutdown(wait=False)


def _tuning_folder() -> bytes:
    folder = take_bytes(create(lib.python_tuning_folder))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise FileError(f"{error}. Set BESRA_CACHE to a folder that can be written") from None
    return folder


def load_model(owner: Handles, model: str | os.PathLike[str], **fields: Any) -> tuple[Any, Any]:
    """Its handle and its besra_model_info."""
    options = fill(ModelOptions(), **fields)
    handle = owner.create("model", _find(model), ctypes.byref(options), verb="load")
    info = query(lib.model_get_info, ModelInfo, handle)
    for line in text_of(info.warnings or b"").splitlines():
        warnings.warn(line, BesraWarning, _CALLER)
    return handle, info


def engine_options(
    precision: str | None, calibration: Any, threads: int | None, tune: bool, **fields: Any
) -> Any:
    return fill(
        EngineOptions(),
        in_flight=1,
        precision=choice("precision", precision),
        calibration_path=c_text(calibration),
        threads=whole("threads", threads or 0),
        tuning_folder=_tuning_folder() if tune else None,
        **fields,
    )


def create_engine(owner: Handles, model: Any, device: object, options: Any) -> tuple[Any, Any]:
    """Its handle and its besra_engine_info. The device may be a GPU's number or a torch.device."""
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    handle = owner.create("engine", model, c_text(name), ctypes.byref(options))
    info = query(lib.engine_get_info, EngineInfo, handle)
    if info.fallback:
        warnings.warn(f"using the CPU, because {text_of(info.fallback)}", BesraWarning, _CALLER)
    return handle, info


def names_fields(names: str | os.PathLike[str] | Sequence[str] | None) -> dict[str, Any]:
    if names is None or isinstance(names, (str, os.PathLike)):
        return {"names_path": c_text(names)}
    for name in names:
        if not isinstance(name, str) or len(name.strip().splitlines()) != 1:
            raise ArgumentError(f"names has {name!r}; expected a line of text for each class")
    return {"names": c_text("\n".join(name.strip() for name in names))}
