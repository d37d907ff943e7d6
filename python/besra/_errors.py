"""An exception for each besra_status."""

from __future__ import annotations

import re
import sys
import warnings

from . import _native


class BesraError(Exception):
    """The base of Besra's exceptions."""


class ArgumentError(BesraError, ValueError):
    """The call is wrong; nothing was done."""


class FileError(BesraError, OSError):
    """A file could not be read, written or downloaded."""


class MalformedError(BesraError, ValueError):
    """A model or a picture is damaged, or contradicts itself."""


class UnsupportedError(BesraError, NotImplementedError):
    """A file is valid, but asks for something that Besra does not do."""


class OutOfMemoryError(BesraError, MemoryError):
    """Host or device memory ran out."""


class DeviceError(BesraError, RuntimeError):
    """The device is missing, unusable or failed."""


class NumericError(BesraError, ArithmeticError):
    """The network produced an infinity or a NaN."""


class CancelledError(BesraError):
    """The work was ended early."""


class ExistsError(FileError, FileExistsError):
    """An output would replace a file that must be kept."""


class BesraWarning(UserWarning):
    """What the program would print as a warning."""


_BY_STATUS: dict[str | None, type[BesraError]] = {
    "argument": ArgumentError,
    "io": FileError,
    "malformed": MalformedError,
    "unsupported": UnsupportedError,
    "memory": OutOfMemoryError,
    "device": DeviceError,
    "numeric": NumericError,
    "cancelled": CancelledError,
    "exists": ExistsError,
}
# The libraries write a setting as `name` or `name=value`. These have other names here.
_KEYWORDS = {
    "score_threshold": "conf",
    "iou_threshold": "iou",
    "max_detections": "max_det",
    "channel_order": "channels",
    "pad_value": "pad",
    "weights_path": "weights",
    "names_path": "names",
    "settings_path": "settings",
    "priors_path": "priors",
    "calibration_path": "calibration",
}
_SETTING = re.compile(f"(?<=`)({'|'.join(_KEYWORDS)})(?=[`=])")
# An address anywhere, or the name that a message begins with, which may be one without a scheme.
# In a model's name, a revision follows the @.
_SOURCE = re.compile(r"\w+://\S+?(?=[:,;`]?(?:\s|$))|^(?!hf:)[^\s`]+(?=: )")

# Tracebacks then name what users import.
for _kind in (BesraError, BesraWarning, *_BY_STATUS.values()):
    _kind.__module__ = "besra"


def printable(text: str | bytes) -> str:
    """Names of files and classes may hold a terminal's escapes, or bytes that are not UTF-8."""
    encoded = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return _native.escape(encoded.replace(b"\0", rb"\x00"), True)


def _hidden(source: re.Match[str]) -> str:
    return source[0] if "***" in source[0] else _native.hide_secrets(source[0])


def without_secrets(message: object) -> str:
    """A message may quote an address that was given in place of a file."""
    return _SOURCE.sub(_hidden, printable(message if isinstance(message, bytes) else str(message)))


def _for_python(message: str | bytes) -> str:
    return _SETTING.sub(lambda name: _KEYWORDS[name[0]], without_secrets(message))


def exception_for(status: str | None, message: str | bytes) -> BesraError:
    """The native module makes its exceptions with this."""
    return _BY_STATUS.get(status, BesraError)(_for_python(message))


def warn(message: str) -> None:
    """At the line of the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("besra."):
        frame, level = frame.f_back, level + 1
    warnings.warn(_for_python(message), BesraWarning, level)
