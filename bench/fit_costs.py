"""Fits the constants of the GPU's cost models to the times that kernel_sweep measured.

    build/kernel_sweep yolov4.cfg 1 > one.csv
    build/kernel_sweep yolov4.cfg 32 > many.csv
    python3 bench/fit_costs.py one.csv many.csv

It prints new lines for src/cuda/ops/cost_models.c. That file is compiled and called, so the
formulas are written once. Keep the new lines if they lower the regret on networks that were not
in the fit (--check). The regret is how much slower the chosen kernels are than the fastest ones.
"""

import argparse
import csv
import ctypes
import re
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SOURCES = Path(__file__).resolve().parent.parent / "src"
MODELS = SOURCES / "cuda" / "ops" / "cost_models.c"
FAMILIES = ("wgmma", "mma", "simt")
ROUNDS = 50
# Holds a constant near its present value where the measurements say little about it.
PRIOR_WEIGHT = 0.03
DIFFERENCE = 1e-4

Vector = NDArray[np.float64]


@dataclass
class Trial:
    layer: tuple[Path, str]
    repeats: int
    measured_us: float
    work: "ctypes.Array[ctypes.c_double]"


def read_trials(paths: list[Path], family: str) -> list[Trial]:
    trials = []
    for path in paths:
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                if not row["kernel"].startswith(family):
                    continue
                columns = list(row)
                work = [float(row[name]) for name in columns[columns.index("measured_us") + 1 :]]
                trials.append(
                    Trial(
                        layer=(path, row["step"]),
                        repeats=int(row["layers"]),
                        measured_us=float(row["measured_us"]),
                        work=(ctypes.c_double * len(work))(*work),
                    )
                )
    return trials


class CostModel:
    """One family's function in the compiled file, and the constants that it reads."""

    def __init__(self, library: ctypes.CDLL, family: str) -> None:
        self.names = re.findall(rf"^FITTED double ({family.upper()}_\w+)", MODELS.read_text(), re.M)
        self.variables = [ctypes.c_double.in_dll(library, name) for name in self.names]
        self.present: Vector = np.array([variable.value for variable in self.variables])
        self.function = library[f"besra_{family}_time"]
        self.function.restype = ctypes.c_double

    def predict(self, constants: Vector, trials: list[Trial]) -> Vector:
        for variable, value in zip(self.variables, constants):
            variable.value = value
        return np.array([self.function(trial.work) for trial in trials])


def compile_models() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/cost_models.so"
        options = ["-O2", "-shared", "-fPIC", "-DFITTED=", f"-I{SOURCES}"]
        subprocess.run(["cc", *options, str(MODELS), "-lm", "-o", library], check=True)
        return ctypes.CDLL(library)


def fit(model: CostModel, trials: list[Trial]) -> Vector:
    """Levenberg-Marquardt on relative errors. It varies logarithms, which keeps the signs."""
    measured = np.array([trial.measured_us for trial in trials])

    def residuals(logarithms: Vector) -> Vector:
        predicted = model.predict(model.present * np.exp(logarithms), trials)
        return np.concatenate([predicted / measured - 1, PRIOR_WEIGHT * logarithms])

    identity = np.eye(len(model.names))
    logarithms = np.zeros(len(model.names))
    errors = residuals(logarithms)
    damping = 1.0
    for _ in range(ROUNDS):
        slopes = np.array([residuals(logarithms + DIFFERENCE * axis) - errors for axis in identity])
        slopes /= DIFFERENCE
        change = np.linalg.solve(slopes @ slopes.T + damping * identity, -slopes @ errors)
        new_errors = residuals(logarithms + change)
        if new_errors @ new_errors < errors @ errors:
            logarithms += change
            errors = new_errors
            damping /= 3
        else:
            damping *= 5
    fitted: Vector = model.present * np.exp(logarithms)
    return fitted


def describe(model: CostModel, constants: Vector, trials: list[Trial]) -> str:
    predicted = model.predict(constants, trials)
    measured = np.array([trial.measured_us for trial in trials])
    layers = defaultdict(list)
    for index, trial in enumerate(trials):
        layers[trial.layer].append(index)
    chosen_us = fastest_us = 0.0
    for choices in layers.values():
        repeats = trials[choices[0]].repeats
        chosen_us += repeats * measured[choices][predicted[choices].argmin()]
        fastest_us += repeats * measured[choices].min()
    error = np.sqrt(np.mean((predicted / measured - 1) ** 2))
    return f"error {error:.1%}, regret {chosen_us / fastest_us - 1:.1%}"


def parse_arguments(description: str, sweeper: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sweeps", nargs="+", type=Path, help=f"{sweeper}'s output, to fit")
    parser.add_argument("--check", nargs="+", type=Path, default=[], help="more, only to judge by")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments(__doc__, "kernel_sweep")
    library = compile_models()
    for family in FAMILIES:
        trials = read_trials(arguments.sweeps, family)
        if not trials:
            continue
        model = CostModel(library, family)
        fitted = fit(model, trials)
        for label, judged in ("fitted", trials), ("checked", read_trials(arguments.check, family)):
            if judged:
                before = describe(model, model.present, judged)
                after = describe(model, fitted, judged)
                print(f"/* {family}, {len(judged)} trials {label}: {before}; now {after}. */")
        for name, value in zip(model.names, fitted):
            print(f"FITTED double {name} = {value:.3g};")


if __name__ == "__main__":
    main()
