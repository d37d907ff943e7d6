"""Decoding on the GPU, which must give what the CPU's decoder gives."""

import ctypes.util

import numpy as np
import pytest
from support.places import besra
from support.program import detect, lines_of, number_of
from support.servers import RtspCamera
from support.videos import COUNT, NUMBERS, decode, ffmpeg

NVDEC = ["--video-decoder=nvdec", "--format=jsonl"]
# The height is no multiple of a block.
LARGE = ["-vf", "scale=600:300:flags=neighbor", "-crf", 10, "-preset", "superfast"]
CROP = "h264_metadata=crop_left=4:crop_top=2:crop_right=10:crop_bottom=6"
CODINGS = {
    "h264": ["-c:v", "libx264"],
    "hevc": ["-c:v", "libx265", "-x265-params", "log-level=none"],
    "full range": ["-c:v", "libx264", "-pix_fmt", "yuvj420p"],
    "interlaced": ["-c:v", "libx264", "-flags", "+ildct+ilme"],
    "lossless": ["-c:v", "libx264", "-crf", 0],
    "cropped": ["-c:v", "libx264", "-bsf:v", CROP],
}


@pytest.fixture
def nvdec(gpu):
    if not ctypes.util.find_library("nvcuvid"):
        pytest.skip("needs the driver's libnvcuvid")
    return gpu


def enlarged(videos, path, *coding):
    ffmpeg("-i", videos / "a.mp4", *LARGE, *coding, path)
    return path


def test_without_a_gpu_the_cpu_decodes_and_says_so(spotter, videos):
    done = besra("detect", "-m", spotter, videos / "a.mp4", *NVDEC, "--device=cpu")
    assert [number_of(line) for line in lines_of(done.stdout)] == NUMBERS
    assert "decoded on the CPU, because NVDEC needs" in done.stderr


@pytest.mark.parametrize("coding", CODINGS)
def test_frames_stay_on_the_gpu(spotter, videos, tmp_path, nvdec, coding):
    """More frames wait than NVDEC has surfaces."""
    video = enlarged(videos, tmp_path / "a.mp4", *CODINGS[coding])
    command = ["-m", spotter, video, "--device", nvdec, "--precision=fp32", "--batch=16"]
    done = besra("detect", *command, *NVDEC, "--save", tmp_path / "gpu")
    assert f"{COUNT} decoded by NVDEC" in done.stderr
    lines = lines_of(done.stdout)
    assert lines == detect(*command, "--video-decoder=cpu", "--save", tmp_path / "cpu")
    size = lines[0]["width"], lines[0]["height"]
    saved = [decode(tmp_path / name / "a.mp4", *size) for name in ("gpu", "cpu")]
    assert np.abs(saved[0].astype(int) - saved[1]).mean() < 1


def test_files_that_are_read_side_by_side_keep_their_order(spotter, videos, tmp_path, nvdec):
    """One is short, one is cut off, one is missing, and one is for the CPU."""
    long = enlarged(videos, tmp_path / "long.mkv")
    short = enlarged(videos, tmp_path / "short.mp4", "-frames:v", 3)
    (tmp_path / "cut.mkv").write_bytes(long.read_bytes()[:-2000])
    files = [long, short, tmp_path / "cut.mkv", tmp_path / "none.mp4", videos / "a.y4m"] * 2
    command = ["detect", "-m", spotter, *files, "--device", nvdec, "--batch=4", "--track"]
    done = besra(*command, *NVDEC, expect=1)
    assert "decoded by NVDEC" in done.stderr
    on_cpu = besra(*command, "--format=jsonl", "--video-decoder=cpu", expect=1)
    assert lines_of(done.stdout) == lines_of(on_cpu.stdout)


def test_a_change_of_size_and_of_format(spotter, videos, tmp_path, nvdec):
    codings = [[], ["-vf", "scale=320:160:flags=neighbor"], ["-pix_fmt", "yuv444p"], []]
    parts = [enlarged(videos, tmp_path / f"{i}.h264", *one) for i, one in enumerate(codings)]
    (tmp_path / "all.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    command = ["-m", spotter, tmp_path / "all.h264", "--device", nvdec]
    done = besra("detect", *command, *NVDEC)
    assert f"{3 * COUNT} decoded by NVDEC" in done.stderr and "NVDEC refuses" in done.stderr
    assert lines_of(done.stdout) == detect(*command, "--video-decoder=cpu")


def test_by_default_it_decodes_streams_but_no_files(spotter, videos, tmp_path, nvdec):
    video = enlarged(videos, tmp_path / "a.h264", "-bf", 0)
    with RtspCamera(video.read_bytes(), "user:word") as camera:
        sources = video, f"rtsp://user:word@{camera.place}/live"
        done = besra("detect", "-m", spotter, *sources, "--device", nvdec, "--max-frames=20")
    assert "40 frames" in done.stderr and "; 20 decoded by NVDEC" in done.stderr


def test_another_codec_falls_back(spotter, videos, nvdec):
    done = besra("detect", "-m", spotter, videos / "a.y4m", *NVDEC, "--device", nvdec)
    assert [number_of(line) for line in lines_of(done.stdout)] == NUMBERS
    assert "is decoded on the CPU, because it is coded as rawvideo" in done.stderr
