"""Fits the constants of the chains' cost model to the times that chain_sweep measured.

    build/chain_sweep 2 yolov4.cfg 1 416 yolov4.cfg 32 416 yolo11n.onnx 32 640 > sweep.jsonl
    python3 bench/fit_chain_costs.py sweep.jsonl

It prints new lines for src/cuda/chains/cost_model.c, as fit_costs.py does for single layers.
"""

import ctypes
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from fit_costs import SOURCES, CostModel, Trial, describe, fit, parse_arguments

MODEL = SOURCES / "cuda" / "chains" / "cost_model.c"
# A trial's layers follow its work.
ONE_ARGUMENT = """#include "cuda/chains/cost_model.c"
double trial_time(const besra_chain_work *work) {
    return besra_chain_time(work, (const besra_chain_layer_work *)(work + 1));
}"""


class ChainModel(CostModel):
    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/cost_model.so"
            command = ["cc", "-O2", "-shared", "-fPIC", "-DFITTED=", f"-I{SOURCES}", "-xc", "-"]
            subprocess.run([*command, "-lm", "-o", path], input=ONE_ARGUMENT.encode(), check=True)
            library = ctypes.CDLL(path)
        self.names = re.findall(r"^FITTED double (\w+)", MODEL.read_text(), re.M)
        self.variables = [ctypes.c_double.in_dll(library, name) for name in self.names]
        self.present = np.array([variable.value for variable in self.variables])
        self.function = library.trial_time
        self.function.restype = ctypes.c_double


def read_trials(paths: list[Path]) -> list[Trial]:
    trials = []
    for path in paths:
        network: Any = None
        for row in map(json.loads, path.read_text().splitlines()):
            if "model" in row:
                network = row
            elif "work" in row and row["measured"] > 0:
                work = row["work"] + row["layers"]
                chain = f"{network} {row['first']} {row['nodes']}"
                numbers = (ctypes.c_double * len(work))(*work)
                trials.append(Trial((path, chain), 1, row["measured"], numbers))
    return trials


def main() -> None:
    arguments = parse_arguments(__doc__, "chain_sweep")
    model = ChainModel()
    fitted = fit(model, read_trials(arguments.sweeps))
    for label, paths in ("fitted", arguments.sweeps), ("checked", arguments.check):
        if judged := read_trials(paths):
            before, after = describe(model, model.present, judged), describe(model, fitted, judged)
            print(f"/* {len(judged)} trials {label}: {before}; now {after}. */")
    for name, value in zip(model.names, fitted):
        print(f"FITTED double {name} = {value:.3g};")


if __name__ == "__main__":
    main()
