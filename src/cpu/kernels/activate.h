/* Activation functions on vectors. */
#ifndef BESRA_CPU_KERNELS_ACTIVATE_H
#define BESRA_CPU_KERNELS_ACTIVATE_H

#include "cpu/kernels/vector.h"

typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));

/* A mask of the first lanes. */
VEC_INLINE ivec lanes_below(int count) {
    ivec lanes;
    UNROLLED for (int lane = 0; lane < LANES; lane++) lanes[lane] = lane;
    return lanes < count;
}

/* A power of two times a factor near 1. */
typedef struct {
    vec power, factor;
} vec_exponential;

/* e^(sign * x), for x from -87 to 87. The relative error is 2e-7 near 0, and 2e-6 at the ends. */
VEC_INLINE vec_exponential vec_split_exp(vec x, float sign) {
    /* The sum's last bits are the power's exponent, with its bias. */
    const vec rounder = vec_all(0x1.8p23f + 127), log2_e = vec_all(sign * 1.44269504f);
    vec shifted = vec_fma(x, log2_e, rounder), rest = vec_fma(x, log2_e, rounder - shifted);
    vec series = vec_fma(rest, vec_all(0.00132647274f), vec_all(0.00967151297f));
    series = vec_fma(series, rest, vec_all(0.0555073375f));
    series = vec_fma(series, rest, vec_all(0.240222421f));
    series = vec_fma(series, rest, vec_all(0.693146978f));
    return (vec_exponential){.power = (vec)((uvec)shifted << 23),
                             .factor = vec_fma(series, rest, vec_all(1))};
}

/* For x up to 87. */
VEC_INLINE vec vec_exp(vec x) {
    vec_exponential e = vec_split_exp(vec_max(vec_all(-87), x), 1);
    return e.power * e.factor;
}

/* For a divisor that is finite, and not near 0. */
VEC_INLINE vec vec_quotient(vec dividend, vec divisor) {
#if (defined(BESRA_ISA_AVX512) || defined(BESRA_ISA_AVX512_BF16)) && !defined(BESRA_STAND_IN)
    /* A division takes 11 cycles there. One of Newton's steps makes 14 bits into 23. */
    vec inverse = _mm512_rcp14_ps(divisor), quotient = dividend * inverse;
    if (sizeof(element) < sizeof(float)) return quotient; /* Ample for 16-bit maps. */
    return vec_fma(vec_fma(-quotient, divisor, dividend), inverse, quotient);
#else
    return dividend / divisor;
#endif
}

/* So many vectors go through each step of an activation together. One vector's steps wait for each
 * other, and the processor does not look far enough ahead to find other work. */
enum { INTERLEAVED = 4 };
#define EACH_VECTOR(i, count) UNROLLED for (int64_t i = 0; (i) < (count); (i)++)

/* The sigmoids of up to INTERLEAVED vectors. Since a division is needed anyway, 2^r is taken as the
 * ratio (even + odd) / (even - odd) of a Pade approximant, refitted to be within 5e-7 for r from
 * -0.5 to 0.5. */
VEC_INLINE void vec_sigmoids(const vec *x, vec *results, int count) {
    /* The sum's last bits are the power's exponent, with its bias. */
    const vec rounder = vec_all(0x1.8p23f + 127), minus_log2_e = vec_all(-1.44269504f);
    const vec even_term = vec_all(25.0391148f), odd_factor = vec_all(8.67784165f);
    vec rest[INTERLEAVED], shifted[INTERLEAVED];
    EACH_VECTOR(i, count) {
        rest[i] = vec_min(vec_all(80), vec_max(vec_all(-80), x[i]));
        shifted[i] = vec_fma(rest[i], minus_log2_e, rounder);
        VEC_KEEP(shifted[i]);
    }
    EACH_VECTOR(i, count) {
        rest[i] = vec_fma(rest[i], minus_log2_e, rounder - shifted[i]);
        VEC_KEEP(rest[i]);
    }
    EACH_VECTOR(i, count) {
        vec even = vec_fma(rest[i], rest[i], even_term), power = (vec)((uvec)shifted[i] << 23);
        vec below = vec_fma(rest[i], -odd_factor, even), above = vec_fma(rest[i], odd_factor, even);
        results[i] = vec_quotient(below, vec_fma(power, above, below));
    }
}

/* tanh(softplus(x)) is n / (n + 2), where n = e^x (e^x + 2). */
VEC_INLINE vec vec_mish(vec x) {
    vec e = vec_exp(vec_min(vec_all(20), x)), n = e * (e + 2);
    return x * vec_quotient(n, n + 2);
}

/* With erfc by Abramowitz and Stegun's 7.1.26, which is within 1.5e-7. */
VEC_INLINE vec vec_gelu(vec x) {
    vec size = vec_max(-x, x), t = 1 / vec_fma(size, vec_all(0.23164189f), vec_all(1));
    vec series = vec_fma(t, vec_all(1.061405429f), vec_all(-1.453152027f));
    series = vec_fma(series, t, vec_all(1.421413741f));
    series = vec_fma(series, t, vec_all(-0.284496736f));
    series = vec_fma(series, t, vec_all(0.254829592f));
    return vec_max(vec_all(0), x) - 0.5f * size * series * t * vec_exp(-0.5f * x * x);
}

VEC_INLINE void vec_activate_piecewise(besra_activation f, vec *values, int count) {
    if (f.kind == BESRA_ACT_LEAKY && f.a == 0) {
        UNROLLED for (int i = 0; i < count; i++) values[i] = vec_max(vec_all(0), values[i]);
    } else if (f.kind == BESRA_ACT_LEAKY) {
        UNROLLED for (int i = 0; i < count; i++) values[i] = vec_max(values[i], values[i] * f.a);
    } else if (f.kind == BESRA_ACT_CLAMP) {
        UNROLLED for (int i = 0; i < count; i++) values[i] =
            vec_min(vec_all(f.b), vec_max(vec_all(f.a), values[i]));
    }
}

/* Any of the common activations, of up to INTERLEAVED vectors. */
VEC_INLINE void vec_activate_few(besra_activation f, vec *values, int count) {
    vec sigmoids[INTERLEAVED];
    if (f.kind == BESRA_ACT_MISH) {
        EACH_VECTOR(i, count) values[i] = vec_mish(values[i]);
    } else if (f.kind == BESRA_ACT_SWISH) {
        vec_sigmoids(values, sigmoids, count);
        EACH_VECTOR(i, count) values[i] *= sigmoids[i];
    } else if (f.kind == BESRA_ACT_HARD_SWISH) {
        EACH_VECTOR(i, count)
        values[i] *= vec_min(vec_all(1), vec_max(vec_all(0), values[i] * (1.0f / 6) + 0.5f));
    } else if (f.kind == BESRA_ACT_SIGMOID) {
        vec_sigmoids(values, values, count);
    } else {
        vec_activate_piecewise(f, values, count);
    }
}

/* The same of any number. */
VEC_INLINE void vec_activate(besra_activation f, vec *values, int count) {
    UNROLLED for (int first = 0; first < count; first += INTERLEAVED)
        vec_activate_few(f, values + first, BESRA_MIN(INTERLEAVED, count - first));
}

#endif
