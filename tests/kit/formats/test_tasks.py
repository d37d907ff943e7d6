"""Every task's results, in each format and each kind of saved file."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import videos
from support.frame_tasks import BANDS, CLASS_MAP, FLAGS, write_frame_model
from support.outputs import contents
from support.places import besra
from support.program import lines_of
from support.references import decoded_rle, mask_iou, unpacked
from support.task_models import write_smooth_pictures, write_task_model

FOREGROUND = CLASS_MAP == 1
MAPS = {"semantic": CLASS_MAP, "depth": FOREGROUND * 2, "matte": FOREGROUND * 255}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def read_map(path):
    return np.load(path) if str(path).endswith(".npy") else np.array(Image.open(path))


@pytest.fixture
def run_task(tmp_path, device):
    Image.fromarray(BANDS).save(tmp_path / "a.png")
    (tmp_path / "names.txt").write_text("=red\ngreen\nblue\n")

    def run(task, *words, **options):
        model = ["-m", write_frame_model(tmp_path, task), "--task", task, *FLAGS]
        model += ["--device", device, "--precision", "fp32"]
        if task in ("classify", "semantic"):
            model += ["--names", "names.txt"]
        return besra("detect", *model, *words, cwd=tmp_path, **options)

    return run


def test_classes_in_each_format(run_task, tmp_path):
    scores = np.exp([40 / 64, 16 / 64, 8 / 64])
    scores /= scores.sum()
    done = run_task("classify", "a.png", "--format", "jsonl", "--save-labels", "labels")
    (line,) = lines_of(done.stdout)
    assert [(one["class_id"], one["label"]) for one in line["classes"]] == [
        (2, "blue"),
        (1, "green"),
        (0, "=red"),
    ]
    assert [one["score"] for one in line["classes"]] == pytest.approx(scores, abs=1e-5)
    assert (tmp_path / "labels/a.txt").read_text() == "0.44 blue\n0.30 green\n0.26 =red\n"
    rows = rows_of(run_task("classify", "a.png", "--format", "csv").stdout)
    assert [row["label"] for row in rows] == ["blue", "green", "'=red"]
    assert [float(row["score"]) for row in rows] == pytest.approx(scores, abs=1e-5)
    assert f"  {scores[0]:.3f}  blue\n" in run_task("classify", "a.png").stdout


@pytest.mark.parametrize(
    ("task", "summary", "columns", "words"),
    [
        (
            "semantic",
            {
                "areas": [
                    {"class_id": 2, "label": "blue", "pixels": 1280},
                    {"class_id": 1, "label": "green", "pixels": 512},
                    {"class_id": 0, "label": "=red", "pixels": 256},
                ]
            },
            {"label": "blue", "pixels": "1280"},
            "62.5%  blue",
        ),
        (
            "depth",
            {"depth": pytest.approx({"min": 0, "max": 2, "mean": 0.5}, abs=1e-5)},
            {"min": "0"},
            "depth from 0 to 2, with a mean of 0.5",
        ),
        ("matte", {"foreground": 0.25}, {"foreground": "0.25"}, "25.0% foreground"),
    ],
)
def test_maps_are_saved_and_summed_up(run_task, tmp_path, task, summary, columns, words):
    videos.encode([BANDS, BANDS[:, ::-1]], "-c:v", "png", tmp_path / "v.mkv")
    done = run_task(task, "a.png", "v.mkv", "--format", "jsonl", "--save-maps", "maps")
    lines = lines_of(done.stdout)
    ending = "npy" if task == "depth" else "png"
    names = [f"a.{ending}", f"v.mkv.frames/000000.{ending}", f"v.mkv.frames/000001.{ending}"]
    assert [line["map"] for line in lines] == [str(tmp_path / "maps" / name) for name in names]
    for line, expected in zip(lines, [MAPS[task], MAPS[task], MAPS[task][:, ::-1]]):
        found = read_map(line["map"])
        assert found.dtype == ("f4" if task == "depth" else "u1")
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert {key: line[key] for key in summary} == summary and line["detections"] == []
    row = rows_of(run_task(task, "a.png", "--format", "csv", "--save-maps", "maps").stdout)[0]
    assert row.items() >= (columns | {"map": lines[0]["map"]}).items() and None not in row
    assert words in run_task(task, "a.png").stdout


def test_maps_keep_to_the_rule_for_users_files(run_task, tmp_path):
    videos.encode([BANDS], "-c:v", "png", tmp_path / "v.mkv")
    for source, name in ("a.png", "a.png"), ("v.mkv", "v.mkv.frames/000000.png"):
        theirs = tmp_path / "truth" / name
        theirs.parent.mkdir(exist_ok=True)
        theirs.write_text("ground truth")
        done = run_task("semantic", source, "--save-maps", "truth", expect=1)
        assert "--overwrite" in done.stderr and not done.stdout
        assert theirs.read_text() == "ground truth"
    original = (tmp_path / "a.png").read_bytes()
    done = run_task("semantic", "a.png", "--save-maps", ".", "--overwrite")
    assert "a-2.png, because" in done.stderr and (tmp_path / "a.png").read_bytes() == original


def test_a_job_with_maps_resumes_and_passes_over_its_maps(run_task, tmp_path):
    (tmp_path / "in").mkdir()
    for shift in range(3):
        Image.fromarray(np.roll(BANDS, shift, 1)).save(tmp_path / f"in/{shift}.png")
    command = ["semantic", "in", "--save-maps", "in/maps", "--format", "jsonl"]
    run_task(*command, "-o", "results", "--resume")
    assert (
        "resuming after 3 of 4" in run_task(*command, "a.png", "-o", "results", "--resume").stderr
    )
    assert len(lines_of((tmp_path / "results").read_text())) == 4
    assert len(contents(tmp_path / "in/maps")) == 4
    refused = run_task(*command, "--save-maps", "other", "-o", "results", "--resume", expect=1)
    assert "to start again" in refused.stderr


def test_a_matte_is_cut_out_or_laid_over_a_background(run_task, tmp_path):
    scenery = np.zeros((96, 64, 3), "u1")
    scenery[32:64] = 10, 20, 30  # The rest is cut off, to keep its shape.
    Image.fromarray(scenery).save(tmp_path / "scenery.png")
    Image.fromarray(BANDS).save(tmp_path / "b.bmp")
    run_task("matte", "b.bmp", "--save", "cut")
    expected = np.where(FOREGROUND[..., None], [0, 255, 0, 255], 0)
    np.testing.assert_array_equal(read_map(tmp_path / "cut/b.png"), expected)
    for background in "#0a141E", "scenery.png":
        run_task("matte", "a.png", "--save", "out", "--background", background)
        expected = np.where(FOREGROUND[..., None], BANDS, [10, 20, 30])
        np.testing.assert_array_equal(read_map(tmp_path / "out/a.png"), expected)


@pytest.mark.parametrize(
    ("task", "words", "said"),
    [
        ("classify", "--format coco", "coco cannot hold"),
        ("depth", "--format darknet", "darknet cannot hold"),
        ("classify", "--save-maps out", "needs a semantic, depth or matte model"),
        ("semantic", "--save-labels out", "use --save-maps"),
        ("classify", "--save-crops out", "leave out --save-crops"),
        ("semantic", "--save out --blur all", "leave out --blur"),
        ("depth", "--save out --background white", "leave out --background"),
        ("matte", "--background white", "changes only what is drawn"),
        ("matte", "--save out --background mauve", "is no file; expected a picture, a colour"),
    ],
)
def test_what_cannot_hold_a_task_is_refused_before_the_job(run_task, tmp_path, task, words, said):
    done = run_task(task, "a.png", *words.split(), "-o", "results", expect=2)
    assert said in done.stderr
    assert not (tmp_path / "out").exists() and not (tmp_path / "results").exists()


@pytest.fixture
def run_trained(data, tmp_path, device):
    def run(name, picture, *formats):
        """The jsonl line's detections, each label line's numbers, and the other formats' text."""
        reference = json.loads((data / "tasks" / f"{name}.expected.json").read_text())
        command = ["detect", "-m", unpacked(data, reference, tmp_path), "--device", device, picture]
        done = besra(*command, "--format", "jsonl", "--save-labels", tmp_path / "labels")
        (line,), (labels,) = lines_of(done.stdout), (tmp_path / "labels").iterdir()
        numbers = [np.array(row.split(), float) for row in labels.read_text().splitlines()]
        assert [row[0] for row in numbers] == [one["class_id"] for one in line["detections"]] != []
        others = [besra(*command, "--format", kind).stdout for kind in formats]
        return line["detections"], [row[1:] for row in numbers], *others

    return run


