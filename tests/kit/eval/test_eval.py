"""besra eval. test_pycocotools_peers.py compares it with pycocotools."""

import json
import re

import pytest
from support import models
from support.places import besra
from support.program import write_numbered

# Four pictures, each with one red spot that the model finds. Three are marked, and so are two
# objects that are not there: precision 3/4 at recall 3/5.
MARKED = [(0, 0), (1, 1), (2, 2), (2, 20), (3, 21)]
# Equal scores rank by image id, which puts the false one first with COCO's and last with YOLO's.
AP, YOLO_AP = 0.75 * 61 / 101, 61 / 101


def box_of(number):
    x1, y1, x2, y2 = models.spot_box(number % 8, number // 8, 0).tolist()
    return [x1, y1, x2 - x1, y2 - y1]


def yolo_line(number):
    x, y, width, height = box_of(number)
    return f"0 {(x + width / 2) / 64} {(y + height / 2) / 32} {width / 64} {height / 32}\n"


@pytest.fixture
def coco(spotter, tmp_path):
    spotter.with_suffix(".names").write_text("red\ngreen\nblue\n")
    (tmp_path / "labels").mkdir()
    for image in range(4):
        write_numbered(tmp_path / f"images/{image}.png", image)
        lines = [yolo_line(number) for where, number in MARKED if where == image]
        (tmp_path / f"labels/{image}.txt").write_text("".join(lines))
    return {
        "images": [
            {"id": 9 - i, "file_name": f"{i}.png", "width": 64, "height": 32} for i in range(4)
        ],
        "categories": [{"id": 7, "name": "Red"}, {"id": 3, "name": "café <b>"}],
        "annotations": [
            {"image_id": 9 - image, "category_id": 7, "bbox": box_of(number)}
            for image, number in MARKED
        ],
    }


@pytest.fixture
def evaluate(coco, tmp_path):
    def run(*words, labels=coco, expect=0):
        if not isinstance(labels, str):
            content = labels if isinstance(labels, bytes) else json.dumps(labels).encode()
            (tmp_path / "labels.json").write_bytes(content)
            labels = "labels.json"
        words += () if "--results" in words else ("-m", "model.cfg", "--conf", 0.5)
        command = ["eval", "--images", "images", "--labels", labels, "--json", *words]
        done = besra(*command, cwd=tmp_path, expect=expect)
        return json.loads(done.stdout or "{}"), done.stderr

    return run


def test_figures_worked_by_hand(evaluate):
    found, _ = evaluate()
    expected = {"AP": AP, "AP75": AP, "APs": AP, "APl": -1, "AR1": 0.6, "objects": 5}
    expected |= {"precision": 0.75, "recall": 0.6, "F1": 2 / 3}
    for figures in (found, *found["classes"]):
        assert {key: figures[key] for key in expected} == pytest.approx(expected)
    assert [(one["category_id"], one["label"]) for one in found["classes"]] == [(7, "Red")]


def test_the_best_threshold_and_crowds(evaluate, coco, tmp_path):
    crowd = {"image_id": 9, "category_id": 7, "bbox": [0, 16, 64, 16], "iscrowd": 1}
    coco["annotations"].append(crowd)
    scored = [(0, 24, 0.95), (0, 25, 0.95), (0, 0, 0.9), (1, 1, 0.8), (1, 5, 0.4), (1, 6, 0.3)]
    results = [
        {"image_id": 9 - image, "category_id": 7, "bbox": box_of(number), "score": score}
        for image, number, score in scored
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    found, _ = evaluate("--results", "results.json")
    assert (found["precision"], found["recall"], found["AP"]) == pytest.approx((1, 0.4, 41 / 101))
    assert 0.4 <= found["conf"] < 0.8


@pytest.mark.parametrize("labels", ["labels", "labels.json"])
@pytest.mark.parametrize("kind", ["jsonl", "coco"])
def test_results_files_score_as_the_model_does(evaluate, tmp_path, labels, kind):
    evaluate()
    ids = ["--labels", labels] if (kind, labels) == ("coco", "labels.json") else []
    besra("detect", "-m", "model.cfg", "images", "--format", kind, "-o", "out", *ids, cwd=tmp_path)
    found, _ = evaluate("--results", "out", labels=labels)
    assert found["AP"] == pytest.approx(YOLO_AP if labels == "labels" else AP)


SPOILERS = {
    "bom and crlf": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blanks": lambda text: (" \n" + text.replace("\n", " \t\n\n").rstrip()).encode(),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_files_as_people_save_them(evaluate, coco, tmp_path, spoiler):
    spoil = SPOILERS[spoiler]
    (tmp_path / "labels/classes.txt").write_text("café\ngreen\n")
    (tmp_path / "model.names").write_text("café\ngreen\nblue\n")
    coco["categories"][0]["name"] = "café"
    expected = [evaluate()[0], evaluate(labels="labels")[0]]
    assert [found["AP"] for found in expected] == pytest.approx([AP, YOLO_AP])
    for path in [*tmp_path.glob("labels/*"), tmp_path / "model.cfg", tmp_path / "model.names"]:
        path.write_bytes(spoil(path.read_text()))
    spoilt = spoil(json.dumps(coco, indent=1, ensure_ascii=False))
    assert [evaluate(labels=spoilt)[0], evaluate(labels="labels")[0]] == expected


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused(evaluate, coco, tmp_path, encoding):
    advice = r"line \d: has the byte .* Save the file as UTF-8"
    text = json.dumps(coco, ensure_ascii=False).encode(encoding)
    assert re.search("labels.json, " + advice, evaluate(labels=text, expect=1)[1])
    (tmp_path / "labels/classes.txt").write_text("red\ncafé\n", encoding)
    assert re.search("classes.txt, " + advice, evaluate(labels="labels", expect=1)[1])


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("data.yaml", "names: [blue, green, red]"),
        ("set/data.yaml", "val: images\nnames:\n  2: red\n  0: blue\n  1: green  # note\n"),
        ("pets.yml", "\ufefftrain: x\r\nnames:\r\n- blue\r\n- 'green'\r\n- Red\r\n"),
        ("set/classes.txt", "blue\ngreen\nred\n"),
        ("set/obj.names", "blue\ngreen\nred\n"),
    ],
)
def test_a_datasets_own_names_pair_the_classes(evaluate, tmp_path, path, content):
    (tmp_path / "set/labels").mkdir(parents=True)
    for label in tmp_path.glob("labels/*"):
        renumbered = re.sub("(?m)^0", "2", label.read_text())
        (tmp_path / "set/labels" / label.name).write_text(renumbered)
    (tmp_path / "unrelated.yaml").write_text("names: [a, b]")
    (tmp_path / "template.yaml").write_text("{{ not: yaml")
    assert evaluate(labels="set/labels")[0]["AP"] == 0
    (tmp_path / path).write_text(content)
    found, said = evaluate(labels="set/labels")
    assert found["AP"] == pytest.approx(YOLO_AP)
    assert path.split("/")[-1] in said
    besra("detect", "-m", "model.cfg", "images", "-o", "out.jsonl", cwd=tmp_path)
    stored = evaluate("--results", "out.jsonl", labels="set/labels")[0]
    assert stored["AP"] == pytest.approx(YOLO_AP)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data.yaml": "names: [rot, grün, blau]"}, "none of the model's 3 classes .* --names"),
        ({"data.yaml": "names: [red"}, "data.yaml line 2: is not valid YAML"),
        ({"data.yaml": "\nnames: {1: red}"}, "data.yaml line 2: .* each id from 0"),
        ({"data.yaml": "names: [red]", "classes.txt": "blue\n"}, "name different classes"),
    ],
)
def test_names_that_do_not_settle_the_classes(evaluate, tmp_path, files, cause):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert re.search(cause, evaluate(labels="labels", expect=1)[1])


