"""besra compare."""

import json

import numpy as np
import pytest
from support import models
from support.places import besra
from support.program import write_numbered


def write_chain(folder, name, gains):
    """The spotter, after three layers that each multiply the picture."""
    spotter = models.write_spotter(folder)
    layer = "[convolutional]\nfilters=3\nsize=1\nactivation=relu\n"
    cfg = spotter.read_text().replace("[convolutional]", layer * 3 + "[convolutional]")
    arrays = [array for gain in gains for array in (np.zeros(3), gain * np.eye(3))]
    rest = np.fromfile(spotter.with_suffix(".weights"), "f4", offset=len(models.HEADER))
    return models.write_model(folder, cfg, *arrays, rest, name=name)


def compare(tmp_path, *words, expect=0):
    pictures = [write_numbered(tmp_path / f"{number}.png", number) for number in range(3)]
    return json.loads(besra("compare", *pictures, "--json", *words, expect=expect).stdout)


def test_compare_finds_agreement(tmp_path, device):
    found = compare(tmp_path, "-m", write_chain(tmp_path, "a", [1, 1, 1]), "--device", device)
    assert (found["images"], found["paired"], found["only_tested"]) == (3, 3, 0)
    assert found["max_score_difference"] < 0.002
    assert (found["layers_compared"], found["first_diverging_layer"]) == (4, None)


@pytest.mark.parametrize(("gain", "paired"), [(0.9, 3), (0.5, 0)])
def test_compare_names_the_first_layer_that_diverges(tmp_path, gain, paired):
    sides = ["-m", write_chain(tmp_path, "a", [1, gain, 1]), "--device", "cpu"]
    sides += ["--reference-model", write_chain(tmp_path, "b", [1, 1, 1])]
    found = compare(tmp_path, *sides)
    assert (found["paired"], found["only_reference"]) == (paired, 3 - paired)
    score = [1 / (1 + np.exp(12 - 16 * g)) ** 2 for g in (1, gain)]
    assert found["max_score_difference"] == pytest.approx(
        score[0] - score[1] if paired else 0, 1e-3
    )
    layer = found["first_diverging_layer"]
    assert (layer["name"], layer["error"]) == ("layer1", pytest.approx(1 - gain))
    assert "first to diverge is layer1" in besra("compare", tmp_path / "0.png", *sides).stdout


def test_compare_finds_an_overflow(tmp_path, device):
    precision, gain = ("fp32", 1e20) if device == "cpu" else ("fp16", 1e3)
    sides = ["-m", write_chain(tmp_path, "a", [1, gain, gain]), "--precision", precision]
    sides += [
        "--device",
        device,
        "--reference-model",
        write_chain(tmp_path, "b", [1, gain, 1 / gain]),
    ]
    found = compare(tmp_path, *sides, expect=1)
    assert found["failed"] == 3
    assert found["first_diverging_layer"]["name"] == "layer2"