def area_of(points):
    x, y = points.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def test_masks_in_each_format(run_trained, data):
    name = "yolov8n-seg-int8"
    wanted = json.loads((data / "tasks" / f"{name}.expected.json").read_text())["results"][0]
    found, labels, coco, table = run_trained(name, data / wanted["image"], "coco", "csv")
    best = decoded_rle(found[0]["mask"])
    assert max(mask_iou(best, decoded_rle(one["mask"])) for one in wanted["detections"]) > 0.9
    assert [one["segmentation"] for one in json.loads(coco)] == [one["mask"] for one in found]
    counts = [one["mask"]["counts"] for one in found]
    assert [row["mask"] for row in rows_of(table)] == counts
    assert area_of(labels[0].reshape(-1, 2)) == pytest.approx(best.mean(), rel=0.01)


def test_keypoints_in_each_format(run_trained, data):
    picture = data / "coco/images/000000357888.jpg"
    (person,), (label,), coco, table = run_trained("yolo11n-pose-w8", picture, "coco", "csv")
    points = np.array(person["keypoints"])
    assert json.loads(coco)[0]["keypoints"] == points.ravel().tolist()
    (row,) = rows_of(table)
    assert [float(row[f"keypoint16_{part}"]) for part in ("x", "y", "score")] == [*points[16]]
    places, is_seen = points[:, :2] / [640, 480], points[:, 2] >= 0.5
    assert is_seen.any() and not is_seen.all()
    expected = np.column_stack([places.clip(0, 1), 2 * (is_seen & (places <= 1).all(1))])
    np.testing.assert_allclose(label[4:].reshape(17, 3), expected, atol=1e-6)


