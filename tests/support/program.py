"""What the tests of the besra program share."""

import json
import os
import resource
import subprocess

import pytest
from PIL import Image

from support import models
from support.places import BUILD, ROOT, besra

PICTURE = models.spotted(640, 320, (1, 1, models.RED), (6, 2, models.BLUE), cell=(80, 80))
BOXES = [models.spot_box(1, 1, 0) * 10, models.spot_box(6, 2, 1) * 10]


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def detect(*arguments, **options):
    return lines_of(besra("detect", "--format", "jsonl", *arguments, **options).stdout)


def boxes_of(line):
    return [one["box"] for one in sorted(line["detections"], key=lambda one: one["class_id"])]


def numbered_picture(number):
    """One of 32 small pictures, which differ in where their red cell is."""
    return models.spotted(64, 32, (number % 8, number // 8 % 4, models.RED))


def number_of(line):
    ((x1, y1, _, _),) = boxes_of(line)
    return int(x1 // 8 + y1 // 8 * 8)


def write_numbered(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(numbered_picture(number)).save(path, "PNG")
    return path


def start(*arguments, env=None, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    command = [str(part) for part in (BUILD / "besra", *arguments)]
    return subprocess.Popen(command, env={**os.environ, **(env or {})}, **{**streams, **options})


def full_disk(size):
    """Options for a process whose files cannot grow past a size."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def require_nvjpeg(model):
    trial = start("detect", "-m", model, ROOT / "examples/coffee.jpg", "--jpeg-decoder", "nvjpeg")
    if "install nvJPEG" in trial.communicate()[1]:
        pytest.skip("needs nvJPEG")
