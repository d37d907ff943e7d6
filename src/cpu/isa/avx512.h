/* Sixteen lanes with FMA, in 32 registers. */
#ifndef BESRA_CPU_ISA_AVX512_H
#define BESRA_CPU_ISA_AVX512_H

#include <immintrin.h>

enum { LANES = 16, REGISTERS = 32 };

typedef float vec __attribute__((vector_size(64)));
typedef int32_t ivec __attribute__((vector_size(64)));

VEC_INLINE vec vec_all(float value) { return _mm512_set1_ps(value); }
VEC_INLINE vec vec_fma(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }

/* Both give `b` if either is a NaN. */
VEC_INLINE vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
VEC_INLINE vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }

VEC_INLINE void vec_store_first(float *to, vec value, int count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
}

#endif
