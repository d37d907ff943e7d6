"""The files around a TensorFlow model: text graphs, label maps, and those that are no graph."""

import pytest
from support.engine import Engine, Model
from support.frozen_ssd import PICTURE, Ssd, assert_finds
from support.library import BesraError, call
from tensorflow_graphs import field

LABELS = """# The classes.
item {
  name: "/m/0bt9lr"
  id: 3
  display_name: "caf\\303\\251 \\"dog\\""
  keypoints { id: 9 label: "nose" }
}
item { id: 0, name: 'background' }
item < id: 1; name: 'kite' >
"""
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "pasted": lambda text: ("\n\n" + text.replace("  ", "\xa0\t").rstrip()).encode(),
}


@pytest.fixture(scope="module")
def ssd():
    ssd = Ssd()
    ssd.frozen()
    return ssd


def names_of(model):
    return [call("model_class_name", model.handle, i) for i in range(3)]


@pytest.mark.parametrize("saved", SAVED_AS)
def test_text_files_as_people_save_them(ssd, saved, tmp_path):
    (tmp_path / "ssd.pbtxt").write_bytes(SAVED_AS[saved](ssd.g.text()))
    (tmp_path / "label_map.pbtxt").write_bytes(SAVED_AS[saved](LABELS))
    model = Model(tmp_path / "ssd.pbtxt")
    assert names_of(model) == [b"kite", None, 'café "dog"'.encode()]
    assert_finds(Engine(model).detect(PICTURE)[0], ssd.expected())


@pytest.mark.parametrize(
    "text, message",
    [
        ("item { id: 4 name: 'a' }", "gives `a` the id 4; expected 1 to 3"),
        ("item { id: 0 name: 'a' }", "gives `a` the id 0, which is the background's"),
        ("item { id: 1 name: 'a' } item { Id: 2 name: 'b' }", "item 2 needs a name and one id"),
        ("item {\nid: 1\nname: ‘a’ }", "line 3 has `‘a’ }`; expected text in straight quotes"),
        ("item { id: 1.5 name: 'a' }", "line 1 has `1.5.*expected a whole number"),
        ("item { id: 1 name: 'a }\n", "expected a closing quote"),
        ("item { id: 1 name: 'a'\n", "ends in line 2; expected the name of a field, or }"),
        ("item {" + "a {" * 9999, "at most 64 levels"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_label_map(ssd, text, message, tmp_path):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    with pytest.raises(BesraError, match="MALFORMED: .*labels.txt: .*" + message):
        Model(ssd.g.save(tmp_path / "ssd.pb"), names_path=tmp_path / "labels.txt")


def test_label_maps_that_disagree_are_not_used(ssd, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}_label_map.pbtxt").write_text(f"item {{ id: 1 name: '{name}' }}")
    model = Model(ssd.g.save(tmp_path / "ssd.pb"))
    assert names_of(model) == [None] * 3 and b"choose with `names_path`" in model.info.warnings


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("float_val: 1.0", "float_val: 1,0", r"line \d+ has `0 .*a field that the format has"),
        ("float_val", "flaot_val", "has `flaot_val.*a field that the format has"),
        ("int_val: 0", "int_val: 0 int_val: 0", "more values than fit a constant"),
        ('name: "concat_1"', 'name: "concat"', "two nodes named `concat`"),
        (
            'input: "concat"',
            'input: "lost"',
            "needs `lost`.*name its frozen graph with `weights_path`",
        ),
    ],
)
def test_bad_text_graph(ssd, old, new, message, tmp_path):
    (tmp_path / "ssd.pbtxt").write_text(ssd.g.text().replace(old, new, 1))
    with pytest.raises(BesraError, match=message):
        Model(tmp_path / "ssd.pbtxt")


META_GRAPH = field(1, field(2, field(1, field(1, "Add")))) + field(2, b"")


@pytest.mark.parametrize(
    "content, message",
    [
        (field(1, 1) + field(2, META_GRAPH), "SavedModel.*frozen_inference_graph.pb.*tf2onnx"),
        (b"saved_model_schema_version: 1\n", "SavedModel"),
        (META_GRAPH, "graph of a TensorFlow checkpoint.*export_inference_graph.py"),
        (bytes(40) + bytes.fromhex("57fb808b247547db"), "checkpoint.*export_inference_graph.py"),
        (b'model_checkpoint_path: "model.ckpt"\n', "checkpoint.*export_inference_graph.py"),
        (b"# SSD\nmodel {\n  ssd {", "pipeline's configuration"),
        (LABELS.encode(), "a label map. Pass it with `names_path`"),
    ],
    ids=lambda given: given[:20] if isinstance(given, str) else "",
)
def test_other_files_are_explained(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(BesraError, match="UNSUPPORTED: .*file: is .*" + message):
        Model(tmp_path / "file")


def test_a_cut_download(ssd, tmp_path):
    (tmp_path / "ssd.pb").write_bytes(ssd.g.binary()[:-3])
    with pytest.raises(BesraError, match="ssd.pb: .*Is the download complete"):
        Model(tmp_path / "ssd.pb")
