"""Detection as a stage of a Ray Data pipeline."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockAccessor

from .._detector import Detector
from .._errors import ArgumentError, BesraError, DeviceError, FileError
from .._models import DEFAULT_MODEL
from .._pictures import shown as shown_to_users
from .._result import Result
from ._listing import BLOCK_ROWS
from ._locations import fetch, local_copy, local_path, shown
from ._rows import Contents, schema_of, table_of

SCHEMA = schema_of(Contents())
_COLUMNS = ("image", "bytes", "location", "path", "source")
_FILE_OPTIONS = ("model", "weights", "names", "settings", "priors", "second_model")
_TRACKING_OPTIONS = ("track", "places", "anchor", "lost_seconds", "camera_motion")
VIDEO_OPTIONS = (*_TRACKING_OPTIONS, "every", "max_frames", "video_decoder")
_GIVEN_PREFIX = "given_"  # For a column of the user's that has the name of a result's.
_DOWNLOADS = 16
_LINE_POINTS = 2


def _assigned_device() -> str:
    """A GPU that Ray did not assign belongs to someone else."""
    gpus = ray.get_gpu_ids()
    if not gpus:
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"cuda:{visible.split(',').index(str(gpus[0])) if visible else gpus[0]}"


def _may_hold_secrets(source: str) -> bool:
    return local_path(source) is None and any(mark in source for mark in "@?#")


def _message(source: str | None, picture: Any, error: BesraError) -> str:
    """It names the row's source, in place of the file that was read."""
    named = shown_to_users(picture) if isinstance(picture, str) else "the picture"
    return f"{source or 'the picture'}: {str(error).removeprefix(f'{named}: ')}"


def _table_of(batch: Any) -> Any:
    return BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()


class Detect:
    """A class for map_batches, with an engine for each actor, on the GPU that Ray assigns.

    `column` holds arrays, files' bytes, paths or URIs; by default it is the first there is of
    image, bytes, location, path and source. The columns of SCHEMA and of the model's task
    replace it, and the others are kept. The options are Detector's.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        column: str | None = None,
        **options: Any,
    ) -> None:
        if "device" in options:
            raise ArgumentError("device is for Ray to choose; ask it for GPUs, or for none")
        if options.get("threads") is None:
            cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
            options["threads"] = max(int(cores), 1)
        self._detector = Detector(model, device=_assigned_device(), **options)
        self._contents = Contents(self._detector.task, self._detector.second_task)
        self._column, self._downloads = column, ThreadPoolExecutor(_DOWNLOADS)

    def __call__(self, batch: Any) -> Any:
        table = _table_of(batch)
        column = self._column_of(table)
        pictures = list(BlockAccessor.for_block(table).to_numpy(column))
        sources = self._sources(table, pictures)
        if locations := [picture for picture in pictures if isinstance(picture, str)]:
            each = map if all(map(local_path, locations)) else self._downloads.map
            pictures = list(each(lambda at: at and fetch(at), pictures))
        fetched = [picture for picture in pictures if not isinstance(picture, BesraError)]
        detected = iter(self._detector._detect_all(fetched, {}, return_errors=True))
        outcomes: list[Result | str] = []
        for source, picture in zip(sources, pictures):
            one = picture if isinstance(picture, BesraError) else next(detected)
            outcomes.append(one if isinstance(one, Result) else _message(source, picture, one))
        return self._rows(table, sources, outcomes)

    def _column_of(self, table: Any) -> str:
        wanted = [self._column] if self._column else _COLUMNS
        column = next((name for name in wanted if name in table.column_names), None)
        if column is None:
            raise ArgumentError(
                f"the columns are {table.column_names}; expected pictures in "
                f"{' or '.join(wanted)}. Name yours with column="
            )
        return column

    def _rows(self, table: Any, sources: list[str | None], outcomes: list[Result | str]) -> Any:
        """With the table's other columns."""
        found = table_of(schema_of(self._contents), sources, outcomes)
        taken = set(found.column_names)
        for name in table.column_names:
            if name not in (self._column_of(table), "source"):
                kept = _GIVEN_PREFIX + name if name in taken else name
                found = found.append_column(table.field(name).with_name(kept), table[name])
        return found

    @staticmethod
    def _sources(table: Any, pictures: list[Any]) -> list[str | None]:
        for name in ("source", "path"):
            if name in table.column_names:
                given = table[name].cast(pa.string()).to_pylist()
                return [shown(one) if one and _may_hold_secrets(one) else one for one in given]
        return [shown(picture) if isinstance(picture, str) else None for picture in pictures]


