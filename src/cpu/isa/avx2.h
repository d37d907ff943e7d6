/* Eight lanes with FMA, in 16 registers. */
#ifndef BESRA_CPU_ISA_AVX2_H
#define BESRA_CPU_ISA_AVX2_H

#include <immintrin.h>

enum { LANES = 8, REGISTERS = 16 };

typedef float vec __attribute__((vector_size(32)));
typedef int32_t ivec __attribute__((vector_size(32)));

VEC_INLINE vec vec_all(float value) { return _mm256_set1_ps(value); }
VEC_INLINE vec vec_fma(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }

/* Both give `b` if either is a NaN. */
VEC_INLINE vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }

/* In halves, because masked stores are very slow on AMD's processors. */
VEC_INLINE void vec_store_first(float *to, vec value, int count) {
    __m128 part = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, part);
        part = _mm256_extractf128_ps(value, 1);
        to += 4;
    }
    if (count & 2) {
        memcpy(to, &part, 2 * sizeof(float));
        part = _mm_movehl_ps(part, part);
        to += 2;
    }
    if (count & 1) _mm_store_ss(to, part);
}

#endif
