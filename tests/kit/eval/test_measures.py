"""besra eval beyond boxes, on figures that were worked by hand."""

import json
import math
import re

import numpy as np
import pytest
from PIL import Image
from support.places import besra
from support.program import detect, write_numbered
from support.task_models import PIXELS, write_smooth_pictures, write_task_model

WIDTH, HEIGHT = 64, 32


def detection(box, class_id=0, score=0.9, **more):
    return {"class_id": class_id, "box": box, "score": score, **more}


def label(*points, class_id=0):
    return " ".join(map(str, [class_id, *(np.reshape(points, (-1, 2)) / [WIDTH, HEIGHT]).flat]))


@pytest.fixture
def one_picture(tmp_path, write, score):
    def run(labels, detections, *words, more="", **options):
        write_numbered(tmp_path / "images/a.png", 0)
        write("data.yaml", "val: images\nnames: [cat, dog]\n" + more)
        write("labels/a.txt", "\n".join(labels))
        write("out.jsonl", [{"source": "a.png", "detections": detections}])
        return score("--data", "data.yaml", "--results", "out.jsonl", *words, **options)

    return run


def confusion_of(found):
    return {(cell["labelled"], cell["predicted"]): cell["count"] for cell in found["confusion"]}


def test_each_kind_of_mistake(one_picture, tmp_path):
    labels = [label(10 * i + 4, 4, 8, 8) for i in range(6)]
    detections = [detection([10 * i, 0, 10 * i + 8, 8]) for i in (0, 1, 2, 2)]
    detections += [detection([30, 0, 38, 8], 1), detection([40, 4, 48, 12])]
    detections += [detection([0, 20, 8, 28], 1), detection([0, 20, 8, 28], score=0.1)]
    found = one_picture(labels, detections, "--report", "report.html")
    counts = {"found": 3, "misclassified": 1, "misplaced": 1, "missed": 1, "false": 2}
    assert {kind: found[kind] for kind in counts} == counts
    cells = {("cat", "cat"): 3, ("cat", "dog"): 1, ("cat", None): 2}
    assert confusion_of(found) == cells | {(None, "cat"): 2, (None, "dog"): 1}
    page = (tmp_path / "report.html").read_text()
    assert "<td>Misclassified<td>1<" in page
    rows = re.findall("<tr><th>(.*)", page.split("class='matrix'")[1].split("</table>")[0])
    assert [re.findall(r"title='(\d)'", row) for row in rows[1:]] == [list("312"), [], list("21")]
    f1 = re.findall("points='(.*?) '", page.split("against Confidence")[1])[2].split()
    assert [f1[5], f1[50], f1[95]] == ["5,57.1", "50,53.8", "95,100.0"]  # 6/14, 6/13 and 0


def test_a_repeated_line_is_one_object(one_picture):
    labels = [label(4, 4, 8, 8), label(24, 4, 8, 8), label(4, 4, 8, 8) + "0"]
    found = one_picture(labels, [detection([0, 0, 8, 8]), detection([20, 0, 28, 8])])
    assert (found["objects"], found["AP"]) == (2, 1) and "1 lines repeat" in found["said"]