class DetectVideos(Detect):
    """As Detect, for videos by path or URI. It gives a row for each frame, in bounded memory.

    It also takes Detector.stream's options for video and tracking. A row whose `is_video` is false
    is a picture.
    """

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **options: Any) -> None:
        self._streaming = {name: options.pop(name) for name in VIDEO_OPTIONS if name in options}
        super().__init__(model, **options)
        self._detector.stream([], **self._streaming)  # Refuses now what each video would.
        asked = (self._streaming.get(name) for name in _TRACKING_OPTIONS)
        places = self._streaming.get("places") or {}
        self._contents = self._contents._replace(
            has_videos=True,
            has_tracks=any(value is not None and value is not False for value in asked),
            has_places=bool(places),
            zones=tuple(name for name, points in places.items() if len(points) > _LINE_POINTS),
        )

    def __call__(self, batch: Any) -> Iterator[Any]:
        table = _table_of(batch)
        if "is_video" in table.column_names:
            is_video = table["is_video"].to_numpy(zero_copy_only=False).astype(bool)
            table = table.drop_columns("is_video")
            if not is_video.all():
                yield super().__call__(table.filter(~is_video))
            table = table.filter(is_video)
        locations = table[self._column_of(table)].to_pylist()
        for row, source in enumerate(self._sources(table, locations)):
            outcomes = self._outcomes(source, locations[row])
            while part := list(itertools.islice(outcomes, BLOCK_ROWS)):
                yield self._rows(table.take([row] * len(part)), [source] * len(part), part)

    def _outcomes(self, source: str | None, location: Any) -> Iterator[Result | str]:
        path = None
        try:
            with local_copy(location) as path:
                for one in self._detector.stream(
                    path, return_errors=True, return_ends=True, **self._streaming
                ):
                    yield one if isinstance(one, Result) else _message(source, path, one)
        except (ArgumentError, FileError) as error:
            yield _message(source, path, error)


def detect(
    dataset: ray.data.Dataset,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    videos: bool | None = None,
    actors: int | None = None,
    gpus_per_actor: float | None = None,
    threads: int | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """Adds Detect to a pipeline. By default there is an actor for each of the cluster's GPUs, or
    if it has none, for each of its cores. `threads` is the cores of each.

    videos=True adds DetectVideos instead. So does any of its options, or a list_sources dataset.
    """
    if not ray.is_initialized():
        ray.init()
    cluster = ray.cluster_resources()
    cores, all_gpus = int(cluster.get("CPU", 0)), int(cluster.get("GPU", 0))
    gpus = min(all_gpus, 1) if gpus_per_actor is None else gpus_per_actor
    if gpus and not all_gpus and not actors:
        raise DeviceError("the Ray cluster has no GPU; if it will add some, say how many actors")
    if gpus:
        actors = actors or max(int(all_gpus / gpus), 1)
        # Its cores decode. Half of them, since the nodes may differ and other stages need some.
        cpus = threads or max(cores // actors // 2, 1)
    else:
        cpus = threads or 1
        actors = actors or max(cores // cpus, 1)
    arguments = {"model": model, **options}
    for name in _FILE_OPTIONS:
        value = arguments.get(name)
        if isinstance(value, (str, os.PathLike)) and _is_model_file(value):
            arguments[name] = os.path.abspath(value)
    if videos is None:
        known = dataset.schema(fetch_if_missing=False)
        is_listed = known is not None and "is_video" in known.names
        videos = is_listed or any(name in options for name in VIDEO_OPTIONS)
    return dataset.map_batches(
        DetectVideos if videos else Detect,
        fn_constructor_kwargs=arguments,
        compute=ray.data.ActorPoolStrategy(size=actors),
        batch_size=None
        if videos
        else BLOCK_ROWS,  # Joining blocks would give one actor many videos.
        batch_format="pyarrow",
        num_cpus=cpus,
        num_gpus=gpus,
    )


def _is_model_file(path: str | os.PathLike[str]) -> bool:
    """Otherwise it may be a published model's name."""
    return os.path.isfile(path) or os.path.isfile(os.path.join(path, "config.json"))
