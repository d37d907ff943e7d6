/* Short cuts to what besra_suppresses says, which never differ from it. */
#pragma once

#include "cuda/kernels/common.cuh"
#include "post/box.h"

/* Rules most pairs out. An IoU over t needs an overlap of more than t times either box's side, so
 * the boxes still meet when each edge moves inwards by t / 2 of its side. */
struct alignas(8) BoxCore {
    half2 low, high;

    /* Every rounding is outwards. */
    static BESRA_DEVICE BoxCore of(const besra_overlap_rule &rule, besra_box box) {
        if (besra_overlap_is_over(&rule, 0)) box = {-INFINITY, -INFINITY, INFINITY, INFINITY};
        float width = box.x2 - box.x1, height = box.y2 - box.y1, area = width * height;
        if (rule.area_extra == 0 && rule.intersection_extra == 0 && area > 1e-20f && area < 1e30f) {
            float x = 0.49f * rule.threshold * width, y = 0.49f * rule.threshold * height;
            box = {box.x1 + x, box.y1 + y, box.x2 - x, box.y2 - y};
        }
        return {__halves2half2(__float2half_rd(box.x1), __float2half_rd(box.y1)),
                __halves2half2(__float2half_ru(box.x2), __float2half_ru(box.y2))};
    }

    BESRA_DEVICE bool meets(BoxCore other) const {
        return __hbge2(high, other.low) & __hbge2(other.high, low);
    }
};

__device__ __noinline__ bool suppresses_exactly(besra_overlap_rule rule, besra_box a, besra_box b) {
    return besra_suppresses(&rule, a, b);
}

/* The hardware's rough division and logarithm decide, unless the overlap is near the threshold or
 * the numbers are extreme. */
BESRA_DEVICE bool suppresses(const besra_overlap_rule &rule, besra_box a, besra_box b) {
    auto is_ordinary = [](float x) { return x > 1e-20f && x < 1e20f; };
    float width = fminf(a.x2, b.x2) - fmaxf(a.x1, b.x1),
          height = fminf(a.y2, b.y2) - fmaxf(a.y1, b.y1);
    float shared = (width + rule.intersection_extra) * (height + rule.intersection_extra);
    float area_a = (a.x2 - a.x1 + rule.area_extra) * (a.y2 - a.y1 + rule.area_extra);
    float area_b = (b.x2 - b.x1 + rule.area_extra) * (b.y2 - b.y1 + rule.area_extra);
    float both = area_a + area_b - shared, overlap = __fdividef(shared, both);
    bool is_sure = width >= 0 && height >= 0 && is_ordinary(both);
    /* The distance only ever lowers it. */
    if (is_sure && overlap < rule.threshold - 1e-4f) return false;
    if (rule.measure == BESRA_OVERLAP_DISTANCE) {
        float across = fmaxf(a.x2, b.x2) - fminf(a.x1, b.x1),
              down = fmaxf(a.y2, b.y2) - fminf(a.y1, b.y1);
        float dx = (a.x1 + a.x2) - (b.x1 + b.x2), dy = (a.y1 + a.y2) - (b.y1 + b.y2);
        float diagonal = across * across + down * down;
        float ratio = __fdividef(0.25f * (dx * dx + dy * dy), diagonal);
        overlap -= __powf(ratio, rule.beta);
        is_sure &= is_ordinary(diagonal) && is_ordinary(ratio) && rule.beta >= 0 && rule.beta <= 8;
    }
    if (is_sure && fabsf(overlap - rule.threshold) > 1e-4f) return overlap > rule.threshold;
    return suppresses_exactly(rule, a, b);
}
