"""Many 1080p videos on a GPU, with tracking and on a few host cores: files, beside the rate of the
decoders alone, and live RTSP streams on the loopback address.

The clip is raw H.264 without B-frames. If it is not there it is made, which needs ffmpeg.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import resource
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from common import PROGRAM, print_table
from streams import make_clip

RATE, RTP_CLOCK, RTP_PAYLOAD = 30, 90000, 1400
SLICE_TYPES, FRAGMENT_TYPE = (1, 5), 28
SESSION = b"v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"


def frames_of(clip: bytes) -> list[list[bytes]]:
    """The units of each frame, which has one slice."""
    frames: list[list[bytes]] = [[]]
    for unit in clip.split(b"\0\0\1")[1:]:
        frames[-1].append(unit.rstrip(b"\0"))
        if unit[0] & 31 in SLICE_TYPES:
            frames.append([])
    return frames[:-1]


def payloads_of(unit: bytes) -> Iterator[bytes]:
    """As in RFC 6184."""
    if len(unit) <= RTP_PAYLOAD:
        yield unit
        return
    for at in range(1, len(unit), RTP_PAYLOAD):
        flags = 128 * (at == 1) + 64 * (at + RTP_PAYLOAD >= len(unit))
        header = bytes([unit[0] & 224 | FRAGMENT_TYPE, flags | unit[0] & 31])
        yield header + unit[at : at + RTP_PAYLOAD]


def packed(frames: list[list[bytes]], count: int) -> list[bytes]:
    """So many frames, each as the bytes that RTSP interleaves."""
    numbers, result = itertools.count(), []
    for index, units in zip(range(count), itertools.cycle(frames)):
        payloads = [payload for unit in units for payload in payloads_of(unit)]
        result.append(b"")
        for left, payload in zip(range(len(payloads), 0, -1), payloads):
            kind, stamp = 96 + 128 * (left == 1), index * RTP_CLOCK // RATE
            header = struct.pack(">BBHII", 128, kind, next(numbers) % 65536, stamp, 1)
            result[-1] += struct.pack(">cBH", b"$", 0, len(header + payload)) + header + payload
    return result


class Cameras:
    """Each connection gets the same frames, at their own pace from the moment that it plays."""

    def __init__(self, frames: list[bytes]) -> None:
        self.frames = frames
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.address = f"rtsp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.started: dict[str, float] = {}
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            client, _ = self.listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.serve, args=(client,), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as lines, contextlib.suppress(OSError):
            while request := b"".join(iter(lambda: lines.readline().lstrip(), b"")):
                method, address = request.split()[:2]
                body = SESSION if method == b"DESCRIBE" else b""
                reply = [
                    b"RTSP/1.0 200 OK",
                    *re.findall(rb"CSeq: \d+", request),
                    b"Session: 1",
                    b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
                    b"Content-Length: %d" % len(body),
                ]
                client.sendall(b"\r\n".join(reply) + b"\r\n\r\n" + body)
                if method == b"PLAY":
                    return self.play(client, address.decode())

    def play(self, client: socket.socket, address: str) -> None:
        start = self.started[address] = time.time()
        for index, frame in enumerate(self.frames):
            time.sleep(max(start + index / RATE - time.time(), 0))
            client.sendall(frame)


def start(options: argparse.Namespace, *arguments: object, stdout: int) -> subprocess.Popen[bytes]:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: options.cores]))
    command = ["taskset", "-c", cores, PROGRAM, "detect", "-m", options.model, "--track"]
    words = [*command, "--format=jsonl", *options.more, *arguments]
    return subprocess.Popen(list(map(str, words)), stdout=stdout, stderr=subprocess.PIPE)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_files(options: argparse.Namespace) -> None:
    clip = options.clip.read_bytes()
    repeats = options.frames // len(frames_of(clip))
    total = options.files * repeats * len(frames_of(clip))
    runs = {
        "alone": ["--video-decoder=nvdec", f"--every={total}"],
        "nvdec": ["--video-decoder=nvdec"],
        "cpu": ["--video-decoder=cpu"],
    }
    rows: list[list[object]] = []
    with tempfile.NamedTemporaryFile(suffix=".h264") as video:
        video.write(clip * repeats)
        video.flush()
        for name in options.runs:
            before = cpu_seconds()
            files = [video.name] * options.files
            job = start(options, *runs[name], *files, stdout=subprocess.DEVNULL)
            said = job.communicate()[1].decode()
            if job.returncode or (name != "cpu" and "on the CPU" in said):
                raise SystemExit(said)
            seconds = float(re.findall(r"frames? in ([\d.]+) s", said)[0])
            rows.append([name, total / seconds, seconds, cpu_seconds() - before])
    print_table(["Decoder", "Frames a second", "Seconds", "CPU seconds, with start-up"], rows)


def percentile(values: list[float], share: float) -> float:
    return 1000 * sorted(values)[int(share * (len(values) - 1))]


def cpu_seconds_of(job: subprocess.Popen[bytes]) -> float:
    fields = Path(f"/proc/{job.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def time_streams(options: argparse.Namespace) -> None:
    """A frame's lag is from the moment that the camera should send it, until its line is read."""
    count = (options.seconds + 1) * RATE
    cameras = Cameras(packed(frames_of(options.clip.read_bytes()), count))
    addresses = [f"{cameras.address}/{number}" for number in range(options.streams)]
    job = start(options, "--reconnect=0", *addresses, stdout=subprocess.PIPE)
    assert job.stdout
    seconds: dict[int, list[tuple[float, bytes]]] = {}
    used: list[float] = []
    for text in job.stdout:
        now = time.time()
        second = int(now - min(cameras.started.values()))
        if second not in seconds:
            used.append(cpu_seconds_of(job))
        if second >= options.seconds:
            break
        seconds.setdefault(second, []).append((now, text))
    job.kill()
    rows: list[list[object]] = []
    dropped: dict[str, int] = {}
    for (second, arrivals), before, after in zip(seconds.items(), used, used[1:]):
        earlier_drops, lags = sum(dropped.values()), []
        for arrived, line in ((arrived, json.loads(text)) for arrived, text in arrivals):
            dropped[line["source"]] = line["dropped"]
            lags.append(arrived - cameras.started[line["source"]] - line["frame"] / RATE)
        counts = [second, len(dropped), len(lags), sum(dropped.values()) - earlier_drops]
        rows.append([*counts, percentile(lags, 0.5), percentile(lags, 0.99), after - before])
    header = ["Second", "Streams", "Frames", "Dropped", "Median lag, ms", "At 99%", "Cores"]
    print_table(header, rows)
    print(job.communicate()[1].decode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to besra detect."
    )
    parser.add_argument("what", choices=["files", "streams"])
    parser.add_argument("--model", default="yolo11s.onnx")
    parser.add_argument("--clip", type=Path, default="clip.h264")
    parser.add_argument("--cores", type=int, default=4)
    parser.add_argument("--files", type=int, default=14)
    parser.add_argument("--frames", type=int, default=900, help="of each file")
    runs = ["alone", "nvdec", "cpu"]
    parser.add_argument("--runs", nargs="+", choices=runs, default=runs[:2])
    parser.add_argument("--streams", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=20)
    known, others = parser.parse_known_args()
    known.more = others
    if not known.clip.exists():
        make_clip(known.clip, 1080, RATE)
    (time_files if known.what == "files" else time_streams)(known)
