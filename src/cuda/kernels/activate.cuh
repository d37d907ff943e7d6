/* The activations that convolutions fuse, over a thread's values at once. */
#pragma once

#include "cuda/kernels/common.cuh"

BESRA_DEVICE float fast_exp(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
    return x;
}

BESRA_DEVICE float fast_inverse(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

template <int N> BESRA_DEVICE void activate_piecewise(const besra_activation &f, float (&x)[N]) {
    if (f.kind == BESRA_ACT_LEAKY) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = fmaxf(x[i], f.a * x[i]);
    } else if (f.kind == BESRA_ACT_CLAMP) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = x[i] < f.a ? f.a : x[i] > f.b ? f.b : x[i];
    }
}

template <int N> BESRA_DEVICE void activate(const besra_activation &f, float (&x)[N]) {
    if (f.kind == BESRA_ACT_MISH) {
        /* tanh(log(1 + e)) is 1 - 2 / (e * (e + 2) + 2), which stays right when e overflows. */
#pragma unroll
        for (int i = 0; i < N; i++) {
            float e = fast_exp(x[i]);
            x[i] *= fmaf(-2, fast_inverse(fmaf(e, e + 2, 2)), 1);
        }
    } else if (f.kind == BESRA_ACT_SWISH || f.kind == BESRA_ACT_SIGMOID) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            float gate = fast_inverse(1 + fast_exp(-x[i]));
            x[i] = f.kind == BESRA_ACT_SWISH ? x[i] * gate : gate;
        }
    } else {
        activate_piecewise(f, x);
    }
}
