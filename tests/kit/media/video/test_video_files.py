"""Video files: their frames, times, colours and shape, their damage, and saved videos."""

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from support import models
from support.places import besra
from support.program import boxes_of, detect, full_disk, lines_of, number_of, start
from support.videos import COUNT, FRAMES, NUMBERS, decode, encode, ffmpeg


def test_files_lose_no_frame(spotter, videos, device):
    lines = detect("-m", spotter, videos, "--batch", 4, "--device", device)
    assert [line["source"] for line in lines[::COUNT]] == sorted(map(str, videos.iterdir()))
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
def test_rotation_is_as_a_player_shows_it(spotter, videos, tmp_path, matrix):
    video = bytearray((videos / "a.mp4").read_bytes())
    at = video.index(b"tkhd") + 44
    video[at : at + 20] = (np.int32([*matrix[:2], 0, *matrix[2:]]) << 16).astype(">i4").tobytes()
    (tmp_path / "rotated.mp4").write_bytes(video)
    ffmpeg("-i", tmp_path / "rotated.mp4", "-frames:v", 2, "-update", 1, tmp_path / "shown.png")
    options = ["--max-frames=2", "--conf=0.0001", "--classes=0", "--max-det=1"]
    _, ours, shown = detect("-m", spotter, "rotated.mp4", "shown.png", *options, cwd=tmp_path)
    assert (ours["width"], ours["height"]) == (shown["width"], shown["height"])
    assert ours["detections"][0]["box"] == shown["detections"][0]["box"] != [9, 2, 15, 6]


