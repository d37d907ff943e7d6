"""besradetect in real pipelines."""

import json
import os
import re

import numpy as np
import pytest
from PIL import Image
from support import models
from support.places import BUILD, execute
from support.program import BOXES, PICTURE, detect, lines_of, number_of
from support.task_models import write_task_model
from support.videos import COUNT, FRAMES, NUMBERS, encode

pytestmark = pytest.mark.skipif(
    not (BUILD / "gstreamer/libgstbesra.so").exists(), reason="needs GStreamer's headers"
)
# Of an odd height, in rows that GStreamer must pad.
SPOTS = np.asarray(Image.fromarray(PICTURE).resize((510, 255), Image.NEAREST))


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """With only the plugins that are used, since listing all takes seconds."""
    folder = tmp_path_factory.mktemp("plugins")
    system = execute("pkg-config", "--variable=pluginsdir", "gstreamer-1.0").stdout.strip()
    used = "coreelements|videoconvert(scale)?|videoscale|videocrop|videotestsrc|avi|rawparse|debug"
    for name in os.listdir(system):
        if re.fullmatch(rf"libgst({used})\.so", name):
            (folder / name).symlink_to(f"{system}/{name}")
    return {
        "GST_PLUGIN_SYSTEM_PATH": str(folder),
        "GST_PLUGIN_PATH": str(BUILD / "gstreamer"),
        "GST_REGISTRY": str(folder / "registry.bin"),
        "G_DEBUG": "fatal-criticals",
    }


@pytest.fixture
def element(spotter, device):
    """With as many frames in flight as a GPU has."""
    options = f"model={spotter} device={device} precision=fp32 threads=1 in-flight=3"
    return f"besradetect name=detect {options}"


@pytest.fixture
def drive(env):
    """Gives the bus's lines, and the meta of each buffer that reached the sink."""

    def run(pipeline, *steps):
        pipeline += " ! fakesink name=sink"
        done = execute(
            BUILD / "drive_gstreamer", pipeline, *steps or ["play"], env=env, timeout=120
        )
        assert not done.stderr
        lines = lines_of(done.stdout)
        buffers = [line for line in lines if "regions" in line]
        assert all(line.get("analytics", line["regions"]) == line["regions"] for line in buffers)
        return [line for line in lines if "source" in line], [line["regions"] for line in buffers]

    return run


def raw_source(path, *frames, more=""):
    height, width, _ = frames[0].shape
    rows = np.stack(frames).reshape(-1, 3 * width)
    path.write_bytes(np.pad(rows, [(0, 0), (0, -3 * width % 4)]).tobytes())
    layout = f"width={width} height={height} format=rgb"
    return f"filesrc location={path} ! rawvideoparse {layout} {more}"


def boxes_in(regions):
    return [[x, y, x + width, y + height] for _, x, y, width, height, *_ in sorted(regions)]


def test_gst_launch_finds_the_programs_boxes(data, device, env, tmp_path):
    video = tmp_path / "cars.y4m"
    source = "-v", "error", "-i", data / "tracking/video/cars.mp4", "-frames", 6
    execute("ffmpeg", "-ss", 5, *source, "-s", "480x270", "-pix_fmt", "yuv420p", video)
    execute("ffmpeg", "-i", video, "-f", "rawvideo", tmp_path / "cars.yuv")
    model = data / "onnx/yolox-nano.onnx"
    expected = detect("-m", model, video, "--device", device, "--conf", 0.05)
    pipeline = (
        f"filesrc location={tmp_path}/cars.yuv ! rawvideoparse width=480 height=270 format=i420 ! "
        f"besradetect model={model} device={device} conf=0.05 ! fakesink"
    )
    printed = execute("gst-launch-1.0", "-m", *pipeline.split(), env=env).stdout
    quoted = re.findall(r'json=\(string\)"(.*)";', printed)
    found = [json.loads(re.sub(r"\\(.)", r"\1", text)) for text in quoted]
    assert [line["detections"] for line in found] == [line["detections"] for line in expected]
    assert len(found) == 6 and all(line["detections"] for line in found)


CAPS = [
    *(f"format={name}" for name in ("RGB", "BGR", "RGBx", "BGRx", "NV12", "I420")),
    "format=I420,colorimetry=bt709",
    "format=NV12,colorimetry=1:4:0:0",
    "format=I420,colorimetry=bt2020",
]


