"""Small videos whose frames can be told apart by their detections."""

import io
import subprocess

import numpy as np
from PIL import Image

from support.program import numbered_picture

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
    every_frame = "-vsync", "passthrough", "-enc_time_base", -1
    raw = ffmpeg("-i", path, *every_frame, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, "u1").reshape(-1, height, width, 3)


def write_videos(folder):
    """The same frames in six formats."""
    h264 = ["-c:v", "libx264", "-pix_fmt", "yuv420p", "-crf", 10, "-g", 10, "-sc_threshold", 0]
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


def looped(videos, times):
    """As MPEG-TS."""
    source = "-stream_loop", times - 1, "-i", videos / "a.mp4"
    return ffmpeg(*source, "-c", "copy", "-f", "mpegts", "-")


def jpeg_of(number):
    file = io.BytesIO()
    Image.fromarray(numbered_picture(number)).save(file, "JPEG", quality=95)
    return file.getvalue()


JPEGS = [jpeg_of(number) for number in range(32)]
