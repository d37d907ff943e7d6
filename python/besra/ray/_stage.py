"""Detection as a stage of a Ray Data pipeline."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockAccessor

from .. import _native
from .._detector import Detector
from .._errors import ArgumentError, BesraError, DeviceError
from .._models import DEFAULT_MODEL
from .._pictures import shown as shown_to_users
from .._result import Result
from ._listing import BLOCK_ROWS
from ._locations import fetch, local_path, shown


def _schema(has_keypoints: bool) -> Any:
    detection = [
        ("class_id", pa.int32()),
        ("label", pa.string()),
        ("score", pa.float32()),
        ("box", pa.list_(pa.float32())),
    ]
    if has_keypoints:
        detection.append(("keypoints", pa.list_(pa.list_(pa.float32()))))
    return pa.schema(
        [
            ("source", pa.string()),
            ("frame", pa.int32()),
            ("width", pa.int32()),
            ("height", pa.int32()),
            ("truncated", pa.bool_()),
            ("detections", pa.list_(pa.struct(detection))),
            ("error", pa.string()),
        ]
    )


SCHEMA = _schema(has_keypoints=False)
_COLUMNS = ("image", "bytes", "location", "path", "source")
_FILE_OPTIONS = ("model", "weights", "names", "settings", "priors")
_DOWNLOADS = 16


def _assigned_device() -> str:
    """A GPU that Ray did not assign belongs to someone else."""
    gpus = ray.get_gpu_ids()
    if not gpus:
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"cuda:{visible.split(',').index(str(gpus[0])) if visible else gpus[0]}"


def _may_hold_secrets(source: str) -> bool:
    return local_path(source) is None and any(mark in source for mark in "@?#")


def _row(source: str | None, picture: Any, outcome: Result | BesraError) -> dict[str, Any]:
    if isinstance(outcome, Result):
        return outcome.to_dict() | {"source": source}
    named = shown_to_users(picture) if isinstance(picture, str) else "the picture"
    cause = str(outcome).removeprefix(f"{named}: ")
    return {"source": source, "error": f"{source or 'the picture'}: {cause}"}


class Detect:
    """A class for map_batches, with an engine for each actor, on the GPU that Ray assigns.

    `column` holds arrays, files' bytes, paths or URIs; by default it is the first there is of
    image, bytes, location, path and source. SCHEMA's columns replace it, and the others are kept.
    The options are Detector's.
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
        model_info = _native.model_info(self._detector._engines.require_open())
        self._schema = _schema(has_keypoints=model_info["keypoint_count"] > 0)
        self._column, self._downloads = column, ThreadPoolExecutor(_DOWNLOADS)

    def __call__(self, batch: Any) -> Any:
        table = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        wanted = [self._column] if self._column else _COLUMNS
        column = next((name for name in wanted if name in table.column_names), None)
        if column is None:
            raise ArgumentError(
                f"the columns are {table.column_names}; expected pictures in "
                f"{' or '.join(wanted)}. Name yours with column="
            )
        pictures = list(BlockAccessor.for_block(table).to_numpy(column))
        sources = self._sources(table, pictures)
        if any(isinstance(picture, str) for picture in pictures):
            pictures = list(self._downloads.map(lambda at: at and fetch(at), pictures))
        fetched = [picture for picture in pictures if not isinstance(picture, BesraError)]
        outcomes = iter(self._detector._detect_all(fetched, {}, return_errors=True))
        rows = [
            _row(source, picture, picture if isinstance(picture, BesraError) else next(outcomes))
            for source, picture in zip(sources, pictures)
        ]
        found = pa.Table.from_pylist(rows, self._schema)
        for name in table.column_names:
            if name != column and name not in SCHEMA.names:
                found = found.append_column(table.field(name), table[name])
        return found

    @staticmethod
    def _sources(table: Any, pictures: list[Any]) -> list[str | None]:
        for name in ("source", "path"):
            if name in table.column_names:
                given = table[name].cast(pa.string()).to_pylist()
                return [shown(one) if one and _may_hold_secrets(one) else one for one in given]
        return [shown(picture) if isinstance(picture, str) else None for picture in pictures]


def detect(
    dataset: ray.data.Dataset,
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    actors: int | None = None,
    gpus_per_actor: float | None = None,
    threads: int | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """Adds Detect to a pipeline. By default there is an actor for each of the cluster's GPUs, or
    if it has none, for each of its cores. `threads` is the cores of each."""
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
    return dataset.map_batches(
        Detect,
        fn_constructor_kwargs=arguments,
        compute=ray.data.ActorPoolStrategy(size=actors),
        batch_size=BLOCK_ROWS,
        batch_format="pyarrow",
        num_cpus=cpus,
        num_gpus=gpus,
    )


def _is_model_file(path: str | os.PathLike[str]) -> bool:
    """Otherwise it may be a published model's name."""
    return os.path.isfile(path) or os.path.isfile(os.path.join(path, "config.json"))
