"""`besra serve` and the GStreamer element: a soak, and rates against `besra detect` and LitServe.

The job `peer` needs litserve, python-multipart, onnxruntime and opencv-python-headless.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from common import DATA, PROGRAM, ROOT, print_table
from jobs import make_folder, run

CONNECTIONS = 64
YOLOX = DATA / "onnx/yolox-nano.onnx"
Exchange = tuple[int, str, bytes]  # The status, a part of the reply, and the request.


def post(path: str, body: bytes, headers: dict[str, object] | None = None) -> bytes:
    fields = {"Host": "localhost", "Content-Length": len(body), **(headers or {})}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def post_form(path: str, field: str, picture: bytes) -> bytes:
    heading = f'--edge\r\nContent-Disposition: form-data; name="{field}"; filename="a"\r\n\r\n'
    body = heading.encode() + picture + b"\r\n--edge--\r\n"
    return post(path, body, {"Content-Type": "multipart/form-data; boundary=edge"})


def post_kserve(model: str, picture: bytes) -> bytes:
    data = struct.pack("<I", len(picture)) + picture
    image = {"name": "image", "datatype": "BYTES", "shape": [1]}
    inputs = [{**image, "parameters": {"binary_data_size": len(data)}}]
    header = json.dumps({"inputs": inputs}).encode()
    length: dict[str, object] = {"Inference-Header-Content-Length": len(header)}
    return post(f"/v2/models/{model}/infer", header + data, length)


class Load:
    def __init__(self, folder: Path, exchanges: list[Exchange]) -> None:
        self.program = folder / "http_load"
        source = ROOT / "bench/http_load.c"
        flags = ["-O2", "-D_GNU_SOURCE", "-pthread"]
        subprocess.run(["cc", *flags, str(source), "-o", str(self.program)], check=True)
        own = Path(tempfile.mkdtemp(dir=folder))
        self.files = [own / str(i) for i in range(len(exchanges))]
        for file, (status, expected, request) in zip(self.files, exchanges):
            file.write_bytes(f"{status}\n{expected}\n".encode() + request)

    def send(self, port: int, connections: int, count: int) -> Any:
        command = map(str, [self.program, port, connections, count, *self.files])
        outcome = json.loads(subprocess.run([*command], stdout=subprocess.PIPE, check=True).stdout)
        if outcome["wrong"]:
            sys.exit(f"{outcome['wrong']} replies were wrong")
        return outcome


@contextlib.contextmanager
def serving(*options: object) -> Iterator[tuple[int, int]]:
    """Gives the port and the process id."""
    command = [str(PROGRAM), "serve", "--port", "0", *map(str, options)]
    environment = os.environ | {"BESRA_API_KEY": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            ports = (re.search(r"serving at .*:(\d+)/", line) for line in server.stderr or [])
            yield int(next(filter(None, ports))[1]), server.pid
        finally:
            server.terminate()


def soak_exchanges(folder: Path, options: list[object]) -> list[Exchange]:
    """Each of 32 pictures has its object in another place. A fifth of the requests are bad."""
    program = import_module("support.program")
    exchanges: list[Exchange] = []
    for number in range(32):
        path = program.write_numbered(folder / f"{number}.png", number)
        picture, (line,) = path.read_bytes(), program.detect(*options, path)
        box = [round(value) for value in line["detections"][0]["box"]]
        corners = ",".join(map(str, box))
        whole = post("/detect", picture)
        bad = [
            (400, "PNG", post("/detect", picture[:60])),
            (400, "does not begin as", post_kserve("model", b"text")),
            (400, "no picture", post_form("/v1/vision/detection", "other", picture)),
            (400, "not JSON", post("/v2/models/model/infer", b"{")),
            (404, "no model", post("/detect?model=other", picture)),
            (403, "Host", post("/detect", picture, {"Host": "example"})),
            (413, "limit", post("/detect", b"", {"Content-Length": 10**9})),
            (0, "", whole if number % 16 < 8 else whole[:-20]),
        ]
        deepstack = f'"x_min":{box[0]},"y_min":{box[1]},'
        exchanges += [
            (200, f'"box":[{corners}]', whole),
            (200, deepstack, post_form("/v1/vision/detection", "image", picture)),
            (200, f'"data":[{corners}]', post_kserve("model", picture)),
            (200, '"detections":[]', post("/detect?conf=1", picture)),
            bad[number % len(bad)],
        ]
    return exchanges


def soak(folder: Path, arguments: argparse.Namespace) -> None:
    sys.path.append(str(ROOT / "tests"))
    model = import_module("support.models").write_spotter(folder)
    options = ["-m", model, "--device", arguments.device, "--threads", 1]
    load, rows = Load(folder, soak_exchanges(folder, options)), []
    count = (arguments.count or 1_000_000) // 10
    with serving(*options) as (port, process):
        for done in range(count, 11 * count, count):
            load.send(port, 16, count)
            status = Path(f"/proc/{process}/status").read_text()
            kilobytes = int(re.findall(r"VmRSS:\s*(\d+)", status)[0])
            rows.append([f"{done:,}", kilobytes / 1000, len(os.listdir(f"/proc/{process}/fd"))])
    print_table(["Requests, with every reply right", "Resident MB", "Open files"], rows)


def photos(folder: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted(folder.glob("*.jpg"))]


def library_milliseconds(folder: Path, arguments: argparse.Namespace) -> float:
    """The median time from a JPEG's bytes to its boxes, without a server."""
    sys.path.append(str(PROGRAM.parent / "python"))
    detector = import_module("besra").Detector(arguments.model, device=arguments.device)
    times = []
    for jpeg in photos(folder) * 8:
        start = time.perf_counter()
        detector(jpeg)
        times.append(time.perf_counter() - start)
    return 1e3 * sorted(times)[len(times) // 2]


def speed(folder: Path, arguments: argparse.Namespace) -> None:
    count = arguments.count or (500 if arguments.device == "cpu" else 100_000)
    options = ["-m", arguments.model, "--device", arguments.device]
    files = make_folder(folder, count)
    detect_rate = count / run("detect", *options, files, "-o", folder / "out.jsonl")[0]
    load = Load(folder, [(200, "detections", post("/detect", jpeg)) for jpeg in photos(folder)])
    with serving(*options) as (port, _):
        load.send(port, CONNECTIONS, count // 10)
        busy = load.send(port, CONNECTIONS, count)
        lone = load.send(port, 1, min(count, 2000))
    rates = [busy["rate"], detect_rate, busy["rate"] / detect_rate, busy["p99_ms"]]
    print_table([f"{CONNECTIONS} connections, a second", "`detect`", "Ratio", "p99, ms"], [rates])
    alone = library_milliseconds(folder, arguments)
    times = [lone["median_ms"], alone, lone["median_ms"] - alone]
    print_table(["A lone client, ms", "Decoding and detecting", "Added"], [times])


@contextlib.contextmanager
def litserve(workers: int, threads: int) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = [sys.executable, ROOT / "bench/serving_peer.py", YOLOX, port, workers, threads]
    command = [*map(str, script)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while server.poll() is None:
                with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield port
        finally:
            os.killpg(server.pid, signal.SIGKILL)  # Its workers would outlive it.


def peer(folder: Path, arguments: argparse.Namespace) -> None:
    """The peer runs as one worker with every core, and as one worker for each."""
    count, cores = arguments.count or 500, len(os.sched_getaffinity(0))
    make_folder(folder, 1)
    ours = [(200, "detections", post_form("/detect", "image", jpeg)) for jpeg in photos(folder)]
    theirs = [(200, "detections", post_form("/detect", "request", jpeg)) for jpeg in photos(folder)]

    def rate(exchanges: list[Exchange], port: int) -> float:
        load = Load(folder, exchanges)
        load.send(port, 16, count // 10)
        return float(load.send(port, 16, count)["rate"])

    with serving("-m", YOLOX, "--device", "cpu") as (port, _):
        own = rate(ours, port)
    rows = []
    for workers, threads in (1, cores), (cores, 1):
        with litserve(workers, threads) as port:
            other = rate(theirs, port)
        rows.append([f"{workers} x {threads}", other, own, own / other])
    print_table(["LitServe's workers x threads", "Requests a second", "Besra", "Ratio"], rows)


def gstreamer(folder: Path, arguments: argparse.Namespace) -> None:
    """Whole runs, over H.264. It needs gstreamer1.0-libav."""
    count, video = (
        arguments.count or (600 if arguments.device == "cpu" else 20_000),
        folder / "a.mp4",
    )
    source = ["-stream_loop", -1, "-i", DATA / "tracking/video/cars.mp4", "-frames", count]
    subprocess.run([*map(str, ["ffmpeg", "-v", "error", *source, "-c", "copy", video])], check=True)
    options = ["-m", arguments.model, "--device", arguments.device]
    element = f"besradetect model={arguments.model} device={arguments.device}"
    decoding = f"filesrc location={video} ! qtdemux ! avdec_h264 ! queue"
    environment = os.environ | {"GST_PLUGIN_PATH": str(PROGRAM.parent / "gstreamer")}

    def launch(pipeline: str) -> float:
        start = time.perf_counter()
        subprocess.run(["gst-launch-1.0", "-q", *pipeline.split()], check=True, env=environment)
        return time.perf_counter() - start

    rounds = [
        (
            launch(f"{decoding} ! {element} ! fakesink"),
            run("detect", *options, video, "--format", "jsonl", "--quiet")[0],
            launch(f"{decoding} ! fakesink"),
        )
        for _ in range(3)
    ]
    ours, program, alone = (count / min(seconds) for seconds in zip(*rounds))
    header = ["besradetect, frames/s", "`detect`", "Ratio", "The pipeline without the element"]
    print_table(header, [[ours, program, ours / program, alone]])


def main() -> None:
    jobs = {job.__name__: job for job in (soak, speed, peer, gstreamer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--model", default=YOLOX, help="For speed and gstreamer")
    parser.add_argument("--count", type=int, help="Of requests or frames")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs[arguments.job](Path(folder), arguments)


if __name__ == "__main__":
    main()
