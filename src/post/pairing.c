/* Comparing finished detections on the host. post.h declares these, and they check nothing. */
#include "post/oriented.h"

#define LEAST_PAIRED_IOU 0.5f

static float plain_iou(besra_box a, besra_box b) {
    const besra_overlap_rule plain = {.measure = BESRA_OVERLAP_IOU};
    return besra_iou(&plain, a, b);
}

float besra_box_iou(const float *a, const float *b) {
    return plain_iou(besra_box_of(a[0], a[1], a[2], a[3]), besra_box_of(b[0], b[1], b[2], b[3]));
}

float besra_probiou(const float *a, const float *b) {
    besra_oriented_box first, second;
    memcpy(&first, a, sizeof first);
    memcpy(&second, b, sizeof second);
    return besra_gaussian_overlap(besra_gaussian_of(first), besra_gaussian_of(second));
}

static float detection_iou(const besra_detection *a, const besra_detection *b) {
    if (a->x1 == b->x1 && a->y1 == b->y1 && a->x2 == b->x2 && a->y2 == b->y2) return 1;
    return plain_iou(besra_detection_box(a), besra_detection_box(b));
}

void besra_detections_pair(const besra_detection *expected, size_t expected_count,
                           const besra_detection *found, size_t found_count, int32_t *partners,
                           float *ious) {
    for (size_t j = 0; j < found_count; j++) {
        partners[j] = -1;
        ious[j] = 0;
    }
    for (size_t i = 0; i < expected_count; i++) {
        size_t best = found_count;
        float best_iou = LEAST_PAIRED_IOU;
        for (size_t j = 0; j < found_count; j++) {
            if (partners[j] >= 0 || found[j].class_id != expected[i].class_id) continue;
            float iou = detection_iou(&expected[i], &found[j]);
            if (iou <= best_iou) continue;
            best = j;
            best_iou = iou;
        }
        if (best == found_count) continue;
        partners[best] = (int32_t)i;
        ious[best] = best_iou;
    }
}