@pytest.mark.parametrize("caps", CAPS)
def test_formats(caps, drive, element, tmp_path):
    source = raw_source(tmp_path / "a.rgb", SPOTS)
    (line,), (regions,) = drive(f"{source} ! videoconvert ! video/x-raw,{caps} ! {element}")
    expected = np.array(BOXES) * 510 / 640
    assert [region[0] for region in sorted(regions)] == ["class 0", "class 2"]
    np.testing.assert_allclose(boxes_in(regions), expected, atol=0.51)
    assert min(region[5] for region in regions) > 0.94
    assert (line["width"], line["height"], len(line["detections"])) == (510, 255, 2)


def test_pixels_that_are_not_square(drive, element, tmp_path):
    narrow = models.spotted(64, 64, (3, 2, models.RED), cell=(8, 16))
    source = raw_source(tmp_path / "a.rgb", narrow, more="pixel-aspect-ratio=2/1")
    (line,), (regions,) = drive(f"{source} ! {element} draw=true")
    assert (line["width"], line["height"]) == (128, 64)
    assert line["detections"][0]["box"] == list(models.spot_box(3, 2, 0) * 2)
    assert boxes_in(regions) == [list(models.spot_box(3, 2, 0) * [1, 2, 1, 2])]


def test_what_is_cropped_away_is_not_seen(drive, element, tmp_path):
    picture = models.spotted(128, 32, (1, 1, models.BLUE), (10, 2, models.RED))
    source = raw_source(tmp_path / "a.rgb", picture)
    (line,), (regions,) = drive(f"{source} ! videocrop left=64 ! {element}")
    assert (line["width"], line["height"]) == (64, 32)
    assert boxes_in(regions) == [list(models.spot_box(2, 2, 0))]


@pytest.mark.parametrize("kind", ["RGB", "NV12", "I420"])
def test_drawing_leaves_shared_frames_alone(kind, drive, element, tmp_path):
    picture = models.spotted(256, 128, (3, 2, models.RED), cell=(32, 32))

    def saved(name):
        return (
            f"queue ! videoconvert ! video/x-raw,format=RGB ! filesink location={tmp_path / name}"
        )

    source = f"{raw_source(tmp_path / 'a.rgb', picture)} ! videoconvert ! video/x-raw,format={kind}"
    drive(
        f"{source} ! tee name=t t. ! queue ! {element} draw=true ! {saved('drawn')} "
        f"t. ! {saved('plain')} t. ! queue"
    )
    drawn, plain = (
        np.fromfile(tmp_path / name, "u1").reshape(128, 256, 3) for name in ("drawn", "plain")
    )
    assert drawn[..., 1].max() > 150 and plain[..., 1].max() < 100
    assert np.array_equal(drawn[110:], plain[110:])


@pytest.mark.parametrize("caps", ["I420", "NV12", "RGB,pixel-aspect-ratio=16/15"])
def test_drawing_nothing_changes_nothing(caps, drive, element, tmp_path):
    source = f"videotestsrc num-buffers=1 ! video/x-raw,width=64,height=32,format={caps}"
    for name, through in ("plain", "identity"), ("drawn", f"{element} draw=true conf=1"):
        saved = f"tee name=t ! queue ! filesink location={tmp_path / name} t. ! queue"
        drive(f"{source} ! {through} ! {saved}")
    assert (tmp_path / "drawn").read_bytes() == (tmp_path / "plain").read_bytes() != b""


def test_frames_without_times(drive, element, tmp_path):
    (tmp_path / "a.rgb").write_bytes(PICTURE.tobytes())
    source = f"filesrc location={tmp_path}/a.rgb blocksize={PICTURE.size}"
    caps = "video/x-raw,format=RGB,width=640,height=320,framerate=1/1"
    (line,), _ = drive(f"{source} ! {caps} ! {element}")
    assert len(line["detections"]) == len(BOXES)


def test_a_rotated_video_is_told_of(element, env):
    source = "videotestsrc num-buffers=1 ! taginject tags=image-orientation=rotate-90"
    pipeline = f"{source} ! {element} ! fakesink name=sink"
    assert "videoflip" in execute(BUILD / "drive_gstreamer", pipeline, "play", env=env).stderr


def test_a_map_cannot_be_tracked(element, env, tmp_path):
    pipeline = f"videotestsrc num-buffers=1 ! {element} track=true ! fakesink name=sink"
    steps = f"detect.model={write_task_model(tmp_path, 'classify')}", "play"
    assert (
        "no boxes to track" in execute(BUILD / "drive_gstreamer", pipeline, *steps, env=env).stderr
    )


