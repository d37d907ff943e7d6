"""Made-up COCO annotations and results, with all that makes scoring hard."""

import numpy as np


def make_coco(images, per_image, categories, seed=0):
    """Crowds, all sizes, tied scores, overlaps exactly at a threshold, and ids out of order."""
    random = np.random.default_rng(seed)
    image_ids = random.permutation(3 * images)[:images].tolist()
    category_ids = (1 + random.permutation(2 * categories)[:categories]).tolist()
    annotations, results = [], []
    for image in image_ids:
        boxes = np.c_[
            random.integers(0, 100, (14, 2)) * 4,
            random.choice([4, 8, 20, 32, 40, 96, 160], (14, 2)),
        ][: random.integers(0, 15)]
        kinds = random.choice(random.choice(category_ids[1:], 3), len(boxes))
        for box, kind in zip(boxes.tolist(), kinds.tolist()):
            annotation = {"id": len(annotations) + 1, "image_id": image, "category_id": kind}
            area = box[2] * box[3] * random.choice([1, 0.6])
            crowd = int(random.random() < 0.1)
            annotations.append({**annotation, "bbox": box, "area": area, "iscrowd": crowd})
        for _ in range(per_image):
            box, kind = random.uniform(1, 200, 4).round(2), random.choice(category_ids)
            if len(boxes) and random.random() < 0.6:
                which = random.integers(len(boxes))
                box = np.maximum(boxes[which] + random.choice([0, 0, 0, 1, -2, 4, 8], 4), 0)
                kind = kinds[which]
            result = {"image_id": image, "category_id": int(kind), "bbox": box.tolist()}
            results.append({**result, "score": round(random.random(), 3)})
    labels = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": 640, "height": 640} for i in image_ids
        ],
        "annotations": annotations,
        "categories": [{"id": i, "name": f"kind {i}"} for i in category_ids],
    }
    return labels, [results[i] for i in random.permutation(len(results))]
