"""Video files, live sources on loopback, annotated video and the preview."""

import http.client
import io
import itertools
import json
import re
import signal
import subprocess
import threading

import numpy as np
import pytest
from PIL import Image
from support import models
from support.places import besra
from support.program import detect, full_disk, lines_of, number_of, numbered_picture, start
from support.servers import RtspCamera, Server, send_jpegs

COUNT = 75
FRAMES = [numbered_picture(number) for number in range(COUNT)]
NUMBERS = [number % 32 for number in range(COUNT)]


def ffmpeg(*arguments, **options):
    command = ["ffmpeg", "-v", "error", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def encode(frames, *arguments):
    height, width, _ = frames[0].shape
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{width}x{height}", "-i", "-"]
    return ffmpeg(*source, *arguments, input=np.stack(frames).tobytes())


def decode(path, width=64, height=32):
    raw = ffmpeg("-i", path, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, "u1").reshape(-1, height, width, 3)


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    h264 = ["-c:v", "libx264", "-pix_fmt", "yuv420p", "-crf", 10, "-g", 10]
    encode(
        FRAMES,
        *[*h264, "-movflags", "faststart", folder / "a.mp4"],
        *[*h264, folder / "a.mkv"],
        *[*h264, folder / "a.ts"],
        *[*h264, "-bf", 0, folder / "a.h264"],
        *["-c:v", "mjpeg", "-q:v", 2, folder / "a.avi"],
        *["-pix_fmt", "yuv420p", folder / "a.y4m"],
    )
    return folder


def jpeg_of(number):
    file = io.BytesIO()
    Image.fromarray(numbered_picture(number)).save(file, "JPEG", quality=95)
    return file.getvalue()


JPEGS = [jpeg_of(number) for number in range(32)]


def test_files_lose_no_frame(spotter, films, device):
    lines = detect("-m", spotter, films, "--batch", 4, "--device", device)
    assert [line["source"] for line in lines[::COUNT]] == sorted(map(str, films.iterdir()))
    assert [number_of(line) for line in lines] == NUMBERS * 6
    assert [line["frame"] for line in lines] == list(range(COUNT)) * 6
    np.testing.assert_allclose([line["time"] for line in lines], np.tile(np.arange(COUNT) / 25, 6))


def test_uneven_times_are_kept(spotter, tmp_path):
    timing = ["-vf", "setpts=N*N", "-vsync", "passthrough", "-pix_fmt", "yuv420p"]
    encode(FRAMES[:6], *timing, tmp_path / "a:b %d.mkv")
    lines = detect("-m", spotter, "a:b %d.mkv", "--save", "out", cwd=tmp_path)
    again = detect("-m", spotter, tmp_path / "out/a:b %d.mkv.mp4")
    for found in (lines, again):
        np.testing.assert_allclose([line["time"] for line in found], np.arange(6) ** 2 / 25)


@pytest.mark.parametrize(
    ("matrix", "span", "tag", "height", "depth"),
    [
        ("bt601", "tv", "smpte170m", 720, "yuv420p"),
        ("bt709", "tv", "bt709", 32, "yuv420p"),
        ("bt709", "pc", "bt709", 32, "yuv420p"),
        ("bt2020", "pc", "bt2020nc", 32, "yuv422p10le"),
        ("bt601", "tv", "unknown", 32, "yuv420p"),
        ("bt709", "tv", "unknown", 720, "yuv420p"),
    ],
)
def test_colours(spotter, tmp_path, matrix, span, tag, height, depth):
    colour = (225, 30, 60)
    encode(
        [np.full((height, 64, 3), colour, "u1")],
        *["-vf", f"scale=out_color_matrix={matrix}:out_range={span}", "-pix_fmt", depth],
        *["-colorspace", tag, "-color_range", span, "-c:v", "ffv1", tmp_path / "a.mkv"],
    )
    detect("-m", spotter, "a.mkv", "--conf=0", "--max-det=1", "--save-crops=.", cwd=tmp_path)
    (crop,) = tmp_path.glob("*/a.mkv.frames/000000_0.jpg")
    np.testing.assert_allclose(Image.open(crop).getpixel((1, 1)), colour, atol=3)


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (0, 1, 1, 0)]
)
def test_rotation_is_as_a_player_shows_it(spotter, films, tmp_path, matrix):
    film = bytearray((films / "a.mp4").read_bytes())
    at = film.index(b"tkhd") + 44
    film[at : at + 20] = (np.int32([*matrix[:2], 0, *matrix[2:]]) << 16).astype(">i4").tobytes()
    (tmp_path / "turned.mp4").write_bytes(film)
    ffmpeg("-i", tmp_path / "turned.mp4", "-frames:v", 2, "-update", 1, tmp_path / "shown.png")
    options = ["--max-frames=2", "--conf=0.0001", "--classes=0", "--max-det=1"]
    _, ours, shown = detect("-m", spotter, "turned.mp4", "shown.png", *options, cwd=tmp_path)
    assert (ours["width"], ours["height"]) == (shown["width"], shown["height"])
    assert ours["detections"][0]["box"] == shown["detections"][0]["box"] != [9, 2, 15, 6]