def test_seeking_and_states(drive, element, tmp_path):
    steps = ["pause", "seek=2", "play", "pause", "seek=1", "play", *["null", "pause"] * 10, "play"]
    lines, buffers = drive(f"{raw_source(tmp_path / 'a.rgb', *FRAMES)} ! {element}", *steps)
    assert all(number_of(line) == NUMBERS[round(line["time"] * 25)] for line in lines)
    frames = [*range(50, COUNT), *range(25, COUNT), *range(COUNT)]
    assert [x // 8 + y // 8 * 8 for ((_, x, y, *_),) in buffers] == [NUMBERS[i] for i in frames]


def test_a_change_of_size_and_format(drive, element):
    def red(kind, width):
        caps = f"video/x-raw,format={kind},width={width},height={width // 2 | 1}"
        return f"videotestsrc pattern=red num-buffers=2 ! {caps} ! c."

    sources = " ".join([red("I420", 64), red("I420", 321), red("RGB", 99), red("NV12", 64)])
    lines, buffers = drive(f"{sources} concat name=c ! {element} draw=true track=true")
    assert [line["width"] for line in lines] == [64, 64, 321, 321, 99, 99, 64, 64]
    assert all(len(regions) == 32 for regions in buffers)


def test_tracking(drive, element, spotter, device, tmp_path):
    still = models.spotted(64, 32, (1, 1, models.RED))
    both = models.spotted(64, 32, (1, 1, models.RED), (6, 2, models.BLUE))
    video = tmp_path / "a.avi"
    encode(
        [still] * 5 + [0 * still] * 2 + [both] * 8, "-c:v", "rawvideo", "-pix_fmt", "yuv420p", video
    )
    pipeline = f"filesrc location={video} ! avidemux ! {element} track=true"
    lines, buffers = drive(pipeline, "play", "pause", "seek=0", "play")

    def ids(line):
        return sorted(one.get("track_id", 0) for one in line["detections"])

    expected = detect("-m", spotter, video, "--device", device, "--track")[:15]
    assert [ids(line) for line in lines[:15]] == [ids(line) for line in expected]
    assert [ids(line) for line in lines] == [sorted(one[6] for one in found) for found in buffers]
    assert (ids(lines[14]), ids(lines[29])) == ([1, 2], [3, 4])
    lines, _ = drive(pipeline, "pause", "loop")
    assert min(ids(lines[-1])) > max(ids(lines[-16])) > 0


def test_properties(drive, element, tmp_path):
    source = raw_source(tmp_path / "a.rgb", SPOTS, SPOTS)
    steps = "pause", "detect.conf=0.999", "play", "null", "detect.conf=-1", "detect.classes=2"
    steps = "detect.in-flight=1", *steps  # The second frame then meets the new `conf`.
    lines, buffers = drive(f"{source} ! {element}", *steps, "detect.post-messages=false", "play")
    assert [[region[0] for region in sorted(found)] for found in buffers] == [
        ["class 0", "class 2"],
        [],
        ["class 2"],
        ["class 2"],
    ]
    assert len(lines) == 2


@pytest.mark.parametrize(
    "step, words",
    [
        ("detect.model=/missing/a.cfg", "/missing/a.cfg"),
        ("detect.classes=unicorn", "unicorn"),
        ("detect.device=abacus", "abacus"),
        ("liar.caps=video/x-raw,format=I420,colorimetry=bt2100-pq", "is HDR"),
        ("liar.caps=video/x-raw,width=640", "does not hold"),
    ],
)
def test_errors_go_on_the_bus(step, words, element, env):
    source = "videotestsrc num-buffers=1 ! video/x-raw,format=RGB,width=64,height=32"
    stripped = "identity drop-allocation=true ! capssetter name=liar"
    pipeline = f"{source} ! {stripped} ! {element} ! fakesink name=sink"
    steps = step, "play", "null", "play"
    done = execute(BUILD / "drive_gstreamer", pipeline, *steps, env=env, timeout=120)
    assert len(re.findall(f"error on the bus: .*{words}", done.stderr)) == 2


def test_a_last_frame_that_goes_nowhere_is_an_error(element, env):
    source = "videotestsrc num-buffers=1 ! video/x-raw,format=RGB,width=64,height=32"
    unlinked = f"{source} ! {element} fakesink name=sink async=false"
    done = execute(BUILD / "drive_gstreamer", unlinked, "play", env=env, timeout=120)
    assert "not-linked" in done.stderr