def corners_of(x, y, width, height, angle):
    offsets = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j]) / 2
    corners = x + 1j * y + (offsets.real * width + 1j * offsets.imag * height) * np.exp(1j * angle)
    return np.column_stack([corners.real, corners.imag])


def test_oriented_boxes_in_each_format(run_trained, data):
    found, labels, table = run_trained("yolo26n-obb-w8", data / "tasks/boats.jpg", "csv")
    names = ["obb_cx", "obb_cy", "obb_w", "obb_h", "obb_angle"]
    assert [[float(row[name]) for name in names] for row in rows_of(table)] == [
        one["obb"] for one in found
    ]
    expected = np.array([corners_of(*one["obb"]) for one in found]) / [1920, 1080]
    assert expected.min() < 0 or expected.max() > 1
    np.testing.assert_allclose(np.reshape(labels, (-1, 4, 2)), expected, atol=1e-5)


def test_an_oriented_box_that_ultralytics_would_reject_is_clipped(tmp_path, device):
    """The letterbox's padding has boxes, whose centres lie outside the picture."""
    pictures = write_smooth_pictures(tmp_path / "in", 1, (128, 33))
    command = "detect", "-m", write_task_model(tmp_path, "obb"), "--device", device, pictures
    (line,) = lines_of(besra(*command, "--format", "jsonl", "--save-labels", tmp_path).stdout)
    labels = np.loadtxt(tmp_path / "0.txt")[:, 1:].reshape(-1, 4, 2)
    corners = np.array([corners_of(*one["obb"]) for one in line["detections"]]) / [128, 33]
    is_outside = np.abs(corners.mean(1) - 0.5).max(1) > 0.5
    assert is_outside.any() and not is_outside.all()
    corners[is_outside] = corners[is_outside].clip(0, 1)
    np.testing.assert_allclose(labels, corners, atol=1e-3)
