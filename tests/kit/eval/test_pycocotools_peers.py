"""besra eval against pycocotools."""

import json

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.coco import make_coco
from support.places import besra
from support.references import unpacked

KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
KEYPOINT_KEYS = ["AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl"]
SIZE = 300, 400


def assert_equals_pycocotools(ours, labels, results, kind="bbox"):
    keys = KEYPOINT_KEYS if kind == "keypoints" else KEYS
    truth = COCO(labels)
    theirs = COCOeval(truth, truth.loadRes(str(results)), kind)
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    np.testing.assert_allclose([ours[key] for key in keys], theirs.stats, atol=1e-9, rtol=0)
    each = theirs.eval["precision"][..., 0, -1].mean((0, 1))
    expected = {int(kind): ap for kind, ap in zip(theirs.params.catIds, each) if ap >= 0}
    found = {one["category_id"]: one["AP"] for one in ours["classes"]}
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("shape", [(60, 20, 6), (8, 400, 2), (2, 5, 3), (40, 2, 12)])
def test_made_up_results(tmp_path, shape):
    labels, results = tmp_path / "labels.json", tmp_path / "results.json"
    for path, content in zip([labels, results], make_coco(*shape)):
        path.write_text(json.dumps(content))
    ours = json.loads(besra("eval", "--labels", labels, "--results", results, "--json").stdout)
    assert_equals_pycocotools(ours, labels, results)


def test_a_model_and_its_coco_results(data, tmp_path):
    labels, images = data / "coco/instances.json", data / "coco/images"
    model = ["-m", data / "darknet/yolo-fastest-1.1.cfg", "--conf", 0.005]
    besra("detect", *model, images, "--format", "coco", "-o", tmp_path / "results.json")
    ours = besra("eval", *model, "--images", images, "--labels", labels, "--json").stdout
    assert_equals_pycocotools(json.loads(ours), labels, tmp_path / "results.json")


def score(tmp_path, labels, results):
    paths = tmp_path / "labels.json", tmp_path / "results.json"
    for path, content in zip(paths, [labels, results]):
        path.write_text(json.dumps(content))
    done = besra("eval", "--labels", paths[0], "--results", paths[1], "--json")
    return json.loads(done.stdout), *paths


def compressed(polygons, size=SIZE):
    mask = rle.merge(rle.frPyObjects(polygons, *size))
    return {"size": list(size), "counts": mask["counts"].decode()}


def uncompressed(polygons):
    pixels = rle.decode(compressed(polygons)).T.ravel()
    edges = np.flatnonzero(np.diff(np.r_[0, pixels]))
    return {"size": list(SIZE), "counts": np.diff(np.r_[0, edges, pixels.size]).tolist()}


def outline(box):
    """Two parts that overlap, and that may pass the picture's edge."""
    x, y, w, h = box
    shares = [[0, 0.1, 0.7, -0.1, 1, 0.5, 0.8, 1, 0.4, 0.7, -0.1, 0.9], [0.2, 0.3, 1, 0.9, 0.3, 1]]
    return [(np.reshape(part, (-1, 2)) * [w, h] + [x, y]).ravel().tolist() for part in shares]


@pytest.mark.parametrize("has_boxes", [True, False])
@pytest.mark.parametrize("shape", [(30, 20, 4), (3, 300, 2)])
def test_made_up_masks(tmp_path, shape, has_boxes):
    labels, results = make_coco(*shape)
    for image in labels["images"]:
        image["height"], image["width"] = SIZE
    forms = [list, compressed, uncompressed]
    for i, one in enumerate(labels["annotations"]):
        one["segmentation"] = forms[i % 3](outline(one["bbox"]))
    for i, one in enumerate(results):
        one["segmentation"] = forms[i % 2 if has_boxes else 1](outline(one["bbox"]))
        if not has_boxes:
            del one["bbox"]
    ours, *paths = score(tmp_path, labels, results)
    assert 0 < ours["masks"]["AP"] != ours["AP"]
    assert_equals_pycocotools(ours["masks"], *paths, "segm")
    assert_equals_pycocotools(ours, *paths)


def test_polygons_fill_the_same_pixels(tmp_path):
    """The masks are so small that one wrong pixel in any of them lowers the AP."""
    random = np.random.default_rng(0)
    labels = {"categories": [{"id": 1, "name": "a"}], "images": [], "annotations": []}
    results = []
    for image in range(1, 1500):
        corners = random.uniform(-3, 8, 2 * random.integers(3, 7)).round(random.integers(3))
        mask = compressed([corners.tolist()], (4, 5))
        if 0 < rle.area(mask) < 19:
            common = {"image_id": image, "category_id": 1, "bbox": [0, 0, 5, 4]}
            labels["images"].append({"id": image, "height": 4, "width": 5})
            labels["annotations"].append(common | {"segmentation": [corners.tolist()]})
            results.append(common | {"segmentation": mask, "score": 1})
    assert len(results) > 1000
    assert score(tmp_path, labels, results)[0]["masks"]["AR100"] == 1


@pytest.mark.parametrize("has_boxes", [True, False])
def test_made_up_keypoints(tmp_path, has_boxes):
    labels, results = make_coco(40, 60, 3)
    random = np.random.default_rng(0)
    pose = random.random((17, 2))

    def keypoints(box, third):
        return np.c_[pose * box[2:] + box[:2], third].ravel().tolist()

    for one in labels["annotations"]:
        seen = random.integers(0, 3, 17) * (random.random() < 0.8)
        one |= {"keypoints": keypoints(one["bbox"], seen), "num_keypoints": int((seen > 0).sum())}
    for one in results:
        one["keypoints"] = keypoints(one["bbox"] if has_boxes else one.pop("bbox"), np.ones(17))
    ours, *paths = score(tmp_path, labels, results)
    assert ours["keypoints"]["AP"] > 0
    assert_equals_pycocotools(ours["keypoints"], *paths, "keypoints")


@pytest.mark.parametrize(
    ("name", "measure", "kind"),
    [("yolov8n-seg-int8", "masks", "segm"), ("yolo11n-pose-w8", "keypoints", "keypoints")],
)
def test_trained_masks_and_keypoints(data, device, tmp_path, name, measure, kind):
    reference = json.loads((data / f"tasks/{name}.expected.json").read_text())
    model = ["-m", unpacked(data, reference, tmp_path), "--conf", 0.01, "--device", device]
    labels, results = data / "tasks/coco-masks-keypoints.json", tmp_path / "results.json"
    content = json.loads(labels.read_text())
    pictures = [data / "coco/images" / image["file_name"] for image in content["images"]]
    besra("detect", *model, *pictures, "--format", "coco", "-o", results)
    command = ["eval", "--labels", labels, "--json"]
    ours = json.loads(besra(*command, *model, "--images", data / "coco/images").stdout)
    stored = json.loads(besra(*command, "--results", results).stdout)
    # pycocotools wants these of every annotation, though only people have them.
    for one in content["annotations"]:
        one.setdefault("keypoints", [0] * 51)
        one.setdefault("num_keypoints", 0)
    (tmp_path / "labels.json").write_text(json.dumps(content))
    assert ours[measure]["AP"] > 0.2
    for figures in ours, stored:
        assert_equals_pycocotools(figures[measure], tmp_path / "labels.json", results, kind)
