"""A model's files as they are in the field: rewritten, beside strangers, or of another kind."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support.detr import write_detr
from support.engine import Engine, Model
from support.library import BesraError, call
from support.models import spotted, write_model
from support.onnx_detectors import with_nms, yolov8
from support.places import ROOT, besra

REWRITE = """
import pathlib, sys
import numpy as np
from support.engine import Engine, Model
picture = np.random.default_rng(0).integers(0, 256, (32, 64, 3), "u1")
model = Model(sys.argv[1])
before = Engine(model).set(score_threshold=0).detect(picture)[0]
for file in pathlib.Path(sys.argv[1]).parent.iterdir():
    file.write_bytes(b"")
after = Engine(model).set(score_threshold=0).detect(picture)[0]
assert len(before) and before.tobytes() == after.tobytes()
"""


def save(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("kind", ["darknet", "safetensors", "onnx"])
def test_a_loaded_model_outlives_its_files(kind, spotter, tmp_path):
    paths = {
        "darknet": spotter,
        "safetensors": write_detr(tmp_path) / "model.safetensors",
        "onnx": save(tmp_path / "m.onnx", yolov8()),
    }
    prelude = f"import sys; sys.path += [{str(ROOT / 'tests')!r}]"
    subprocess.run([sys.executable, "-c", prelude + REWRITE, paths[kind]], check=True)


def test_pytorch_yolov3s_header(spotter):
    picture = spotted(64, 32, (1, 1, (255, 0, 0)))
    wanted = Engine(Model(spotter)).detect(picture)[0]
    weights = spotter.with_suffix(".weights")
    weights.write_bytes(bytes(20) + weights.read_bytes()[20:])
    assert len(wanted) and Engine(Model(spotter)).detect(picture)[0].tobytes() == wanted.tobytes()


@pytest.mark.parametrize(
    "name, is_taken", [("m.names", True), ("obj.names", True), ("vehicles.names", False)]
)
def test_names_are_taken_only_on_evidence(name, is_taken, tmp_path):
    (tmp_path / name).write_text("bus\ncar\nvan\ntram\n")
    info = Model(save(tmp_path / "m.onnx", yolov8())).info
    assert info.names_source == (bytes(tmp_path / name) if is_taken else None)
    assert is_taken or b"nothing says that" in info.warnings


def with_classes(folder, count):
    head = f"[yolo]\nmask=0\nanchors=3,3\nnum=1\nclasses={count}\n"
    cfg = f"[net]\nwidth=8\nheight=8\nchannels=3\n[convolutional]\nfilters={5 + count}\nsize=1\n"
    return write_model(folder, cfg + head, np.zeros(4 * (5 + count)))


@pytest.mark.parametrize(
    "dataset, count, dog, last",
    [
        ("coco", 80, 16, b"toothbrush"),
        ("coco", 90, 17, b"toothbrush"),
        ("coco", 91, 18, b"toothbrush"),
        ("voc", 20, 11, b"tvmonitor"),
        ("voc", 21, 12, b"tvmonitor"),
    ],
)
def test_built_in_names(dataset, count, dog, last, tmp_path):
    cfg = with_classes(tmp_path, count)
    by_option = Model(cfg, names_path=dataset)
    cfg.with_suffix(".besra").write_text(f"version = 1\nnames = {dataset}")
    for model in by_option, Model(cfg):
        assert call("model_class_name", model.handle, dog) == b"dog"
        assert call("model_class_name", model.handle, count - 1) == last


def test_built_in_names_of_another_count_are_refused(spotter):
    with pytest.raises(BesraError, match="80, 90 or 91 classes, and the model has 3"):
        Model(spotter, names_path="coco")


def test_a_pytorch_checkpoint_gets_the_export_command(tmp_path):
    with zipfile.ZipFile(tmp_path / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", b"\x80\x02")
    with pytest.raises(BesraError, match="PyTorch checkpoint.*yolo export model=FILE format=onnx"):
        Model(tmp_path / "best.pt")


@pytest.mark.parametrize("name", ["yolov4.cfg", "yunet-s-dynamic.onnx"])
def test_a_size_that_does_not_fit_names_the_multiple(data, name):
    model = "inspect", "-m", next(data.rglob(name)), "--device", "cpu"
    model += ("--random-weights",) if name.endswith("cfg") else ()
    refusal = besra(*model, "--size", "100x52", expect=1).stderr
    assert "each side must be a multiple of 32, as in 96x64" in refusal
    besra(*model, "--size", "96x64")


def test_the_settings_that_the_release_stored(data):
    model = "-m", data / "onnx/yolox-nano.onnx", "--settings", data / "released/yolox-nano.besra"
    found = besra("detect", *model, data / "images/dog.jpg", "--device", "cpu", "--format", "jsonl")
    found = json.loads(found.stdout)["detections"]
    wanted = json.loads((data / "released/yolox-nano.besra.jsonl").read_text())["detections"]
    assert [one["label"] for one in found] == [one["label"] for one in wanted] != []
    for key, tolerance in ("box", 0.1), ("score", 1e-3):
        np.testing.assert_allclose([d[key] for d in found], [d[key] for d in wanted], 0, tolerance)


def test_an_exported_nms_keeps_its_limit_for_each_class(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), "u1")
    given = {"resize": "RESIZE_STRETCH", "channel_order": "CHANNELS_RGB"}
    given |= {"mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}
    engine = Engine(Model(save(tmp_path / "m.onnx", with_nms(0.3, 0.9, most=2)), **given))

    def most_of_a_class():
        return np.bincount([one["class_id"] for one in engine.detect(picture)[0]]).max()

    assert most_of_a_class() == 2
    for limit in 300, 0:
        engine.set(max_detections=limit)
        assert most_of_a_class() > 2


def test_thresholds_replace_those_of_an_exported_nms(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), "u1")
    given = {"resize": "RESIZE_STRETCH", "channel_order": "CHANNELS_RGB"}
    given |= {"mean": np.zeros(3, "f4"), "std": np.full(3, 255, "f4")}
    strict, lenient = (
        Engine(Model(save(tmp_path / "m.onnx", with_nms(*thresholds)), **given))
        for thresholds in [(0.6, 0.2), (0.3, 0.7)]
    )
    assert strict.model.info.iou_threshold == pytest.approx(0.2)
    few, wanted = strict.detect(picture)[0], lenient.set(score_threshold=0.3).detect(picture)[0]
    found = strict.set(score_threshold=0.3, iou_threshold=0.7).detect(picture)[0]
    assert len(few) < len(wanted) and found.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("cause", ["are corners", "not pixels"])
def test_priors_in_another_form_are_refused(data, tmp_path, cause):
    centres = (np.indices([8, 8]).reshape(2, -1).T + 0.5) / 8
    corners = np.ascontiguousarray(np.hstack([centres - 0.1, centres + 0.1]), "f4")
    priors = corners if cause == "are corners" else 300 * corners
    np.save(tmp_path / "priors.npy", priors)
    for given in {"priors_path": tmp_path / "priors.npy"}, {"priors": priors, "prior_count": 64}:
        with pytest.raises(BesraError, match=cause):
            Model(data / "onnx/ultraface-rfb-320-raw.onnx", **given)
