"""Live sources on the loopback address."""

import collections
import itertools
import select
import signal
import threading
import time

import besra as binding
from support.places import besra
from support.program import detect, lines_of, number_of, start
from support.servers import RtspCamera, Server, send_jpegs
from support.videos import COUNT, JPEGS, NUMBERS, decode, looped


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


def test_a_recording_replaces_no_earlier_one(spotter, tmp_path):
    with webcam(JPEGS) as camera:
        for count, flags in (3, []), (2, []), (4, []), (1, ["--overwrite"]):
            detect("-m", spotter, camera.url, "--max-frames", count, "--save", tmp_path, *flags)
    videos = sorted(tmp_path.glob("127.0.0.1_*.mp4"), key=lambda path: path.stem)
    assert [len(decode(path)) for path in videos] == [1, 2, 4]


def test_frames_in_a_dataset_keep_their_cameras_name(spotter, tmp_path):
    with webcam(JPEGS) as camera:
        detect("-m", spotter, camera.url, "--max-frames", 1, "--save-dataset", tmp_path / "set")
    assert len(list(tmp_path.glob("set/images/val/127.0.0.1_*~*.jpg"))) == 1


def test_a_source_faster_than_the_detector(spotter, tmp_path):
    """The results are not read until the source has ended, which holds the whole pipeline up."""
    has_caught_up, has_ended = threading.Event(), threading.Event()
    sent = []

    def jpegs():
        early = itertools.takewhile(lambda _: not has_caught_up.is_set(), itertools.cycle(JPEGS))
        for jpeg in itertools.chain(early, JPEGS * 10):
            sent.append(jpeg)
            yield jpeg

    def flood(request):
        if len(camera.requests) == 1:
            return send_jpegs(request, jpegs(), pause=0.001)
        has_ended.set()  # The program comes back only when it has read every frame.
        return request.reply(503)

    with Server(flood) as camera:
        many_boxes = ["--conf=0", "--no-nms", "--format=jsonl"]
        began = time.monotonic()
        job = start("detect", "-m", spotter, camera.url, *many_boxes, "--reconnect=0.1")
        select.select([job.stdout], [], [], 60)
        # Nothing is dropped for twice as long as the first frame took, up to 10 seconds.
        time.sleep(min(2 * (time.monotonic() - began), 10))
        has_caught_up.set()
        assert has_ended.wait(60)
        text, said = job.communicate()
    *lines, _ = lines_of(text)
    assert lines[-1]["frame"] == len(sent) - 1
    assert [line["frame"] - line["dropped"] for line in lines] == list(range(len(lines)))
    assert lines[-1]["dropped"] > 100
    assert f"; {lines[-1]['dropped']} dropped" in said


def test_sources_take_turns_when_the_pipeline_is_full(spotter):
    """There are more sources than slots, and each has frames ready whenever a slot is."""
    detector = binding.Detector(spotter, device="cpu", threads=1)
    with Server(lambda request: send_jpegs(request, itertools.cycle(JPEGS), 0.04)) as camera:
        addresses = [f"{camera.url}/{number}" for number in range(16)]
        sources = (time.sleep(0.01) or one.source for one in detector.stream(addresses))
        unseen = set(addresses)
        while unseen:
            unseen.discard(next(sources))
        shares = collections.Counter(itertools.islice(sources, 160))
        sources.close()
    assert min(shares[address] for address in addresses) >= 8


def test_a_live_playlist_is_read_at_its_own_pace(spotter, videos):
    """The segment is long enough to leave ten frames, however many a stall drops."""
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:30\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:30,\na.ts\n"
    files = {"/a.m3u8": playlist, "/a.ts": looped(videos, 10)}
    asked_at = {}

    def answer(request):
        asked_at.setdefault(request.path, time.time())
        request.reply(200, files[request.path])

    with Server(answer) as server:
        *_, last = detect("-m", spotter, server.url + "/a.m3u8", "--max-frames=10")
    assert number_of(last) == NUMBERS[last["frame"] % COUNT]
    assert last["received"] - asked_at["/a.ts"] > last["time"] * 0.9 > 0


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


def test_a_source_that_is_not_waited_for(spotter):
    with Server(lambda request: send_jpegs(request, JPEGS[:9])) as camera:
        *_, last = detect("-m", spotter, camera.url, "--reconnect=0")
    assert (last["frame"], len(camera.requests)) == (8, 1)


def test_streams_share_an_engine_and_keep_their_passwords(spotter, videos, tmp_path, device):
    h264 = (videos / "a.h264").read_bytes()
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
    from_rtsp = [line for line in frames if line["source"] == f"rtsp://***@{rtsp.place}/live"]
    from_web = [line for line in frames if line["source"].endswith("user=***&pwd=***&size=***")]
    assert [number_of(line) for line in from_web] == [7] * 12
    assert len(from_rtsp) == 12
    assert all(number_of(line) == NUMBERS[line["frame"] % COUNT] for line in from_rtsp)


def test_an_address_that_hangs_holds_up_no_camera(spotter):
    camera_is_read = threading.Event()
    was_in_time = []

    def hang(request):
        was_in_time.append(camera_is_read.wait(8))
        request.reply(404)

    with Server(hang) as silent, webcam(JPEGS) as camera:
        job = start(
            "detect", "-m", spotter, silent.url, camera.url, "--format=jsonl", "--max-frames=3"
        )
        first = job.stdout.readline()
        camera_is_read.set()
        job.communicate()
    assert lines_of(first)[0]["source"] == camera.url
    assert (was_in_time, job.returncode) == ([True], 1)


def test_files_that_are_opened_early_keep_their_order(spotter, videos, tmp_path):
    files = {"/a.mp4": (videos / "a.mp4").read_bytes(), "/b.jpg": JPEGS[7], "/c.jpg": JPEGS[9]}
    last_was_asked = threading.Event()
    (tmp_path / "d.jpg").write_bytes(JPEGS[3])

    def answer(request):
        if request.path == "/b.jpg":
            assert last_was_asked.wait(8)
        if request.path == "/a.mp4":
            last_was_asked.set()
        request.reply(200, files[request.path]) if request.path in files else request.reply(404)

    with Server(answer) as server:
        addresses = [server.url + name for name in ("/b.jpg", "/none", "/a.mp4", "/c.jpg")]
        command = ["detect", "-m", spotter, *addresses, tmp_path / "d.jpg", "--format=jsonl"]
        lines = lines_of(besra(*command, expect=1).stdout)
    assert [number_of(line) for line in lines if "error" not in line] == [7, *NUMBERS, 9, 3]
