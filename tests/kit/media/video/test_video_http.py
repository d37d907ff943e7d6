"""Files, playlists and streams over HTTP, and servers that stall."""

import base64
import os
import socket
import threading
import time

import pytest
from support.headers import ffi
from support.library import BesraError, bytes_at, call, create, out, struct
from support.program import detect, number_of, numbered_picture, write_numbered
from support.servers import Server, serve_folder
from support.videos import COUNT, JPEGS, NUMBERS, ffmpeg, looped


def numbers_from(spotter, *arguments):
    return [number_of(line) for line in detect("-m", spotter, *arguments)]


UNTIL_CLOSED = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
ONE_CHUNK = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"


def send_at_once(request, reply):
    """The last bytes leave with the close, since a wait for either makes a file seem live."""
    request.connection.sendall(reply, socket.MSG_MORE)
    request.connection.shutdown(socket.SHUT_WR)


def send_without_length(request, parts, pause):
    request.wfile.write(UNTIL_CLOSED)
    for part in parts:
        request.wfile.write(part)
        time.sleep(pause)


def split(content, count):
    size = -(-len(content) // count)
    return [content[at : at + size] for at in range(0, len(content), size)]


@pytest.mark.parametrize("manner", ["length", "close", "chunked"])
def test_files_are_read_once_to_their_end(spotter, videos, tmp_path, manner):
    ffmpeg("-i", videos / "a.mp4", "-c", "copy", tmp_path / "index-last.mp4")
    paths = [videos / "a.ts", videos / "a.mkv", videos / "a.h264", tmp_path / "index-last.mp4"]
    files = {"/a.jpg": JPEGS[5]} | {f"/{path.name}": path.read_bytes() for path in paths}

    def answer(request):
        body = files[request.path]
        if manner == "length":
            return request.reply(200, body)
        if manner == "close":
            return send_at_once(request, UNTIL_CLOSED + body)
        return send_at_once(request, ONE_CHUNK % (len(body), body))

    with Server(answer) as server:
        assert numbers_from(spotter, *[server.url + name for name in files]) == [5, *NUMBERS * 4]
    # One at a time, since a source that is slow to open has the next one opened early, and again.
    for name in files:
        with Server(answer) as server:
            detect("-m", spotter, server.url + name)
        assert [path for _, path, _ in server.requests] == [name]


def test_a_file_that_comes_as_slowly_as_it_plays_is_not_replayed(spotter, videos):
    content = ffmpeg("-i", videos / "a.ts", "-frames:v", 20, "-c", "copy", "-f", "mpegts", "-")
    with Server(lambda request: send_without_length(request, split(content, 20), 0.06)) as server:
        lines = detect("-m", spotter, server.url)
    assert lines[-1]["frame"] == 19
    assert all(number_of(line) == line["frame"] for line in lines)


def test_a_stream_without_a_length_is_live(spotter, videos):
    """It lasts a minute, since what piles up while the program starts comes as fast as a file."""
    parts = split(looped(videos, 20), 20 * COUNT)
    with Server(lambda request: send_without_length(request, parts, 0.04)) as server:
        lines = detect("-m", spotter, server.url, "--max-frames=5")
    assert ["received" in line for line in lines] == [True] * 5


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_a_download_that_breaks_off_is_an_error(spotter, videos, name):
    content = (videos / name).read_bytes()
    with Server(lambda request: request.reply(200, content[:-1880], len(content))) as server:
        *frames, last = detect("-m", spotter, server.url, expect=1)
    assert [number_of(line) for line in frames[:20]] == NUMBERS[:20]
    assert "hung up before the end" in last["error"]


@pytest.mark.parametrize("kind", ["ts", "fmp4", "ranges", "encrypted", "dash"])
def test_playlists(spotter, videos, tmp_path, kind):
    (tmp_path / "key").write_bytes(bytes(range(16)))
    (tmp_path / "key.txt").write_text("key\nkey\n")
    hls = ["-hls_time", 0.8, "-hls_playlist_type", "vod"]
    options = {
        "ts": [*hls, "a.m3u8"],
        "fmp4": [*hls, "-hls_segment_type", "fmp4", "a.m3u8"],
        "ranges": [*hls, "-hls_flags", "single_file", "a.m3u8"],
        "encrypted": [*hls, "-hls_key_info_file", "key.txt", "a.m3u8"],
        "dash": ["-seg_duration", 1, "a.mpd"],
    }[kind]
    ffmpeg("-i", videos / "a.mp4", "-c", "copy", *options, cwd=tmp_path)
    with Server(serve_folder(tmp_path)) as server:
        assert numbers_from(spotter, f"{server.url}/{options[-1]}") == NUMBERS


def test_a_missing_segment_is_an_error(spotter, videos, tmp_path):
    hls = ["-hls_time", 0.8, "-hls_playlist_type", "vod", "a.m3u8"]
    ffmpeg("-i", videos / "a.mp4", "-c", "copy", *hls, cwd=tmp_path)
    (tmp_path / "a2.ts").unlink()
    with Server(serve_folder(tmp_path)) as server:
        served = detect("-m", spotter, server.url + "/a.m3u8", expect=1)
    for *frames, last in served, detect("-m", spotter, tmp_path / "a.m3u8", expect=1):
        assert [number_of(line) for line in frames] == NUMBERS[:40] + NUMBERS[60:]
        assert "a part of its playlist cannot be read" in last["error"]


def test_a_password_follows_a_redirect_only_on_the_same_server(spotter):
    def answer(request):
        request.reply(302, Location=other.url if request.path == "/second" else "/second")

    def guard(answer):
        def guarded(request):
            if "Authorization" in request.headers:
                return answer(request)
            return request.reply(401, WWW_Authenticate='Basic realm="camera"')

        return guarded

    picture = guard(lambda request: request.reply(200, JPEGS[1]))
    with Server(picture) as other, Server(guard(answer)) as first:
        (line,) = detect("-m", spotter, first.url.replace("//", "//me:p@ss word@"), expect=1)
    expected = "Basic " + base64.b64encode(b"me:p@ss word").decode()
    assert (first.requests[-1][1], first.requests[-1][2]["Authorization"]) == ("/second", expected)
    assert ["Authorization" in headers for _, _, headers in other.requests] == [False]
    assert "401" in line["error"]


def test_a_stall_is_named(spotter, videos):
    """Both sources are silent at the same time."""
    content = (videos / "a.mp4").read_bytes()
    is_over = threading.Event()

    def stall(request):
        request.reply(200, content[:-500], len(content))
        is_over.wait(60)

    with Server(stall) as server, socket.create_server(("127.0.0.1", 0)) as camera:
        lines = detect(
            "-m", spotter, f"rtsp://127.0.0.1:{camera.getsockname()[1]}", server.url, expect=1
        )
        is_over.set()
    errors = [line["error"] for line in lines if "error" in line]
    assert [error.endswith("nothing came for 10 seconds") for error in errors] == [True] * 2


@pytest.mark.parametrize("scheme", ["http", "https", "rtsp", "rtsps", "rtmp", "tcp", "pipe"])
def test_cancelling_ends_a_wait(tmp_path, scheme):
    """Otherwise a silent server would be reported as stalled, and a pipe would never return."""
    os.mkfifo(tmp_path / "pipe")
    cancel = create("cancel_create")
    options = struct("video_options", observer=struct("observer", cancel=cancel))
    timer = threading.Timer(0.2, call, ["cancel_request", cancel])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/a/b"
        timer.start()
        with pytest.raises(BesraError, match="cancelled"):
            create("video_open", tmp_path / "pipe" if scheme == "pipe" else address, options)
    timer.join()
    call("cancel_destroy", cancel)


def test_a_picture_is_a_video_of_one_frame(tmp_path):
    content = write_numbered(tmp_path / "a.png", 4).read_bytes()
    frame = out("besra_frame *")
    with Server(lambda request: request.reply(200, content)) as server:
        video = create("video_open", server.url, None)
    call("video_read", video, frame, ffi.NULL)
    assert bytes_at(frame[0].data, frame[0].size) == numbered_picture(4).tobytes()
    call("video_read", video, frame, ffi.NULL)
    assert not frame[0]
    call("video_close", video)