def test_only_the_chosen_classes_are_scored(evaluate, coco):
    coco["categories"].append({"id": 8, "name": "blue"})
    coco["annotations"].append({"image_id": 9, "category_id": 8, "bbox": box_of(30)})
    assert evaluate()[0]["AP"] == pytest.approx(AP / 2)
    assert evaluate("--classes", "red")[0]["AP"] == pytest.approx(AP)
    assert "no objects of the chosen classes" in evaluate("--classes", "green", expect=1)[1]


def test_pairing_by_id_is_said_aloud(evaluate, tmp_path):
    assert "labels names no classes" in evaluate(labels="labels")[1]
    (tmp_path / "labels/3.txt").write_text("2 0.5 0.5 0.1 0.1")
    assert "names no classes" not in evaluate(labels="labels")[1]


def test_a_label_file_s_extension_in_capitals(evaluate, tmp_path):
    (tmp_path / "labels/1.txt").rename(tmp_path / "labels/1.TXT")
    assert evaluate(labels="labels")[0]["AP"] == pytest.approx(YOLO_AP)


def test_labels_without_their_picture_are_counted(evaluate, tmp_path):
    (tmp_path / "images/3.png").unlink()
    (tmp_path / "labels/README.txt").write_text("Labelled in May.\n")
    found, said = evaluate(labels="labels/", expect=1)
    assert (found["images"], found["images_left_out"]) == (3, 1)
    assert "no picture for 1 of the label files, such as labels/3.txt" in said
    (tmp_path / "some.txt").write_text("images/0.png\n")
    found, said = evaluate("--images", "some.txt", labels="labels")
    assert (found["images"], found["images_left_out"]) == (1, 0)
    assert "no picture for 3 of the label files" in said


