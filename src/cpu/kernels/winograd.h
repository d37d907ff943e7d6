/* Winograd's transforms along one axis, for three taps and four outputs.
 *
 * At stride 1 they are F(4,3), which takes 6 multiplies instead of 12. At stride 2 the even inputs
 * meet two taps, by F(4,2) with 5 multiplies, and the odd ones meet the third, with 4. The weights'
 * transforms leave out their fractions, which the outputs' take instead. */
#ifndef BESRA_CPU_KERNELS_WINOGRAD_H
#define BESRA_CPU_KERNELS_WINOGRAD_H

#include "cpu/kernels/vector.h"

enum { TILE_SIDE = 4, WEIGHT_POINTS = 6, MOST_POINTS = 9 };

/* As many as a tile has inputs. */
VEC_INLINE int point_count(int stride) { return stride == 1 ? 6 : 9; }
VEC_INLINE int weight_of_point(int point) { return BESRA_MIN(point, WEIGHT_POINTS - 1); }
/* For both axes together. */
VEC_INLINE float weight_factor(int stride) { return stride == 1 ? 1.0f / 36 : 1; }

VEC_INLINE vec plus_times(vec sum, float factor, vec value) {
    return vec_fma(value, vec_all(factor), sum);
}

VEC_INLINE void transform_weights(int stride, vec first, vec middle, vec last, vec *u) {
    u[0] = first;
    if (stride == 1) {
        vec ends = first + last, weighted = plus_times(first, 4, last);
        u[1] = ends + middle;
        u[2] = ends - middle;
        u[3] = plus_times(weighted, 2, middle);
        u[4] = plus_times(weighted, -2, middle);
        u[5] = last;
    } else {
        u[1] = first + last;
        u[2] = first - last;
        u[3] = plus_times(first, 2, last);
        u[4] = last;
        u[5] = middle;
    }
}

VEC_INLINE void transform_inputs(int stride, const vec *d, vec *v) {
    if (stride == 1) {
        vec even = plus_times(d[4], -4, d[2]), odd = plus_times(d[3], -4, d[1]);
        vec near_even = d[4] - d[2], near_odd = d[3] - d[1];
        v[0] = plus_times(near_even, 4, d[0] - d[2]);
        v[1] = even + odd;
        v[2] = even - odd;
        v[3] = plus_times(near_even, 2, near_odd);
        v[4] = plus_times(near_even, -2, near_odd);
        v[5] = plus_times(d[5] - d[3], -4, near_odd);
    } else {
        vec outer = d[6] - d[2], upper = d[6] - d[4];
        v[0] = plus_times(outer, 2, d[0] - d[4]);
        v[1] = plus_times(upper, -2, d[2]);
        v[2] = plus_times(upper, 2, d[2] - d[4]);
        v[3] = outer;
        v[4] = plus_times(d[8] - d[4], -2, outer);
        UNROLLED for (int i = 0; i < TILE_SIDE; i++) v[5 + i] = d[2 * i + 1];
    }
}

VEC_INLINE void transform_outputs(int stride, const vec *m, vec *y) {
    if (stride == 1) {
        vec sum = m[1] + m[2], difference = m[1] - m[2];
        vec far_sum = m[3] + m[4], far_difference = m[3] - m[4];
        y[0] = plus_times(plus_times(sum, -1.5f, m[0]), -0.25f, far_sum);
        y[1] = plus_times(difference, -0.5f, far_difference);
        y[2] = sum - far_sum;
        y[3] = plus_times(plus_times(difference, -2, far_difference), -6, m[5]);
    } else {
        vec near = m[1] * -0.5f, far = m[3] * (1.0f / 6);
        vec sum = plus_times(near, -1.0f / 6, m[2]), difference = plus_times(near, 1.0f / 6, m[2]);
        y[0] = plus_times(m[5], 0.5f, m[0]) + (sum + far);
        y[1] = plus_times(difference, 2, far) + m[6];
        y[2] = plus_times(sum, 4, far) + m[7];
        y[3] = plus_times(difference, 8, far) + (m[4] + m[8]);
    }
}

#endif
