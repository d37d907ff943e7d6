#include "cli/compare/boxes.h"

#include <math.h>
#include <stdbool.h>

#include "cli/memory.h"

#define LEAST_PAIRED_IOU 0.5
#define NEAR_THRESHOLD 0.03

static double corner_distance(const besra_detection *a, const besra_detection *b) {
    return fmaxf(fmaxf(fabsf(a->x1 - b->x1), fabsf(a->y1 - b->y1)),
                 fmaxf(fabsf(a->x2 - b->x2), fabsf(a->y2 - b->y2)));
}

static double area(double width, double height) { return fmax(width, 0) * fmax(height, 0); }

/* Clipping can leave a box with no area, which still equals its like. */
static double iou(const besra_detection *a, const besra_detection *b) {
    double shared =
        area(fminf(a->x2, b->x2) - fmaxf(a->x1, b->x1), fminf(a->y2, b->y2) - fmaxf(a->y1, b->y1));
    double whole = area(a->x2 - a->x1, a->y2 - a->y1) + area(b->x2 - b->x1, b->y2 - b->y1) - shared;
    return whole > 0 ? shared / whole : corner_distance(a, b) < 1;
}

void compare_add(compare_difference *total, const compare_difference *one) {
    total->paired += one->paired, total->only_tested += one->only_tested,
        total->only_reference += one->only_reference;
    total->near_threshold += one->near_threshold, total->score_sum += one->score_sum;
    total->most_score = fmax(total->most_score, one->most_score);
    total->most_corner = fmax(total->most_corner, one->most_corner);
    total->least_iou = fmin(total->least_iou, one->least_iou);
}

compare_difference compare_boxes(const besra_detection *tested, size_t tested_count,
                                 const besra_detection *reference, size_t reference_count,
                                 float threshold) {
    compare_difference total = COMPARE_NO_DIFFERENCE;
    bool *is_taken = cli_allocate(tested_count, sizeof *is_taken);
    for (size_t r = 0; r < reference_count; r++) {
        size_t best = tested_count;
        double most = LEAST_PAIRED_IOU;
        for (size_t i = 0; i < tested_count; i++) {
            double overlap = is_taken[i] || tested[i].class_id != reference[r].class_id
                                 ? 0
                                 : iou(&tested[i], &reference[r]);
            if (overlap > most) best = i, most = overlap;
        }
        if (best == tested_count) {
            total.only_reference++,
                total.near_threshold += reference[r].score < threshold + NEAR_THRESHOLD;
            continue;
        }
        is_taken[best] = true;
        double score = fabsf(tested[best].score - reference[r].score);
        compare_add(&total, &(compare_difference){.paired = 1,
                                                  .score_sum = score,
                                                  .most_score = score,
                                                  .most_corner =
                                                      corner_distance(&tested[best], &reference[r]),
                                                  .least_iou = most});
    }
    for (size_t i = 0; i < tested_count; i++)
        if (!is_taken[i])
            total.only_tested++,
                total.near_threshold += tested[i].score < threshold + NEAR_THRESHOLD;
    free(is_taken);
    return total;
}

double compare_badness(const compare_difference *d) {
    return (double)(d->only_tested + d->only_reference - d->near_threshold) + d->most_score;
}
