"""The manual's commands, a page at a time. Each model that a page names is a real one of its kind,
with trained weights where the reference data has them."""

import json
import lzma
import os
import re
import shutil

import caffe_files
import numpy as np
import pytest
import tensorflow_graphs
from PIL import Image
from support.manual import shell
from support.places import BUILD, ROOT, besra, execute

COMMAND = re.compile(r"^    (?:build/)?(besra (?:.*\\\n)*.*)", re.M)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if COMMAND.search(page.read_text())]
# Only the options of these are checked.
NOT_RUN = {
    "a usage line": r"\[OPTION\]",
    "needs a network, man or certain hardware": r"://|hf:|--download|cuda|bf16|\| man",
    "runs until it is stopped, or for seconds": r"besra (serve|bench|probe) ",
    "no such model is at hand": r"ddd\.onnx|centertrack|model\.pb|my-detr|rtdetr",
}
# What the pages call a file, and its place in the reference data.
FILES = {
    "yolov4.cfg": "darknet/yolo-fastest-1.1.cfg",
    "yolov4.weights": "darknet/yolo-fastest-1.1.weights",
    "coco.names": "darknet/coco.names",
    "best.onnx model.onnx yolo11n.onnx": "onnx/yolo11n-320-int8.onnx",
    "yolo11n-seg.onnx": "tasks/yolov8n-seg-int8.onnx.xz",
    "yolo11n.qdq.onnx": "heads/ort-qoperator/model.onnx",
    "yolo11n-pose.onnx": "tasks/yolo11n-pose-w8.onnx.xz",
    "yolo11n_float32.tflite": "tasks/yolov8n-int8.tflite.xz",
    "ssd_mobilenet_v2.tflite": "tasks/ultraface-slim-postprocess.tflite.xz",
    "makes.onnx": "tasks/mobilenet-v1-0.25-128-uint8.tflite",
    "modnet.onnx": "tasks/selfie-segmentation.onnx",
    "deploy.prototxt": "tasks/googlenet.prototxt",
    "MobileNetSSD_deploy.prototxt": "tasks/mobilenet-ssd.prototxt",
    **{
        f"det{stage}.{ending}": f"tasks/det{stage}_relu.{ending}"
        for stage in "123"
        for ending in ("prototxt", "caffemodel")
    },
    "photo.jpg dog.jpg aerial.jpg": "images/dog.jpg",
    "portrait.jpg group.jpg crowd.jpg": "images/person.jpg",
    "det.txt": "tracking/KITTI-17/det.txt",
}


def write_models(data, folder):
    for names, source in FILES.items():
        content = (data / source).read_bytes()
        for name in names.split():
            (folder / name).write_bytes(lzma.decompress(content) if ".xz" in source else content)
    for name in "deploy", "MobileNetSSD_deploy":
        blobs = caffe_files.seeded_blobs((folder / f"{name}.prototxt").read_text())
        (folder / f"{name}.caffemodel").write_bytes(caffe_files.caffemodel(blobs))
    graph = data / "tensorflow/graphs/ssd_mobilenet_v1_coco_2018_01_28.ckpt.meta.xz"
    (folder / "frozen_inference_graph.pb").write_bytes(tensorflow_graphs.freeze(graph))
    (folder / "mscoco_label_map.pbtxt").write_text('item { id: 1 display_name: "person" }\n')
    (folder / "synset_words.txt").write_text("".join(f"n{i} class\n" for i in range(1000)))
    (folder / "labels.txt").write_text("face\n")


def write_inputs(data, folder):
    shutil.copytree(data / "images", folder / "photos")
    for name in "clip", "video", "cars", "street":
        cut = "-frames:v", "3", "-c", "copy"
        execute("ffmpeg", "-i", data / "tracking/video/cars.mp4", *cut, folder / f"{name}.mp4")
    random = np.random.default_rng(0)
    for name in "frames", "thermal":
        (folder / name).mkdir()
        Image.fromarray(random.integers(0, 4096, (32, 32), "u2")).save(folder / name / "a.png")
    for name, shape in {"x": (1, 3, 64, 64), "boxes": (1, 9, 4), "scores": (1, 9, 2)}.items():
        np.save(folder / f"{name}.npy", random.random(shape, "f4"))
    np.save(folder / "photo.npy", np.zeros((1, 300, 300, 3), "u1"))
    (folder / "places.json").write_text('{"gate": [[0, 216], [768, 216]]}')


def write_datasets(data, folder):
    labels = json.loads((data / "coco/instances.json").read_text())
    image = labels["images"][0]
    objects = [one for one in labels["annotations"] if one["image_id"] == image["id"]]
    labels |= {"images": [image], "annotations": objects}
    for name in "instances.json", "instances_val2017.json":
        (folder / name).write_text(json.dumps(labels))
    (folder / "val2017").mkdir()
    shutil.copy(data / "coco/images" / image["file_name"], folder / "val2017")
    command = "detect", "-m", "best.onnx", "val2017", "--format", "coco", "-o", "results.json"
    besra(*command, "--save-dataset", ".", cwd=folder)


@pytest.fixture(scope="module")
def samples(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for write in write_models, write_inputs, write_datasets:
        write(data, folder)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page(page, samples, tmp_path):
    for sample in samples.iterdir():
        (tmp_path / sample.name).symlink_to(sample)
    variables = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    for line in COMMAND.findall(page.read_text()):
        command = line.partition("#")[0].strip()
        verb = command.split()[1]
        if re.search("|".join(NOT_RUN.values()), command):
            options = r"--[\w-]+"
            known = re.findall(options, besra(verb, "--help").stdout)
            assert set(re.findall(options, command)) <= set(known), command
            continue
        if verb == "detect" and " -m " not in command:
            command += " -m yolov4.cfg"  # The default model is a download.
        shell(command, cwd=tmp_path, env=variables)
