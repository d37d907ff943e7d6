/* Activation functions on vectors. */
#ifndef BESRA_CPU_KERNELS_ACTIVATE_H
#define BESRA_CPU_KERNELS_ACTIVATE_H

#include "cpu/kernels/vector.h"

typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));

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

VEC_INLINE vec vec_one_plus_exp_minus(vec x) {
    vec_exponential e = vec_split_exp(vec_min(vec_all(87), vec_max(vec_all(-87), x)), -1);
    return vec_fma(e.power, e.factor, vec_all(1));
}

/* tanh(softplus(x)) is n / (n + 2), where n = e^x (e^x + 2). */
VEC_INLINE vec vec_mish(vec x) {
    vec e = vec_exp(vec_min(vec_all(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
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

/* Any of the common activations. */
VEC_INLINE void vec_activate(besra_activation f, vec *values, int count) {
    if (f.kind == BESRA_ACT_MISH) {
        UNROLLED for (int i = 0; i < count; i++) values[i] = vec_mish(values[i]);
    } else if (f.kind == BESRA_ACT_SWISH) {
        UNROLLED for (int i = 0; i < count; i++) values[i] /= vec_one_plus_exp_minus(values[i]);
    } else if (f.kind == BESRA_ACT_HARD_SWISH) {
        UNROLLED for (int i = 0; i < count; i++) values[i] *=
            vec_min(vec_all(1), vec_max(vec_all(0), values[i] * (1.0f / 6) + 0.5f));
    } else if (f.kind == BESRA_ACT_SIGMOID) {
        UNROLLED for (int i = 0; i < count; i++) values[i] = 1 / vec_one_plus_exp_minus(values[i]);
    } else {
        vec_activate_piecewise(f, values, count);
    }
}

#endif
