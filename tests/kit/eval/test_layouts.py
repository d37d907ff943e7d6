"""besra eval on whole datasets: Ultralytics' and Pascal VOC's."""

import json
import re

import besra as package
import pytest
from support import models
from support.places import besra
from support.program import write_numbered

NAMES = "names: [blue, red]\n"


def corners_of(number):
    return models.spot_box(number, 0, 0).tolist()


def label_of(number, form="box"):
    x1, y1, x2, y2 = (value / side for value, side in zip(corners_of(number), [64, 32] * 2))
    box = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
    forms = {"box": box, "polygon": [x1, y1, x2, y1, x1, y2], "keypoints": [*box, 0.9, 0.9]}
    return " ".join(map(str, [1, *forms[form]])) + "\n"


@pytest.fixture
def model(spotter, device):
    spotter.with_suffix(".names").write_text("red\ngreen\nblue\n")
    return "-m", spotter, "--conf", 0.5, "--device", device


@pytest.fixture
def dataset(tmp_path, write):
    """Its val split is labelled as the model finds it, and its test split otherwise."""
    for folder, numbers in ("val", [0, 1]), ("val/more", [2]), ("test", [3]), ("extra", [0]):
        for number in numbers:
            write_numbered(tmp_path / f"set/images/{folder}/{number}.png", number)
            write(f"set/labels/{folder}/{number}.txt", label_of(number + (folder == "test")))
    write("set/some.txt", "./images/val/1.png\r\n./images/extra/0.png\r\n")
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("path", "content", "images"),
    [
        ("set/data.yaml", "train: absent\nval: images/val\ntest:\n", 3),
        ("set/data.yaml", "path: .\nvalidation: ./images/val/\nnc: 2\n", 3),
        ("set/data.yaml", "val: ../images/val\n", 3),
        ("set/data.yaml", "val: images\\val\n", 3),
        ("set/data.yaml", "path: C:\\data\\set\nval: images/val\n", 3),
        ("set/data.yaml", "path: ../datasets/set\nval: images/val\n", 3),
        ("set/data.yaml", "val: [images/val, images/extra]\n", 4),
        ("set/data.yaml", "val: some.txt\n", 2),
        ("config/pets.yml", "path: ../set\nval: images/val\n", 3),
        ("config/pets.yml", "path: set\nval: images/val\n", 3),
        ("config/pets.yml", "path: ROOT\nval: images/val\n", 3),
        ("config/pets.yml", "val: ROOT/images/val\n", 3),
    ],
)
def test_where_the_pictures_lie(score, model, dataset, write, path, content, images):
    write(path, content.replace("ROOT", str(dataset)) + NAMES)
    found = score(*model, "--data", path)
    assert (found["AP"], found["images"], found["objects"]) == (1, images, images)


def test_a_dataset_in_ultralytics_own_folder(score, model, dataset, write, tmp_path):
    write("config/Ultralytics/settings.json", json.dumps({"datasets_dir": str(tmp_path)}))
    write("work/pets.yaml", "path: set\nval: images/val\n" + NAMES)
    settings = {"YOLO_CONFIG_DIR": str(tmp_path / "config")}
    assert score(*model, "--data", "pets.yaml", cwd=tmp_path / "work", env=settings)["AP"] == 1


def test_splits_folders_and_python(score, model, dataset, write, spotter, device):
    write("set/data.yaml", "val: images/val\ntest: images/test\n" + NAMES)
    assert score(*model, "--data", "set")["AP"] == 1
    assert score(*model, "--data", "data.yaml", cwd=dataset)["AP"] == 1
    found = score(*model, "--data", "set", "--split", "test")
    assert (found["AP"], found["images"]) == (0, 1)
    del found["said"]
    assert package.evaluate(spotter, data=dataset, split="test", conf=0.5, device=device) == found
    assert "leave out --images" in score(*model, "--data", "set", "--labels", "x", expect=2)
    (dataset / "images/val/more/2.png").unlink()
    assert "such as set/labels/val/more/2.txt" in score(*model, "--data", "set", expect=1)


@pytest.mark.parametrize(
    "words",
    [
        ["--data", "set/listed.yaml"],
        ["--data", "set/data.yaml"],
        ["--images", "set/images/val", "--labels", "set/labels/val"],
    ],
)
def test_a_missing_picture_is_left_out(model, dataset, write, tmp_path, words):
    write("set/listed.yaml", "val: all.txt\n" + NAMES)
    write("set/data.yaml", "val: images/val\n" + NAMES)
    write("set/all.txt", "".join(f"./images/val/{name}.png\n" for name in [0, 1, "more/2"]))
    (dataset / "images/val/more/2.png").unlink()
    (dataset / "images/val/more/2.png").symlink_to("gone.png")
    done = besra("eval", "--json", *model, *words, cwd=tmp_path, expect=1)
    found = json.loads(done.stdout)
    assert (found["AP"], found["images"], found["images_left_out"]) == (1, 2, 1)
    assert "more/2.png" in done.stderr


