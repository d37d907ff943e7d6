"""What the benchmarks share."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = Path(os.environ.get("BESRA_BUILD", ROOT / "build")) / "besra"
DATA = Path(os.environ.get("BESRA_SHARED", ROOT.parent / "shared")) / "data"

# The networks that the benchmarks share with the tests.
sys.path.append(str(ROOT / "tests/networks"))


def besra_json(*arguments: object, **variables: str) -> Any:
    command = [str(PROGRAM), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | variables)
    return json.loads(done.stdout)


def find_cfg(name: str) -> Path:
    return next((DATA / "darknet").rglob(f"{name}.cfg"))


def print_table(header: list[str], rows: list[list[object]]) -> None:
    """As Markdown, with three significant digits."""
    lines: list[list[object]] = [[*header], ["---"] * len(header), *rows]
    for row in lines:
        cells = [
            f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in row
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
