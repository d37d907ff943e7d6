/* BF16 beside AVX-512's vectors. */
#ifndef BESRA_CPU_ISA_AVX512_BF16_H
#define BESRA_CPU_ISA_AVX512_BF16_H

#include "cpu/isa/avx512.h"

#define HALF_TYPE BESRA_BF16
typedef uint16_t hvec __attribute__((vector_size(64)));

/* For counts up to 32. */
VEC_INLINE uint32_t first_bits(int count) { return (uint32_t)((1ull << count) - 1); }

/* One permutation, where extending and shifting would take two operations. */
VEC_INLINE vec vec_widen(const uint16_t *from) {
    const ivec places = (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
    __m512i halves = _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)from));
    return (vec)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)places, halves);
}

VEC_INLINE hvec hvec_narrow(vec low, vec high) { return (hvec)_mm512_cvtne2ps_pbh(high, low); }

/* The count is at most LANES. */
VEC_INLINE void vec_store_narrow(uint16_t *to, vec value, int count) {
    _mm256_mask_storeu_epi16(to, (__mmask16)first_bits(count), (__m256i)_mm512_cvtneps_pbh(value));
}

/* These two give zeros past the count, and read no further. */
VEC_INLINE hvec hvec_load_first(const uint16_t *from, int count) {
    return (hvec)_mm512_maskz_loadu_epi16(first_bits(count), from);
}

VEC_INLINE hvec hvec_narrow_first(const float *from, int count) {
    uint32_t mask = first_bits(count);
    return hvec_narrow(_mm512_maskz_loadu_ps((__mmask16)mask, from),
                       _mm512_maskz_loadu_ps((__mmask16)(mask >> LANES), from + LANES));
}

VEC_INLINE void hvec_store_first(uint16_t *to, hvec value, int count) {
    _mm512_mask_storeu_epi16(to, first_bits(count), (__m512i)value);
}

/* Where vec_dot_pair wants a lane's weight for the first or the second of a pair. */
VEC_INLINE int pair_place(int lane, int member) { return 2 * lane + member; }

VEC_INLINE vec vec_dot_pair(vec sums, hvec weights, uint32_t pair) {
    return _mm512_dpbf16_ps(sums, (__m512bh)weights, (__m512bh)_mm512_set1_epi32((int)pair));
}

VEC_INLINE float vec_largest_lane(vec value) { return _mm512_reduce_max_ps(value); }
VEC_INLINE float vec_sum_of_lanes(vec value) { return _mm512_reduce_add_ps(value); }

/* x - floor(x), and 0 for an infinity. */
VEC_INLINE vec vec_fraction(vec x) {
    return _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

/* value * 2^floor(x) */
VEC_INLINE vec vec_scale(vec value, vec x) { return _mm512_scalef_ps(value, x); }

/* Clamps to [-limit, limit]. */
VEC_INLINE vec vec_limit(vec x, vec limit) {
    enum { LEAST_SIZE_WITH_FIRST_SIGN = 2 };
    return _mm512_range_ps(x, limit, LEAST_SIZE_WITH_FIRST_SIGN);
}

/* From a table of 32, by the last five bits of each place. */
VEC_INLINE vec vec_look_up(vec low, vec high, ivec places) {
    return _mm512_permutex2var_ps(low, (__m512i)places, high);
}

#endif
