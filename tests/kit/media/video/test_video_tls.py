"""Every protocol with TLS verifies its server before it sends anything."""

import contextlib
import socketserver
import ssl
import threading

import pytest
from support.places import besra, execute
from support.program import detect, lines_of, number_of
from support.servers import RtspCamera, Server, serve_folder
from support.videos import JPEGS, NUMBERS, ffmpeg

REFUSAL = "the server's certificate is not from a trusted authority"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, its certificates for this host and for another, and a camera's own."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        execute(*command.split(), "-subj", f"/CN={name}", *files, *options, cwd=folder)

    make("authority")
    make("camera")
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key", "-addext"]
    make("right", *signed, "subjectAltName=IP:127.0.0.1")
    make("misnamed", *signed, "subjectAltName=DNS:other.invalid")
    return folder


def tls_of(keys, name):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / f"{name}.pem", keys / f"{name}.key")
    return tls


class Listener(socketserver.ThreadingTCPServer):
    """Sends `content` through TLS; or without any, remembers the first bytes that it gets."""

    daemon_threads = True
    handle_error, __exit__ = Server.handle_error, Server.__exit__

    def __init__(self, tls, content=b""):
        super().__init__(("127.0.0.1", 0), None)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.place = f"127.0.0.1:{self.server_address[1]}"
        self.content = content
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, address):
        if self.content:
            request.sendall(self.content)
        elif received := request.recv(100):
            self.requests.append(received)


@contextlib.contextmanager
def serving(protocol, tls, trusted_tls, videos):
    """Gives an address, and the requests that reach the server with `tls`."""
    if protocol == "rtsps":
        with RtspCamera((videos / "a.h264").read_bytes(), "me:SECRET", tls) as camera:
            yield f"rtsps://me:SECRET@{camera.place}/live", camera.requests
    elif protocol in ("rtmps", "tls"):
        content = (videos / "a.ts").read_bytes() if protocol == "tls" else b""
        with Listener(tls, content) as listener:
            yield f"{protocol}://{listener.place}/live/a?key=SECRET", listener.requests
    else:
        with Server(lambda request: request.reply(200, content), tls) as server:
            content = (videos / "a.ts").read_bytes()
            address = server.url.replace("//", "//me:SECRET@") + "/a.ts?key=SECRET"
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{address}\n#EXT-X-ENDLIST\n"

            def lead_on(request):
                if protocol == "redirect":
                    return request.reply(302, Location=address)
                return request.reply(200, playlist.encode())

            with Server(lead_on, trusted_tls) as front:
                yield address if protocol == "https" else front.url + "/a.m3u8", server.requests


@pytest.mark.parametrize("protocol", ["https", "redirect", "segment", "rtsps", "rtmps", "tls"])
@pytest.mark.parametrize(
    ("shown", "trusted", "is_accepted"),
    [
        ("right", None, True),
        ("misnamed", None, False),
        ("camera", None, False),
        ("camera", "camera.pem", True),
        ("camera", "misnamed.pem", False),
        ("camera", "any", True),
    ],
)
def test_servers_are_verified(spotter, videos, keys, protocol, shown, trusted, is_accepted):
    has_frames = is_accepted and protocol != "rtmps"  # Its listener does not go on to speak RTMP.
    options = ["--format=jsonl", "--max-frames=1", *(["--tls-trust", trusted] if trusted else [])]
    authorities = {"CURL_CA_BUNDLE": str(keys / "authority.pem")}
    with serving(protocol, tls_of(keys, shown), tls_of(keys, "right"), videos) as (address, seen):
        command = ["detect", "-m", spotter, address, *options]
        done = besra(*command, env=authorities, cwd=keys, expect=int(not has_frames))
    (line,) = lines_of(done.stdout)
    assert bool(seen) == (is_accepted and protocol != "tls")  # There, the client sends nothing.
    assert (REFUSAL in line.get("error", "")) != is_accepted
    assert not has_frames or number_of(line) == NUMBERS[line["frame"] % len(NUMBERS)]
    assert "SECRET" not in done.stdout + done.stderr


def test_an_authority_can_be_trusted(spotter, keys):
    options = ["-m", spotter, "--tls-trust", keys / "authority.pem"]
    for shown, status in ("right", 0), ("misnamed", 1):
        with Server(lambda request: request.reply(200, JPEGS[1]), tls_of(keys, shown)) as server:
            detect(*options, server.url, expect=status)
        assert bool(server.requests) != status


def test_a_file_without_a_certificate_trusts_nobody(spotter, keys):
    with Server(lambda request: request.reply(200, JPEGS[1]), tls_of(keys, "camera")) as server:
        for name, cause in ("camera.key", "holds no certificate"), ("absent", "cannot be opened"):
            (line,) = detect("-m", spotter, server.url, "--tls-trust", keys / name, expect=1)
            assert cause in line["error"]
    assert not server.requests


def test_no_redirect_leaves_tls(spotter, videos, keys):
    tls = tls_of(keys, "camera")
    h264 = (videos / "a.h264").read_bytes()
    with (
        Server(lambda request: request.reply(200, JPEGS[1])) as plain_web,
        Server(lambda request: request.reply(302, Location=plain_web.url), tls) as web,
        RtspCamera(h264, "me:SECRET") as plain_camera,
        RtspCamera(h264, "me:SECRET", tls) as camera,
    ):
        camera.redirect = f"rtsp://{plain_camera.place}/live"
        addresses = [web.url, f"rtsps://me:SECRET@{camera.place}/live"]
        lines = detect("-m", spotter, *addresses, "--tls-trust", keys / "camera.pem", expect=1)
    assert ["redirects" in line["error"] for line in lines] == [True] * 2
    assert (plain_web.requests, plain_camera.requests) == ([], [])


def test_ffmpeg_never_makes_a_tls_connection_of_its_own(spotter, videos, keys):
    with Listener(tls_of(keys, "camera")) as listener, RtspCamera(b"", "") as camera:
        camera.redirect = f"rtsps://{listener.place}/live"
        schemes = ["rtmpts", "async:https", "cache:https", "hls+https", "crypto+https"]
        addresses = [f"{scheme}://{listener.place}/a/b.m3u8" for scheme in schemes]
        lines = detect("-m", spotter, *addresses, f"rtsp://{camera.place}/live", expect=1)
    assert ["error" in line for line in lines] == [True] * 6
    assert not listener.requests


def test_dash_over_https_needs_trust_in_any_server(spotter, videos, keys, tmp_path):
    ffmpeg("-i", videos / "a.mp4", "-c", "copy", "a.mpd", cwd=tmp_path)
    with Server(serve_folder(tmp_path), tls_of(keys, "camera")) as server:
        command = ["-m", spotter, server.url + "/a.mpd", "--tls-trust"]
        (line,) = detect(*command, keys / "camera.pem", expect=1)
        assert "is DASH over https" in line["error"]
        assert [path for _, path, _ in server.requests] == ["/a.mpd"]
        assert [number_of(line) for line in detect(*command, "any")] == NUMBERS
