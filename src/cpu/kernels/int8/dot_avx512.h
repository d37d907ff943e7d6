/* dot.h for AVX-512. VNNI multiplies unsigned bytes by signed ones. */
#ifndef BESRA_CPU_KERNELS_INT8_DOT_AVX512_H
#define BESRA_CPU_KERNELS_INT8_DOT_AVX512_H

typedef uint8_t dot_input;
typedef int8_t dot_weight;
enum { INPUT_OFFSET = 128 };

/* In assembly, since with the intrinsic GCC copies each sum to another register and back. */
VEC_INLINE ivec dot_add(ivec sums, ivec inputs, ivec weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}

VEC_INLINE ivec short_dot_add(ivec sums, ivec inputs, ivec weights) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}

VEC_INLINE short_vec short_levels_load(const dot_input *from) {
    return (short_vec)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)from)) -
           INPUT_OFFSET;
}

VEC_INLINE ivec levels_load(const int8_t *from) {
    return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from));
}

VEC_INLINE void levels_store(int8_t *to, const int64_t *steps, const vec *values, int count) {
    __m512i whole[GROUP];
    UNROLLED for (int i = 0; i < GROUP; i++) whole[i] = _mm512_cvtps_epi32(values[i]);
    __m512i mixed = _mm512_packs_epi16(_mm512_packs_epi32(whole[0], whole[1]),
                                       _mm512_packs_epi32(whole[2], whole[3]));
    __m512i bytes = _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), mixed);
    if (__builtin_expect(count < LANES, 0)) {
        /* Masked, each store takes only its own quarter of the vector. */
        uint64_t lanes = ((uint64_t)1 << count) - 1;
        UNROLLED for (int64_t i = GROUP - 1; i >= 0; i--)
            _mm512_mask_storeu_epi8(to + steps[i] - i * LANES, lanes << i * LANES, bytes);
        return;
    }
    _mm_storeu_si128((__m128i *)(to + steps[3]), _mm512_extracti32x4_epi32(bytes, 3));
    _mm_storeu_si128((__m128i *)(to + steps[2]), _mm512_extracti32x4_epi32(bytes, 2));
    _mm_storeu_si128((__m128i *)(to + steps[1]), _mm512_extracti32x4_epi32(bytes, 1));
    _mm_storeu_si128((__m128i *)(to + steps[0]), _mm512_castsi512_si128(bytes));
}

/* vreduceps leaves x less its floor, and vscalefps multiplies by 2 to that floor. The polynomial is
 * that of exp2_of_fraction, for 0 to 1. */
VEC_INLINE vec quick_exp2(vec x) {
    vec fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    vec slope = vec_fma(fraction, vec_all(0.337189f), vec_all(0.657636f));
    return _mm512_scalef_ps(vec_fma(slope, fraction, vec_all(1.001725f)), x);
}

VEC_INLINE vec quick_inverse(vec x) { return _mm512_rcp14_ps(x); }

#endif