@pytest.mark.parametrize("labels", ["labels", "labels.json"])
def test_pictures_without_results_are_counted(evaluate, tmp_path, labels):
    evaluate()
    detect = ["detect", "-m", "model.cfg", "images/0.png"]
    besra(*detect, "-o", "one.jsonl", cwd=tmp_path)
    found, said = evaluate("--results", "one.jsonl", labels=labels, expect=1)
    assert (found["images"], found["images_left_out"], found["AP"]) == (1, 3, pytest.approx(1))
    assert "no results for 3 of the 4 images" in said
    ids = ["--labels", labels] if labels == "labels.json" else []
    besra(*detect, "--format", "coco", *ids, "-o", "one.json", cwd=tmp_path)
    found, said = evaluate("--results", "one.json", labels=labels)
    assert (found["images"], found["images_without_results"], found["recall"]) == (4, 3, 0.2)
    assert "no results for 3 of the 4 images" in said


def test_names_that_are_not_utf8_stay_distinct(evaluate, tmp_path):
    for number, name in enumerate(["a\udce8", "a\udce9"]):
        (tmp_path / f"images/{number}.png").rename(tmp_path / f"images/{name}.png")
        (tmp_path / f"labels/{number}.txt").rename(tmp_path / f"labels/{name}.txt")
    expected = evaluate(labels="labels")[0]
    assert expected["recall"] == 0.6
    for kind in ("jsonl", "coco"):
        besra("detect", "-m", "model.cfg", "images", "--format", kind, "-o", kind, cwd=tmp_path)
        found = evaluate("--results", kind, labels="labels")[0]
        assert (found["AP"], found["recall"], found["images"]) == (expected["AP"], 0.6, 4)


def test_equal_file_names_are_told_apart_by_their_folders(evaluate, coco, tmp_path):
    for number, folder in enumerate(["a", "b/a", "c", "ba"]):
        coco["images"][number]["file_name"] = f"{folder}/x.png"
        write_numbered(tmp_path / f"images/{folder}/x.png", number)
        (tmp_path / f"images/{number}.png").unlink()
    besra("detect", "-m", "model.cfg", "images", "-o", "out.jsonl", cwd=tmp_path)
    assert evaluate("--results", "out.jsonl")[0]["AP"] == pytest.approx(AP)
    (tmp_path / "vague.jsonl").write_text('{"source": "d/x.png", "detections": []}')
    assert "or is several of them" in evaluate("--results", "vague.jsonl", expect=1)[1]


