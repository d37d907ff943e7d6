"""besra eval and besra compare. tests/peers holds the comparison with pycocotools."""

import json
import re

import numpy as np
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
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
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
        ("0 .1 .1 .5 .1 .5 .5", "line 2: .* polygons"),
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
        ("6.0, 4.0]", "NaN, 4.0]", "a finite number"),
        ("]}]}", "]}", "the file ends"),
        ('"Red"', '"mauve"', "--names"),
        ('"0.png"', '"C:\\0.png"', "lone backslash"),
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
    assert "overwrite an input" in evaluate("--report", "labels.json", expect=2)[1]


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


def write_chain(folder, name, gains):
    """The spotter, after three layers that each multiply the picture."""
    spotter = models.write_spotter(folder)
    layer = "[convolutional]\nfilters=3\nsize=1\nactivation=relu\n"
    cfg = spotter.read_text().replace("[convolutional]", layer * 3 + "[convolutional]")
    arrays = [array for gain in gains for array in (np.zeros(3), gain * np.eye(3))]
    rest = np.fromfile(spotter.with_suffix(".weights"), "f4", offset=len(models.HEADER))
    return models.write_model(folder, cfg, *arrays, rest, name=name)


def compare(tmp_path, *words, expect=0):
    pictures = [write_numbered(tmp_path / f"{number}.png", number) for number in range(3)]
    return json.loads(besra("compare", *pictures, "--json", *words, expect=expect).stdout)


def test_compare_finds_agreement(tmp_path, device):
    found = compare(tmp_path, "-m", write_chain(tmp_path, "a", [1, 1, 1]), "--device", device)
    assert (found["images"], found["paired"], found["only_tested"]) == (3, 3, 0)
    assert found["max_score_difference"] < 0.002
    assert (found["layers_compared"], found["first_diverging_layer"]) == (4, None)


@pytest.mark.parametrize(("gain", "paired"), [(0.9, 3), (0.5, 0)])
def test_compare_names_the_first_layer_that_diverges(tmp_path, gain, paired):
    sides = ["-m", write_chain(tmp_path, "a", [1, gain, 1]), "--device", "cpu"]
    sides += ["--reference-model", write_chain(tmp_path, "b", [1, 1, 1])]
    found = compare(tmp_path, *sides)
    assert (found["paired"], found["only_reference"]) == (paired, 3 - paired)
    score = [1 / (1 + np.exp(12 - 16 * g)) ** 2 for g in (1, gain)]
    assert found["max_score_difference"] == pytest.approx(
        score[0] - score[1] if paired else 0, 1e-3
    )
    layer = found["first_diverging_layer"]
    assert (layer["name"], layer["error"]) == ("layer1", pytest.approx(1 - gain))
    assert "first to diverge is layer1" in besra("compare", tmp_path / "0.png", *sides).stdout


def test_compare_finds_an_overflow(tmp_path, gpu):
    model = write_chain(tmp_path, "a", [1000, 1000, 1e-6])
    found = compare(tmp_path, "-m", model, "--device", gpu, "--precision", "fp16", expect=1)
    assert found["failed"] == 3
    assert found["first_diverging_layer"]["name"] == "layer1"
