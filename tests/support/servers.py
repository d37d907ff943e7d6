"""Servers on loopback: a model hub, and cameras."""

import base64
import hashlib
import itertools
import json
import re
import socketserver
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0" * 20


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        self.send_header("Content-Length", len(body) if length is None else length)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    """Calls answer(handler) for each request, and remembers them."""

    def __init__(self, answer, tls=None):
        self.requests = requests = []

        def respond(handler):
            requests.append((handler.command, handler.path, dict(handler.headers)))
            answer(handler)

        handler = type("Handler", (QuietHandler,), {"do_GET": respond, "do_HEAD": respond})
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """A client that hangs up is part of the tests."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def serve_folder(folder):
    """An answer for a Server, with ranges."""

    def answer(request):
        path = folder / urlsplit(request.path).path[1:]
        if not path.is_file():
            return request.reply(404)
        body = path.read_bytes()
        if "Range" not in request.headers:
            return request.reply(200, body, Accept_Ranges="bytes")
        first, _, last = request.headers["Range"].removeprefix("bytes=").partition("-")
        first, last = int(first), int(last or len(body) - 1)
        span = f"bytes {first}-{last}/{len(body)}"
        return request.reply(206, body[first : last + 1], Content_Range=span)

    return answer


class Hub:
    """Its large files lie on a second server, as Hugging Face's do."""

    def __init__(self, files):
        self.files = files
        self.spoil = lambda body: body  # What becomes of a large file's bytes on the way.
        self.spoil_small = lambda body: body
        self.honours_ranges = True
        self.front, self.storage = Server(self.answer), Server(self.send_large)

    def answer(self, request):
        path = unquote(urlsplit(request.path).path)
        if path == "/api/models/owner/repo" or path.startswith("/api/models/owner/repo/revision/"):
            listing = {"sha": COMMIT, "siblings": [{"rfilename": name} for name in self.files]}
            return request.reply(200, json.dumps(listing).encode())
        name = path.removeprefix(f"/owner/repo/resolve/{COMMIT}/")
        if name not in self.files:
            return request.reply(404)
        body = self.files[name]
        if name.endswith(".weights"):
            return request.reply(
                302,
                Location=f"{self.storage.url}/{name}",
                X_Repo_Commit=COMMIT,
                X_Linked_Etag=f'"{hashlib.sha256(body).hexdigest()}"',
                X_Linked_Size=len(body),
            )
        blob = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        request.reply(200, self.spoil_small(body), ETag=f'"{blob}"', X_Repo_Commit=COMMIT)

    def send_large(self, request):
        body = self.files[request.path[1:]]
        if "Range" not in request.headers or not self.honours_ranges:
            return request.reply(200, self.spoil(body), len(body), ETag='"storage"')
        start = int(request.headers["Range"][6:-1])
        span = f"bytes {start}-{len(body) - 1}/{len(body)}"
        request.reply(206, self.spoil(body[start:]), len(body) - start, Content_Range=span)


def send_jpegs(request, jpegs, pause=0.01):
    """As a webcam does."""
    request.send_response(200)
    request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    request.end_headers()
    for jpeg in jpegs:
        heading = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
        request.wfile.write(heading + jpeg + b"\r\n")
        time.sleep(pause)


class RtspHandler(socketserver.StreamRequestHandler):
    SESSION = b"v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"

    def handle(self):
        while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)):
            self.server.requests.append(request)
            if self.server.redirect and request.startswith(b"DESCRIBE"):
                sequence = re.search(rb"CSeq: \d+", request)[0]
                moved = b"RTSP/1.0 302 Moved\r\n%s\r\nLocation: %s\r\n\r\n"
                return self.wfile.write(moved % (sequence, self.server.redirect.encode()))
            is_known = self.server.credentials in request
            body = self.SESSION if is_known and request.startswith(b"DESCRIBE") else b""
            reply = [
                b"RTSP/1.0 200 OK" if is_known else b"RTSP/1.0 401 Unauthorized",
                re.search(rb"CSeq: \d+", request)[0],
                b'WWW-Authenticate: Basic realm="camera"',
                b"Session: 1",
                b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1",
                b"Content-Length: %d" % len(body),
            ]
            self.wfile.write(b"\r\n".join(reply) + b"\r\n\r\n" + body)
            if is_known and request.startswith(b"PLAY"):
                return self.play()

    def play(self):
        frame = 0
        for number, unit in enumerate(itertools.cycle(self.server.units)):
            ends_frame = unit[0] & 31 in (1, 5)
            packet = struct.pack(">BBHII", 128, 96 + 128 * ends_frame, number, frame * 3600, 1)
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet + unit)) + packet + unit)
            frame += ends_frame
            time.sleep(0.005 * ends_frame)


class RtspCamera(socketserver.ThreadingTCPServer):
    """Plays raw H.264 over and over, stamped at 25 frames a second, to whoever has the password."""

    daemon_threads = True
    handle_error, __exit__ = Server.handle_error, Server.__exit__

    def __init__(self, h264, credentials, tls=None):
        super().__init__(("127.0.0.1", 0), RtspHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.redirect = None
        self.units = [unit.rstrip(b"\0") for unit in h264.split(b"\0\0\1")[1:]]
        self.credentials = base64.b64encode(credentials.encode())
        self.place = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