@pytest.mark.parametrize("form", ["0\t{}\t{}\t{}\t{}", "0.0, {}, {}, {}, {}", "0;{};{};{};{} # a"])
def test_label_separators(evaluate, tmp_path, form):
    line = form.format(*yolo_line(0).split()[1:])
    (tmp_path / "labels/0.txt").write_text(line.replace(".", ",") if ";" in form else line)
    assert evaluate(labels="labels")[0]["AP"] == pytest.approx(YOLO_AP)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 12 4 6 4", "2.txt line 2: .* pixels"),
        ("0 .5 .5 .1 .1 .9", "line 2: .* with a score"),
        ("0 .1 .1 .5 .1 .5 .5", "line 2: .* polygons and keypoints .* --data"),
        ("dog .5 .5 .1 .1", "line 2: .* five numbers"),
        ("3 .5 .5 .1 .1", "has class 3, and the model's end at 2"),
    ],
)
def test_ambiguous_label_lines(evaluate, tmp_path, line, cause):
    (tmp_path / "labels/2.txt").write_text(yolo_line(2) + line)
    assert re.search(cause, evaluate(labels="labels", expect=1)[1])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"id": 8', '"id": 9', "the same id"),
        ('"image_id": 6', '"image_id": 60', "annotation 5 has an image_id"),
        ('"category_id": 7', '"category_id": 8', "a category_id that is not"),
        ("6.0, 4.0]", "6.0]", "has 3 numbers"),
        ("6.0, 4.0]", "NaN, 4.0]", "not valid JSON"),
        ("6.0, 4.0]", '"wide", 4.0]', 'found wide in "bbox"'),
        ("]}]}", "]}", "the file ends"),
        ('"Red"', '"mauve"', "--names"),
        ('"0.png"', '"C:\\0.png"', "line 1 (byte 39): is not valid JSON"),
        ('{"images"', '{"x":' + "[" * 9999 + '"images"', "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_wrong_annotations(evaluate, coco, old, new, cause):
    assert cause in evaluate(labels=json.dumps(coco).replace(old, new).encode(), expect=1)[1]


def test_images_that_cannot_be_used_are_left_out_aloud(evaluate, coco, tmp_path):
    coco["images"][0]["file_name"] = "D:\\export\\0.png"
    coco["images"][2] |= {"width": 32, "height": 64}
    (tmp_path / "images/3.png").unlink()
    found, said = evaluate(expect=1)
    assert (found["AP"], found["images"], found["images_left_out"]) == (1, 2, 2)
    assert all(cause in said for cause in ["EXIF", "lacks 1 of the 4", "leave out the 2 of 4"])


def test_coco_ids_against_yolo_labels_are_ambiguous(evaluate, tmp_path):
    result = {"image_id": 0, "category_id": 1, "bbox": box_of(0), "score": 1}
    (tmp_path / "results.json").write_text(json.dumps([result]))
    assert "ambiguous" in evaluate("--results", "results.json", labels="labels", expect=1)[1]


def test_ids_as_text_and_images_given_twice(evaluate, coco, tmp_path):
    result = {"image_id": "9", "category_id": "7", "bbox": box_of(0), "score": 1}
    (tmp_path / "results.json").write_text(json.dumps([result]))
    assert evaluate("--results", "results.json")[0]["recall"] == 0.2
    lines = [json.dumps({"source": f"{folder}/0.png", "detections": []}) for folder in "ab"]
    (tmp_path / "results.jsonl").write_text("\n".join(lines))
    assert "line 2" in evaluate("--results", "results.jsonl", expect=1)[1]


def test_the_report(evaluate, coco, tmp_path):
    coco["annotations"].append({"image_id": 6, "category_id": 3, "bbox": box_of(30)})
    said = evaluate("--report", "out/report.html")[1]
    assert "no class for these categories, which score 0: café <b>" in said
    page = (tmp_path / "out/report.html").read_text()
    assert re.findall(r"<figcaption>(.*?)<", page) == [
        "3.png: 2 missed, 1 false, 0 found",
        "2.png: 1 missed, 0 false, 1 found",
    ]
    assert "café &#60;b&#62;" in page
    assert [link[:15] for link in re.findall(r"(?:href|src)='(.*?)'", page)] == [
        "data:image/jpeg"
    ] * 2


def test_the_report_replaces_only_its_own_file(evaluate, tmp_path):
    report = tmp_path / "report.html"
    evaluate("--report", report)
    evaluate("--report", report, "--conf", 0.99)
    report.write_text("Notes")
    assert "--overwrite" in evaluate("--report", report, expect=1)[1]
    assert report.read_text() == "Notes"
    evaluate("--report", report, "--overwrite")
    assert "Accuracy of" in report.read_text()
    for name in ("labels.json", "images/1.png", "model.weights"):
        before = (tmp_path / name).read_bytes()
        evaluate("--report", name, "--overwrite", expect=1)
        assert (tmp_path / name).read_bytes() == before


def test_darknets_own_figures(data, device):
    expected = data / "darknet/expected/yolo-fastest-1.1.coco-summary.json"
    expected = json.loads(expected.read_text())["pycocotools"]
    command = ["eval", "--labels", data / "coco/instances.json", "--json"]
    results = data / "darknet/expected/yolo-fastest-1.1.coco-results.json"
    scored = json.loads(besra(*command, "--results", results).stdout)
    assert {key: scored[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    command += ["-m", data / "darknet/yolo-fastest-1.1.cfg", "--images", data / "coco/images"]
    command += ["--conf", 0.005, "--iou", 0.45, "--max-det", 100, "--device", device]
    found = json.loads(besra(*command).stdout)
    assert found["AP"] == pytest.approx(expected["AP"], abs=0.002 if device == "cpu" else 0.004)
