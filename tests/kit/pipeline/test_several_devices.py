"""--device with a list: several engines on the CPU, or on one GPU."""

import json

import pytest
from PIL import Image
from support.places import besra
from support.program import (
    PICTURE,
    detect,
    lines_of,
    number_of,
    require_nvjpeg,
    write_numbered,
)


def several(device, count):
    return ",".join([device.replace("cuda", "cuda:0")] * count)


@pytest.mark.parametrize(("engines", "batch", "count"), [(2, 1, 300), (3, 4, 301), (3, 2, 2)])
def test_the_order_is_kept(spotter, tmp_path, device, engines, batch, count):
    paths = [write_numbered(tmp_path / f"in/{number:03}.png", number) for number in range(count)]
    for path in paths[1::17]:
        path.write_bytes(b"")
    flags = "-m", spotter, tmp_path / "in", "--batch", batch, "--format", "jsonl", "--threads", 1
    done = besra("detect", *flags, "--device", several(device, engines), expect=1)
    assert f"on {several(device, engines)} at batch {batch}" in done.stderr
    assert done.stdout == besra("detect", *flags, "--device", device, expect=1).stdout
    for number, (path, line) in enumerate(zip(paths, lines_of(done.stdout), strict=True)):
        assert line["source"] == str(path)
        assert "error" in line if number % 17 == 1 else number_of(line) == number % 32


def test_each_engine_has_its_own_nvjpeg(spotter, tmp_path, gpu):
    require_nvjpeg(spotter)
    (tmp_path / "in").mkdir()
    for number in range(900):
        picture = Image.fromarray(PICTURE[::4, ::4]).rotate(0, translate=(number % 7 * 20, 0))
        picture.save(tmp_path / f"in/{number:03}.{'jpg' if number % 11 else 'png'}")
    flags = "-m", spotter, tmp_path / "in", "--jpeg-decoder", "nvjpeg", "--format", "jsonl"
    done = besra("detect", *flags, "--device", several(gpu, 2))
    assert "818 decoded by nvJPEG" in done.stderr
    assert done.stdout == besra("detect", *flags, "--device", gpu).stdout
    assert all(line["detections"] for line in lines_of(done.stdout))


def test_eval(spotter, tmp_path, device):
    for number in range(8):
        path = write_numbered(tmp_path / f"in/{number}.png", number)
        path.with_suffix(".txt").write_text(f"0 {(number + 0.5) / 8} 0.125 0.09375 0.125\n")
    flags = "--images", tmp_path / "in", "--labels", tmp_path / "in", "--json"
    done = besra("eval", "-m", spotter, *flags, "--device", several(device, 2))
    assert json.loads(done.stdout)["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    "devices", ["cuda:0,", ",cpu", "cpu,cuda", "auto,auto", "cuda:,cuda", "cpu:0,cpu"]
)
def test_wrong_lists(spotter, devices):
    said = besra("detect", "-m", spotter, "a.png", "--device", devices, expect=2).stderr
    assert "such as cuda:0,cuda:1" in said


def test_a_missing_gpu_fails_the_whole_job(spotter, tmp_path):
    picture = write_numbered(tmp_path / "a.png", 0)
    assert detect("-m", spotter, picture, "--device", "cuda:0,cuda:999", expect=1) == []
    besra("bench", "-m", spotter, "--device", "cpu,cpu", expect=2)
