/* dot.h through the compiler's generic vectors, or SSE2's one instruction for it. */
#ifndef BESRA_CPU_KERNELS_INT8_DOT_PORTABLE_H
#define BESRA_CPU_KERNELS_INT8_DOT_PORTABLE_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef int16_t dot_input;
typedef int16_t dot_weight;
enum { INPUT_OFFSET = 0 };

VEC_INLINE ivec dot_add(ivec sums, ivec inputs, ivec weights) {
#ifdef __SSE2__
    return (ivec)((uvec)sums + (uvec)_mm_madd_epi16((__m128i)inputs, (__m128i)weights));
#else
    ivec low = ((ivec)((uvec)inputs << 16) >> 16) * ((ivec)((uvec)weights << 16) >> 16);
    return (ivec)((uvec)sums + (uvec)low + (uvec)((inputs >> 16) * (weights >> 16)));
#endif
}

VEC_INLINE ivec levels_load(const int8_t *from) {
    return (ivec){from[0], from[1], from[2], from[3]};
}

VEC_INLINE void levels_store(int8_t *to, const int64_t *steps, const vec *values, int count) {
    UNROLLED for (int i = GROUP - 1; i >= 0; i--) {
        vec level = vec_max(values[i], vec_all(INT8_MIN));
        ivec bits = (ivec)(level + BESRA_ROUNDER);
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            if (lane < count) to[steps[i] + lane] = (int8_t)bits[lane];
        }
    }
}

#endif
