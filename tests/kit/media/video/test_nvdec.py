"""--video-decoder nvdec"""

import numpy as np
import pytest
from support.places import besra
from support.program import detect, lines_of, number_of
from support.videos import NUMBERS, decode, ffmpeg

NVDEC = ["--video-decoder=nvdec", "--format=jsonl"]


def test_without_a_gpu_the_cpu_decodes_and_says_so(spotter, videos):
    done = besra("detect", "-m", spotter, videos / "a.mp4", *NVDEC, "--device=cpu")
    assert [number_of(line) for line in lines_of(done.stdout)] == NUMBERS
    assert "decoded on the CPU, because NVDEC needs" in done.stderr


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_frames_stay_on_the_gpu(spotter, videos, tmp_path, gpu, codec):
    """The height is no multiple of a block, and more frames wait than NVDEC has surfaces."""
    coding = ["-c:v", codec, "-x265-params", "log-level=none", "-crf", 10]
    ffmpeg(
        "-i", videos / "a.mp4", "-vf", "scale=600:300:flags=neighbor", *coding, tmp_path / "a.mp4"
    )
    command = ["-m", spotter, tmp_path / "a.mp4", "--device", gpu, "--precision=fp32", "--batch=16"]
    done = besra("detect", *command, *NVDEC, "--save", tmp_path / "gpu")
    assert f"{len(NUMBERS)} decoded by NVDEC" in done.stderr
    on_cpu = detect(*command, "--save", tmp_path / "cpu")
    for ours, theirs in zip(lines_of(done.stdout), on_cpu, strict=True):
        (found,), (expected,) = ours["detections"], theirs["detections"]
        np.testing.assert_allclose(found["box"], expected["box"], atol=0.01)
        assert found["score"] == pytest.approx(expected["score"], abs=1e-4)
    saved = [decode(tmp_path / name / "a.mp4", 600, 300) for name in ("gpu", "cpu")]
    assert np.abs(saved[0].astype(int) - saved[1]).mean() < 1


def test_another_codec_falls_back(spotter, videos, gpu):
    done = besra("detect", "-m", spotter, videos / "a.y4m", *NVDEC, "--device", gpu)
    assert [number_of(line) for line in lines_of(done.stdout)] == NUMBERS
    assert "is decoded on the CPU, because this FFmpeg has no NVDEC for rawvideo" in done.stderr
