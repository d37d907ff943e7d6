"""The pictures of folders and buckets, chosen as `besra detect` chooses them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import pyarrow as pa
import pyarrow.fs
import ray.data

from .. import _native
from .._arguments import encoded
from .._errors import FileError, warn, without_secrets
from .._progress import Observer
from ._locations import file_uri, local_path, open_location, shown

BLOCK_ROWS, _MOST_BLOCKS = 64, 4096


def _walk(folder: str) -> Iterator[str | None]:
    """Each picture's path, and None for each other file. Reading what could not be listed gives
    its error row."""
    observer = Observer(say=lambda notice: None)  # find_images gives one count for all.
    sources = observer.follow(_native.sources_list, observer.handle, [folder])
    listed = _native.sources_info(sources)
    if listed["count"] == listed["failed"] == 1 and os.access(folder, os.R_OK | os.X_OK):
        failed = _native.sources_get(sources, 0)["path"]
        if os.path.normpath(failed) == os.path.normpath(folder):
            return  # It holds no picture.
    for index in range(listed["count"]):
        source = _native.sources_get(sources, index)
        yield source["path"] if source["kind"] in ("picture", "failed") else None
    yield from [None] * listed["passed_over"]


def _walk_bucket(uri: str) -> Iterator[str | None]:
    system, root = open_location(uri)
    try:
        if system.get_file_info(root).is_file:
            yield uri
            return
        found = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
    except OSError as error:
        raise FileError(f"{shown(uri)}: cannot be listed: {without_secrets(error)}") from None
    parts = urlsplit(uri)
    for name in sorted(info.path[len(root) :] for info in found if info.is_file):
        if "/." not in name:
            inner = parts._replace(path=parts.path.rstrip("/") + quote(name)).geturl()
            yield inner if _native.is_picture_name(encoded(name)) else None


def _pictures_of(location: str) -> Iterator[tuple[str, str] | None]:
    path = local_path(location)
    if path is None:
        return (None if uri is None else (shown(uri), uri) for uri in _walk_bucket(location))
    if not os.path.exists(path):
        raise FileError(f"{shown(path)}: does not exist; expected a picture, a folder or a bucket")
    paths = _walk(path) if os.path.isdir(path) else iter([path])
    return (None if one is None else (shown(one), file_uri(one)) for one in paths)


def find_images(*locations: str | os.PathLike[str]) -> Any:
    """A PyArrow table of `source` and `location`."""
    found = [row for location in locations for row in _pictures_of(os.fsdecode(location))]
    rows = [row for row in found if row]
    if not rows:
        places = ", ".join(shown(os.fsdecode(location)) for location in locations)
        raise FileError(f"{places}: no pictures were found; expected files such as JPEG or PNG")
    if len(rows) < len(found):
        passed_over = len(found) - len(rows)
        warn(f"files passed over, being no pictures: {passed_over}")
    return pa.table(list(map(list, zip(*rows))), names=["source", "location"])


def dataset_of(table: Any) -> ray.data.Dataset:
    rows = BLOCK_ROWS * math.ceil(len(table) / BLOCK_ROWS / _MOST_BLOCKS)
    return ray.data.from_arrow([table.slice(start, rows) for start in range(0, len(table), rows)])


def list_images(*locations: str | os.PathLike[str]) -> ray.data.Dataset:
    """A row for each picture in these files, folders and buckets. Detect's actors read them."""
    return dataset_of(find_images(*locations))
