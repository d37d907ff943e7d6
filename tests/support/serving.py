"""Runs `besra serve` on the loopback address, and calls it."""

import contextlib
import http.client
import io
import itertools
import json
import re
import socket
import struct
import subprocess
import time
from dataclasses import dataclass

import numpy as np
from PIL import Image

from support import servers
from support.program import start

KEY = "k3y-for-tests"
NO_KEY = {"BESRA_API_KEY": ""}
DATATYPES = {"FP32": "<f4", "FP16": "<f2", "INT32": "<i4", "INT64": "<i8", "UINT8": "u1"}


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def wait_until(function):
    """Gives its first value that is true."""
    deadline = time.monotonic() + 60
    while not (value := function()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def reply_from(source):
    """From an HTTPConnection, or from a socket on which a request was written by hand."""
    if isinstance(source, socket.socket):
        response = http.client.HTTPResponse(source)
        response.begin()
    else:
        response = source.getresponse()
    return Reply(response.status, response.headers, response.read())


def form(**fields):
    """The body and headers of a multipart form, with names unquoted as .NET writes them."""
    parts = [
        f"--edge\r\nContent-Disposition: form-data; name={name}\r\n\r\n".encode()
        + (value if isinstance(value, bytes) else value.encode())
        for name, value in fields.items()
    ]
    headers = {"Content-Type": 'multipart/form-data; boundary="edge"'}
    return b"\r\n".join([*parts, b"--edge--\r\n"]), headers


class Server:
    def __init__(self, process):
        self.process, self.log = process, ""
        while not (found := re.search(r" at (https?://\S+:(\d+))/$", self.log, re.M)):
            line = process.stderr.readline()
            assert line, self.log
            self.log += line
        self.url, self.port = found[1], int(found[2])

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def socket(self, text=b""):
        opened = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        opened.sendall(text)
        return opened

    def call(self, method, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request(method, path, body, headers or {})
            return reply_from(connection)

    def get(self, path, **headers):
        return self.call("GET", path, headers=headers)

    def post(self, path, body=b"", headers=None):
        return self.call("POST", path, body, headers)

    def infer(self, model, inputs, **request):
        """KServe with binary tensors. A list of files is BYTES. Gives the reply and its outputs."""
        described, binary = [], b""
        for name, value in inputs.items():
            if isinstance(value, list):
                data = b"".join(struct.pack("<I", len(file)) + file for file in value)
                datatype, shape = "BYTES", [len(value)]
            else:
                data, shape = value.tobytes(), value.shape
                (datatype,) = (key for key, dtype in DATATYPES.items() if value.dtype == dtype)
            size = {"binary_data_size": len(data)}
            described.append(dict(name=name, datatype=datatype, shape=shape, parameters=size))
            binary += data
        request["parameters"] = {"binary_data_output": True, **request.get("parameters", {})}
        header = json.dumps({"inputs": described, **request}).encode()
        length = {"Inference-Header-Content-Length": len(header)}
        reply = self.post(f"/v2/models/{model}/infer", header + binary, length)
        return reply, outputs_of(reply) if reply.status == 200 else None


def outputs_of(reply):
    rest = io.BytesIO(reply.body)
    header = rest.read(int(reply.headers.get("Inference-Header-Content-Length", len(reply.body))))
    outputs = {}
    for output in json.loads(header)["outputs"]:
        dtype = DATATYPES.get(output["datatype"], object)
        if "data" in output:
            values = np.array(output["data"], dtype)
        elif dtype is object:
            sizes = (struct.unpack("<I", rest.read(4))[0] for _ in range(output["shape"][0]))
            values = np.array([rest.read(size).decode() for size in sizes], object)
        else:
            values = np.frombuffer(rest.read(output["parameters"]["binary_data_size"]), dtype)
        outputs[output["name"]] = values.reshape(output["shape"])
    assert not rest.read()
    return outputs


@contextlib.contextmanager
def listening(*arguments, env=None):
    """Any command that prints an address. It gets SIGTERM at the end."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    process = start(*arguments, env={**NO_KEY, **(env or {})}, **streams)
    try:
        server = Server(process)
        yield server
    finally:
        process.terminate()
        _, rest = process.communicate(timeout=60)
    server.log += rest


@contextlib.contextmanager
def serving(*arguments, env=None):
    """It must exit with 0, which under sanitizers also means that nothing leaked."""
    with listening("serve", "--port", 0, *arguments, env=env) as server:
        yield server
    assert server.process.returncode == 0, server.log


@contextlib.contextmanager
def previewing(model, device, *cameras, options=(), env=None):
    """Each camera is the JPEGs that it repeats. Gives the preview, and the cameras' addresses."""

    def webcam(jpegs):
        return servers.Server(lambda request: servers.send_jpegs(request, itertools.cycle(jpegs)))

    with contextlib.ExitStack() as stack:
        urls = [stack.enter_context(webcam(jpegs)).url for jpegs in cameras]
        arguments = "-m", model, "--device", device, "--preview", 0, *urls, *options
        yield stack.enter_context(listening("detect", *arguments, env=env)), urls
