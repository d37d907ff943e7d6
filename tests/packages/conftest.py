import os
import shutil
import sys

import pytest
from PIL import Image
from support import models
from support.places import BUILD, execute
from support.program import PICTURE, write_numbered

# Before Ray or PyArrow is imported: nothing may listen beyond loopback, or call out.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="nowhere",
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=os.urandom(16).hex(),
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installed copy, moved after it was installed."""
    folder = tmp_path_factory.mktemp("install")
    execute("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def launcher(tmp_path_factory):
    """besra-ray, as pip writes it."""
    path = tmp_path_factory.mktemp("bin") / "besra-ray"
    lines = "import sys", "from besra._ray_command import main", "sys.exit(main())"
    path.write_text("\n".join([f"#!{sys.executable}", *lines]))
    path.chmod(0o755)
    return path


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """The working folder, with the files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    models.write_spotter(tmp_path)
    (tmp_path / "model.names").write_text("dog\nperson\ncar\n")
    Image.fromarray(PICTURE).save("dog.jpg")
    for number in range(3):
        write_numbered(tmp_path / f"photos/{number}.png", number)
    shutil.copy("dog.jpg", "photos")
    return tmp_path
