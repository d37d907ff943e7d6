"""--save-dataset. test_datasets_peers.py loads what it writes with other programs."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support.places import besra
from support.program import PICTURE, full_disk, write_numbered
from support.task_models import KEYPOINTS, NAMES, TASKS, write_smooth_pictures, write_task_model

FORMATS = ["ultralytics", "coco", "voc", "cvat", "label-studio"]
CASES = [("ultralytics", task) for task in TASKS] + [("coco", task) for task in TASKS[:4]]
CASES += [("voc", "detect"), ("voc", "semantic")]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.mark.parametrize(("form", "task"), CASES)
def test_a_model_agrees_with_its_own_dataset(tmp_path, device, form, task):
    model = "-m", write_task_model(tmp_path, task), "--device", device
    pictures, out = write_smooth_pictures(tmp_path / "in"), tmp_path / "out"
    besra("detect", *model, pictures, "--save-dataset", out, "--dataset-format", form)
    labels = ["--data", out]
    if form == "coco":
        labels = ["--images", out / "images/val", "--labels", *out.glob("annotations/*")]
    found = json.loads(besra("eval", *model, *labels, "--json").stdout)
    part = {"segment": "masks", "pose": "keypoints"}.get(task)
    name = {"classify": "top1", "semantic": "mIoU"}.get(task, "AP")
    assert found["images"] == 4 and (found[part] if part else found)[name] > 0.9
    assert (found["measure"] == "oriented_boxes") == (task == "obb")


@pytest.mark.parametrize(
    ("task", "words", "cause"),
    [
        ("depth", [], "--save-maps"),
        ("pose", ["--dataset-format", "voc"], "whose task is pose"),
        ("classify", ["--dataset-format", "coco"], "whose task is classify"),
        ("detect", ["--dataset-format", "coco", "-o", "r.jsonl", "--resume"], "cannot be resumed"),
    ],
)
def test_what_a_format_cannot_hold(tmp_path, task, words, cause):
    write_numbered(tmp_path / "a.png", 0)
    command = "detect", "-m", write_task_model(tmp_path, task), "a.png", "--save-dataset", "out"
    assert cause in besra(*command, *words, cwd=tmp_path, expect=2).stderr
    assert not (tmp_path / "out").exists()


def test_every_picture_and_frame_gets_a_name_of_its_own(run, tmp_path, videos):
    names = ["a.png", "a.jpg", "b/a.png", "b_a.png", "c\udce8 é.png", "clip~000001.png"]
    for number, name in enumerate(names):
        write_numbered(tmp_path / "in" / name, number)
    shutil.copy(videos / "a.mp4", tmp_path / "in/clip.mp4")
    run("in", "--max-frames", 2, "--save-dataset", "out")
    stems = ["a", "a-2", "b_a", "b_a-2", "c_xe8 é", "clip_000001", "clip~000000", "clip~000001"]
    for folder in "images", "labels":
        assert {path.stem for path in (tmp_path / "out" / folder / "val").iterdir()} == set(stems)
    command = "eval", "-m", "model.cfg", "--conf", 0.5, "--data", "out/data.yaml", "--json"
    found = json.loads(besra(*command, cwd=tmp_path).stdout)
    assert (found["images"], found["objects"], found["AP50"]) == (8, 8, pytest.approx(1))


def test_pictures_are_copied_unless_readers_would_differ(run, tmp_path):
    (tmp_path / "in").mkdir()
    picture, exif = Image.fromarray(PICTURE), Image.Exif()
    for orientation in 1, 6:
        exif[0x0112] = orientation
        picture.save(tmp_path / f"in/{orientation}.jpg", exif=exif)
    picture.convert("RGBA").save(tmp_path / "in/alpha.png")
    picture.save(tmp_path / "in/other.webp", lossless=True)
    run("in", "--save-dataset", "out", "--save", "drawn")
    saved = tmp_path / "out/images/val"
    assert (saved / "1.jpg").read_bytes() == (tmp_path / "in/1.jpg").read_bytes()
    with Image.open(saved / "6.jpg") as upright:
        assert (upright.size, dict(upright.getexif())) == ((320, 640), {})
    for name in "alpha.png", "other.png":
        assert np.array_equal(Image.open(saved / name), PICTURE)
    run("in/1.jpg", "--save-dataset", "hidden", "--blur", "all")
    assert (tmp_path / "hidden/images/val/1.jpg").read_bytes() != (saved / "1.jpg").read_bytes()


@pytest.mark.parametrize("form", FORMATS)
def test_only_its_own_files_are_replaced(run, tmp_path, form):
    write_numbered(tmp_path / "in/a.png", 0)
    out = tmp_path / "in/out"
    command = "in", "--save-dataset", out, "--dataset-format", form
    run(*command)
    first = files_in(out)
    run(*command)
    run("absent.png", *command[1:], expect=1)
    assert files_in(out) == first
    for name in first:
        (out / name).write_bytes(first[name] + b"\n")
        assert "--overwrite" in run("in/a.png", *command[1:], expect=1).stderr
        assert (out / name).read_bytes() == first[name] + b"\n"
        run("in/a.png", *command[1:], "--overwrite")
        assert files_in(out) == first


def test_it_joins_no_other_dataset(run, tmp_path):
    write_numbered(tmp_path / "a.png", 0)
    run("a.png", "--save-dataset", "out")
    (tmp_path / "other.txt").write_text("x\ny\nz\n")
    said = run("a.png", "--save-dataset", "out", "--names", "other.txt", expect=1).stderr
    assert "other classes" in said
    (tmp_path / "out/labels/val/by-hand.txt").write_text("")
    assert "by-hand.txt: exists" in run("a.png", "--save-dataset", "out", expect=1).stderr


def test_a_later_picture_of_the_same_name_harms_no_earlier_one(run, tmp_path):
    write_numbered(tmp_path / "monday/a.png", 0)
    write_numbered(tmp_path / "tuesday/a.png", 1)
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg")
    run("monday", "--save-dataset", "out")
    before = files_in(tmp_path / "out")
    assert "holds another picture" in run("tuesday", "--save-dataset", "out", expect=1).stderr
    as_coco = "--save-dataset", "out", "--dataset-format", "coco"
    assert "holds another picture" in run("tuesday", *as_coco, expect=1).stderr
    said = run("a.jpg", "--save-dataset", "out", "--overwrite", expect=1).stderr
    assert "would share its labels" in said and files_in(tmp_path / "out") == before
    run("tuesday", "--save-dataset", "out", "--overwrite")
    assert files_in(tmp_path / "out")["labels/val/a.txt"] != before["labels/val/a.txt"]


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "clip~000001.png"])
def test_pictures_are_labelled_where_they_lie(run, tmp_path, name):
    picture = write_numbered(tmp_path / "set/images/val" / name, 0)
    before = picture.stat()
    run("set/images/val", "--save-dataset", "set")
    expected = {"data.yaml", f"images/val/{name}", f"labels/val/{picture.stem}.txt"}
    assert set(files_in(tmp_path / "set")) == expected
    assert picture.stat().st_ino == before.st_ino


def test_a_picture_in_a_subfolder_of_the_dataset_is_not_doubled(run, tmp_path):
    write_numbered(tmp_path / "set/images/val/door/a.png", 0)
    assert "in a subfolder" in run("set/images/val", "--save-dataset", "set", expect=1).stderr
    assert set(files_in(tmp_path / "set")) == {"images/val/door/a.png"}


def test_a_classifier_finds_the_folders_that_it_had_to_rename(tmp_path):
    model = "-m", write_task_model(tmp_path, "classify"), "--names", tmp_path / "odd.txt"
    (tmp_path / "odd.txt").write_text("".join(f".{i}~9\n" for i in range(len(NAMES))))
    besra(
        "detect", *model, write_smooth_pictures(tmp_path / "in"), "--save-dataset", tmp_path / "o"
    )
    assert json.loads(besra("eval", *model, "--data", tmp_path / "o", "--json").stdout)["top1"] == 1


def test_keypoints_without_scores_get_no_flags(tmp_path):
    command = "detect", "-m", write_task_model(tmp_path, "pose"), "--save-dataset", "o"
    besra(*command, write_smooth_pictures(tmp_path / "in", 1), cwd=tmp_path)
    assert np.loadtxt(tmp_path / "o/labels/val/0.txt", ndmin=2).shape[1] == 5 + 2 * KEYPOINTS
    assert f"kpt_shape: [{KEYPOINTS}, 2]" in (tmp_path / "o/data.yaml").read_text()


def test_a_blurred_picture_takes_the_place_of_its_copy(run, tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.jfif", "JPEG")
    run("a.jfif", "--save-dataset", "out")
    run("a.jfif", "--save-dataset", "out", "--blur", "all", "--overwrite")
    (saved,) = files_in(tmp_path / "out/images").values()
    assert saved != (tmp_path / "a.jfif").read_bytes()


def test_a_job_that_cannot_be_resumed_is_run_again(run, tmp_path, folder):
    command = "list.txt", "--save-dataset", "out", "--dataset-format", "coco", "-o", "r.jsonl"
    assert "--resume" not in run(*command, expect=1, **full_disk(8192)).stderr
    run(*command)


def test_a_turned_photo_is_labelled_where_it_lies(run, tmp_path):
    photo, exif = tmp_path / "set/images/val/a.jpg", Image.Exif()
    photo.parent.mkdir(parents=True)
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(photo, exif=exif, quality=100, subsampling=0)
    before = photo.read_bytes()
    run("set/images/val", "--save-dataset", "set", "--save-labels", "labels")
    assert photo.read_bytes() == before
    (upright,) = (tmp_path / "labels").glob("a*.txt")
    assert (tmp_path / "set/labels/val/a.txt").read_text() == upright.read_text() != ""


def test_a_picture_that_was_moved_to_another_class_stays_there(tmp_path):
    write_numbered(tmp_path / "a.png", 0)
    command = "detect", "-m", write_task_model(tmp_path, "classify"), "a.png", "--save-dataset", "o"
    for _ in range(2):
        besra(*command, cwd=tmp_path)
    (folder,) = (tmp_path / "o/val").iterdir()
    folder.rename(tmp_path / "o/val/right")
    assert "right/a.png: is there already" in besra(*command, cwd=tmp_path, expect=1).stderr
    assert not folder.exists()


def test_a_full_disk_leaves_no_half_file(run, tmp_path, folder):
    command = folder, "--save-dataset", "out", "--dataset-format", "cvat"
    run(*command)
    before = files_in(tmp_path / "out")
    assert "too large" in run(*command, expect=1, **full_disk(4096)).stderr
    assert files_in(tmp_path / "out") == before


def test_resuming_gives_the_same_dataset(run, tmp_path, folder):
    """The disk is full at one picture's copy, since that picture alone is large."""
    noise = np.random.default_rng(0).integers(0, 256, (128, 256, 3), np.uint8)
    Image.fromarray(noise).save(folder / "060/7.png")
    run("list.txt", "--save-dataset", "whole")
    command = "list.txt", "--save-dataset", "parts", "-o", "r.jsonl", "--resume"
    assert "too large" in run(*command, expect=1, **full_disk(noise.size // 2)).stderr
    assert len(files_in(tmp_path / "parts/images")) == 60
    assert "resuming after" in run(*command).stderr
    assert files_in(tmp_path / "parts") == files_in(tmp_path / "whole")
    (tmp_path / "parts/data.yaml").unlink()  # As if the job had been killed before it wrote that.
    run(*command)
    assert files_in(tmp_path / "parts") == files_in(tmp_path / "whole")


def turned(points, degrees, about):
    angle = np.radians(degrees)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return (np.array(points) - about) @ rotation + about


def save_one(tmp_path, device, task, form):
    """The jsonl's line for one picture, which is saved to `out`."""
    command = "detect", "-m", write_task_model(tmp_path, task), "--device", device, "--format"
    command += "jsonl", write_smooth_pictures(tmp_path / "in", 1), "--save-dataset", "out"
    return json.loads(besra(*command, "--dataset-format", form, cwd=tmp_path).stdout)


def test_rotations_of_cvat_and_label_studio(tmp_path, device):
    for form in "cvat", "label-studio":
        line = save_one(tmp_path, device, "obb", form)
    boxes = ElementTree.parse(tmp_path / "out/annotations.xml").findall("image/box")
    (task,) = json.loads((tmp_path / "out/tasks.json").read_text())
    results = task["predictions"][0]["result"]
    assert len(line["detections"]) == len(boxes) == len(results) > 2
    for found, box, result in zip(line["detections"], boxes, results):
        x, y, width, height, angle = found["obb"]
        corners = [[x - width / 2, y - height / 2], [x + width / 2, y + height / 2]]
        expected = turned(corners, np.degrees(angle), [x, y])
        given = np.float64([[box.get("xtl"), box.get("ytl")], [box.get("xbr"), box.get("ybr")]])
        assert turned(given, float(box.get("rotation")), given.mean(0)) == pytest.approx(
            expected, abs=0.02
        )
        value, percent = result["value"], np.array([line["width"], line["height"]]) / 100
        start, size = (
            percent * [value["x"], value["y"]],
            percent * [value["width"], value["height"]],
        )
        assert turned([start, start + size], value["rotation"], start) == pytest.approx(
            expected, abs=0.02
        )
        assert box.get("label") == value["rectanglelabels"][0] == NAMES[found["class_id"]]


def brush_pixels(rle):
    bits = "".join(f"{byte:08b}" for byte in rle)
    runs = [(int(bits[i + 3 : i + 19], 2) + 1, bits[i + 19]) for i in range(53, len(bits) - 26, 27)]
    assert int(bits[:32], 2) == sum(length for length, _ in runs)
    return np.concatenate([np.full(length, bit == "1") for length, bit in runs])[3::4]


def test_class_maps_of_cvat_and_label_studio(tmp_path, device):
    for form in "ultralytics", "cvat", "label-studio":
        save_one(tmp_path, device, "semantic", form)
    expected = np.array(Image.open(tmp_path / "out/masks/val/0.png"))
    painted = np.full_like(expected, 255)
    for mask in ElementTree.parse(tmp_path / "out/annotations.xml").findall("image/mask"):
        x, y, width, height = (int(mask.get(key)) for key in ("left", "top", "width", "height"))
        runs = [int(run) for run in mask.get("rle").split(",")]
        pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
        painted[y : y + height, x : x + width][pixels] = NAMES.index(mask.get("label"))
    assert np.array_equal(painted, expected)
    (task,) = json.loads((tmp_path / "out/tasks.json").read_text())
    values = [result["value"] for result in task["predictions"][0]["result"]]
    assert len(values) == len(np.unique(expected)) > 1
    for value in values:
        class_id = NAMES.index(value["brushlabels"][0])
        assert np.array_equal(brush_pixels(value["rle"]), expected.ravel() == class_id)
