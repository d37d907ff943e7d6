"""MTCNN on a 1280x720 frame with ten faces, from pixels in ordinary host memory to landmarks."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from common import DATA, PROGRAM, print_table
from PIL import Image

sys.path.insert(0, str(PROGRAM.parent / "python"))
import besra

WIDTH, HEIGHT, FACES, RUNS = 1280, 720, 10, 300


def make_frame() -> Image.Image:
    """Faces of 60 to 140 pixels, in front of a street."""
    frame = Image.open(DATA / "images/dog.jpg").resize((WIDTH, HEIGHT))
    face = Image.open(DATA / "coco/images/000000005001.jpg").crop((398, 116, 458, 188))
    for i in range(FACES):
        size = 90 + 14 * i, 108 + 17 * i
        frame.paste(face.resize(size), (20 + i % 5 * 250, 60 + i // 5 * 330))
    return frame


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--picture", type=Path, help="in place of that frame")
    options = parser.parse_args()
    pixels = np.asarray(Image.open(options.picture) if options.picture else make_frame())
    detector = besra.Detector(DATA / "tasks/det1_relu.prototxt", device=options.device)
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        faces = detector(pixels)
        times.append(1000 * (time.perf_counter() - start))
    figures = [statistics.median(times), statistics.quantiles(times, n=100)[-1]]
    print_table(
        ["Device", "Faces", "Median, ms", "At 99%"], [[detector.device, len(faces), *figures]]
    )
