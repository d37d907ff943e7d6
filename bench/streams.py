"""A soak test: tracks many RTSP streams from MediaMTX on the loopback address, while three of them
stall, drop and change size. Prints each stream's figures, and the memory over time.

MediaMTX is on conda-forge.
"""

import argparse
import collections
import contextlib
import dataclasses
import json
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from common import DATA, PROGRAM, print_table

FAULTS = ["stalls", "drops", "changes size"]
FAULT_SECONDS = 15  # Longer than a source may be silent.
SETTLING_SECONDS = 5  # A new connection begins with what was read to recognise it.
SERVER = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
readTimeout: 60s
rtmp: no
hls: no
webrtc: no
srt: no
paths:
  all_others:
"""


@dataclasses.dataclass
class Figures:
    frames: int = 0
    dropped: int = 0
    longest_gap: float = 0
    last_received: float = 0
    sizes: set[str] = dataclasses.field(default_factory=set)
    lags: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)

    def add(self, line: dict[str, float]) -> None:
        if self.frames:
            self.longest_gap = max(self.longest_gap, line["received"] - self.last_received)
        self.frames += 1
        self.dropped, self.last_received = int(line["dropped"]), line["received"]
        self.sizes.add(f"{line['width']}x{line['height']}")
        self.lags[round(1000 * (time.time() - line["received"]))] += 1

    def row(self) -> list[object]:
        lags = sorted(self.lags.elements()) or [0]
        sizes = " ".join(sorted(self.sizes))
        return [self.frames, self.dropped, self.longest_gap, lags[len(lags) * 99 // 100], sizes]


class Processes(contextlib.ExitStack):
    def start(self, *command: object, stdout: int | None = None) -> subprocess.Popen[bytes]:
        words = [str(word) for word in command]
        process = self.enter_context(
            subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=stdout)
        )
        self.callback(process.kill)
        return process

    def publish(self, clip: Path, address: str) -> subprocess.Popen[bytes]:
        reading = "-v", "error", "-re", "-stream_loop", -1, "-i", clip
        return self.start(
            "ffmpeg", *reading, "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", address
        )


def make_clip(path: Path, height: int, rate: int) -> Path:
    source = ["-ss", "7", "-t", "10", "-i", str(DATA / "tracking/video/people.mp4")]
    coding = [
        "-vf",
        f"fps={rate},scale=-2:{height}",
        "-preset",
        "veryfast",
        "-bf",
        "0",
        "-g",
        str(rate),
    ]
    subprocess.run(["ffmpeg", "-v", "error", *source, *coding, path], check=True)
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def tally(lines: Iterable[bytes], figures: dict[str, Figures]) -> None:
    start = time.time()
    for line in map(json.loads, lines):
        if line.get("received", 0) > start + SETTLING_SECONDS:
            figures[line["source"]].add(line)


def megabytes(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1000


def soak(options: argparse.Namespace, more: list[str], folder: Path, processes: Processes) -> None:
    clips = [make_clip(folder / f"{n}.mp4", options.height // n, options.rate) for n in (1, 2)]
    port = free_port()
    (folder / "server.yml").write_text(SERVER.format(port=port))
    processes.start(options.server, folder / "server.yml")
    time.sleep(SETTLING_SECONDS)
    addresses = [f"rtsp://127.0.0.1:{port}/{n}" for n in range(options.streams)]
    cameras = [processes.publish(clips[0], address) for address in addresses]
    time.sleep(SETTLING_SECONDS)
    command = PROGRAM, "detect", "-m", options.model, "--track", "--format=jsonl", *more
    job = processes.start(*command, *addresses, stdout=subprocess.PIPE)
    figures = {address: Figures() for address in addresses}
    reader = threading.Thread(target=tally, args=(job.stdout, figures))
    reader.start()

    memory: list[list[object]] = []
    start = time.monotonic()
    time.sleep(FAULT_SECONDS)
    while time.monotonic() - start < 60 * options.minutes:
        cameras[0].send_signal(signal.SIGSTOP)
        for camera in cameras[1:3]:
            camera.kill()
        cameras[2] = processes.publish(clips[1 - len(memory) % 2], addresses[2])
        time.sleep(FAULT_SECONDS)
        cameras[0].kill()
        cameras[:2] = [processes.publish(clips[0], address) for address in addresses[:2]]
        time.sleep(FAULT_SECONDS)
        memory.append([round(time.monotonic() - start), megabytes(job)])
    job.send_signal(signal.SIGINT)
    reader.join()

    kinds = FAULTS + ["is steady"] * (options.streams - len(FAULTS))
    header = ["The stream", "Frames", "Dropped", "Longest gap, s", "Lag at 99%, ms", "Sizes"]
    print_table(header, [[kind, *one.row()] for kind, one in zip(kinds, figures.values())])
    print_table(["Seconds", "MB"], memory[:: max(len(memory) // 12, 1)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to besra detect."
    )
    parser.add_argument("--server", default="mediamtx")
    parser.add_argument("--model", default=DATA / "darknet/yolo-fastest-1.1.cfg")
    parser.add_argument("--streams", type=int, default=8, choices=range(4, 257), metavar="N")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--height", type=int, default=1080)
    parser.add_argument("--rate", type=int, default=30)
    known, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary, Processes() as started:
        soak(known, others, Path(temporary), started)
