/* dot.h for AVX2. Without VNNI the operands have 16 bits, because vpmaddubsw saturates. */
#ifndef BESRA_CPU_KERNELS_INT8_DOT_AVX2_H
#define BESRA_CPU_KERNELS_INT8_DOT_AVX2_H

#ifdef BESRA_SET_AVX_VNNI
typedef uint8_t dot_input;
typedef int8_t dot_weight;
enum { INPUT_OFFSET = 128 };

VEC_INLINE ivec dot_add(ivec sums, ivec inputs, ivec weights) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
    return sums;
}

VEC_INLINE ivec short_dot_add(ivec sums, ivec inputs, ivec weights) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
    return sums;
}

VEC_INLINE short_vec short_levels_load(const dot_input *from) {
    return (short_vec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)from)) - INPUT_OFFSET;
}
#else
typedef int16_t dot_input;
typedef int16_t dot_weight;
enum { INPUT_OFFSET = 0 };

/* In assembly, or GCC would hold several products at once, and spill the sums. */
VEC_INLINE ivec dot_add(ivec sums, ivec inputs, ivec weights) {
    ivec products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sums), "=&x"(products)
            : "x"(inputs), "x"(weights));
    return sums;
}

#define short_dot_add dot_add

VEC_INLINE short_vec short_levels_load(const dot_input *from) {
    return (short_vec)_mm256_loadu_si256((const __m256i *)from);
}
#endif

VEC_INLINE ivec levels_load(const int8_t *from) {
    return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

/* Fewer than eight bytes. */
VEC_INLINE void copy_few(int8_t *to, const int8_t *from, int count) {
    if (count & 4) memcpy(to, from, 4);
    if (count & 2) memcpy(to + (count & 4), from + (count & 4), 2);
    if (count & 1) to[count - 1] = from[count - 1];
}

VEC_INLINE void levels_store(int8_t *to, const int64_t *steps, const vec *values, int count) {
    __m256i whole[GROUP];
    UNROLLED for (int i = 0; i < GROUP; i++) whole[i] = _mm256_cvtps_epi32(values[i]);
    __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                       _mm256_packs_epi32(whole[2], whole[3]));
    __m256i bytes = _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if (__builtin_expect(count < LANES, 0)) {
        float words[LANES];
        vec_store(words, (vec)bytes);
        UNROLLED for (int64_t i = GROUP - 1; i >= 0; i--)
            copy_few(to + steps[i], (const int8_t *)words + i * LANES, count);
        return;
    }
    __m128 high = _mm256_extractf128_ps((vec)bytes, 1);
    __m128 low = _mm256_castps256_ps128((vec)bytes);
    _mm_storeh_pi((__m64 *)(to + steps[3]), high);
    _mm_storel_pi((__m64 *)(to + steps[2]), high);
    _mm_storeh_pi((__m64 *)(to + steps[1]), low);
    _mm_storel_pi((__m64 *)(to + steps[0]), low);
}

#endif
