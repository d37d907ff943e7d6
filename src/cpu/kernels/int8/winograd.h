/* Winograd's F(4x4, 3x3) in integers, after Lavin and Gray, "Fast Algorithms for Convolutional
 * Neural Networks".
 *
 * Its filter transform has fractions, so it is taken 24 times over along each axis. Transformed
 * inputs and weights then fit 16 bits. Their sums wrap around in 32 bits, which loses nothing of
 * 576 times the result but its upper bits. 576 is 9 * 64, and 9 has an inverse modulo 2^32, so a
 * result that fits 26 bits comes out exactly. */
#ifndef BESRA_CPU_KERNELS_INT8_WINOGRAD_H
#define BESRA_CPU_KERNELS_INT8_WINOGRAD_H

#include "cpu/kernels/int8/dot.h"

enum { TILE_SIDE = 4, PATCH_SIDE = 6, POINTS = PATCH_SIDE * PATCH_SIDE, LOST_BITS = 6 };
#define INVERSE_OF_9 0x38e38e39u

/* The sizes of a filter's weights may add up to less than this, since levels reach 128. */
enum { LARGEST_FILTER = 1 << (31 - LOST_BITS - 7) };

/* The last point lacks a factor of 4, which would not fit. The output's transform supplies it. */
static inline void transform_weights(const int32_t *g, int64_t stride, int32_t *to) {
    int32_t a = g[0], b = g[stride], c = g[2 * stride];
    const int32_t points[PATCH_SIDE] = {
        6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
    for (int64_t i = 0; i < PATCH_SIDE; i++) to[i * stride] = points[i];
}

VEC_INLINE void transform_inputs(const short_vec *d, short_vec *to, int64_t stride) {
    short_vec even_4 = d[4] - (d[2] << 2), odd_4 = d[3] - (d[1] << 2);
    short_vec even_1 = d[4] - d[2], odd_1 = d[3] - d[1];
    to[0] = ((d[0] - d[2]) << 2) + even_1;
    to[stride] = even_4 + odd_4;
    to[2 * stride] = even_4 - odd_4;
    to[3 * stride] = even_1 + odd_1 + odd_1;
    to[4 * stride] = even_1 - odd_1 - odd_1;
    to[5 * stride] = d[5] - d[3] - (odd_1 << 2);
}

VEC_INLINE void transform_sums(const uvec *m, int64_t stride, uvec *to) {
    uvec even_1 = m[stride] + m[2 * stride], odd_1 = m[stride] - m[2 * stride];
    uvec even_2 = m[3 * stride] + m[4 * stride], odd_2 = m[3 * stride] - m[4 * stride];
    to[0] = m[0] + even_1 + even_2;
    to[1] = odd_1 + odd_2 + odd_2;
    to[2] = even_1 + (even_2 << 2);
    to[3] = odd_1 + ((odd_2 + odd_2 + m[5 * stride]) << 2);
}

VEC_INLINE ivec divide_by_576(uvec sums) { return (ivec)(sums * INVERSE_OF_9) >> LOST_BITS; }

#endif