def test_only_ap_is_limited_to_a_hundred_of_a_class(one_picture):
    places = [(4 * (i % 15), 3 * (i // 15)) for i in range(150)]
    labels = [label(x + 1, y + 1, 2, 2) for x, y in places]
    found = one_picture(labels, [detection([x, y, x + 2, y + 2]) for x, y in places])
    assert (found["found"], found["missed"], found["F1"]) == (150, 0, 1)
    assert found["AR100"] == pytest.approx(100 / 150) and "50 correct ones" in found["said"]


@pytest.mark.parametrize(("category", "expect"), [(16, 0), (18, 1)])
def test_coco_ids_are_noticed_in_a_split_without_class_0(score, write, tmp_path, category, expect):
    write_numbered(tmp_path / "images/1.png", 0)
    write("data.yaml", "val: images\nnc: 80\n")
    write("labels/1.txt", label(4, 4, 8, 8, class_id=16))
    result = {"image_id": 1, "category_id": category, "bbox": [0, 0, 8, 8], "score": 1}
    faint = result | {"category_id": 16 + 18 - category, "score": 0.01}
    write("out.json", json.dumps([result, faint]))
    found = score("--data", "data.yaml", "--results", "out.json", expect=expect)
    assert "are its ids COCO's" in found if expect else found["AP"] == 1


def columns(count):
    """The RLE of a picture's first columns."""
    return {"size": [HEIGHT, WIDTH], "counts": [0, count * HEIGHT, (WIDTH - count) * HEIGHT]}


def test_masks_against_polygons(one_picture):
    strip = label(0, 0, 25, 0, 25, HEIGHT, 0, HEIGHT)
    detections = [detection([0, 0, 25, HEIGHT], mask=columns(18))]
    found = one_picture([strip], detections)
    assert (found["AP"], found["masks"]["AP"]) == pytest.approx((1, 0.5))  # An IoU of 0.72.
    found = one_picture([strip, label(40, 10, 4, 4)], detections)
    assert (
        "masks" not in found and "a labelled object of images/a.png lacks a mask" in found["said"]
    )


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ({"size": [HEIGHT, WIDTH], "counts": [5, 5]}, "counts are not COCO's RLE"),
        ({"size": [HEIGHT, WIDTH], "counts": [-1, 2049]}, "counts are not COCO's RLE"),
        ({"size": [HEIGHT, WIDTH], "counts": "o" * 20}, "counts are not COCO's RLE"),
        ({"size": [HEIGHT, WIDTH], "counts": "~"}, "counts are not COCO's RLE"),
        ({"size": [1e9, 1e9], "counts": "0"}, "under 4 billion pixels"),
        ({"size": [WIDTH, HEIGHT], "counts": [2048]}, "has a mask of 32 x 64"),
        ({"size": [HEIGHT], "counts": [2048]}, "size has 1 numbers"),
        ([[[1, 2]]], 'found a list in "mask"'),
    ],
)
def test_wrong_masks(one_picture, mask, cause):
    detections = [detection([0, 0, 9, 9], mask=mask)]
    assert cause in one_picture([label(0, 0, 9, 0, 9, 9)], detections, expect=1)


@pytest.mark.parametrize(
    ("polygon", "cause"), [([0, 0, 1e9, 0, 5, 5], "coordinate 1e+09"), ([1, 2, 3], "3 numbers")]
)
def test_wrong_polygons_matter_only_to_masks(score, write, polygon, cause):
    common = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5]}
    labels = {"images": [{"id": 1, "width": WIDTH, "height": HEIGHT}], "categories": [{"id": 1}]}
    write("labels.json", [labels | {"annotations": [common | {"segmentation": [polygon]}]}])
    words = "--labels", "labels.json", "--results", "out.json"
    write("out.json", json.dumps([common | {"score": 1}]))
    assert score(*words)["AP"] == pytest.approx(1)
    write("out.json", json.dumps([common | {"score": 1, "segmentation": columns(1)}]))
    assert cause in score(*words, expect=1)


@pytest.mark.parametrize(
    ("more", "sigma"), [("", 1 / 2), ("kpt_shape: [2, 2]\nkpt_oks_sigmas: [0.1, 9]", 0.1)]
)
def test_keypoints_by_ultralytics_rules(one_picture, more, sigma):
    distance = math.sqrt(-math.log(0.72) * 8 * sigma**2 * 0.53 * 20 * 20)
    points = [[10 + distance, 10, 1], [50, 5, 1]]
    labels = [label(20, 16, 20, 20, 10, 10, -1, -1)]
    found = one_picture(labels, [detection([10, 6, 30, 26], keypoints=points)], more=more)
    assert (found["AP"], found["keypoints"]["AP"]) == pytest.approx((1, 0.5))


def test_keypoints_in_pixels_are_refused(one_picture):
    said = one_picture(["0 .5 .5 .2 .2 30 16 2"], [], more="kpt_shape: [1, 3]", expect=1)
    assert "a.txt line 1: has a number far outside 0 to 1" in said


@pytest.mark.parametrize(("angle", "ap"), [(math.atan2(3, 4), 1), (-math.atan2(3, 4), 0)])
def test_oriented_boxes(one_picture, angle, ap):
    corners = label(13, 5, 33, 20, 30, 24, 10, 9)
    detections = [detection([10, 5, 33, 24], obb=[21.5, 14.5, 25, 5, angle])]
    found = one_picture([corners] * 150, detections * 150)
    assert (found["measure"], found["AP"]) == ("oriented_boxes", pytest.approx(ap))


