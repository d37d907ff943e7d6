"""besra-ray: from folders and buckets of pictures and videos to Parquet."""

from __future__ import annotations

import argparse
import logging
import os
import re
import sys
import time
import warnings
from typing import Any, NoReturn
from unittest import mock

from ._detector import Detector
from ._errors import ArgumentError, BesraError, FileError, without_secrets
from ._models import DEFAULT_MODEL

_ROWS_PER_FILE = 100_000
_SETTING = re.compile(r"`(\w+)(?:=([^`]*))?`")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"is `{text}`; expected a whole number from 1 up")
    return int(text)


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def pairs(text: str) -> list[list[float]]:
    values = numbers(text)
    return [[values[i], *values[i + 1 : i + 2]] for i in range(0, len(values), 2)]


def place(text: str) -> tuple[str, list[list[float]]]:
    name, points = text.rsplit("=", 1)
    return name, pairs(points)


def classes(text: str) -> list[int | str]:
    return [int(item) if item.isdecimal() else item for item in map(str.strip, text.split(","))]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "besra-ray",
        description="Runs a model with Ray, and writes a Parquet row for each picture and frame.",
        epilog="Exit status: 0 all done; 1 a model, picture or device failed; 2 wrong usage.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, a folder, or s3://BUCKET/PREFIX")
    add("-o", "--output", required=True, help="a folder for the results, here or in a bucket")
    add("--overwrite", action="store_true", help="replace Parquet files that Besra did not write")
    add("-m", "--model", default=DEFAULT_MODEL, help="a name, or a path that every node can read")
    add("--address", help="a Ray cluster to join, or auto. Default: start Ray on this machine")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: any GPUs")
    add("--actors", type=_positive, help="default: one for each GPU, or else for each core")
    add("--threads", type=_positive, help="the cores of each actor")
    add = parser.add_argument_group("as in `besra detect --help`").add_argument
    kinds: dict[str, Any] = {
        **dict.fromkeys(("weights", "names", "settings", "size", "precision"), str),
        **dict.fromkeys(
            ("calibration", "resize", "channels", "head", "priors", "sample-range"), str
        ),
        **dict.fromkeys(("task", "interpolation", "tiles", "second-model"), str),
        **dict.fromkeys(("conf", "iou", "pad", "crop-fraction"), float),
        **dict.fromkeys(("mean", "std", "variances", "camera"), numbers),
        **{"batch": _positive, "max-det": int, "classes": classes, "anchors": pairs},
        "second-classes": classes,
    }
    for name, kind in kinds.items():
        add("--" + name, type=kind)
    add("--agnostic", action="store_true")
    add("--no-nms", dest="nms", action="store_false")
    add = parser.add_argument_group("for video", argument_default=argparse.SUPPRESS).add_argument
    add("--track", action="store_true")
    add("--line", "--zone", dest="places", type=place, action="append", metavar="NAME=X,Y,...")
    add("--anchor", choices=("bottom", "centre"))
    add("--lost-seconds", type=float)
    add("--camera-motion", action="store_true")
    add("--every", type=_positive)
    add("--max-frames", type=_positive)
    return parser


def _as_flag(setting: re.Match[str]) -> str:
    """The libraries write `name` or `name=value` for what is an option here."""
    flag = "--" + setting[1].replace("_", "-")
    if flag not in re.findall(r"--[\w-]+", _parser().format_usage()):
        return setting[0]
    return f"{flag} {setting[2]}" if setting[2] else flag


def _say(message: object, *_: object) -> None:
    text = _SETTING.sub(_as_flag, without_secrets(message))
    print("besra-ray:", text, file=sys.stderr)


def _start_ray(address: str | None) -> None:
    import ray

    if address:
        ray.init(address, logging_level=logging.ERROR)
        return
    # Without the dashboard, Ray's API server only gathers usage statistics, and it asks the clouds'
    # metadata services even when those are off. No setting leaves it out.
    with mock.patch("ray._private.node.Node.start_api_server", create=True):
        ray.init("local", logging_level=logging.ERROR, include_dashboard=False)


