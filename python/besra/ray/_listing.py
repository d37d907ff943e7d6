"""The pictures of folders and buckets, chosen as `besra detect` chooses them."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlsplit

import pyarrow as pa
import pyarrow.fs
import ray.data

from .._errors import BesraWarning, FileError
from .._pictures import begins_as_picture
from ._locations import file_uri, local_path, open_location, shown

# Formats that are not read are here too, so that they give errors and are not missed in silence.
_EXTENSIONS = tuple(
    "." + name
    for name in "jpg jpeg jpe jfif png webp bmp heic heif avif tif tiff jxl".split()  # noqa: SIM905
)
BLOCK_ROWS, _MOST_BLOCKS = 64, 4096


def _walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str | None]:
    """Each picture's path, and None for each other file."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name))
    except OSError:
        yield folder  # Reading it gives the error row.
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, (*above, real))
        elif not entry.is_file() and os.path.exists(entry):
            yield None  # Reading a pipe would never end.
        else:
            is_picture = entry.name.lower().endswith(_EXTENSIONS) or begins_as_picture(entry.path)
            yield entry.path if is_picture else None


def _walk_bucket(uri: str) -> Iterator[str | None]:
    system, root = open_location(uri)
    try:
        if system.get_file_info(root).is_file:
            yield uri
            return
        found = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
    except OSError as error:
        raise FileError(f"{shown(uri)}: cannot be listed: {error}") from None
    parts = urlsplit(uri)
    for name in sorted(info.path[len(root) :] for info in found if info.is_file):
        if "/." not in name:
            inner = parts._replace(path=parts.path.rstrip("/") + quote(name)).geturl()
            yield inner if name.lower().endswith(_EXTENSIONS) else None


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
        raise FileError(f"{places}: no pictures were found; expected JPEG, PNG, WebP or BMP files")
    if len(rows) < len(found):
        passed_over = len(found) - len(rows)
        warnings.warn(f"files passed over, being no pictures: {passed_over}", BesraWarning, 3)
    return pa.table(list(map(list, zip(*rows))), names=["source", "location"])


def dataset_of(table: Any) -> ray.data.Dataset:
    rows = BLOCK_ROWS * math.ceil(len(table) / BLOCK_ROWS / _MOST_BLOCKS)
    return ray.data.from_arrow([table.slice(start, rows) for start in range(0, len(table), rows)])


def list_images(*locations: str | os.PathLike[str]) -> ray.data.Dataset:
    """A row for each picture in these files, folders and buckets. Detect's actors read them."""
    return dataset_of(find_images(*locations))