def test_cut_and_damaged_files_are_errors(spotter, films, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.avi", "a.mkv", "a.mp4"):
        whole = (films / name).read_bytes()
        (tmp_path / "in" / name).write_bytes(whole[: len(whole) * 3 // 4])
    whole = (films / "a.mp4").read_bytes()
    (tmp_path / "in/b.mp4").write_bytes(whole[:-800] + b"\xff" * 200 + whole[-600:])
    (tmp_path / "in/c.mp4").write_text("<html>not a film</html>")
    lines = detect("-m", spotter, tmp_path / "in", expect=1)
    errors = [line["error"] for line in lines if "error" in line]
    causes = ["complete", "complete", "complete", "damaged", "nor a video"]
    assert [cause in error for cause, error in zip(causes, errors, strict=True)] == [True] * 5
    assert [number_of(line) for line in lines[:30]] == NUMBERS[:30]


@pytest.mark.parametrize("name", ["a.mkv", "a.y4m"])
def test_video_on_standard_input(spotter, films, name):
    with open(films / name) as file:
        assert [number_of(line) for line in detect("-m", spotter, "-", stdin=file)] == NUMBERS


def test_a_file_on_the_web_loses_no_frame_and_ends(spotter, films):
    with Server(lambda request: request.reply(200, (films / "a.ts").read_bytes())) as server:
        assert [number_of(line) for line in detect("-m", spotter, server.url + "/a.ts")] == NUMBERS


def test_saved_video_labels_and_crops(spotter, tmp_path):
    frames = [np.kron(frame, np.ones((5, 5, 1), "u1"))[:159, :319] for frame in FRAMES[8:16]]
    encode(frames, "-c:v", "ffv1", tmp_path / "a.mkv")
    detect("-m", spotter, "a.mkv", "--save=out", "--save-labels=out", cwd=tmp_path)
    drawn = decode(tmp_path / "out/a.mkv.mp4", 320, 160)
    assert len(drawn) == len(list((tmp_path / "out/a.mkv.frames").iterdir())) == 8
    assert drawn[3, 68, 135:145, 1].min() > 60  # The box's lower edge, on pure red.
    np.testing.assert_allclose(drawn[3, 75, 140], models.RED, atol=20)


def test_a_full_disk_leaves_a_video_that_plays(spotter, films, tmp_path):
    command = ["detect", "-m", spotter, films / "a.mkv", "--save", tmp_path]
    besra(*command)
    size = (tmp_path / "a.mkv.mp4").stat().st_size
    assert "cannot be written" in besra(*command, expect=1, **full_disk(size * 4 // 5)).stderr
    assert 25 <= len(decode(tmp_path / "a.mkv.mp4")) < COUNT


def webcam(jpegs):
    return Server(lambda request: send_jpegs(request, itertools.cycle(jpegs)))


def test_ctrl_c_leaves_whole_lines_and_a_video_that_plays(spotter, tmp_path):
    with webcam(JPEGS) as camera:
        job = start("detect", "-m", spotter, camera.url, "--format=jsonl", "--save", tmp_path)
        text = "".join(job.stdout.readline() for _ in range(10))
        job.send_signal(signal.SIGINT)
        lines = lines_of(text + job.stdout.read())
        job.communicate()
    assert job.returncode == -signal.SIGINT
    assert len(decode(*tmp_path.glob("127.0.0.1_*.mp4"))) == len(lines)


def test_a_source_faster_than_the_detector(spotter, tmp_path):
    """The results are not read until the source has ended, which holds the whole pipeline up."""
    has_ended = threading.Event()

    def flood(request):
        send_jpegs(request, [JPEGS[i % 32] for i in range(600)], pause=0.001)
        has_ended.set()

    with Server(flood) as camera:
        many_boxes = ["--conf=0", "--no-nms", "--format=jsonl"]
        job = start("detect", "-m", spotter, camera.url, *many_boxes, "--reconnect=0")
        assert has_ended.wait(30)
        text, said = job.communicate()
    lines = lines_of(text)
    assert lines[-1]["frame"] == 599
    assert [line["frame"] - line["dropped"] for line in lines] == list(range(len(lines)))
    assert lines[-1]["dropped"] > 100
    assert f"; {lines[-1]['dropped']} dropped" in said


def test_a_live_playlist_is_read_at_its_own_pace(spotter, films):
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:3,\na.ts\n"
    files = {"/a.m3u8": playlist, "/a.ts": (films / "a.ts").read_bytes()}
    with Server(lambda request: request.reply(200, files[request.path])) as server:
        first, *_, last = detect("-m", spotter, server.url + "/a.m3u8", "--max-frames=10")
    assert number_of(last) == NUMBERS[last["frame"]]
    assert last["received"] - first["received"] > last["time"] / 2


def test_a_source_that_drops_and_returns(spotter):
    def answer(request):
        visit = len(camera.requests)
        return request.reply(503) if visit == 2 else send_jpegs(request, [JPEGS[visit]] * 10)

    with Server(answer) as camera:
        done = besra("detect", "-m", spotter, camera.url, "--format=jsonl", "--max-frames=14")
    lines = lines_of(done.stdout)
    assert [number for number, _ in itertools.groupby(map(number_of, lines))][:2] == [1, 3]
    for key in ("frame", "time", "received"):
        assert [line[key] for line in lines] == sorted(line[key] for line in lines)
    assert "reconnecting" in done.stderr


def test_a_source_that_never_returns(spotter):
    def answer(request):
        return send_jpegs(request, JPEGS[:9]) if len(camera.requests) == 1 else request.reply(503)

    with Server(answer) as camera:
        *frames, last = detect("-m", spotter, camera.url, "--reconnect=0.1", expect=1)
    assert frames
    assert "did not come back" in last["error"]


def test_streams_share_an_engine_and_keep_their_passwords(spotter, films, tmp_path, device):
    h264 = (films / "a.h264").read_bytes()
    with RtspCamera(h264, "admin:s3cr@t") as rtsp, webcam(JPEGS[7:8]) as web:
        addresses = [
            f"rtsp://admin:s3cr@t@{rtsp.place}/live",
            f"{web.url}/video?user=me&pwd=s3cret&size=1",
            f"rtsp://admin:s3cr3t wrong@{rtsp.place}/live",
        ]
        options = ["--format=jsonl", "--batch=2", "--max-frames=12", "--save", tmp_path / "out"]
        done = besra("detect", "-m", spotter, *addresses, *options, "--device", device, expect=1)
        wrong_usage = besra("bench", addresses[0], expect=2)
    saved = [path.name for path in (tmp_path / "out").iterdir()]
    assert len(saved) == 2
    assert "s3cr" not in done.stdout + done.stderr + wrong_usage.stderr + str(saved)
    lines = lines_of(done.stdout)
    (failure,) = (line["error"] for line in lines if "error" in line)
    assert "401" in failure
    frames = [line for line in lines if "error" not in line]
    from_rtsp = [line for line in frames if line["source"] == f"rtsp://admin:***@{rtsp.place}/live"]
    from_web = [line for line in frames if line["source"].endswith("user=me&pwd=***&size=1")]
    assert [number_of(line) for line in from_web] == [7] * 12
    assert len(from_rtsp) == 12
    assert all(number_of(line) == NUMBERS[line["frame"] % COUNT] for line in from_rtsp)


def test_the_preview(spotter):
    with webcam(JPEGS[9:10]) as camera:
        command = ["-m", spotter, camera.url, "--preview=0", "--device=cpu", "--format=jsonl"]
        job = start("detect", *command)
        try:
            (port,) = re.findall(r"http://127\.0\.0\.1:(\d+)/$", job.stderr.readline())

            def get(path, **headers):
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
                connection.request("GET", path, headers=headers)
                return connection.getresponse()

            assert b"<img src='/stream/0'" in get("/").read()
            assert (get("/other").status, get("/", Host="example.com").status) == (404, 403)
            stream = get("/stream/0")
            assert stream.getheader("Content-Type").startswith("multipart/x-mixed-replace")
            heading = b"".join(itertools.takewhile(bytes.strip, stream))
            size = int(re.search(rb"Content-Length: (\d+)", heading)[1])
            shown = np.asarray(Image.open(io.BytesIO(stream.read(size))))
            assert shown.shape == (32, 64, 3)
            assert shown[..., 1].max() > 100  # Something is drawn on the red and black.
            assert number_of(json.loads(job.stdout.readline())) == 9
        finally:
            job.terminate()
            job.communicate()