def test_top_1_and_top_5(score, write, tmp_path):
    ranks = {"cat/a": "cat dog", "cat/b": "dog a b c cat", "cat/more/c": "a b c d e cat"}
    ranks |= {"dog/a": "dog cat"}
    ids = ["a", "b", "c", "d", "e", "cat", "dog"]
    lines = []
    for name, ranked in ranks.items():
        write_numbered(tmp_path / f"set/valid/{name}.png", 0)
        classes = [{"class_id": ids.index(one), "label": one} for one in ranked.split()]
        lines.append({"source": f"set/valid/{name}.png", "classes": classes})
    write("out.jsonl", lines)
    for labels in ("--data", "set"), ("--images", "set/valid"), ("--labels", "set/valid"):
        found = score("--results", "out.jsonl", *labels, "--report", "report.html")
        assert (found["top1"], found["top5"], found["images"]) == (0.5, 0.75, 4)
    assert [one["top5"] for one in found["classes"]] == pytest.approx([2 / 3, 1])
    cells = [("cat", "cat"), ("cat", "dog"), ("cat", None), ("dog", "dog")]
    assert confusion_of(found) == dict.fromkeys(cells, 1)
    assert "cat/b.png: taken for dog" in (tmp_path / "report.html").read_text()
    table = besra("eval", "--results", "out.jsonl", "--data", "set", cwd=tmp_path).stdout
    assert "4  0.5000  0.7500  (all)" in table


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (["n01440764", "n01443537", "n01484850"], "tench goldfish shark"),
        (["n01484850", "n01440764", "n01443537"], "n01484850 n01440764 n01443537"),
        (["0", "1", "2"], "c b a"),
        (["2", "0", "1"], "2 0 1"),
        (["Tench", "gold_fish", "shark"], "tench goldfish shark"),
    ],
)
def test_a_classifier_pairs_with_its_folders(score, write, tmp_path, device, folders, names):
    write("names.txt", "\n".join(names.split()))
    model = "-m", write_task_model(tmp_path, "classify"), "--names", tmp_path / "names.txt"
    model += "--device", device
    for folder in folders:
        write_smooth_pictures(tmp_path / folder, 1)
        (tmp_path / "val").mkdir(exist_ok=True)
        (tmp_path / folder).rename(tmp_path / "val" / folder)
    best = detect(*model, tmp_path / "val")[0]["classes"][0]["class_id"]
    found = score(*model, "--images", "val")
    right = {one["label"]: one["top1"] for one in found["classes"]}
    assert (right, found["top5"]) == ({name: name == folders[best] for name in folders}, 1)


def test_a_model_that_gives_class_ids(score, tmp_path, device):
    model = "-m", write_task_model(tmp_path, "argmax"), "--device", device, *PIXELS
    detect(*model, write_smooth_pictures(tmp_path / "in"), "--save-maps", tmp_path / "maps")
    found = score(*model, "--images", "in", "--labels", "maps")
    assert (found["mIoU"], len(found["classes"])) == (1, 3)


@pytest.fixture
def maps(tmp_path, write, score):
    def run(labelled, *words, mode="L", more="", **options):
        write_numbered(tmp_path / "images/a.png", 0)
        write("data.yaml", "val: images\nnames: [road, sky, car, bus]\n" + more)
        (tmp_path / "masks").mkdir(exist_ok=True)
        picture = Image.fromarray(np.uint8([labelled])).convert("P" if mode == "P" else mode)
        if mode == "P":
            picture.putpalette(list(range(255, -1, -1)) * 3)
        picture.save(tmp_path / "masks/a.png")
        Image.fromarray(np.uint8([[0, 0, 1, 1, 2, 2]])).save(tmp_path / "found.png")
        write("out.jsonl", [{"source": "images/a.png", "map": "found.png"}])
        return score("--results", "out.jsonl", *(words or ("--data", "data.yaml")), **options)

    return run


def test_mean_iou(maps):
    folders = "--images", "images", "--labels", "masks"
    mapping = "label_mapping: {-1: ignore_label, 7: 0, 8: 1, 0: ignore_label}"
    for found in [
        maps([0, 0, 0, 1, 1, 255]),
        maps([0, 0, 0, 1, 1, 255], mode="P"),
        maps([0, 0, 0, 1, 1, 9], *folders, "--ignore-label", 9, "--report", "report.html"),
        maps([7, 7, 7, 8, 8, 0], more=mapping),
    ]:
        ious = {one["label"]: one["IoU"] for one in found["classes"]}
        assert ious == pytest.approx({"road": 2 / 3, "sky": 1 / 3, "car": 0})
        assert (found["mIoU"], found["pixel_accuracy"]) == pytest.approx((1 / 3, 3 / 5))


def test_wrong_label_maps(maps):
    assert "set --ignore-label 9" in maps([0, 0, 0, 1, 1, 9], expect=1)
    assert "ambiguous" in maps([0, 0, 0, 255, 255, 255], expect=1)
    assert "has 3 channels" in maps([0, 0, 0, 1, 1, 1], mode="RGB", expect=1)
    assert "is 2 x 1; its picture is 6 x 1" in maps([0, 1], expect=1)
    assert "does not score the task depth" in maps([0], "--data", ".", "--task", "depth", expect=1)
