"""Besra's whole frame beside the network alone in other engines, on the CPU.

They take turns, so that a busy spell of the machine falls on all. In INT8 all of them read one QDQ
file. The peers are listed in cpu-requirements.txt.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common import PROGRAM, ROOT, besra_json, print_table
from cpu_models import Model, choose_models, prepare
from cpu_peer import LEAST_RUNS, PEERS, peak_mb

SETTLE_SECONDS = 0.05  # For the last engine's threads to stop spinning.
USUAL_PEERS = {
    "fp32": ["ONNX Runtime", "OpenVINO", "ncnn", "OpenCV"],
    "bf16": ["OpenVINO's default"],
    # With AMX, OpenVINO's default refuses ONNX Runtime's QDQ files.
    "int8": ["ONNX Runtime", "OpenVINO", "OpenVINO's default"],
}
IN_FP32 = "Besra in FP32"


class Peer:
    def __init__(self, name: str, path: Path, model: Model, threads: int) -> None:
        arguments = [ROOT / "bench/cpu_peer.py", name, path, model.height, model.width, threads]
        self.name, self.megabytes = name, math.nan
        self.process: Any = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def time(self, seconds: float) -> float:
        print(seconds, file=self.process.stdin, flush=True)
        milliseconds, self.megabytes = map(float, self.process.stdout.readline().split())
        time.sleep(SETTLE_SECONDS)
        return milliseconds


def besra_peak_mb(flags: list[object]) -> float:
    job, peak = subprocess.Popen([PROGRAM, *map(str, flags)], stdout=subprocess.DEVNULL), 0.0
    while job.poll() is None:
        peak = max(peak, peak_mb(job.pid))
        time.sleep(0.005)
    return peak


class Contest:
    """The engines of one model, which keep to the given cores."""

    def __init__(self, model: Model, options: argparse.Namespace, cores: list[int]) -> None:
        self.model, self.options, self.cores = model, options, cores
        self.runs: dict[tuple[str, int], int] = {}
        self.first_runs, self.kernels = LEAST_RUNS, ""
        os.sched_setaffinity(0, cores)  # Of this thread, and of the processes that it starts.
        path = (model.qdq_path if options.precision == "int8" else model.float_path)(options.folder)
        self.peers = [Peer(name, path, model, options.threads) for name in options.peers]
        self.versions = {peer.name: peer.process.stdout.readline().strip() for peer in self.peers}

    def bench_flags(self, precision: str, threads: int) -> list[object]:
        flags = self.model.besra_flags(self.options.folder, precision)
        return ["bench", *flags, "--device", "cpu", "--json", "--threads", threads]

    def time_besra(self, precision: str, threads: int) -> float:
        """The first turn is as long as the fastest peer's in runs, and later ones in seconds."""
        runs = self.runs.get((precision, threads), self.first_runs)
        timing = besra_json(*self.bench_flags(precision, threads), "--runs", runs)
        self.runs[precision, threads] = self.runs_in_turn(timing["median_ms"])
        if precision == self.options.precision:
            self.kernels = timing["kernels"]
        return float(timing["median_ms"])

    def runs_in_turn(self, milliseconds: float) -> int:
        return max(LEAST_RUNS, round(self.options.turn * 1000 / milliseconds))

    def fma_peak(self, threads: int) -> float:
        return float(subprocess.check_output([self.options.folder / "fma_peak", str(threads)]))

    def take_turns(self) -> dict[str, float]:
        options = self.options
        loaded = [peer for peer in self.peers if self.versions[peer.name]]
        if not loaded:
            sys.exit(f"no peer can load {self.model.name}")
        found = {peer.name: peer.time(options.turn) for peer in loaded}
        self.first_runs = self.runs_in_turn(min(found.values()))
        found["Besra"] = self.time_besra(options.precision, options.threads)
        if options.precision != "fp32":
            found[IN_FP32] = self.time_besra("fp32", options.threads)
        if options.scaling:
            found["alone"] = self.time_besra(options.precision, 1)
            found["peak"], found["peak alone"] = self.fma_peak(options.threads), self.fma_peak(1)
        return found

    def measure(self) -> dict[str, Any]:
        """The median over the rounds of each engine's milliseconds, and other facts."""
        os.sched_setaffinity(0, self.cores)
        series = defaultdict(list)
        for _ in range(self.options.rounds):
            for name, value in self.take_turns().items():
                series[name].append(value)
        for peer in self.peers:
            peer.process.stdin.close()
        row: dict[str, Any] = {name: statistics.median(values) for name, values in series.items()}
        print(self.model.name, json.dumps(row), file=sys.stderr, flush=True)
        if self.options.scaling:
            flags = [*self.bench_flags(self.options.precision, self.options.threads), "--runs", 2]
            layers = besra_json(*flags, "--profile")["layers"]
            row["gflop"] = sum(layer["flops"] for layer in layers) / 1e9
            row["megabytes"] = [besra_peak_mb(flags), self.peers[0].megabytes]
        return row | {"name": self.model.name, "kernels": self.kernels, "versions": self.versions}


