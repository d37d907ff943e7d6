"""The examples of docs/python.md, one after another."""

import besra
import pytest
from support.manual import examples


@pytest.mark.filterwarnings("ignore:using the CPU")
def test_examples(workplace):
    names, has_gpu = {}, len(besra.devices()) > 1
    for example in examples("python.md", "python") + examples("migrating.md", "python"):
        exec(example if has_gpu else example.replace('"cuda"', '"cpu"'), names)
    assert sorted(names["result"].labels) == ["car", "dog"]
    assert names["keep"].tolist() == [0, 2]
    assert set(names["kept"].class_ids[0, : names["kept"].counts[0]]) == {0, 2}
    assert (workplace / "drawn.jpg").exists()
