"""Graphs of the model zoo with seeded weights, against TensorFlow running them whole."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.boxes import rows_of, unmatched
from support.engine import Model
from support.places import besra
from tensorflow_graphs import OUTPUTS, freeze

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

# In a process of its own, since its libraries clash with PyTorch's.
RUN = """
import pickle, sys
import tensorflow as tf
graph, names, pictures = pickle.load(sys.stdin.buffer)
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    tf.import_graph_def(tf.compat.v1.GraphDef.FromString(graph), name="")
    wanted = {name: name + ":0" for name in names}
    results = [session.run(wanted, {"image_tensor:0": x[None]}) for x in pictures]
pickle.dump(results, sys.stdout.buffer)
"""

ANCHORS = {"v1": "MultipleGridAnchorGenerator/Identity", "v2": "Concatenate/concat"}


@pytest.fixture(scope="module", params=ANCHORS)
def zoo(request, data, tmp_path_factory):
    """The frozen graph's path, and each picture with TensorFlow's tensors by name."""
    path = tmp_path_factory.mktemp("zoo") / "frozen_inference_graph.pb"
    path.write_bytes(freeze(next(data.glob(f"tensorflow/graphs/*_{request.param}_*.meta.xz"))))
    names = [*OUTPUTS, "Squeeze", "concat_1", ANCHORS[request.param]]
    pictures = [np.asarray(Image.open(one)) for one in sorted(data.glob("images/*.jpg"))]
    job = pickle.dumps((path.read_bytes(), names, pictures))
    results = subprocess.check_output([sys.executable, "-c", RUN], input=job)
    return path, list(zip(pictures, pickle.loads(results), strict=True))


def test_detections(zoo, target):
    path, cases = zoo
    engine = target.engine(Model(path))
    for picture, tensors in cases:
        boxes, scores, classes, count = (tensors[name][0] for name in OUTPUTS)
        corners = boxes[:, [1, 0, 3, 2]] * (picture.shape[1::-1] * 2)
        wanted = np.c_[classes - 1, scores, corners][: int(count)]
        found = rows_of(engine.detect(picture)[0])
        assert count > 3
        if target.precision == "fp32":
            assert len(found) == count and unmatched(wanted, found, 0, 1e-4, 0.999) == []
        else:  # Seeded scores lie close together, so rounding decides a few suppressions.
            assert len(unmatched(wanted, found, wanted[-1, 1] + 0.01)) <= count // 20


def test_tensors(zoo, device, tmp_path):
    path, [(picture, tensors), *_] = zoo
    np.save(tmp_path / "picture.npy", picture[None])
    chosen = [word for name in tensors for word in ("--output", name)]
    places = "-m", path, "--input", tmp_path / "picture.npy", "--output-dir", tmp_path
    besra("run", *places, "--device", device, "--precision", "fp32", *chosen)
    for i, wanted in enumerate(tensors.values()):
        found = np.load(tmp_path / f"output{i}.npy")
        assert found.shape == wanted.shape
        assert np.linalg.norm(found - wanted) <= 1e-4 * np.linalg.norm(wanted)
