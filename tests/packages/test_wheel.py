"""pip installs Besra into clean environments outside the checkout."""

import json
import os
import shutil
import sys
import zipfile

import pytest
from support.binding import as_float32
from support.places import ROOT, execute
from support.program import detect

CLEAN = {"PYTHONPATH": ""}
# A wheel in half a minute. The code is the same, and so are the results.
QUICK = {"CMAKE_ARGS": "-DBESRA_CUDA=OFF -DCMAKE_C_FLAGS_RELEASE=-O0"}
USE = """import besra, json, sys
assert besra.__file__.startswith(sys.prefix)
print(json.dumps(besra.Detector("model.cfg", device="cpu")("dog.jpg").to_dict()))"""


def install(folder, python, *arguments, env=CLEAN):
    if python == sys.executable:  # Lending it this pip saves some seconds.
        execute(python, "-m", "venv", "--without-pip", folder)
        pip = python, "-m", "pip", "--python", folder / "bin/python"
    else:
        execute(python, "-m", "venv", folder)
        pip = folder / "bin/python", "-m", "pip"
    execute(*pip, "install", "--no-compile", *arguments, env=env, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """From a repository with the working tree's files. pip keeps the wheel of a named commit."""
    folder = tmp_path_factory.mktemp("git")
    repository = folder / "besra"
    for name in execute("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        execute(*git, *command)
    address = f"git+{repository.as_uri()}@{execute(*git, 'rev-parse', 'HEAD').stdout.strip()}"
    env = CLEAN | ({} if os.environ.get("BESRA_FULL") else QUICK)
    return install(
        folder / "env", sys.executable, "--cache-dir", folder / "cache", address, env=env
    )


@pytest.fixture(scope="module")
def wheel(from_git):
    (path,) = from_git.parent.glob("cache/**/besra-*.whl")
    return path


def assert_works(environment):
    flags = "-m", "model.cfg", "dog.jpg", "--device", "cpu"
    (expected,) = detect(*flags)
    printed = execute(environment / "bin/besra", "detect", *flags, "--format", "jsonl").stdout
    assert json.loads(printed) == expected and expected["detections"]
    printed = execute(environment / "bin/python", "-c", USE, env=CLEAN).stdout
    assert json.loads(printed) == as_float32(expected)
    said = execute(environment / "bin/besra-ray", "photos", "-o", "out", expect=1, env=CLEAN).stderr
    assert "pip install 'ray[data]'" in said and "Traceback" not in said
    installed = {path.name.split("-")[0] for path in environment.rglob("*.dist-info")}
    assert installed - {"pip", "setuptools"} == {"besra", "numpy"}


def test_a_git_address(from_git, workplace):
    assert_works(from_git)


def test_the_wheel(wheel, workplace):
    assert "-cp39-abi3-linux_" in wheel.name
    wanted = {"besra/py.typed", "besra/_native.pyi", "besra/_native.abi3.so"}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())
    assert_works(install(workplace / "env", sys.executable, wheel))


@pytest.mark.skipif(
    "BESRA_PYTHONS" not in os.environ, reason="needs interpreters in $BESRA_PYTHONS"
)
def test_other_pythons(wheel, workplace):
    for number, python in enumerate(os.environ["BESRA_PYTHONS"].split()):
        environment = install(workplace / f"env{number}", python, wheel)
        assert_works(environment)
        install(environment, python, "pytest", "pillow", "cffi")
        run = "import besra, pytest, sys; sys.exit(pytest.main())"
        execute(environment / "bin/python", "-c", run, "tests/python", env=CLEAN, cwd=ROOT)