def _write(files: Any, system: Any, folder: str, device: str, options: dict[str, Any]) -> None:
    import ray

    from .ray._listing import dataset_of
    from .ray._stage import detect

    gpus = {"auto": None, "cpu": 0, "cuda": 1}[device]
    if gpus is None and not ray.cluster_resources().get("GPU"):
        _say("using the CPU, because the Ray cluster has no GPU")
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    ray.data.DataContext.get_current().enable_progress_bars = sys.stderr.isatty()
    warnings.filterwarnings("ignore", "The minimum number of concurrent actors")  # A short job.
    rows = detect(dataset_of(files), gpus_per_actor=gpus, **options)
    try:
        # Writing asks for no core, since the actors may hold them all.
        rows.write_parquet(
            folder,
            filesystem=system,
            min_rows_per_file=_ROWS_PER_FILE,
            ray_remote_args={"num_cpus": 0},
        )
    except ray.exceptions.RayError as error:
        raise BesraError(f"the job failed: {str(error).strip().splitlines()[-1]}") from error


def _run(
    inputs: list[str],
    output: str,
    overwrite: bool,
    address: str | None,
    device: str,
    **options: Any,
) -> int:
    if not address:
        # Ray reads this as it is imported, and then listens on loopback alone.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from .ray._listing import find_files
    from .ray._output import Output
    from .ray._stage import VIDEO_OPTIONS

    # isort: split
    import pyarrow.dataset
    import ray

    if places := options.get("places"):
        options["places"] = dict(places)
        if len(options["places"]) < len(places):
            raise ArgumentError("two lines or zones have the same name; give each its own")
    # A fault in the model or the options is clearer here than from an actor.
    for_actors = ("actors", "precision", "calibration", "batch", "threads")
    trial = {name: value for name, value in options.items() if name not in for_actors}
    streaming = {name: trial.pop(name) for name in VIDEO_OPTIONS if name in trial}
    with Detector(**trial, device="cpu", threads=1) as detector:
        detector.stream([], **streaming)
        folder = Output(output, overwrite, [*inputs, *detector._model.files])
    files = find_files(*inputs, videos=True)
    has_videos = "is_video" in files.column_names
    if streaming and not has_videos:
        raise ArgumentError("the inputs hold no video; leave out the options for video")
    folder.begin()

    started = time.monotonic()
    _start_ray(address)
    try:
        _write(files, folder.system, folder.drafts, device, options | {"videos": has_videos})
    finally:
        ray.shutdown()

    written = pyarrow.dataset.dataset(folder.drafts, filesystem=folder.system, format="parquet")
    row_count = done = written.count_rows()
    expected = len(files)
    if has_videos:  # A video has any number of rows.
        done = len(written.to_table(["source"])["source"].unique())
        expected = len(files["source"].unique())
    if done != expected:
        raise FileError(
            f"{folder.name}: got the rows of {done} inputs; expected {expected}. Use a folder that "
            "every node shares, or a bucket"
        )
    errors = written.to_table(["error"])["error"].drop_null().to_pylist()
    folder.commit()
    for error in errors:
        _say(error)
    seconds = time.monotonic() - started
    _say(f"{row_count} rows in {folder.name} after {seconds:.1f} s; {len(errors)} failed")
    return 1 if errors else 0


def main() -> int:
    arguments = vars(_parser().parse_args())
    warnings.showwarning = _say  # type: ignore[assignment]
    try:
        return _run(**arguments)
    except KeyboardInterrupt:
        _say("stopped; the rows so far are in the output's _unfinished folder")
        return 130
    except ArgumentError as error:
        _say(error)
        return 2
    except (BesraError, OSError, ImportError) as error:
        _say(error)
        return 1
