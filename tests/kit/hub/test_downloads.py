"""Models by name, against servers on loopback."""

import fcntl
import hashlib
import json
import os
import pty
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest
from support.places import BUILD, besra, execute
from support.program import detect, full_disk, number_of, start, write_numbered
from support.servers import COMMIT, Hub, Server

NAME = "hf:owner/repo"
PAGE = b"\n<!DOCTYPE html><html>Sign in</html>"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("HF_"):
            monkeypatch.delenv(name)
    for name in ("TRANSFORMERS_OFFLINE", "HUGGING_FACE_HUB_TOKEN", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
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
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        said = download("detr-resnet-50", env={"HF_ENDPOINT": address}, expect=1).stderr
    assert "local file" in said
    assert "FOLDER/model.safetensors" in said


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


@pytest.mark.parametrize(
    ("revision", "asked"),
    [("v1.0", "v1.0"), (COMMIT, COMMIT), ("refs/pr/7", "refs%2Fpr%2F7"), ("a%2Fb", "a%2Fb")],
)
@pytest.mark.parametrize("file", ["", "/m.cfg"])
def test_a_pinned_revision(hub, cache, revision, asked, file):
    download()
    hub.front.requests.clear()
    assert download(f"{NAME}@{revision}{file}").stdout.endswith(f"{COMMIT}/m.cfg\n")
    assert [path for _, path, _ in hub.front.requests] == [
        "/api/models/owner/repo/revision/" + asked
    ]


def test_another_commit_than_the_pinned_one(hub):
    assert f"offers the commit {COMMIT}" in download(f"{NAME}@{'1' * 40}", expect=1).stderr


def test_a_version_1_cache_still_opens(hub, cache):
    """The layout that version 0.1 left, with a transfer that it did not finish."""

    def short_hash(text):
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    folder = cache / "v1/hf/owner/repo"
    (folder / COMMIT).mkdir(parents=True)
    (folder / COMMIT / "old.onnx").write_bytes(b"old")
    (folder / f"{short_hash(NAME + '/old.onnx')}.ready").symlink_to(f"{COMMIT}/old.onnx")
    darknet = cache / "v1/models/yolov4"
    darknet.mkdir(parents=True)
    (darknet / "yolov4.cfg").touch()
    (darknet / f"{short_hash('yolov4')}.ready").symlink_to("./yolov4.cfg")
    offline = {"HF_HUB_OFFLINE": "1"}
    assert download(NAME + "/old.onnx", env=offline).stdout == f"{folder / COMMIT}/old.onnx\n"
    assert download("yolov4", env=offline).stdout == f"{darknet}/yolov4.cfg\n"
    weights = hub.files["m.weights"]
    version = short_hash(hashlib.sha256(weights).hexdigest())
    (folder / COMMIT / f"m.weights.{version}.part").write_bytes(weights[:777])
    download()
    assert (ranges(hub), stored(cache)["m.weights"]) == (["bytes=777-"], weights)


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504])
def test_each_request_is_tried_again_while_the_server_is_busy(hub, cache, status):
    def answer(request):
        if len(busy.requests) % 3:
            return request.reply(status, b"busy", Retry_After=0)
        return hub.answer(request)

    with Server(answer) as busy:
        download(env={"HF_ENDPOINT": busy.url})
    assert stored(cache) == hub.files
    assert {method for method, *_ in busy.requests} == {"GET", "HEAD"}


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [({}, 0.5), ({"Retry_After": 1}, 1), ({"RateLimit": '"api";r=0;t=1'}, 1)],
)
def test_the_wait_that_the_server_asks_for(hub, headers, seconds):
    times = []

    def answer(request):
        times.append(time.monotonic())
        return hub.answer(request) if times[1:] else request.reply(429, **headers)

    with Server(answer) as busy:
        download(env={"HF_ENDPOINT": busy.url})
    assert times[1] - times[0] >= seconds


@pytest.mark.parametrize(("status", "wait", "tries"), [(503, 0, 6), (429, 86400, 1), (404, 0, 1)])
def test_patience_ends(cache, status, wait, tries):
    with Server(lambda request: request.reply(status, Retry_After=wait)) as busy:
        assert f"answered {status}" in download(env={"HF_ENDPOINT": busy.url}, expect=1).stderr
    assert len(busy.requests) == tries


@pytest.mark.parametrize("name", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline(hub, name):
    for value in ("1", "ON", "on", "Yes", "TRUE"):
        assert f"{name} is set" in download(env={name: value}, expect=1).stderr
    assert hub.front.requests == []
    download(env={name: "OFF"})
    download(env={name: "ON"})


@pytest.mark.parametrize(
    ("place", "env", "sent"),
    [
        (".cache/huggingface/token", {}, "Bearer hf_file"),
        ("xdg/huggingface/token", {"XDG_CACHE_HOME": "xdg"}, "Bearer hf_file"),
        ("hf/token", {"HF_HOME": "~/hf"}, "Bearer hf_file"),
        ("key", {"HF_TOKEN_PATH": "key"}, "Bearer hf_file"),
        (".cache/huggingface/token", {"HF_TOKEN": " hf_given\n"}, "Bearer hf_given"),
        (".cache/huggingface/token", {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ],
)
def test_the_token_file(hub, tmp_path, place, env, sent):
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / place).write_bytes(b"hf_file\r\n")
    download(env=env, cwd=tmp_path)
    assert {headers.get("Authorization") for *_, headers in hub.front.requests} == {sent}
    assert "hf_" not in str(hub.storage.requests)


@pytest.mark.parametrize("state", ["stalled", "told to wait", "locked out"])
def test_cancelling(cache, state):
    has_ended = threading.Event()

    def answer(request):
        return has_ended.wait(60) if state == "stalled" else request.reply(429, Retry_After=300)

    (cache / "v1/hf/owner/repo").mkdir(parents=True)
    with Server(answer) as slow, open(cache / "v1/hf/owner/repo/.lock", "w") as lock:
        if state == "locked out":
            fcntl.flock(lock, fcntl.LOCK_EX)
        done = execute(
            BUILD / "probe_cancel_download", NAME, env={"HF_ENDPOINT": slow.url}, timeout=15
        )
        has_ended.set()
    assert done.stdout == f"the download of {NAME} was cancelled\n"


@pytest.mark.parametrize(
    "name",
    ["hf:repo", "hf:../x", "hf:a/b/../../c", "hf:a/b?x", "hf:a/b@", "hf:a/b@..", "yolov44"],
)
def test_wrong_names(hub, name):
    said = besra("inspect", "-m", name, expect=1).stderr
    assert "hf:OWNER/REPO" in said or "besra models" in said
    assert hub.front.requests == []
