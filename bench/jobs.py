"""Whole jobs: a folder's throughput and scaling, memory over long inputs, and scoring."""

import argparse
import contextlib
import importlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import DATA, PROGRAM, ROOT, besra_json, find_cfg, print_table
from PIL import Image

SMALL_MODEL = DATA / "darknet/yolo-fastest-1.1.cfg"
# With the pictures for each core, which take about a second.
FOLDER_MODELS = {
    "darknet/yolo-fastest-1.1.cfg": 150,
    "onnx/yolox-nano.onnx": 80,
    "onnx/yolov5n-fp16.onnx": 32,
}


def run(*arguments: object) -> tuple[float, float]:
    """Seconds from start to exit, and peak megabytes. A child starts out as large as its parent,
    so the peak is read from the kernel's figure for the program alone."""
    start, peak = time.perf_counter(), 0.0
    job = subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while job.poll() is None:
        for line in Path(f"/proc/{job.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM"):
                peak = int(line.split()[1]) / 1000
        time.sleep(0.01)
    if job.returncode:
        sys.exit(job.returncode)
    return time.perf_counter() - start, peak


def make_folder(folder: Path, count: int) -> Path:
    """Links to COCO's photos at 640x480, of about 90 kB each."""
    photos = []
    for source in sorted((DATA / "coco/images").iterdir()):
        photos.append(folder / source.name)
        if not photos[-1].exists():
            Image.open(source).convert("RGB").resize((640, 480)).save(photos[-1], quality=91)
    (pictures := folder / str(count)).mkdir()
    for i in range(count):
        os.link(photos[i % len(photos)], pictures / f"{i:012}.jpg")
    return pictures


def speed(folder: Path, device: str) -> None:
    count, rows = 100_000 if device != "cpu" else 100, []
    pictures = make_folder(folder, count)
    for name in ("yolov4", "yolov4-tiny"):
        model = ["-m", find_cfg(name), "--random-weights", "--size", "416x416", "--device", device]
        batch = 1 if device == "cpu" else 32
        alone = besra_json("bench", *model, "--batch", batch, "--json")["images_per_s"]
        (folder / "out.jsonl").unlink(missing_ok=True)

        rate = count / run("detect", *model, pictures, "-o", folder / "out.jsonl")[0]
        rows.append([name, rate, alone, rate / alone])
    print_table(["Model", "Files to jsonl, images/s", "`bench`", "Ratio"], rows)


def rate_on(allowed: list[int], flags: list[object], folder: Path) -> tuple[float, float]:
    """Pictures a second after the first, and peak megabytes. It ties this thread to those cores."""
    os.sched_setaffinity(0, allowed)
    pictures = list(folder.iterdir())
    loading = run("detect", *flags, pictures[0])[0]
    seconds, megabytes = run("detect", *flags, folder)
    return (len(pictures) - 1) / (seconds - loading), megabytes


def cores(folder: Path, device: str) -> None:
    """The rate on one core and on all, without the time to load the model. Cores may share caches
    and units, so a job of its own on each shows what the machine has to give."""
    every = sorted(os.sched_getaffinity(0))
    rows = []
    for model, per_core in FOLDER_MODELS.items():
        flags: list[object] = [
            "-m",
            DATA / model,
            "--device",
            device,
            "--format",
            "jsonl",
            "--quiet",
        ]
        few, many = make_folder(folder, per_core), make_folder(folder, per_core * len(every) + 1)
        with ThreadPoolExecutor(len(every)) as pool:
            alone = pool.submit(rate_on, every[:1], flags, few).result()
            together = pool.submit(rate_on, every, flags, many).result()
            jobs = [pool.submit(rate_on, [core], flags, few) for core in every]
            apart = sum(job.result()[0] for job in jobs)
        rows.append([Path(model).stem, *alone, *together, together[0] / alone[0], apart / alone[0]])
        shutil.rmtree(few)
        shutil.rmtree(many)
    header = ["Model", "One core, images/s", "Peak MB", f"{len(every)} cores", "Peak MB", "Gain"]
    print_table([*header, "Gain of a job on each core"], rows)


def memory(folder: Path, device: str) -> None:
    model, rows = ["-m", SMALL_MODEL, "--size", "96x96", "--device", device], []
    for count in (10_000, 100_000):
        peak = run("detect", *model, make_folder(folder, count), "-o", folder / "out.jsonl")[1]
        rows.append([f"{count:,} pictures", peak])
    print_table(["Input", "Peak MB"], rows)


def video(folder: Path, device: str) -> None:
    model, rows = ["-m", SMALL_MODEL, "--size", "96x96", "--device", device], []
    ffmpeg, piece = ["ffmpeg", "-v", "error"], str(folder / "piece.mp4")
    source = ["-f", "lavfi", "-i", "testsrc2=320x240:rate=30:duration=10"]
    subprocess.run([*ffmpeg, *source, piece], check=True)
    for minutes in (6, 60):
        film, loops = str(folder / f"{minutes}.mkv"), str(6 * minutes - 1)
        subprocess.run(
            [*ffmpeg, "-stream_loop", loops, "-i", piece, "-c", "copy", film], check=True
        )
        outputs = ["-o", folder / "out.jsonl", "--save", folder / "drawn"]
        rows.append([f"{minutes} minutes", run("detect", *model, film, *outputs)[1]])
    print_table(["Video at 30 frames/s, with --save", "Peak MB"], rows)


def scoring(folder: Path, device: str) -> None:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    sys.path.append(str(ROOT / "tests"))
    labels, results = folder / "labels.json", folder / "results.json"
    made = importlib.import_module("support.coco").make_coco(5000, 100, 80)
    for path, content in zip([labels, results], made):
        path.write_text(json.dumps(content))
    del made
    start = time.perf_counter()
    ours = besra_json("eval", "--labels", labels, "--results", results, "--json")
    middle = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(labels)
        theirs = COCOeval(truth, truth.loadRes(str(results)), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    times = [middle - start, time.perf_counter() - middle]
    difference = float(max(abs(a - b) for a, b in zip(ours.values(), theirs.stats)))
    header = ["Besra, s", "pycocotools, s", "Ratio", "Largest difference"]
    print_table(header, [[*times, times[1] / times[0], difference]])


def main() -> None:
    jobs = {job.__name__: job for job in (speed, cores, memory, video, scoring)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs[arguments.job](Path(folder), arguments.device)


if __name__ == "__main__":
    main()
