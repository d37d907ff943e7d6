"""The besra program, and the examples."""

import json
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image
from support.places import BUILD, besra, execute
from support.program import BOXES, PICTURE, boxes_of, detect, lines_of, start, write_numbered


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_jsonl_with_awkward_text(spotter, photo, device):
    labels = ['=say "hi", \\', "b", "café 猫"]
    spotter.with_suffix(".names").write_text("\n".join(labels), "utf-8")
    photo = photo.rename(photo.with_name('a "b", é.png'))
    (line,) = detect("-m", spotter, photo, "--device", device)
    assert {k: v for k, v in line.items() if k != "detections"} == {
        "source": str(photo),
        "frame": 0,
        "width": 640,
        "height": 320,
        "truncated": False,
    }
    assert sorted(one["label"] for one in line["detections"]) == [labels[0], labels[2]]
    np.testing.assert_allclose(boxes_of(line), BOXES, atol=0.1)


def test_filters(spotter, photo):
    spotter.with_suffix(".names").write_text("red\ngreen\nblue\n")
    assert boxes_of(detect("-m", spotter, photo, "--classes", "blue,1")[0]) == [
        pytest.approx(BOXES[1], abs=0.1)
    ]
    assert detect("-m", spotter, photo, "--max-det", 1)[0]["truncated"]
    assert (
        len(detect("-m", spotter, photo, "--no-nms", "--conf", 0, "--max-det", 0)[0]["detections"])
        == 192
    )


def test_a_broken_picture_does_not_stop_the_rest(spotter, photo, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "whole.jpg", quality=98, subsampling=0)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:2000])
    (tmp_path / "empty.png").touch()
    names = ["cut.jpg", "photo.png", "empty.png", "absent.jpg", "whole.jpg"]
    lines = detect("-m", spotter, "--batch", 2, *names, expect=1, cwd=tmp_path)
    assert [line["source"] for line in lines] == names
    assert ["error" in line for line in lines] == [True, False, True, True, False]
    np.testing.assert_allclose(boxes_of(lines[4]), BOXES, atol=0.1)


def test_save_draws_on_a_copy(spotter, photo, tmp_path):
    besra("detect", "-m", spotter, photo, "--save", tmp_path / "out/deeper")
    changed = (np.asarray(Image.open(tmp_path / "out/deeper/photo.png")) != PICTURE).any(-1)
    x1, y1, x2, y2 = BOXES[1].astype(int)
    assert changed[y2 - 2 : y2 + 2, x1:x2].any(0).all()
    assert not changed[y1 + 10 : y2 - 10, x1 + 10 : x2 - 10].any()
    before = photo.read_bytes()
    besra("detect", "-m", spotter, photo, "--save", photo.parent)
    assert photo.read_bytes() == before


def test_run(spotter, tmp_path, device):
    np.save(tmp_path / "x.npy", np.ones((2, 3, 16, 24), "f2"))
    besra(
        "run",
        "-m",
        spotter,
        "--input",
        tmp_path / "x.npy",
        "--output-dir",
        tmp_path / "out",
        "--device",
        device,
    )
    found = np.load(tmp_path / "out/output0.npy")
    assert (found.shape, found.dtype) == ((2, 16, 2, 3), np.float32)
    np.testing.assert_allclose(
        found[1, :, 1, 2], [0, 0, 0, 0, -28, 4, 4, 4, 0, 0, 0, 0, 4, 4, 4, 4], atol=1e-4
    )


def test_nms(tmp_path, device):
    np.save(tmp_path / "b.npy", np.float32([[[-5, 0, 10, 10], [-4, 0, 10, 10]]] * 2))
    np.save(tmp_path / "s.npy", np.float32([[[0.5, 0], [0.75, 0.375]], [[0, 0], [0, 0]]]))
    command = ["nms", tmp_path / "b.npy", tmp_path / "s.npy", "--device", device]
    first, second = map(json.loads, besra(*command).stdout.splitlines())
    assert [(one["class_id"], one["score"], one["box"]) for one in first["detections"]] == [
        (0, 0.75, [-4, 0, 10, 10]),
        (1, 0.375, [-4, 0, 10, 10]),
    ]
    assert second["detections"] == []
    assert json.loads(besra(*command, "--bench", "--runs", 3).stdout)["median_ms"] > 0
    assert "s.npy" in besra("nms", tmp_path / "s.npy", tmp_path / "b.npy", expect=1).stderr


