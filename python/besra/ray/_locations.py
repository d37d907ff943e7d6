"""Paths and URIs, on this machine or in a bucket."""

from __future__ import annotations

import functools
import os
import re
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

import pyarrow as pa
import pyarrow.fs

from .._errors import FileError


def local_path(location: str) -> str | None:
    """None if it is in a bucket."""
    if location.startswith("file://"):
        return os.fsdecode(unquote_to_bytes(location.removeprefix("file://")))
    return None if re.match(r"[a-z][a-z0-9+]*://", location) else location


def file_uri(path: str) -> str:
    """It holds any name, and does not depend on a worker's working folder."""
    return "file://" + quote(os.fsencode(os.path.join(os.getcwd(), path)))


def shown(location: str) -> str:
    """As valid text, without a URI's credentials and options."""
    path = local_path(location)
    if path is not None:
        return os.fsencode(path).decode(errors="replace")
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{unquote(parts.path)}"


@functools.cache
def _bucket(uri: str) -> Any:
    return pyarrow.fs.FileSystem.from_uri(uri)


def open_location(location: str) -> tuple[Any, str]:
    """A PyArrow file system, and the path in it."""
    path = local_path(location)
    if path is not None:
        return pyarrow.fs.LocalFileSystem(), os.path.abspath(path)
    parts = urlsplit(location)
    try:
        system, root = _bucket(parts._replace(path="").geturl())
    except (OSError, pa.ArrowException) as error:
        cause = str(error).replace(parts.netloc, parts.hostname or "")
        raise FileError(f"{shown(location)}: cannot be opened: {cause}") from None
    return system, root.rstrip("/") + unquote(parts.path).rstrip("/")


def fetch(location: str) -> str | bytes | FileError:
    """What a detector can take: a local path, or a remote file's bytes."""
    path = local_path(location)
    if path is not None:
        return path
    try:
        system, path = open_location(location)
        with system.open_input_stream(path, compression=None) as stream:
            return bytes(stream.read())
    except OSError as error:
        return FileError(f"the picture: cannot be read: {error}")
