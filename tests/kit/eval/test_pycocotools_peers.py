"""besra eval against pycocotools."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.coco import make_coco
from support.places import besra

KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def assert_equals_pycocotools(ours, labels, results):
    truth = COCO(labels)
    theirs = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    np.testing.assert_allclose([ours[key] for key in KEYS], theirs.stats, atol=1e-9, rtol=0)
    each = theirs.eval["precision"][..., 0, 2].mean((0, 1))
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