@pytest.mark.parametrize("extra", ["--profile", "--with-transfers"])
def test_bench(spotter, device, extra):
    found = json.loads(
        besra("bench", "-m", spotter, "--json", "--runs", 5, "--device", device, extra).stdout
    )
    assert 0 < found["median_ms"] <= found["p99_ms"]
    assert found["images_per_s"] > 0
    assert found["device"].startswith(device)
    layer_count = 4 if device == "cuda" else 3  # A GPU copies the patches before it multiplies.
    assert len(found.get("layers", [])) == (layer_count if extra == "--profile" else 0)


def test_inspect_and_doctor(spotter):
    shown = besra("inspect", "-m", spotter, "--layers").stdout
    assert "1x16x4x8" in shown
    assert "task           detect" in shown
    assert "passed" in besra("doctor").stdout


def test_only_auto_falls_back_and_says_so_if_a_gpu_is_expected(spotter, photo):
    no_gpu, missing_gpu = {"CUDA_VISIBLE_DEVICES": ""}, {"CUDA_VISIBLE_DEVICES": "99"}
    command = ("detect", "-m", spotter, photo)
    assert "using the CPU, because" in besra(*command, env=missing_gpu).stderr
    assert besra(*command, "--quiet", env=missing_gpu).stderr == ""
    assert "using the CPU" not in besra(*command, env=no_gpu).stderr
    refused = besra("detect", "-m", spotter, photo, "--device", "cuda", env=no_gpu, expect=1)
    assert "GPU" in refused.stderr
    assert refused.stdout == ""


@pytest.mark.parametrize(
    "wrong",
    [
        ["--conf", "2"],
        ["--conf", "0,5"],
        ["--size", "416x"],
        ["--batch", "0"],
        ["--frobnicate"],
        ["--agnost"],
        ["--max-d=3"],
        ["--quiet=yes"],
        ["--iou"],
        ["--sample-range", "9,1"],
        ["--classes", "cat"],
        ["--device", "tpu"],
    ],
)
def test_wrong_usage(spotter, photo, wrong):
    assert wrong[0].split("=")[0] in besra("detect", "-m", spotter, photo, *wrong, expect=2).stderr


@pytest.mark.parametrize(
    "command", ["detect", "eval", "compare", "run", "nms", "bench", "inspect", "doctor", "models"]
)
def test_help(command):
    assert f"usage: besra {command}" in besra(command, "--help").stdout


def test_detect_example(spotter, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "photo.ppm")
    assert (
        "[90, 100, 150, 140]"
        in execute(BUILD / "example_detect", spotter, tmp_path / "photo.ppm").stdout
    )


def test_video_example(spotter, tmp_path):
    for number in range(3):
        write_numbered(tmp_path / f"{number}.png", number)
    encode = "ffmpeg -v error -r 2 -i %d.png -pix_fmt yuv420p -qp 0 a.mp4"
    subprocess.run(encode.split(), cwd=tmp_path, check=True)
    done = execute(BUILD / "example_video", spotter, "a.mp4", "b.mp4", cwd=tmp_path, expect=1)
    found = [(line[:15], line[21:]) for line in done.stdout.splitlines()]
    assert found == [
        (f"{n / 2:.2f} s: class 0", f"[{8 * n + 1}, 2, {8 * n + 7}, 6]") for n in range(3)
    ]
    assert done.stderr.startswith("b.mp4: cannot be opened")


def test_ssd_example(device):
    assert execute(BUILD / "example_ssd_boxes", device).stdout.splitlines() == [
        "2034 priors",
        "class 2, score 0.881, prior 630: 0.485 0.475 0.585 0.575",
    ]


def test_tuning_from_the_command_line(spotter, tmp_path, device):
    arguments = [
        "bench",
        "-m",
        spotter,
        "--device",
        device,
        "--runs",
        1,
        "--tune",
        "--profile",
        "--json",
    ]
    first, second = (
        besra(*arguments, env={"BESRA_CACHE": str(tmp_path / "cache")}) for _ in range(2)
    )
    assert len(list((tmp_path / "cache/tuning").iterdir())) == (device == "cuda")
    assert second.stderr == ""
    assert all("floor_ms" in layer for layer in json.loads(first.stdout)["layers"])


