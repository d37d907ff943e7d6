"""A Hugging Face hub on loopback, whose large files lie on a second server, as the real one's do."""

import hashlib
import json
import threading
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


class Hub:
    def __init__(self, files):
        self.files = files
        self.spoil = lambda body: body  # What becomes of a large file's bytes on the way.
        self.honours_ranges = True
        self.front, self.storage = Server(self.answer), Server(self.send_large)

    def answer(self, request):
        path = unquote(urlsplit(request.path).path)
        if path == "/api/models/owner/repo":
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

    def spoil_small(self, body):
        return body

    def send_large(self, request):
        body = self.files[request.path[1:]]
        if "Range" not in request.headers or not self.honours_ranges:
            return request.reply(200, self.spoil(body), len(body), ETag='"storage"')
        start = int(request.headers["Range"][6:-1])
        span = f"bytes {start}-{len(body) - 1}/{len(body)}"
        request.reply(206, self.spoil(body[start:]), len(body) - start, Content_Range=span)
