/* Oriented boxes and their overlap, shared by the CPU and the GPU. The overlap is ProbIoU (Llerena
 * et al., Gaussian Bounding Boxes, 2021), with Ultralytics' epsilons. */
#ifndef BESRA_POST_ORIENTED_H
#define BESRA_POST_ORIENTED_H

#include "post/box.h"

/* The width lies along (cos angle, sin angle). */
typedef struct {
    float x, y, width, height, angle;
} besra_oriented_box;

/* The centre and the covariance of a uniform density over a box. */
typedef struct {
    float x, y, xx, yy, xy;
} besra_gaussian;

#define BESRA_PROBIOU_EPSILON 1e-7f
#define BESRA_FARTHEST_DISTANCE 100.0f

BESRA_INLINE besra_oriented_box besra_box_turned(besra_box box, float angle) {
    besra_oriented_box turned = {.x = (box.x1 + box.x2) * 0.5f,
                                 .y = (box.y1 + box.y2) * 0.5f,
                                 .width = box.x2 - box.x1,
                                 .height = box.y2 - box.y1,
                                 .angle = angle};
    return turned;
}

BESRA_INLINE besra_box besra_enclosing_box(besra_oriented_box box) {
    besra_direction along = besra_direction_of(box.angle);
    return besra_box_from_centre(box.x, box.y,
                                 fabsf(box.width * along.cos) + fabsf(box.height * along.sin),
                                 fabsf(box.width * along.sin) + fabsf(box.height * along.cos));
}

/* Its sides when the plane is scaled. Unequal scales also turn it. */
BESRA_INLINE besra_oriented_box besra_oriented_scaled(besra_oriented_box box, float scale_x,
                                                      float scale_y) {
    besra_direction along = besra_direction_of(box.angle);
    float along_x = along.cos * scale_x, along_y = along.sin * scale_y;
    float across_x = along.sin * scale_x, across_y = along.cos * scale_y;
    box.width *= sqrtf(along_x * along_x + along_y * along_y);
    box.height *= sqrtf(across_x * across_x + across_y * across_y);
    box.angle += besra_atan2(along.cos * along_y - along.sin * along_x,
                             along.cos * along_x + along.sin * along_y);
    return box;
}

BESRA_INLINE besra_gaussian besra_gaussian_of(besra_oriented_box box) {
    besra_direction d = besra_direction_of(box.angle);
    float along = box.width * box.width / 12;
    float across = box.height * box.height / 12;
    besra_gaussian gaussian = {.x = box.x,
                               .y = box.y,
                               .xx = along * d.cos * d.cos + across * d.sin * d.sin,
                               .yy = along * d.sin * d.sin + across * d.cos * d.cos,
                               .xy = (along - across) * d.cos * d.sin};
    return gaussian;
}

BESRA_INLINE float besra_gaussian_determinant(besra_gaussian g) {
    float determinant = g.xx * g.yy - g.xy * g.xy;
    return BESRA_MAX(determinant, 0);
}

/* 0 for boxes that are not finite. */
BESRA_INLINE float besra_gaussian_overlap(besra_gaussian a, besra_gaussian b) {
    const float epsilon = BESRA_PROBIOU_EPSILON;
    besra_gaussian sum = {
        .x = a.x - b.x, .y = a.y - b.y, .xx = a.xx + b.xx, .yy = a.yy + b.yy, .xy = a.xy + b.xy};
    float determinant = besra_gaussian_determinant(sum);
    float apart = sum.xx * sum.y * sum.y + sum.yy * sum.x * sum.x - 2 * sum.xy * sum.x * sum.y;
    float own = sqrtf(besra_gaussian_determinant(a)) * sqrtf(besra_gaussian_determinant(b));
    float unlike = determinant / (4 * own + epsilon) + epsilon;
    /* Bhattacharyya's distance. */
    float distance = apart / (4 * (determinant + epsilon)) + 0.5f * besra_log(unlike);
    if (!besra_is_finite(distance) || !besra_is_finite(unlike)) return 0;
    distance = besra_clamp(distance, epsilon, BESRA_FARTHEST_DISTANCE);
    float overlap = 1 - sqrtf(1 - besra_exp(-distance) + epsilon);
    return BESRA_MAX(overlap, 0);
}

/* Two boxes can overlap by the threshold only if their centres' squared distance is within this
 * many times the sum of their variances. It has a margin for rounding. */
BESRA_INLINE float besra_gaussian_reach(float threshold) {
    float hellinger = 1 - threshold;
    return 4 * (0.1f - besra_log(1 - hellinger * hellinger + 0.5f * BESRA_PROBIOU_EPSILON));
}

BESRA_INLINE bool besra_gaussian_suppresses(const besra_overlap_rule *rule, float reach,
                                            besra_gaussian better, besra_gaussian box) {
    float dx = better.x - box.x, dy = better.y - box.y;
    if (dx * dx > reach * (better.xx + box.xx) || dy * dy > reach * (better.yy + box.yy))
        return false;
    return besra_overlap_is_over(rule, besra_gaussian_overlap(better, box));
}

#endif
