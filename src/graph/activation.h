/* Activation functions. All of them pass a NaN on, so that an overflow reaches the output. */
#ifndef BESRA_GRAPH_ACTIVATION_H
#define BESRA_GRAPH_ACTIVATION_H

#include "base/portable.h"

enum {
    BESRA_ACT_NONE,
    BESRA_ACT_LEAKY, /* x above 0, otherwise a * x; a is in [0, 1], and 0 is ReLU. */
    BESRA_ACT_CLAMP, /* To [a, b]. */
    BESRA_ACT_SIGMOID,
    BESRA_ACT_SWISH,
    BESRA_ACT_MISH,
    BESRA_ACT_HARD_SWISH,
    /* The rest are rare, and stay out of the convolution kernels to keep those small. */
    BESRA_ACT_TANH,      /* tanh(a * x) */
    BESRA_ACT_ELU,       /* b * (x from 0 up, otherwise a * (exp(x) - 1)) */
    BESRA_ACT_GELU_TANH, /* GELU in its tanh form. */
    BESRA_ACT_HARD_MISH,
    BESRA_ACT_RAMP,         /* max(x, 0) + a * x */
    BESRA_ACT_HARD_SIGMOID, /* a * x + b, clamped to [0, 1] */
    BESRA_ACT_GELU,
    BESRA_ACT_SOFTPLUS,
    BESRA_ACT_ERF,
    BESRA_ACT_ABS,
    BESRA_ACT_SIGN,
    BESRA_ACT_SIN,
    BESRA_ACT_COS,
    /* The results of these need FP32's range or precision. */
    BESRA_ACT_EXP,
    BESRA_ACT_LOG,
    BESRA_ACT_SQRT,
    BESRA_ACT_FLOOR,
    BESRA_ACT_CEIL,
    BESRA_ACT_ROUND, /* Ties to even. */
    BESRA_ACT_COUNT
};

typedef struct {
    int32_t kind;
    float a, b;
} besra_activation;

BESRA_INLINE bool besra_activation_is_common(besra_activation f) {
    return f.kind <= BESRA_ACT_HARD_SWISH;
}

BESRA_INLINE bool besra_activation_is_piecewise_linear(besra_activation f) {
    return f.kind <= BESRA_ACT_CLAMP;
}

BESRA_INLINE float besra_unit_clamp(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }

/* The definition, which kernels approximate. */
BESRA_INLINE float besra_activate(besra_activation f, float x) {
    switch (f.kind) {
    case BESRA_ACT_LEAKY: return x > 0 ? x : f.a * x;
    case BESRA_ACT_CLAMP: return x < f.a ? f.a : x > f.b ? f.b : x;
    case BESRA_ACT_SIGMOID: return 1 / (1 + expf(-x));
    case BESRA_ACT_SWISH: return x / (1 + expf(-x));
    case BESRA_ACT_MISH: return x > 20 ? x : x * tanhf(log1pf(expf(x)));
    case BESRA_ACT_TANH: return tanhf(f.a * x);
    case BESRA_ACT_ELU: return f.b * (x >= 0 ? x : f.a * expm1f(x));
    case BESRA_ACT_GELU_TANH:
        return 0.5f * x * (1 + tanhf(0.7978846f * x + 0.03567741f * x * x * x));
    case BESRA_ACT_HARD_MISH: return x > 0 ? x : x < -2 ? 0 : x * x / 2 + x;
    case BESRA_ACT_RAMP: return (x > 0 ? x : 0) + f.a * x;
    case BESRA_ACT_HARD_SWISH: return x * besra_unit_clamp(x * (1.0f / 6) + 0.5f);
    case BESRA_ACT_HARD_SIGMOID: return besra_unit_clamp(f.a * x + f.b);
    case BESRA_ACT_GELU: return 0.5f * x * (1 + erff(0.70710678f * x));
    case BESRA_ACT_SOFTPLUS: return x > 20 ? x : log1pf(expf(x));
    case BESRA_ACT_ERF: return erff(x);
    case BESRA_ACT_ABS: return fabsf(x);
    case BESRA_ACT_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case BESRA_ACT_SIN: return sinf(x);
    case BESRA_ACT_COS: return cosf(x);
    case BESRA_ACT_EXP: return expf(x);
    case BESRA_ACT_LOG: return logf(x);
    case BESRA_ACT_SQRT: return sqrtf(x);
    case BESRA_ACT_FLOOR: return floorf(x);
    case BESRA_ACT_CEIL: return ceilf(x);
    case BESRA_ACT_ROUND: return rintf(x);
    default: return x;
    }
}

#endif