@pytest.mark.parametrize(("form", "more"), [("polygon", ""), ("keypoints", "kpt_shape: [1, 2]\n")])
def test_a_detector_takes_the_boxes_of_other_labels(score, model, dataset, write, form, more):
    write("set/data.yaml", "val: images/val\n" + more + NAMES)
    write("set/labels/val/1.txt", label_of(1, form))
    assert score(*model, "--data", "set")["AP"] == 1
    assert score(*model, "--images", "set/images/val", "--labels", "set/labels/val")["AP"] == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("val: images/val\n", "neither names nor nc"),
        ("val: images/val\nnc: 3\n" + NAMES, 'line 2: nc has "3"'),
        ("val: images/val\nnames: [red]\n", "0.txt line 1: has class 1; expected 0 to 0"),
        ("train: images/val\n" + NAMES, "has no val split; .* --split"),
        ("val: [images/val, gone]\n" + NAMES, "line 1: gone is not in set"),
        ("val: images/val\nkpt_shape: [17, 4]\n" + NAMES, "line 2: kpt_shape"),
        ("val: images/val\nkpt_shape: [2, 3]\nkpt_oks_sigmas: [1]\n" + NAMES, "line 3: kpt_oks"),
        ("val: gone\ndownload: touch ran\npath: x\n" + NAMES, "does not download"),
        ("val: http://127.0.0.1:1/val\n" + NAMES, "does not download"),
        ("val: addresses.txt\n" + NAMES, "does not download"),
        ("val: other\n" + NAMES, "set/other: .*no picture|its pictures has none"),
        pytest.param("val: " + "[" * 1000000, "nested more than 100", id="nested"),
        ("path: other\nval: images/val\n" + NAMES, "path is ambiguous"),
    ],
)
def test_wrong_dataset_files(score, model, dataset, write, tmp_path, content, cause):
    write("set/data.yaml", content)
    write("set/addresses.txt", "images/val/0.png\nhttp://127.0.0.1:1/a.jpg\n")
    for folder in tmp_path, dataset:
        (folder / "other/images/val").mkdir(parents=True)
    assert re.search(cause, score(*model, "--data", "set/data.yaml", expect=1))
    assert not list(tmp_path.rglob("ran"))


def voc_object(number, name="red", more=""):
    x1, y1, x2, y2 = corners_of(number)
    box = f"<xmin>{x1 + 1}</xmin><ymin>{y1 + 1:g}</ymin><xmax> {x2} </xmax><ymax>{y2}</ymax>"
    return f"<object>{more}<name>{name}</name>\n<bndbox>{box}</bndbox></object>"


def voc_file(*objects, width=64):
    size = f"<size><width>{width}</width><height>32</height></size>"
    return f"<annotation>{size}\n{''.join(objects)}</annotation>"


@pytest.fixture
def voc(tmp_path, write):
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    files = [
        voc_file(
            voc_object(0, "<![CDATA[Red]]>", part), voc_object(5, more="<difficult>1</difficult>")
        ),
        voc_file(voc_object(1, "\n r<!-- a note -->ed\n")),
        voc_file(voc_object(2), voc_object(6, "R&amp;D")),
    ]
    for number, content in enumerate(files):
        write_numbered(tmp_path / f"voc/JPEGImages/{number}.png", number)
        write(f"voc/Annotations/{number}.xml", content)
    return tmp_path / "voc"


def test_pascal_voc(score, model, voc, write, tmp_path):
    folders = "--images", "voc/JPEGImages", "--labels", "voc/Annotations"
    besra("detect", *model, "voc/JPEGImages", "-o", "out.jsonl", cwd=tmp_path)
    for words in (*model, *folders), (*model, "--data", voc), ("--results", "out.jsonl", *folders):
        classes = [(one["label"], one["objects"], one["AP"]) for one in score(*words)["classes"]]
        assert classes == [("Red", 3, 1), ("R&D", 1, 0)]
    besra("detect", *model, "voc/JPEGImages", "--format", "coco", "-o", "out.json", cwd=tmp_path)
    assert "ambiguous" in score("--results", "out.json", *folders, expect=1)
    write("voc/ImageSets/Main/val.txt", "0\r\n1\r\n")
    write("voc/ImageSets/Main/test.txt", "2\n7\n")
    found = score(*model, "--data", voc)
    assert (found["AP"], found["images"]) == (1, 2)
    assert "no picture, such as 7" in score(*model, "--data", voc, "--split", "test", expect=1)


def test_classes_that_differ_only_in_case_stay_apart(score, model, voc, write, spotter):
    spotter.with_suffix(".names").write_text("A\na\nb\n")
    for number, name in enumerate("aAa"):
        write(f"voc/Annotations/{number}.xml", voc_file(voc_object(number, name)))
    classes = score(*model, "--data", voc)["classes"]
    assert [(one["label"], one["objects"], one["AP"] > 0) for one in classes] == [
        ("a", 2, False),
        ("A", 1, True),
    ]
    write("voc/Annotations/1.xml", voc_file(voc_object(1, "a")))
    found = score(*model, "--data", voc)
    assert [one["AP"] for one in found["classes"]] == [0]
    assert "3 detections are of classes that" in found["said"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "1.xml line 1: is not valid XML"),
        (voc_file(voc_object(1, "R&D")), "1.xml line .: is not valid XML"),
        (voc_file(voc_object(1).replace("10.0", "10,5")), 'line 3: <xmin> has "10,5"'),
        (voc_file(voc_object(1).replace("10.0", "60")), "line 3: a box ends before it begins"),
        (voc_file(re.sub(r"([\d.]+) ?<", r"0.5<", voc_object(1))), "between 0 and 1"),
        (voc_file(voc_object(7), width=32), "outside the picture"),
        (voc_file(voc_object(1, "")), "<name> has"),
        (voc_file(voc_object(1), width=640), "its labels are for 640 x 32"),
        ("<annotations/>", "expected Pascal VOC's <annotation>"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "0.xml">]>' + voc_file(voc_object(1, "&e;")), "DOCTYPE"),
    ],
    ids=lambda text: text[:20],
)
def test_wrong_xml(score, model, voc, write, content, cause):
    write("voc/Annotations/1.xml", content)
    assert re.search(cause, score(*model, "--data", voc, expect=1))
