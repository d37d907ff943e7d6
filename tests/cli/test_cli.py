"""The besra program, and the examples."""

import json

import numpy as np
import pytest
from PIL import Image
from support.places import BUILD, besra, execute
from support.program import BOXES, PICTURE, boxes_of, detect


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


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(spotter, tmp_path, orientation):
    undo = {
        2: Image.FLIP_LEFT_RIGHT,
        3: Image.ROTATE_180,
        4: Image.FLIP_TOP_BOTTOM,
        5: Image.TRANSPOSE,
        6: Image.ROTATE_90,
        7: Image.TRANSVERSE,
        8: Image.ROTATE_270,
    }
    stored, exif = Image.fromarray(PICTURE), Image.Exif()
    exif[0x112] = orientation
    (stored.transpose(undo[orientation]) if orientation > 1 else stored).save(
        tmp_path / "a.jpg", exif=exif, quality=98
    )
    (line,) = detect("-m", spotter, tmp_path / "a.jpg")
    assert (line["width"], line["height"]) == (640, 320)
    np.testing.assert_allclose(boxes_of(line), BOXES, atol=0.1)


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
    assert len(found.get("layers", [])) == (3 if extra == "--profile" else 0)


def test_inspect_and_doctor(spotter):
    assert "1x16x4x8" in besra("inspect", "-m", spotter, "--layers").stdout
    assert "passed" in besra("doctor").stdout


def test_only_auto_falls_back_and_says_so(spotter, photo):
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    assert "using the CPU, because" in besra("detect", "-m", spotter, photo, env=no_gpu).stderr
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
        ["--classes", "cat"],
        ["--device", "tpu"],
    ],
)
def test_wrong_usage(spotter, photo, wrong):
    assert wrong[0].strip("-") in besra("detect", "-m", spotter, photo, *wrong, expect=2).stderr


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
