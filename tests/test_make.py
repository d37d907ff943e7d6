"""Which of make's targets install packages. Stand-ins take the place of the system's tools."""

import os

import pytest
from support.places import ROOT, execute

MISSING = "libyaml-dev"


@pytest.fixture
def make(tmp_path):
    """Gives make's messages, and the commands that it ran."""
    log = tmp_path / "log"
    record = f'echo "${{0##*/}} $*" >>{log}'
    scripts = dict.fromkeys(["apt-get", "cmake", "besra", "python"], record)
    scripts["dpkg-query"] = f'case "$*" in *{MISSING}) exit 1 ;; esac; echo install ok installed'
    scripts["sudo"] = 'exec "$@"'
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(*targets):
        path = f"PATH={tmp_path}:{os.environ['PATH']}"
        command = "env", "-i", path, "make", f"BUILD={tmp_path}", "PYTHON=python", *targets
        return execute(*command, cwd=ROOT).stderr, log.read_text().splitlines()

    return run


def test_plain_make_names_missing_packages_and_installs_nothing(make):
    messages, commands = make()
    assert f"missing: {MISSING}\n" in messages and "scripts/install-packages build" in messages
    assert [command.split()[0] for command in commands] == ["cmake", "cmake"]


@pytest.mark.parametrize("target, last", [("demo", "besra detect"), ("test", "python -m pytest")])
def test_demo_and_test_install_them_before_building(make, target, last):
    _, (update, install, configure, build, job) = make(target)
    assert update.startswith("apt-get update")
    assert install.startswith("apt-get install") and install.endswith(f" {MISSING}")
    assert configure.startswith("cmake -S") and build.startswith("cmake --build")
    assert job.startswith(last)
