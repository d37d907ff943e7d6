/* Boxes, and how much two of them overlap. */
#ifndef BESRA_POST_BOX_H
#define BESRA_POST_BOX_H

#include <besra/post.h>

#include "post/math.h"

typedef struct __attribute__((aligned(16))) {
    float x1, y1, x2, y2;
} besra_box;

typedef struct {
    besra_overlap measure;
    float threshold, beta;
    float area_extra, intersection_extra; /* 1 where a side is counted in whole pixels. */
    int32_t inclusive;
} besra_overlap_rule;

BESRA_INLINE besra_box besra_box_of(float x1, float y1, float x2, float y2) {
    besra_box box = {.x1 = x1, .y1 = y1, .x2 = x2, .y2 = y2};
    return box;
}

BESRA_INLINE besra_box besra_box_from_centre(float x, float y, float width, float height) {
    return besra_box_of(x - width * 0.5f, y - height * 0.5f, x + width * 0.5f, y + height * 0.5f);
}

BESRA_INLINE besra_box besra_box_sorted(besra_box b) {
    return besra_box_of(BESRA_MIN(b.x1, b.x2), BESRA_MIN(b.y1, b.y2), BESRA_MAX(b.x1, b.x2),
                        BESRA_MAX(b.y1, b.y2));
}

BESRA_INLINE besra_box besra_box_clipped(besra_box b, float width, float height) {
    return besra_box_of(besra_clamp(b.x1, 0, width), besra_clamp(b.y1, 0, height),
                        besra_clamp(b.x2, 0, width), besra_clamp(b.y2, 0, height));
}

/* Its corners are flipped if the two do not meet. */
BESRA_INLINE besra_box besra_box_common(besra_box a, besra_box b) {
    return besra_box_of(BESRA_MAX(a.x1, b.x1), BESRA_MAX(a.y1, b.y1), BESRA_MIN(a.x2, b.x2),
                        BESRA_MIN(a.y2, b.y2));
}

BESRA_INLINE besra_box besra_box_around(besra_box a, besra_box b) {
    return besra_box_of(BESRA_MIN(a.x1, b.x1), BESRA_MIN(a.y1, b.y1), BESRA_MAX(a.x2, b.x2),
                        BESRA_MAX(a.y2, b.y2));
}

BESRA_INLINE besra_box besra_detection_box(const besra_detection *detection) {
    return besra_box_of(detection->x1, detection->y1, detection->x2, detection->y2);
}

BESRA_INLINE void besra_detection_set_box(besra_detection *detection, besra_box box) {
    detection->x1 = box.x1;
    detection->y1 = box.y1;
    detection->x2 = box.x2;
    detection->y2 = box.y2;
}

/* Whether any of its area lies within 0..1. */
BESRA_INLINE bool besra_box_is_in_view(besra_box b) {
    b = besra_box_clipped(b, 1, 1);
    return b.x1 != b.x2 && b.y1 != b.y2;
}

/* An SSD's box. `deltas` are its offsets times their variances: x, y, width, height. */
BESRA_INLINE besra_box besra_box_from_prior(float x, float y, float width, float height,
                                            const float *deltas) {
    return besra_box_from_centre(x + deltas[0] * width, y + deltas[1] * height,
                                 width * besra_exp(deltas[2]), height * besra_exp(deltas[3]));
}

BESRA_INLINE float besra_iou(const besra_overlap_rule *rule, besra_box a, besra_box b) {
    float width = BESRA_MIN(a.x2, b.x2) - BESRA_MAX(a.x1, b.x1);
    float height = BESRA_MIN(a.y2, b.y2) - BESRA_MAX(a.y1, b.y1);
    if (!(width >= 0 && height >= 0)) return 0;
    float shared = (width + rule->intersection_extra) * (height + rule->intersection_extra);
    float area_a = (a.x2 - a.x1 + rule->area_extra) * (a.y2 - a.y1 + rule->area_extra);
    float area_b = (b.x2 - b.x1 + rule->area_extra) * (b.y2 - b.y1 + rule->area_extra);
    float iou = shared / (area_a + area_b - shared);
    return iou > 0 ? iou : 0; /* Also for the NaN of empty or infinite boxes. */
}

/* Darknet's (distance between centres / diagonal of the enclosing box) ^ (2 beta). */
BESRA_INLINE float besra_distance_penalty(besra_box a, besra_box b, float beta) {
    float width = BESRA_MAX(a.x2, b.x2) - BESRA_MIN(a.x1, b.x1);
    float height = BESRA_MAX(a.y2, b.y2) - BESRA_MIN(a.y1, b.y1);
    float dx = ((a.x1 + a.x2) - (b.x1 + b.x2)) * 0.5f;
    float dy = ((a.y1 + a.y2) - (b.y1 + b.y2)) * 0.5f;
    float ratio = (dx * dx + dy * dy) / (width * width + height * height);
    return ratio > 1e-30f ? besra_exp(beta * besra_log(ratio)) : 0;
}

BESRA_INLINE bool besra_overlap_is_over(const besra_overlap_rule *rule, float overlap) {
    return rule->inclusive ? overlap >= rule->threshold : overlap > rule->threshold;
}

BESRA_INLINE bool besra_suppresses(const besra_overlap_rule *rule, besra_box kept, besra_box box) {
    float iou = besra_iou(rule, kept, box);
    if (!besra_overlap_is_over(rule, iou)) return false;
    return rule->measure != BESRA_OVERLAP_DISTANCE ||
           besra_overlap_is_over(rule, iou - besra_distance_penalty(kept, box, rule->beta));
}

#endif
