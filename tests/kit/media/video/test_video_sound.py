"""Saved videos keep their sound."""

import numpy as np
import pytest
from support.places import execute
from support.program import detect
from support.videos import COUNT, decode, ffmpeg

RATE = 8000
# Three seconds, with a tone from the first to the second.
TONE = "aevalsrc='between(t,1,2)*sin(2*PI*440*t)/2':d=3"


def with_sound(videos, path, *options, delay=0):
    sound = ["-itsoffset", delay, "-f", "lavfi", "-i", TONE]
    ffmpeg("-i", videos / "a.mp4", *sound, "-c:v", "copy", *options, path)
    return path


def save(spotter, video, *options):
    detect("-m", spotter, video, "--save", video.parent / "out", "--device=cpu", *options)
    (saved,) = (video.parent / "out").glob("*.mp4")
    return saved


def sound_of(path):
    options = ["-af", "aresample=async=1:first_pts=0", "-ar", RATE, "-ac", 1, "-f", "s16le"]
    return np.frombuffer(ffmpeg("-i", path, *options, "-"), "i2") / 32768


def probe(path, entry):
    command = ["ffprobe", "-v", "error", "-show_entries", f"stream={entry}", "-of", "csv=p=0", path]
    return execute(*command).stdout.split()


@pytest.mark.parametrize(
    ("name", "coding", "delay", "every"),
    [
        ("a.mp4", ["-c:a", "aac"], 0, 1),
        ("a.ts", ["-c:a", "ac3", "-ac", 6], 0, 1),
        ("a.mkv", ["-c:a", "pcm_mulaw", "-ar", 8000], 0.5, 1),
        ("a.mov", ["-c:a", "pcm_s16le", "-ac", 2], 0, 40),
    ],
)
def test_the_sound_stays_in_time(spotter, videos, tmp_path, name, coding, delay, every):
    saved = save(
        spotter, with_sound(videos, tmp_path / name, *coding, delay=delay), "--every", every
    )
    sound = sound_of(saved)
    loud = np.flatnonzero(np.abs(sound) > 0.05)
    np.testing.assert_allclose(loud[[0, -1]] / RATE, [1 + delay, 2 + delay], atol=0.015)
    assert np.abs(np.fft.rfft(sound[loud[0] :], RATE)).argmax() == 440
    assert len(sound) / RATE == pytest.approx(3 + delay, abs=0.06)
    assert len(decode(saved)) == len(range(0, COUNT, every))
    assert probe(saved, "start_time") == ["0.000000"] * 2


def test_a_silent_film_gets_no_sound(spotter, videos, tmp_path):
    (tmp_path / "a.mp4").write_bytes((videos / "a.mp4").read_bytes())
    assert probe(save(spotter, tmp_path / "a.mp4"), "codec_type") == ["video"]


def test_the_sound_ends_with_the_frames(spotter, videos, tmp_path):
    saved = save(spotter, with_sound(videos, tmp_path / "a.mp4"), "--max-frames=25")
    assert len(sound_of(saved)) / RATE == pytest.approx(1, abs=0.03)
