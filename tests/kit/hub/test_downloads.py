"""Models by name, against servers on loopback."""

import json
import os
import pty
import ssl
import threading
from pathlib import Path

import pytest
from support.places import besra, execute
from support.program import detect, full_disk, number_of, start, write_numbered
from support.servers import COMMIT, Hub, Server

NAME = "hf:owner/repo"
PAGE = b"\n<!DOCTYPE html><html>Sign in</html>"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("HF_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BESRA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(spotter, cache, monkeypatch):
    weights = spotter.with_suffix(".weights").read_bytes()
    hub = Hub({"m.cfg": spotter.read_bytes(), "m.weights": weights, "m.names": b"r\ng\nb\n"})
    monkeypatch.setenv("HF_ENDPOINT", hub.front.url + "/")
    with hub.front, hub.storage:
        yield hub


def download(name=NAME, **options):
    return besra("models", "--download", name, **options)


def stored(cache):
    folder = cache / "v1/hf/owner/repo" / COMMIT
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def ranges(hub):
    return [headers.get("Range") for _, _, headers in hub.storage.requests]


def test_the_list(cache):
    rows = {row.split()[0]: row for row in besra("models").stdout.splitlines() if row}
    assert all(word in rows["detr-resnet-50"] for word in ["Apache-2.0", "MB", "42.0", "default"])
    assert all("untested" in rows[name] for name in ["yolov4", "yolov4-tiny", "yolov7"])


def test_first_use_downloads_and_the_second_needs_no_network(hub, cache, tmp_path):
    photo = write_numbered(tmp_path / "a.png", 11)
    (first,) = detect("-m", NAME, photo)
    assert (number_of(first), first["detections"][0]["label"]) == (11, "r")
    assert stored(cache) == hub.files
    hub.front.requests.clear()
    assert detect("-m", NAME, photo) == [first]
    assert hub.front.requests == []


def test_detect_without_a_model_asks_for_the_default(hub, tmp_path):
    said = besra("detect", write_numbered(tmp_path / "a.png", 0), expect=1).stderr
    assert hub.front.requests[0][1].startswith("/facebook/detr-resnet-50/resolve/1d5f47bd")
    assert "404" in said


def test_the_token_goes_to_the_hub_alone(hub):
    done = download(env={"HF_TOKEN": "hf_secret"})
    assert {headers["Authorization"] for *_, headers in hub.front.requests} == {"Bearer hf_secret"}
    assert hub.storage.requests
    assert "hf_secret" not in str(hub.storage.requests) + done.stdout + done.stderr


def test_a_cut_transfer_goes_on(hub, cache):
    hub.spoil = lambda body: body[:5000]
    download()
    assert ranges(hub) == [None, "bytes=5000-", "bytes=10000-"]
    assert stored(cache) == hub.files


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_full_disk_keeps_what_arrived(hub, cache, honours_ranges):
    assert "Free some space" in download(expect=1, **full_disk(4096)).stderr
    assert "m.weights" not in stored(cache)
    hub.honours_ranges = honours_ranges
    download()
    assert ranges(hub) == [None, "bytes=4096-"]
    assert stored(cache) == hub.files


def test_a_server_that_stays_down_is_given_up(hub, cache):
    hub.spoil = lambda body: body[:5000] if len(hub.storage.requests) == 1 else b""
    assert "stopped at byte 5000 of" in download(expect=1).stderr
    hub.spoil = lambda body: body
    download()
    assert (ranges(hub)[-1], stored(cache)) == ("bytes=5000-", hub.files)


@pytest.mark.parametrize(
    ("which", "spoil", "cause"),
    [
        ("spoil", lambda body: PAGE, "web page"),
        ("spoil", lambda body: body[::-1], "checksum"),
        ("spoil_small", lambda body: PAGE, "web page"),
        ("spoil_small", lambda body: body.upper(), "checksum"),
    ],
)
def test_wrong_content_is_not_kept(hub, cache, which, spoil, cause):
    setattr(hub, which, spoil)
    assert cause in download(expect=1).stderr
    assert stored(cache).items() < hub.files.items()
    setattr(hub, which, lambda body: body)
    download()
    assert stored(cache) == hub.files


def test_a_sign_in_page_for_everything(cache):
    with Server(lambda request: request.reply(200, PAGE)) as portal:
        for name in (NAME, "detr-resnet-50"):
            assert "web page" in download(name, env={"HF_ENDPOINT": portal.url}, expect=1).stderr


def test_two_downloads_at_once(hub, cache):
    has_begun, may_end = threading.Event(), threading.Event()
    hub.spoil = lambda body: (has_begun.set(), may_end.wait(30), body)[-1]
    first = start("models", "--download", NAME)
    assert has_begun.wait(30)
    second = start("models", "--download", NAME)
    assert "waiting for another download" in second.stderr.readline()
    may_end.set()
    assert first.communicate()[0] == second.communicate()[0] != ""
    assert (ranges(hub), stored(cache)) == ([None], hub.files)


def test_no_network(cache):
    with Server(None) as gone:
        pass
    said = download("detr-resnet-50", env={"HF_ENDPOINT": gone.url}, expect=1).stderr
    assert "local file" in said
    assert "-m FOLDER/model.safetensors" in said


def test_a_proxy(hub, cache):
    del hub.files["m.weights"]
    with Server(hub.answer) as proxy:
        download(env={"http_proxy": proxy.url})
    assert (hub.front.requests, stored(cache)) == ([], hub.files)


def test_certificates(hub, cache, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext"
    execute(*making.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Server(hub.answer, tls) as secure:
        distrusting = {"HF_ENDPOINT": secure.url}
        trusting = {**distrusting, "CURL_CA_BUNDLE": str(certificate)}
        assert "CURL_CA_BUNDLE" in download(env=distrusting, expect=1).stderr
        assert "redirects from https to http:" in download(env=trusting, expect=1).stderr
        del hub.files["m.weights"]
        download(env=trusting)
    assert stored(cache) == hub.files


def test_a_progress_bar_on_a_terminal(hub):
    ours, theirs = pty.openpty()
    start("models", "--download", NAME, stderr=theirs).communicate()
    assert b"[####################] 100%" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)


def test_an_onnx_export_comes_with_its_settings(hub, cache):
    wanted = ["onnx/model.onnx", "onnx/model.onnx_data", "config.json", "preprocessor_config.json"]
    others = ["onnx/model_fp16.onnx", "README.md"]
    hub.files = {name: json.dumps(name).encode() for name in wanted + others}
    assert Path(download().stdout.strip()).read_bytes() == b'"onnx/model.onnx"'
    assert set(stored(cache)) == set(wanted)


def test_a_choice_of_files(hub, cache):
    hub.files = {"a b.onnx": b"a", "c.onnx": b"c", "../../outside.onnx": b"x"}
    assert "one of: a b.onnx, c.onnx." in download(expect=1).stderr
    assert "no file d.onnx" in download(NAME + "/d.onnx", expect=1).stderr
    download(NAME + "/a b.onnx")
    assert stored(cache) == {"a b.onnx": b"a"}


@pytest.mark.parametrize("name", ["hf:repo", "hf:../x", "hf:a/b/../../c", "hf:a/b?x", "yolov44"])
def test_wrong_names(hub, name):
    said = besra("inspect", "-m", name, expect=1).stderr
    assert "hf:OWNER/REPO" in said or "besra models" in said
    assert hub.front.requests == []
