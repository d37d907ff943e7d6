"""Model files as people really have them: untidy, damaged, or mismatched."""

import numpy as np
import pytest
from support import models
from support.engine import Engine, Model
from support.library import BesraError, call

PICTURE = models.spotted(64, 32, (2, 1, models.GREEN))
UNTIDY = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("=", "\t=\t").replace("\n", "\t\n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "no last newline": str.rstrip,
    "notes": lambda text: text.replace("filters=16", "filters=16 # note"),
}


def names_of(model):
    return [call("model_class_name", model.handle, i).decode() for i in range(3)]


@pytest.mark.parametrize("kind", UNTIDY)
def test_untidy_text_gives_the_same_result(spotter, kind):
    expected = Engine(Model(spotter)).detect(PICTURE)[0]
    spotter.write_bytes(UNTIDY[kind](spotter.read_text()).encode())
    spotter.with_suffix(".names").write_bytes(UNTIDY[kind]("red\ngrün leaf\n青\n").encode())
    model = Model(spotter)
    assert len(expected) == 1
    assert Engine(model).detect(PICTURE)[0] == expected
    assert names_of(model) == ["red", "grün leaf", "青"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes=3", "classes=19", r"model\.cfg.*line \d+.*\b48\b"),
        ("filters=16", "filters=4000000000", r"line 7.*expected.* \d{4,}"),
        ("activation=linear", "activation=sparkle", r"sparkle on line 10"),
        ("size=8", "size=eight", r"eight on line 8"),
        ("[yolo]", "[route]\nlayers=1\n[yolo]", r"line 13"),
        ("[yolo]", "[lstm]\n[yolo]", r"lstm. on line 12"),
        ("mask=0,1", "mask=0,7", r"line 12.*anchor 7"),
        ("width=64", "width=0", r"line 2"),
    ],
)
def test_a_wrong_cfg_is_refused_with_its_line(spotter, old, new, message):
    spotter.write_text(spotter.read_text().replace(old, new))
    with pytest.raises(BesraError, match=message):
        Model(spotter)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"<!DOCTYPE html><html>Not found</html>", "HTML.*needs 12372 bytes"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\n", "LFS.*needs 12372 bytes"),
        (lambda _: b"", "empty.*needs 12372 bytes"),
        (lambda whole: whole[:1000], "byte 1000, inside layer 0.*needs 12372 bytes"),
        (lambda whole: whole + bytes(8), "has 12380 bytes.*needs 12372 bytes"),
        (lambda whole: whole[:-4] + np.float32("nan").tobytes(), "(?=.*NaN).*layer 0"),
    ],
)
def test_wrong_weights_are_refused(spotter, damage, message):
    weights = spotter.with_suffix(".weights")
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(BesraError, match="MALFORMED: .*model.weights.*" + message):
        Model(spotter)


def test_missing_weights_are_named(spotter):
    spotter.with_suffix(".weights").unlink()
    with pytest.raises(BesraError, match="IO: .*model.weights"):
        Model(spotter)


def test_names_are_found_through_a_data_file(spotter, tmp_path):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/labels.txt").write_text("a\nb\nc\n")
    (tmp_path / "training.data").write_text("classes = 3\nnames = lists\\labels.txt\n")
    assert names_of(Model(spotter)) == ["a", "b", "c"]


def test_names_of_the_wrong_count_are_never_used(spotter, tmp_path):
    (tmp_path / "obj.names").write_text("a\nb\n")
    model = Model(spotter)
    assert model.info.names_source is None
    assert b"has 2 names; expected 3" in model.info.warnings
    with pytest.raises(BesraError, match="has 2 names; expected 3"):
        Model(spotter, names_path=tmp_path / "obj.names")


def test_a_key_in_capitals_is_named(spotter):
    spotter.write_text(spotter.read_text().replace("width", "Width"))
    with pytest.raises(BesraError, match="has `Width` on line .* lower case"):
        Model(spotter)
