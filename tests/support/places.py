"""Where the build and the reference data are."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BESRA_BUILD", ROOT / "build")).resolve()
DATA = Path(os.environ.get("BESRA_SHARED", ROOT.parent / "shared")).resolve() / "data"
CORES = len(os.sched_getaffinity(0))
# The ASAN_OPTIONS of a process whose memory is measured.
FREES_AT_ONCE = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"


def execute(*command, expect=0, env=None, **options):
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        **options,
    )
    assert done.returncode == expect, (done.stdout + done.stderr)[-6000:]
    return done


def besra(*arguments, **options):
    return execute(BUILD / "besra", *arguments, **options)


def curl(*arguments):
    """Without a preloaded AddressSanitizer, under which it waits for ever for the locale's lock."""
    return execute("curl", "-sSf", "--noproxy", "*", *arguments, env={"LD_PRELOAD": ""}).stdout