def test_cut_and_damaged_files_are_errors(spotter, videos, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.avi", "a.mkv", "a.mp4"):
        whole = (videos / name).read_bytes()
        (tmp_path / "in" / name).write_bytes(whole[: len(whole) * 3 // 4])
    whole = (videos / "a.mp4").read_bytes()
    (tmp_path / "in/b.mp4").write_bytes(whole[:-800] + b"\xff" * 200 + whole[-600:])
    (tmp_path / "in/c.mp4").write_text("<html>not a video</html>")
    lines = detect("-m", spotter, tmp_path / "in", expect=1)
    errors = [line["error"] for line in lines if "error" in line]
    causes = ["complete", "complete", "complete", "damaged", "nor a video"]
    assert [cause in error for cause, error in zip(causes, errors, strict=True)] == [True] * 5
    assert [number_of(line) for line in lines[:30]] == NUMBERS[:30]


def test_a_matroska_file_that_lacks_only_its_last_frame(spotter, tmp_path):
    encode(FRAMES[:20], "-c:v", "rawvideo", "-pix_fmt", "yuv420p", tmp_path / "a.mkv")
    (tmp_path / "cut.mkv").write_bytes((tmp_path / "a.mkv").read_bytes()[:-1000])
    assert len(detect("-m", spotter, tmp_path / "a.mkv")) == 20
    *frames, end = detect("-m", spotter, tmp_path / "cut.mkv", expect=1)
    assert len(frames) == 19 and "is the copy complete" in end["error"]


def test_a_stream_that_crops_its_left_side(spotter, videos, tmp_path):
    crop = ["-c", "copy", "-bsf:v", "h264_metadata=crop_left=4"]
    ffmpeg("-i", videos / "a.mp4", *crop, tmp_path / "a.mp4")
    assert detect("-m", spotter, tmp_path / "a.mp4", "--max-frames=1")[0]["width"] == 60


@pytest.mark.parametrize("name", ["a.mkv", "a.y4m"])
def test_video_on_standard_input(spotter, videos, name):
    with open(videos / name) as file:
        assert [number_of(line) for line in detect("-m", spotter, "-", stdin=file)] == NUMBERS


def test_saved_video_labels_and_crops(spotter, tmp_path):
    frames = [np.kron(frame, np.ones((5, 5, 1), "u1"))[:159, :319] for frame in FRAMES[8:16]]
    encode(frames, "-c:v", "ffv1", tmp_path / "a.mkv")
    detect("-m", spotter, "a.mkv", "--save=out", "--save-labels=out", cwd=tmp_path)
    drawn = decode(tmp_path / "out/a.mkv.mp4", 320, 160)
    assert len(drawn) == len(list((tmp_path / "out/a.mkv.frames").iterdir())) == 8
    assert drawn[3, 68, 135:145, 1].min() > 60  # The box's lower edge, on pure red.
    np.testing.assert_allclose(drawn[3, 75, 140], models.RED, atol=20)


def test_an_interrupted_video_replaces_no_whole_one(spotter, videos, tmp_path):
    """The job cannot end first, since its results are more than a pipe holds."""
    command = ["detect", "-m", spotter, videos / "a.mkv", "--save", tmp_path, "--no-draw"]
    besra(*command)
    whole = (tmp_path / "a.mkv.mp4").read_bytes()
    job = start(*command, "--conf=0", "--no-nms", "--format=jsonl")
    assert job.stdout.readline()
    job.terminate()
    job.communicate()
    assert (tmp_path / "a.mkv.mp4").read_bytes() == whole


def test_a_full_disk_leaves_a_video_that_plays(spotter, videos, tmp_path):
    command = ["detect", "-m", spotter, videos / "a.mkv", "--save", tmp_path]
    besra(*command)
    size = (tmp_path / "a.mkv.mp4").stat().st_size
    assert "cannot be written" in besra(*command, expect=1, **full_disk(size * 4 // 5)).stderr
    assert len(decode(tmp_path / "a.mkv.mp4")) == COUNT  # The earlier one is kept.
    (tmp_path / "a.mkv.mp4").unlink()
    besra(*command, expect=1, **full_disk(size * 4 // 5))
    assert 25 <= len(decode(tmp_path / "a.mkv.mp4")) < COUNT


@pytest.mark.parametrize("stored", ["rgb48le", "gbrp16le", "gray16le"])
def test_12_bits_in_16_are_read_as_a_pictures_are(spotter, tmp_path, stored):
    is_grey = stored == "gray16le"
    samples = np.stack(FRAMES[:2]).astype("<u2") * 16 + 1
    samples = samples.max(3, keepdims=True) if is_grey else samples
    source = (
        "-f",
        "rawvideo",
        "-pix_fmt",
        stored if is_grey else "rgb48le",
        "-s",
        "64x32",
        "-i",
        "-",
    )
    path = tmp_path / "a.nut"
    ffmpeg(*source, "-pix_fmt", stored, "-c:v", "rawvideo", path, input=samples.tobytes())
    assert "sample-range" in detect("-m", spotter, path, expect=1)[0]["error"].replace("_", "-")
    Image.fromarray(np.uint8(samples[1] // 16).squeeze()).save(tmp_path / "a.png")
    (expected,) = detect("-m", spotter, tmp_path / "a.png")
    _, found = detect("-m", spotter, path, "--sample-range", "1,4081")
    assert found["detections"] == expected["detections"] != []


def frames_and_error(lines):
    *frames, last = lines
    return [(round(line["time"] * 25), number_of(line)) for line in frames], last["error"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_lost_first_key_frame_shifts_no_time(spotter, videos, tmp_path, name):
    video = bytearray((videos / name).read_bytes())
    first = ffmpeg("-i", videos / name, "-frames:v", 1, "-c", "copy", "-f", "rawvideo", "-")
    at = video.index(first)
    video[at : at + len(first)] = bytes(len(first))
    (tmp_path / name).write_bytes(video)
    frames, error = frames_and_error(detect("-m", spotter, tmp_path / name, expect=1))
    assert frames == list(enumerate(NUMBERS))[10:]
    assert "is damaged, first near 0.0 s" in error
    first_two = detect("-m", spotter, tmp_path / name, "--max-frames=2", expect=1)
    assert frames_and_error(first_two) == (frames[:2], error)


def key_frames_of(transport_stream):
    """Where the packets with the random access indicator are."""
    packets = np.frombuffer(transport_stream, "u1").reshape(-1, 188)
    has_flags = (packets[:, 3] & 0x20 > 0) & (packets[:, 4] > 0)
    return 188 * np.flatnonzero(has_flags & (packets[:, 5] & 0x40 > 0))


def test_a_transport_stream_with_a_missing_part(spotter, videos, tmp_path):
    whole = (videos / "a.ts").read_bytes()
    keys = key_frames_of(whole)
    (tmp_path / "a.ts").write_bytes(whole[: keys[2]] + whole[keys[4] :])
    frames, error = frames_and_error(detect("-m", spotter, tmp_path / "a.ts", expect=1))
    assert frames == [(i, number) for i, number in enumerate(NUMBERS) if not 20 <= i < 40]
    assert "is damaged" in error


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", ["-c:v", "libx264", "-g", 12, "-x264-params", "b-adapt=0:scenecut=0"]),
        ("a.flv", ["-c:v", "libx264", "-g", 12]),
        ("a.ts", ["-c:v", "mpeg2video"]),
        ("a.mxf", []),
        ("a.gif", []),
        ("a.y4m", []),
    ],
)
def test_copies_that_are_cut_or_have_a_hole(spotter, tmp_path, name, options):
    source = ["-f", "lavfi", "-i", "testsrc2=s=176x144:d=2"]
    ffmpeg(*source, *options, tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    at, size = len(whole) // 2, len(whole) // 8
    (tmp_path / f"cut-{name}").write_bytes(whole[: at | 1])
    (tmp_path / f"hole-{name}").write_bytes(whole[:at] + bytes(size) + whole[at + size :])
    names = [name, f"cut-{name}", f"hole-{name}"]
    done = besra("detect", "-m", spotter, *names, "--format=jsonl", cwd=tmp_path, expect=1)
    assert [line["source"] for line in lines_of(done.stdout) if "error" in line] == names[1:]
    assert all(line.startswith("besra: ") for line in done.stderr.splitlines())


def test_recordings_that_begin_anywhere_or_were_joined_are_whole(spotter, videos, tmp_path):
    whole = (videos / "a.ts").read_bytes()
    keys = key_frames_of(whole)
    (tmp_path / "late.ts").write_bytes(whole[keys[1] - 5 * 188 :])
    (tmp_path / "twice.ts").write_bytes(whole * 2)
    assert [number_of(line) for line in detect("-m", spotter, tmp_path / "late.ts")] == NUMBERS[10:]
    lines = detect("-m", spotter, tmp_path / "twice.ts")
    assert [number_of(line) for line in lines] == NUMBERS * 2
    np.testing.assert_allclose([line["time"] for line in lines], np.arange(2 * COUNT) / 25)


@pytest.mark.parametrize("container", ["mp4", "mov", "mkv"])
def test_whole_videos_with_longer_chapters_sound_or_an_edit(spotter, videos, tmp_path, container):
    chapters = tmp_path / "chapters.txt"
    chapters.write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=60\ntitle=All\n")
    paths = [tmp_path / f"{name}.{container}" for name in ("chapter", "sound", "edit")]
    source = ["-i", videos / "a.mp4"]
    ffmpeg(*source, "-i", chapters, "-map_chapters", 1, "-c", "copy", paths[0])
    ffmpeg(*source, "-f", "lavfi", "-i", "sine=d=5", "-c:v", "copy", "-c:a", "aac", paths[1])
    ffmpeg("-ss", 0.52, *source, "-c", "copy", paths[2])
    numbers = [number_of(line) for line in detect("-m", spotter, *paths)]
    assert numbers == NUMBERS * 2 + NUMBERS[10 if container == "mkv" else 13 :]


@pytest.mark.parametrize("stored", [(32, 32), (64, 16)])
def test_anamorphic_video_has_its_display_shape(spotter, tmp_path, stored):
    squeeze = "scale={}:{}".format(*stored)
    encode(FRAMES[11:12], "-vf", squeeze, "-aspect", "2:1", "-c:v", "ffv1", tmp_path / "a.mkv")
    (line,) = detect("-m", spotter, tmp_path / "a.mkv")
    assert (line["width"], line["height"]) == (64, 32)
    np.testing.assert_allclose(boxes_of(line), [models.spot_box(3, 1, 0)], atol=0.01)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
@pytest.mark.parametrize("size", [(32, 64), (33, 63)])
def test_hdr_is_tone_mapped(spotter, tmp_path, transfer, size):
    """A mid-tone that was put into HDR with its white at 203 cd/m2 comes back as it was."""
    colour = (170, 60, 90)
    hdr = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = ["-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    encode(
        [np.full((*size, 3), colour, "u1")],
        *["-vf", f"format=gbrp,{hdr},format=yuv444p10le,scale,format=yuv420p10le", *tags],
        *["-c:v", "ffv1", tmp_path / "a.mkv"],
    )
    detect("-m", spotter, "a.mkv", "--conf=0", "--max-det=1", "--save-crops=.", cwd=tmp_path)
    (crop,) = tmp_path.glob("*/a.mkv.frames/000000_0.jpg")
    np.testing.assert_allclose(Image.open(crop).getpixel((1, 1)), colour, atol=5)


@pytest.mark.parametrize(
    ("matrix", "tag", "span"),
    [("bt601", "smpte170m", "tv"), ("bt709", "bt709", "tv"), ("bt709", "bt709", "pc")],
)
def test_the_engine_gets_the_colours_that_a_player_shows(
    spotter, tmp_path, device, matrix, tag, span
):
    """As YUV, whether or not the frames are saved. An odd size has half a chroma sample over."""
    picture = np.full((33, 65, 3), (150, 30, 60), "u1")
    Image.fromarray(picture).save(tmp_path / "a.png")
    encode(
        [picture],
        *["-vf", f"scale=out_color_matrix={matrix}:out_range={span}", "-pix_fmt", "yuv420p"],
        *["-colorspace", tag, "-color_range", span, "-c:v", "ffv1", tmp_path / "a.mkv"],
    )
    command = ["-m", spotter, "a.mkv", "a.png", "--conf=0", "--max-det=1", "--device", device]
    lines = detect(*command, cwd=tmp_path)
    assert detect(*command, "--save=out", cwd=tmp_path) == lines
    ours, shown = (line["detections"][0]["score"] for line in lines)
    assert ours == pytest.approx(shown, rel=0.25)  # A level of red changes it by 15%.


def test_a_frame_gives_the_results_of_its_picture(data, tmp_path, device):
    """With chroma repeated, as in OpenCV. The tolerances are those for another JPEG decoder."""
    video, model = data / "faults/clean.mp4", data / "darknet/yolo-fastest-1.1.cfg"
    exact = ["-sws_flags", "neighbor+accurate_rnd+full_chroma_int"]
    ffmpeg("-i", video, *exact, "-frames:v", 1, tmp_path / "a.png")
    options = ["--max-frames=1", "--device", device, "--precision=fp32"]
    frame, picture = detect("-m", model, video, tmp_path / "a.png", *options)
    assert frame["detections"]
    for ours, shown in zip(frame["detections"], picture["detections"], strict=True):
        assert ours["score"] == pytest.approx(shown["score"], abs=0.02)
        np.testing.assert_allclose(ours["box"], shown["box"], atol=1.5)


@pytest.mark.parametrize("suffix", ["png", "gif", "webp", "tif"])
def test_animations_and_pages_are_videos_over_white(spotter, tmp_path, suffix):
    """Each frame's transparent corner hides red, which would be detected."""
    frames, shown = [], []
    for number in (1, 10, 19):
        rgba = np.dstack([FRAMES[number], np.full((32, 64), 255, "u1")])
        rgba[24:, 56:] = 255
        shown.append(tmp_path / f"{number}.png")
        Image.fromarray(rgba).save(shown[-1])
        rgba[24:, 56:] = (*models.RED, 0)
        frames.append(Image.fromarray(rgba))
    path = tmp_path / f"a.{suffix}"
    options = {"duration": 200, "lossless": True, "exact": True}
    if suffix == "png":  # So much before its animation's chunk that FFmpeg would not look that far.
        options["pnginfo"] = PngInfo()
        options["pnginfo"].add_text("Comment", "a" * 3000)
    frames[0].save(path, save_all=True, append_images=frames[1:], **options)
    with open(path) as file:
        lines = detect("-m", spotter, *shown, path, "-", stdin=file)
    found = [line["detections"] for line in lines]
    assert found == found[:3] * 3
    times = [0, 1, 2] if suffix == "tif" else [0, 0.2, 0.4]
    assert [line["time"] for line in lines[3:]] == times * 2


@pytest.mark.parametrize(
    ("name", "times", "is_damaged"),
    [
        ("anamorphic.mp4", range(30), False),
        ("hdr-pq.mp4", range(30), False),
        ("long-chapter.mp4", range(30), False),
        ("first-key-frame-lost.mp4", range(10, 30), True),
        ("second-missing.ts", [*range(10), *range(20, 30)], True),
    ],
)
def test_videos_that_once_went_wrong(data, name, times, is_damaged):
    model = data / "onnx/yolox-nano.onnx"
    lines = detect("-m", model, data / "faults" / name, "--conf=0.5", expect=int(is_damaged))
    if is_damaged:
        assert "is damaged" in lines.pop()["error"]
    assert [round(10 * line["time"]) for line in lines] == list(times)
    for line in lines:
        assert (line["width"], line["height"]) == (384, 288)
        assert {found["class_id"] for found in line["detections"]} >= {1, 2, 16}
