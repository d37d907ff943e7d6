"""Paths and URIs, on this machine or in a bucket."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

import pyarrow as pa
import pyarrow.fs

from .. import _native
from .._arguments import encoded
from .._errors import FileError, without_secrets


def local_path(location: str) -> str | None:
    """None if it is in a bucket."""
    if location.startswith("file://"):
        return os.fsdecode(unquote_to_bytes(location.removeprefix("file://")))
    return None if re.match(r"[a-zA-Z][a-zA-Z0-9+]*://", location) else location


def file_uri(path: str) -> str:
    """It holds any name, and does not depend on a worker's working folder."""
    return "file://" + quote(os.fsencode(os.path.join(os.getcwd(), path)))


def _is_ambiguous(uri: str) -> bool:
    """A secret key may hold a / that was not escaped, and then looks like a part of the path."""
    authority, rest = re.findall(r"://([^/?#]*)(.*)", uri, re.S)[0]
    return ":" in authority and "@" in rest or "[" in authority.rpartition("@")[0]


def shown(location: str) -> str:
    """A row's source: a path, or an object's URI without the credentials and options to open it."""
    name = local_path(location)
    if name is None and not _is_ambiguous(location):
        parts = urlsplit(location)
        name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{unquote(parts.path)}"
    else:
        name = _native.hide_secrets(name or location)
    return _native.escape(encoded(name), False)


@functools.cache
def _bucket(uri: str) -> Any:
    return pyarrow.fs.FileSystem.from_uri(uri)


def open_location(location: str) -> tuple[Any, str]:
    """A PyArrow file system, and the path in it."""
    path = local_path(location)
    if path is not None:
        return pyarrow.fs.LocalFileSystem(), os.path.abspath(path)
    if _is_ambiguous(location):
        raise FileError(
            f"{shown(location)}: has a secret or a name with one of / ? # [ @; write those as "
            "%2F %3F %23 %5B %40"
        )
    parts = urlsplit(location)
    try:
        system, root = _bucket(parts._replace(path="").geturl())
    except (OSError, pa.ArrowException) as error:
        raise FileError(f"{shown(location)}: cannot be opened: {without_secrets(error)}") from None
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
    except (OSError, pa.ArrowException) as error:
        return FileError(f"the picture: cannot be read: {without_secrets(error)}")


@contextlib.contextmanager
def local_copy(location: object) -> Iterator[str]:
    """The path of a video. One in a bucket is downloaded first, since a demuxer seeks."""
    if not isinstance(location, str):
        raise FileError(f"is {type(location).__name__}; expected a video's path or URI")
    path = local_path(location)
    if path is not None:
        if not os.path.isfile(path):
            raise FileError("is no file; expected a video")
        yield path
        return
    with tempfile.NamedTemporaryFile(prefix="besra-") as copy:
        try:
            system, path = open_location(location)
            with system.open_input_stream(path, compression=None) as stream:
                shutil.copyfileobj(stream, copy)
            copy.flush()
        except (OSError, pa.ArrowException) as error:
            raise FileError(f"cannot be read: {without_secrets(error)}") from None
        yield copy.name
