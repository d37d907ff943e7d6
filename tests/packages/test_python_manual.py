"""The examples of docs/python.md, one after another, on the model and the picture that it names."""

import json
import shutil

import besra
import numpy as np
import pytest
from support.manual import examples
from support.places import execute

pytestmark = pytest.mark.filterwarnings("ignore:using the CPU")


def run_examples(page):
    names, has_gpu = {}, len(besra.devices()) > 1
    for example in examples(page, "python"):
        exec(example if has_gpu else example.replace('"cuda"', '"cpu"'), names)
    return names


@pytest.fixture
def samples(data, workplace):
    for name in "yolo-fastest-1.1.cfg", "yolo-fastest-1.1.weights", "coco.names":
        shutil.copy(data / "darknet" / name, workplace)
    shutil.copy(data / "images/dog.jpg", workplace)
    execute("ffmpeg", "-loop", "1", "-i", "dog.jpg", "-frames:v", "2", "video.mp4")
    labels = json.loads((data / "coco/instances.json").read_text())
    labels["images"] = labels["images"][:8]
    ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [one for one in labels["annotations"] if one["image_id"] in ids]
    (workplace / "instances_val2017.json").write_text(json.dumps(labels))
    (workplace / "val2017").symlink_to(data / "coco/images")
    return workplace


def test_the_python_page(samples):
    names = run_examples("python.md")
    result, kept = names["result"], names["kept"]
    assert {"dog", "car"} <= set(result.labels)
    assert names["left"].labels and set(names["left"].labels) <= {"dog", "cat"}
    assert (samples / "drawn.jpg").exists() and (samples / "dogs/1.jpg").exists()
    assert names["figures"]["images"] == 8 and names["figures"]["AP50"] > 0.1
    assert names["keep"].tolist() == [0, 2]
    # Decoding by hand finds the detector's car, within what another resize changes.
    car = result[result.labels.index("car")]
    by_hand = kept.boxes[0][kept.class_ids[0] == car.class_ids][0] / 320 * [768, 576, 768, 576]
    assert np.abs(by_hand - car.boxes).max() < 15


def test_the_tracking_page(samples):
    names = run_examples("tracking.md")
    assert names["result"].frame == 1 and names["result"].track_ids.any()
    assert len(names["ids"]) == 1


def test_the_migration_page(samples):
    assert {"dog", "car"} <= set(run_examples("migrating.md")["result"].labels)
