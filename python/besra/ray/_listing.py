"""The pictures and videos of folders and buckets, chosen as `besra detect` chooses them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import pyarrow as pa
import pyarrow.fs
import ray.data

from .. import _native
from .._arguments import encoded
from .._errors import FileError, warn, without_secrets
from .._progress import Observer
from ._locations import file_uri, local_path, open_location, shown

BLOCK_ROWS, _LARGE_BLOCK_ROWS, _MOST_BLOCKS = 64, 1024, 4096
_TASKS_IN_FLIGHT = 2  # For each actor, by Ray's default.
# In a bucket, files are known by their names alone.
_VIDEO_ENDINGS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mpg", ".mpeg", ".flv")


class _File(NamedTuple):
    location: str
    kind: str  # "picture", "video" or "other"


def _by_name(uri: str, name: str, otherwise: str) -> _File:
    if name.lower().endswith(_VIDEO_ENDINGS):
        return _File(uri, "video")
    return _File(uri, "picture" if _native.is_picture_name(encoded(name)) else otherwise)


def _walk(folder: str) -> Iterator[_File]:
    """What could not be listed counts as a picture, and reading it gives its error row."""
    observer = Observer(say=lambda notice: None)  # find_files gives one count for all.
    sources = observer.follow(_native.sources_list, observer.handle, [folder])
    listed = _native.sources_info(sources)
    if listed["count"] == listed["failed"] == 1 and os.access(folder, os.R_OK | os.X_OK):
        failed = _native.sources_get(sources, 0)["path"]
        if os.path.normpath(failed) == os.path.normpath(folder):
            return  # It holds no picture.
    for index in range(listed["count"]):
        source = _native.sources_get(sources, index)
        kind = {"picture": "picture", "failed": "picture", "video": "video"}.get(source["kind"])
        yield _File(source["path"], kind or "other")
    yield from [_File("", "other")] * listed["passed_over"]


def _walk_bucket(uri: str) -> Iterator[_File]:
    system, root = open_location(uri)
    try:
        if system.get_file_info(root).is_file:
            yield _by_name(uri, root, "picture")
            return
        found = system.get_file_info(pyarrow.fs.FileSelector(root, recursive=True))
    except OSError as error:
        raise FileError(f"{shown(uri)}: cannot be listed: {without_secrets(error)}") from None
    parts = urlsplit(uri)
    for name in sorted(info.path[len(root) :] for info in found if info.is_file):
        if "/." not in name:
            inner = parts._replace(path=parts.path.rstrip("/") + quote(name)).geturl()
            yield _by_name(inner, name, "other")


def _is_video_file(path: str) -> bool:
    sources = _native.sources_list(None, [path])
    if _native.sources_info(sources)["count"] != 1:
        return False
    source = _native.sources_get(sources, 0)
    return bool(source["kind"] == "video" and source["path"] == path)


def _files_of(location: str) -> Iterator[_File]:
    path = local_path(location)
    if path is None:
        return _walk_bucket(location)
    if not os.path.exists(path):
        raise FileError(f"{shown(path)}: does not exist; expected a picture, a folder or a bucket")
    if os.path.isdir(path):
        return _walk(path)
    return iter([_File(path, "video" if _is_video_file(path) else "picture")])


def find_files(*locations: str | os.PathLike[str], videos: bool) -> Any:
    """A PyArrow table of `source` and `location`; and of `is_video`, if it has any video."""
    kinds, wanted = ("picture", "video") if videos else ("picture",), []
    passed_over = 0
    for location in map(os.fsdecode, locations):
        for file in _files_of(location):
            if file.kind not in kinds:
                passed_over += 1
                continue
            uri = file.location if local_path(location) is None else file_uri(file.location)
            wanted.append((shown(file.location), uri, file.kind == "video"))
    what = "pictures or videos" if videos else "pictures"
    if not wanted:
        places = ", ".join(shown(os.fsdecode(location)) for location in locations)
        raise FileError(f"{places}: no {what} were found; expected files such as JPEG or PNG")
    if passed_over:
        warn(f"files passed over, being no {what}: {passed_over}")
    table = pa.table(list(map(list, zip(*wanted))), names=["source", "location", "is_video"])
    return table if any(row[2] for row in wanted) else table.drop_columns("is_video")


def _blocks_of(table: Any, least_rows: int, most_rows: int, cores: int) -> list[Any]:
    """A block is a task, which costs Ray as much as a small model takes for a dozen pictures. So
    blocks start large, and shrink so that the actors finish together: guided self-scheduling."""
    blocks, start = [], 0
    while start < len(table):
        share = (len(table) - start) / (_TASKS_IN_FLIGHT * cores)
        wanted = max(min(share, most_rows), len(table) / _MOST_BLOCKS)
        rows = least_rows * math.ceil(wanted / least_rows)
        blocks.append(table.slice(start, rows))
        start += rows
    return blocks


def dataset_of(table: Any) -> ray.data.Dataset:
    """Each video is a block of its own, so that the actors share them."""
    if not ray.is_initialized():
        ray.init()
    cores = max(int(ray.cluster_resources().get("CPU", 0)), 1)
    if "is_video" not in table.column_names:
        return ray.data.from_arrow(_blocks_of(table, BLOCK_ROWS, _LARGE_BLOCK_ROWS, cores))
    is_video = table["is_video"].to_numpy()
    videos = _blocks_of(table.filter(is_video), 1, 1, cores)
    # With videos, the stage takes a whole block at once.
    pictures = _blocks_of(table.filter(~is_video), BLOCK_ROWS, BLOCK_ROWS, cores)
    return ray.data.from_arrow(videos + pictures)


def list_images(*locations: str | os.PathLike[str]) -> ray.data.Dataset:
    """A row for each picture in these files, folders and buckets. Detect's actors read them."""
    return dataset_of(find_files(*locations, videos=False))


def list_sources(*locations: str | os.PathLike[str]) -> ray.data.Dataset:
    """As list_images, with a row for each video too."""
    return dataset_of(find_files(*locations, videos=True))
