import pytest
from support.places import besra
from support.program import write_numbered


@pytest.fixture
def run(spotter, tmp_path):
    return lambda *words, **options: besra("detect", "-m", spotter, *words, cwd=tmp_path, **options)


@pytest.fixture
def folder(tmp_path):
    """Pictures of one name lie in many folders, and are also listed, so that their names clash."""
    paths = [write_numbered(tmp_path / f"in/{i:03}/7.png", i) for i in range(120)]
    (tmp_path / "list.txt").write_text("\n".join(map(str, paths)))
    return tmp_path / "in"
