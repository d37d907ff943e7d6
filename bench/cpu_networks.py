"""Besra's whole frame beside the network alone in other engines, in FP32 on the CPU.

They take turns, so that a busy spell of the machine falls on all. The peers are listed in
cpu-requirements.txt.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from common import PROGRAM, ROOT, besra_json, print_table
from cpu_models import MODELS, Model, prepare_for_peers
from cpu_peer import PEERS, peak_mb

SETTLE_SECONDS = 0.05  # For the last engine's threads to stop spinning.


class Peer:
    def __init__(self, name: str, path: Path, model: Model, threads: int) -> None:
        arguments = [ROOT / "bench/cpu_peer.py", name, path, model.height, model.width, threads]
        self.name, self.megabytes = name, 0.0
        self.process: Any = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def time(self, runs: int) -> float:
        print(runs, file=self.process.stdin, flush=True)
        milliseconds, self.megabytes = map(float, self.process.stdout.readline().split())
        time.sleep(SETTLE_SECONDS)
        return milliseconds


def besra_peak_mb(flags: list[object]) -> float:
    job, peak = subprocess.Popen([PROGRAM, *map(str, flags)], stdout=subprocess.DEVNULL), 0.0
    while job.poll() is None:
        peak = max(peak, peak_mb(job.pid))
        time.sleep(0.005)
    return peak


def measure(model: Model, options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """The median over the rounds of each engine's milliseconds, and other facts."""
    path = prepare_for_peers(model, folder)
    started = [Peer(name, path, model, options.threads) for name in options.peers]
    versions = {peer.name: peer.process.stdout.readline().strip() for peer in started}
    peers = [peer for peer in started if versions[peer.name]]
    bench = ["bench", *model.besra_flags(folder), "--device", "cpu", "--json"]
    ours = [*bench, "--threads", options.threads]
    trial = besra_json(*ours, "--runs", 1, "--profile")
    runs = max(2, round(options.turn * 1000 / trial["median_ms"]))
    gflop = sum(layer["flops"] for layer in trial["layers"]) / 1e9

    def fma_peak(threads: int) -> float:
        return float(subprocess.check_output([folder / "fma_peak", str(threads)]))

    series = defaultdict(list)
    for _ in range(options.rounds):
        series["Besra"].append(besra_json(*ours, "--runs", runs)["median_ms"])
        series["peak"].append(fma_peak(options.threads))
        if options.scaling:
            series["alone"].append(besra_json(*bench, "--threads", 1, "--runs", runs)["median_ms"])
            series["peak alone"].append(fma_peak(1))
        for peer in peers:
            series[peer.name].append(peer.time(runs))
    for peer in started:
        peer.process.communicate()
    megabytes = {peer.name: peer.megabytes for peer in peers}
    megabytes["Besra"] = besra_peak_mb([*ours, "--runs", 2])
    found = {name: statistics.median(values) for name, values in series.items()}
    print(model.name, json.dumps(found), file=sys.stderr, flush=True)
    facts = {"gflop": gflop, "megabytes": megabytes, "versions": versions}
    return {**found, **facts, "name": model.name, "kernels": trial["kernels"]}


def report(rows: list[dict[str, Any]], options: argparse.Namespace) -> None:
    peers, first = options.peers, options.peers[0]
    versions = {name: text for row in rows for name, text in row["versions"].items() if text}
    print(f"{options.threads} threads, {rows[0]['kernels']} kernels, {versions}; milliseconds")
    ratios = [
        [time / row["Besra"] for time in (row[first], min(row[p] for p in peers if p in row))]
        for row in rows
    ]
    times = [
        [row["name"], row["Besra"], *(row.get(peer, "cannot load") for peer in peers), *pair]
        for row, pair in zip(rows, ratios)
    ]
    means = [statistics.geometric_mean(column) for column in zip(*ratios)]
    print_table(
        ["Model", "Besra", *peers, f"Ratio to {first}", "To the fastest"],
        [*times, ["Geometric mean", *[""] * (len(peers) + 1), *means]],
    )
    header = ["Model", "GFLOP", "FMA peak, GFLOP/s", "Share of it", "Peak MB", f"{first}'s"]
    table = []
    for row in rows:
        share = f"{row['gflop'] * 1000 / row['Besra'] / row['peak']:.0%}"
        memory = [row["megabytes"]["Besra"], row["megabytes"][first]]
        table.append([row["name"], row["gflop"], row["peak"], share, *memory])
        if options.scaling:
            table[-1] += [row["alone"] / row["Besra"], row["peak"] / row["peak alone"]]
    print()
    print_table(header + ["Gain over one thread", "The peak's gain"] * options.scaling, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="only these")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn", type=float, default=0.2, help="seconds that Besra is timed for")
    parser.add_argument("--scaling", action="store_true", help="time Besra on one thread too")
    parser.add_argument("--folder", type=Path, help="keeps the converted models")
    options = parser.parse_args()
    chosen = [model for model in MODELS if model.name in options.models or not options.models]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
        source = ROOT / "bench/fma_peak.c"
        subprocess.run(["cc", *flags, source, "-o", folder / "fma_peak"], check=True)
        report([measure(model, options, folder) for model in chosen], options)


if __name__ == "__main__":
    main()