def measure_together(models: list[Model], options: argparse.Namespace) -> list[dict[str, Any]]:
    """Their peers load at once. They are then timed in as many lanes as the cores allow."""
    cores = sorted(os.sched_getaffinity(0))
    lanes = max(min(len(cores) // options.threads, len(models)), 1)
    width = len(cores) // lanes
    shares = [cores[i % lanes * width :][:width] for i in range(len(models))]
    rows: list[dict[str, Any]] = []
    with ThreadPoolExecutor(len(models)) as pool:
        contests = list(pool.map(Contest, models, [options] * len(models), shares))
        for first in range(0, len(contests), lanes):
            rows += pool.map(Contest.measure, contests[first : first + lanes])
    for contest in contests:
        for peer in contest.peers:
            peer.process.wait()
    return rows


def report_times(rows: list[dict[str, Any]], options: argparse.Namespace) -> None:
    peers, first = options.peers, options.peers[0]
    versions = {name: text for row in rows for name, text in row["versions"].items() if text}
    print(
        f"{options.precision}, {options.threads} threads, {rows[0]['kernels']} kernels, {versions}"
    )
    own = [IN_FP32] if options.precision != "fp32" else []
    ratios = []
    for row in rows:
        fastest = min(row[peer] for peer in peers if peer in row)
        others = [row.get(first, math.nan), fastest, *(row[name] for name in own)]
        ratios.append([time / row["Besra"] for time in others])
    times = [
        [row["name"], *(row.get(name, "cannot load") for name in ["Besra", *peers, *own]), *figures]
        for row, figures in zip(rows, ratios)
    ]
    means = [statistics.geometric_mean(filter(math.isfinite, column)) for column in zip(*ratios)]
    print_table(
        ["Model", "Besra, ms", *peers, *own, f"Ratio to {first}", "To the fastest"]
        + ["To FP32"] * len(own),
        [*times, ["Geometric mean", *[""] * (1 + len(peers) + len(own)), *means]],
    )


def report_scaling(rows: list[dict[str, Any]], options: argparse.Namespace) -> None:
    header = ["Model", "GFLOP", "FMA peak, GFLOP/s", "Share of it", "Peak MB"]
    header += [f"{options.peers[0]}'s", "Gain over one thread", "The peak's gain"]
    table = []
    for row in rows:
        share = f"{row['gflop'] * 1000 / row['Besra'] / row['peak']:.0%}"
        gains = [row["alone"] / row["Besra"], row["peak"] / row["peak alone"]]
        table.append([row["name"], row["gflop"], row["peak"], share, *row["megabytes"], *gains])
    print()
    print_table(header, table)


def run(options: argparse.Namespace) -> None:
    models = choose_models(options.models)
    for model in models:
        prepare(model, options.folder, with_qdq=options.precision == "int8")
    if options.scaling:
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        source = ROOT / "bench/fma_peak.c"
        subprocess.run(["cc", *flags, source, "-o", options.folder / "fma_peak"], check=True)
    groups = [models] if options.together else [[model] for model in models]
    rows = [row for group in groups for row in measure_together(group, options)]
    report_times(rows, options)
    if options.scaling:
        report_scaling(rows, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="only these")
    parser.add_argument("--precision", choices=USUAL_PEERS, default="fp32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="the default suits the precision")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn", type=float, default=0.2, help="seconds for each engine's turn")
    parser.add_argument("--scaling", action="store_true", help="add one thread, peak and memory")
    parser.add_argument("--folder", type=Path, help="keeps the converted models")
    parser.add_argument(
        "--together",
        action="store_true",
        help="quicker: load all the models at once, and time them side by side on spare cores",
    )
    options = parser.parse_args()
    options.peers = options.peers or USUAL_PEERS[options.precision]
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = options.folder or Path(scratch)
        run(options)


if __name__ == "__main__":
    main()