def test_arguments_go_before_between_and_after_options(spotter, tmp_path):
    names = ["a.png", "b.png", "--quiet"]
    for number, name in enumerate(names):
        write_numbered(tmp_path / name, number)
    words = ["a.png", "-m", spotter, "b.png", "--conf=0.5", "--", "--quiet"]
    lines = detect(*words, cwd=tmp_path, env={"POSIXLY_CORRECT": "1"})
    assert [line["source"] for line in lines] == names


def test_settings_are_named_by_their_flags(spotter, photo):
    said = besra("detect", "-m", spotter, photo, "--precision", "int8", expect=1).stderr
    assert "--calibration" in said
    odd = "try `overwrite` now.jpg"
    assert f"{odd}: cannot be opened" in besra("detect", "-m", spotter, odd, expect=1).stderr


@pytest.mark.parametrize(
    "address", ["rtsp://me:SECRET@127.0.0.1/a", "me:SECRET@127.0.0.1/a?k=SECRET"]
)
def test_an_address_in_the_wrong_place_keeps_its_secrets(spotter, address):
    for words, status in [
        ([address], 2),
        (["bench", address], 2),
        (["inspect", "-m", address], 1),
        (["inspect", "-m", spotter, f"--names={address}"], 1),
        (["detect", f"--source={address}"], 2),
    ]:
        assert "SECRET" not in besra(*words, expect=status).stderr


def test_no_command_sends_escapes_to_the_terminal(spotter, photo, tmp_path):
    trap = "\x1b]0;title\x07\x9b"
    model, names, boxes = (tmp_path / f"{trap}.{end}" for end in ("cfg", "names", "npy"))
    spotter.rename(model)
    spotter.with_suffix(".weights").rename(model.with_suffix(".weights"))
    names.write_text(f"{trap}a\n{trap}b\n{trap}c\n", "utf-8")
    photo = photo.rename(tmp_path / f"{trap}.png")
    np.save(boxes, np.float32([[[0, 0, 9, 9]]]))
    np.save(tmp_path / "s.npy", np.float32([[[1, 0, 0]]]))
    for words, status in [
        (["detect", "-m", model, photo, trap], 1),
        (["detect", "-m", model, photo, "--classes", "cat"], 2),
        (["compare", "-m", model, photo, "--device", "cpu"], 0),
        (["inspect", "-m", model], 0),
        (["nms", boxes, tmp_path / "s.npy", "--names", names, "--format", "text"], 0),
        ([trap], 2),
    ]:
        done = besra(*words, expect=status)
        assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b"), words
        assert "title" in done.stdout + done.stderr


def test_a_frame_cut_short_is_said_under_quiet(spotter, photo):
    command = ["detect", "-m", spotter, photo, photo, "--format", "csv", "--quiet", "--device=cpu"]
    first, total = besra(*command, "--max-det", 1).stderr.splitlines()
    assert f"{photo}: has more boxes than --max-det" in first
    assert "2 frames had more boxes" in total
    assert besra(*command, "--max-det", 2).stderr == ""


def test_the_summary_says_where_the_names_are_from(spotter, photo):
    spotter.with_suffix(".names").write_text("red\ngreen\nblue\n")
    said = besra("detect", "-m", spotter, photo).stderr
    assert f"class names from {spotter.with_suffix('.names')}" in said


@pytest.mark.parametrize("command", ["detect", "compare"])
def test_a_signal_does_not_wait_for_the_engine(photo, tmp_path, command):
    """One frame of this network is 20 TFLOP: minutes on a core."""
    layer = "[convolutional]\nfilters={}\nsize={}\npad=1\nactivation=leaky\n"
    (tmp_path / "slow.cfg").write_text(
        "[net]\nwidth=1024\nheight=1024\nchannels=3\n"
        + layer.format(16, 15) * 170
        + layer.format(6, 1)
        + "[yolo]\nclasses=1\nnum=1\nanchors=8,8\n"
    )
    flags = ["--random-weights", "--device=cpu", "--threads=1"]
    flags += ["--format=jsonl"] if command == "detect" else []
    with start(command, "-m", tmp_path / "slow.cfg", *flags, photo) as job:
        try:
            assert "the boxes mean nothing" in job.stderr.readline()
            time.sleep(0.5)
            job.terminate()
            assert job.wait(60) == -signal.SIGTERM
            assert lines_of(job.stdout.read()) == []
        finally:
            job.kill()
