#include "cpu/kernels/int8/quantise.h"

void flag_not_finite(const besra_flags *flags, const besra_map *reals, map_part part, vec seen) {
    if (vec_total(seen) == 0 || !flags->count) return;
    int64_t image_pixels = besra_flags_pixels(flags, (int64_t)reals->n * reals->h * reals->w);
    for (int64_t pixel = part.pixel; pixel < part.pixel + part.pixel_count; pixel++) {
        const float *values = (const float *)reals->data + pixel * reals->pitch + part.channel;
        int are_finite = 1;
        for (int c = 0; c < part.channel_count; c++) are_finite &= besra_is_finite(values[c]);
        if (!are_finite)
            __atomic_store_n(&flags->of_image[pixel / image_pixels], 1, __ATOMIC_RELAXED);
    }
}

/* A last group that lacks some runs repeats its last one. */
VEC_INLINE vec quantise_runs(const float *from, int64_t from_stride, level_buffer to, int64_t count,
                             int length) {
    const vec inverse_scale = vec_all(1 / to.quantisation.scale);
    /* Rounding comes before the zero point, so that ties go as in ONNX. */
    const vec rounder = vec_all(BESRA_ROUNDER - (float)to.quantisation.zero_point);
    vec seen[GROUP] = {0};
    int64_t sources[GROUP] = {0, from_stride, 2 * from_stride, 3 * from_stride};
    int64_t steps[GROUP] = {0, to.pitch, 2 * to.pitch, 3 * to.pitch};
    for (int64_t first = 0; first < count; first += GROUP) {
        if (__builtin_expect(count - first < GROUP, 0)) {
            UNROLLED for (int i = 1; i < GROUP; i++) {
                sources[i] = BESRA_MIN(i, count - first - 1) * from_stride;
                steps[i] = BESRA_MIN(i, count - first - 1) * to.pitch;
            }
        }
        for (int c = 0; c < length; c += LANES) {
            vec values[GROUP];
            UNROLLED for (int i = 0; i < GROUP; i++) {
                vec real = vec_load(from + first * from_stride + sources[i] + c);
                seen[i] = watch_finite(seen[i], real);
                vec level = real * inverse_scale + BESRA_ROUNDER - rounder;
                values[i] = vec_min(level, vec_all(INT8_MAX));
            }
            levels_store(to.data + first * to.pitch + c, steps, values, length - c);
        }
    }
    return seen[0] + seen[1] + seen[2] + seen[3];
}

void quantise_part(const besra_flags *flags, const besra_map *reals, map_part part,
                   const level_buffer *to) {
    const float *from = (const float *)reals->data + part.pixel * reals->pitch + part.channel;
    level_buffer runs = *to;
    vec seen;
    if (to->is_scratch && to->pitch == reals->pitch) {
        /* A picture's pixels are shorter than a vector, so all of them are one run. */
        int64_t length = (part.pixel_count - 1) * to->pitch + part.channel_count;
        runs.pitch = LANES;
        seen = quantise_runs(from, LANES, runs, besra_ceil_div(length, LANES), LANES);
    } else {
        int length =
            to->is_scratch ? (int)besra_round_up(part.channel_count, LANES) : part.channel_count;
        if (length > to->pitch) length = part.channel_count;
        seen = quantise_runs(from, reals->pitch, runs, part.pixel_count, length);
    }
    flag_not_finite(flags, reals, part, seen);
}
