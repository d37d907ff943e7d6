"""NMS as docs/post.md words it, one candidate at a time."""

import numpy as np

F = np.float32


def overlaps(box, others, extra=(0, 0), beta=None):
    """IoU in FP32, less Darknet's distance penalty if there is a beta."""
    with np.errstate(all="ignore"):
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
        shared = (sides + F(extra[1])).prod(1)
        areas = (others[:, 2:] - others[:, :2] + F(extra[0])).prod(1)
        iou = shared / ((box[2:] - box[:2] + F(extra[0])).prod() + areas - shared)
        iou = np.where((sides >= 0).all(1) & (iou > 0), iou, F(0))
        if beta is None:
            return iou
        around = np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2])
        apart = (box[:2] + box[2:] - others[:, :2] - others[:, 2:]) / 2
        return iou - np.nan_to_num((apart**2).sum(1) / (around**2).sum(1)) ** F(beta)


def candidates_of(scores, o):
    passes = scores >= F(o.score_threshold) if o.score_inclusive else scores > F(o.score_threshold)
    boxes, classes = np.nonzero(passes)
    order = np.lexsort((classes, boxes, -scores[boxes, classes]))
    pairs = [(b, c) for b, c in zip(boxes[order], classes[order]) if c != o.background_class]
    if o.best_class:
        pairs = first_of_each(pairs, 0, 1)
    limited = first_of_each(pairs, 1, o.top_k_per_class or len(pairs))[: o.top_k or None]
    return limited, 2 * (len(limited) < len(pairs))


def first_of_each(pairs, field, limit):
    seen, kept = {}, []
    for pair in pairs:
        seen[pair[field]] = seen.get(pair[field], 0) + 1
        if seen[pair[field]] <= limit:
            kept.append(pair)
    return kept


def plain_nms(boxes, scores, o):
    """For one image's [N,4] or [N,C,4] and [N,C], and a besra_nms_options. Gives the kept
    (box, class, score), and the truncation bits."""
    boxes, scores = boxes.astype(F), scores.astype(F)
    pairs, truncated = candidates_of(scores, o)
    index, classes = np.array(pairs, int).reshape(-1, 2).T
    shapes = boxes[index, classes] if boxes.ndim == 3 else boxes[index]
    if o.box_format:
        shapes = np.hstack([shapes[:, :2] - shapes[:, 2:] / 2, shapes[:, :2] + shapes[:, 2:] / 2])
    if o.sort_corners:
        shapes = np.hstack(
            [np.minimum(shapes[:, :2], shapes[:, 2:]), np.maximum(shapes[:, :2], shapes[:, 2:])]
        )
    values, alive, kept = scores[index, classes], np.ones(len(pairs), bool), []
    counts = np.zeros(scores.shape[1], int)
    while alive.any():
        left = np.flatnonzero(alive)
        best = (
            left[np.lexsort((classes[left], index[left], -values[left]))[0]] if o.soft else left[0]
        )
        alive[best] = False
        if o.max_per_class and counts[classes[best]] == o.max_per_class:
            truncated |= 1
            continue
        if o.max_detections and len(kept) == o.max_detections:
            return kept, truncated | 1
        kept.append((index[best], classes[best], values[best]))
        counts[classes[best]] += 1
        if o.overlap == 2:
            continue
        rivals = np.flatnonzero(alive & ((classes == classes[best]) | bool(o.agnostic)))
        iou = overlaps(
            shapes[best], shapes[rivals], (o.sides > 0, o.sides == 1), o.beta if o.overlap else None
        )
        over = iou >= F(o.iou_threshold) if o.iou_inclusive else iou > F(o.iou_threshold)
        if o.soft:
            values[rivals] *= (
                np.where(over, 1 - iou, F(1))
                if o.soft == 1
                else np.exp(-(iou**2) / F(o.soft_sigma))
            )
            over = values[rivals] <= F(o.score_threshold)
        alive[rivals[over]] = False
    return kept, truncated


def crowd(rng, shape, side=100, whole=False):
    """Boxes that overlap often. Whole-numbered ones also give overlaps equal to a threshold."""
    corners = rng.uniform(0, side, (*shape, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(0, 30, (*shape, 2))], -1)
    return (np.round(boxes / 5) * 5 if whole else boxes).astype(F)
