/* The few primitives over which the INT8 kernels are written. Each instruction set gives:
 *
 *     dot_input, dot_weight   The operands' types. A 32-bit lane holds DOT_DEPTH of them.
 *     INPUT_OFFSET            What is added to a level to make it a dot_input.
 *     dot_add                 Adds each lane's products to its sum, exactly.
 *     levels_load             LANES levels, one in each lane.
 *     levels_store            Rounds GROUP vectors of at most 127, and stores `count` lanes of each
 *                             at its step from `to`, last first. Below -128 they saturate.
 *     quick_exp2              Within 0.2%. It may be 0 or infinite only beyond 2^-126 and 2^126.
 *     quick_inverse           Within 0.01%.
 *
 * On x86, Winograd's kernel also has:
 *
 *     short_levels_load       The levels that a short_vec's worth of dot_inputs stand for.
 *     short_dot_add           As dot_add, for operands of 16 bits.
 */
#ifndef BESRA_CPU_KERNELS_INT8_DOT_H
#define BESRA_CPU_KERNELS_INT8_DOT_H

#include "cpu/kernels/activate.h"

enum { GROUP = 4 }; /* So many vectors of floats narrow to one of bytes. */

typedef int16_t short_vec __attribute__((vector_size(sizeof(vec))));

/* 2^x, for x from -0.5 to 0.5. */
VEC_INLINE vec exp2_of_fraction(vec x) {
    return vec_fma(vec_fma(x, vec_all(0.238429f), vec_all(0.703448f)), x, vec_all(1.000443f));
}

#if defined(BESRA_ISA_AVX512)
#include "cpu/kernels/int8/dot_avx512.h"
#else
#if defined(BESRA_ISA_AVX2)
#include "cpu/kernels/int8/dot_avx2.h"
#elif defined(BESRA_ISA_NEON)
#include "cpu/kernels/int8/dot_neon.h"
#else
#include "cpu/kernels/int8/dot_portable.h"
#endif

VEC_INLINE vec quick_exp2(vec x) {
    x = vec_min(vec_all(126), vec_max(vec_all(-126), x));
    vec rounded = x + BESRA_ROUNDER;
    return (vec)((uvec)exp2_of_fraction(x - (rounded - BESRA_ROUNDER)) + ((uvec)rounded << 23));
}

VEC_INLINE vec quick_inverse(vec x) { return 1 / x; }
#endif

enum { DOT_DEPTH = sizeof(int32_t) / sizeof(dot_input) };

VEC_INLINE ivec ivec_load(const void *from) {
    ivec value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* A lane's worth of inputs, in every lane. */
VEC_INLINE ivec dot_broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (ivec){0} + word;
}

VEC_INLINE vec vec_of_ints(ivec value) { return __builtin_convertvector(value, vec); }

#endif
