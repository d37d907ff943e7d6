"""Who is let in. The server and the preview have one rule, so most tests run on both."""

import base64
import shutil
import subprocess
import sys

import pytest
from support.places import ROOT, besra, curl, execute
from support.program import PICTURE
from support.serving import KEY, NO_KEY, encoded, form, listening, serving

PNG = encoded(PICTURE)
FRONTS = ["serve", "preview"]


def command(front, model, device, host="127.0.0.1"):
    """The preview's job waits for paths on its standard input."""
    if front == "serve":
        return "serve", "-m", model, "--device", device, "--host", host, "--port", 0
    return "detect", "-m", model, "--device", device, "-", "--preview", f"{host}:0"


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


@pytest.mark.parametrize("front", FRONTS)
def test_hosts_and_origins(front, spotter, device):
    with listening(*command(front, spotter, device), "--allow-host", "a.example, B") as server:
        for host in "localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:80", "a.example:443", "b":
            assert server.get("/", Host=host).status == 200, host
        for host in (
            "example",
            "localhost.example",
            "127.0.0.1.example",
            "10.0.0.1",
            "[::2]",
            "[",
            "",
        ):
            assert server.get("/", Host=host).status == 403, host
        for origin in server.url, "https://a.example":
            assert server.get("/", Origin=origin).status == 200, origin
        for origin in "https://other.example", "null", "http://127.0.0.1:1":
            assert server.get("/", Origin=origin).status == 403, origin


@pytest.mark.parametrize("front", FRONTS)
def test_keys(front, spotter, device, tmp_path):
    (tmp_path / "key").write_text(f"\ufeff{KEY}\r\n", "utf-8")
    arguments = *command(front, spotter, device), "--api-key-file", tmp_path / "key"
    with listening(*arguments, env={"BESRA_API_KEY": "other"}) as server:
        for right in f"Bearer {KEY}", f"bearer {KEY}", basic(f"anyone:{KEY}"), basic(f":{KEY}"):
            assert server.get("/", Authorization=right).status == 200
        assert server.get("/", **{"X-API-Key": KEY}).status == 200
        wrongs = KEY, "Bearer ", f"Bearer {KEY[:-1]}", f"Bearer {KEY}x", "Bearer other"
        for wrong in *wrongs, basic(KEY), basic(f"{KEY}:"), "Basic " + "A" * 5000:
            reply = server.get("/", Authorization=wrong)
            assert reply.status == 401 and KEY.encode() not in reply.body
        assert server.get(f"/?api_key={KEY}").headers["WWW-Authenticate"].startswith("Basic")
        for path in "/metrics", "/models", "/v2", "/sources", "/frame/0", "/stream/0":
            assert server.get(path).status == 401
    assert KEY not in server.log


def test_probes_need_no_key_and_forms_may_hold_it(spotter, device):
    with serving("-m", spotter, "--device", device, env={"BESRA_API_KEY": KEY}) as server:
        for path in "/health", "/ready", "/v2/health/live", "/v2/health/ready":
            assert server.get(path).status == 200
        path = "/v1/vision/detection"
        assert server.post(path, *form(image=PNG, api_key=KEY)).json["count"] == 2
        for fields in {}, {"api_key": ""}, {"api_key": "wrong"}:
            reply = server.post(path, *form(image=PNG, **fields))
            assert (reply.status, reply.json["success"]) == (401, False)
        assert server.post("/detect", bytes(8_000_000)).status == 401


@pytest.mark.parametrize("front", FRONTS)
def test_refusals_at_the_start(front, spotter, device, tmp_path):
    def refusal(*options, host="127.0.0.1", status=2):
        arguments = *command(front, spotter, device, host), *options
        return besra(*arguments, expect=status, env=NO_KEY, input="", timeout=60).stderr

    for host in "0.0.0.0", "[::]":
        message = refusal(host=host)
        assert "BESRA_API_KEY, give --api-key-file, or let anyone in with --no-api-key" in message
    assert KEY not in refusal("--api-key-file", KEY, status=1)
    assert KEY not in refusal(f"--api-key={KEY}")
    file = tmp_path / "file"
    for text in "\n", f"{KEY} {KEY}":
        file.write_text(text)
        message = refusal("--api-key-file", file, status=1)
        assert "not one word" in message and KEY not in message
    assert "contradicts" in refusal("--api-key-file", file, "--no-api-key")
    assert "--tls-key" in refusal("--tls-cert", file)
    assert "PEM" in refusal("--tls-cert", file, "--tls-key", file, status=1)


IN_NAMESPACE = """
import fcntl, socket, struct, sys
from support.serving import KEY, serving
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
options = *sys.argv[1:], "--host", "0.0.0.0"
with serving(*options, env={"BESRA_API_KEY": KEY}) as server:
    print(server.get("/").status, server.get("/", Host="a", Authorization="Bearer " + KEY).status)
with serving(*options, "--no-api-key") as server:
    print(server.get("/", Host="10.0.0.1").status, server.get("/", Host="a").status)
"""


def test_other_addresses(spotter, device):
    """In a network namespace, which nothing outside can reach."""
    isolated = "unshare", "--map-root-user", "--net"
    if (
        not shutil.which("unshare")
        or subprocess.run([*isolated, "true"], stderr=subprocess.DEVNULL).returncode
    ):
        pytest.skip("needs a network namespace")
    script = sys.executable, "-c", IN_NAMESPACE, "-m", spotter, "--device", device
    done = execute(*isolated, *script, env={"PYTHONPATH": str(ROOT / "tests")})
    assert done.stdout.split() == ["401", "200", "200", "403"]


@pytest.mark.parametrize("front", FRONTS)
def test_tls(front, spotter, device, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=besra"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    execute("openssl", *making.split(), *names, "-out", cert, "-keyout", key)
    arguments = *command(front, spotter, device), "--tls-cert", cert, "--tls-key", key
    with listening(*arguments) as server:
        assert server.url.startswith("https://")
        page = curl("--cacert", cert, server.url)
        assert "<title>Besra" in page
        with pytest.raises(ConnectionError):
            server.get("/")
