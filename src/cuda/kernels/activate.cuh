/* The activations that convolutions fuse, over a thread's values at once. */
#pragma once

#include "cuda/kernels/int8.cuh"

BESRA_DEVICE float fast_exp(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
    return x;
}

BESRA_DEVICE float fast_inverse(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#if __CUDA_ARCH__ >= 750
BESRA_DEVICE float fast_tanh(float x) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

/* The hardware's tanh takes half the time, and is as exact as FP16. */
template <class T> BESRA_DEVICE float swish(float x) {
#if __CUDA_ARCH__ >= 750
    if constexpr (sizeof(T) == 2) return fmaf(0.5f * x, fast_tanh(0.5f * x), 0.5f * x);
#endif
    return x * fast_inverse(1 + fast_exp(-x));
}

__device__ __noinline__ inline float any_activation(besra_activation f, float x) {
    return besra_activate(f, x);
}

/* For FP16 maps. Both forms of GELU are x * sigmoid(u). For the one with erf, u is a fit that makes
 * it err by 3e-5, and that turns back past x = 7. */
template <int N> BESRA_DEVICE void gelu(const besra_activation &f, float (&x)[N]) {
    bool is_fit = f.kind == BESRA_ACT_GELU;
    float linear = is_fit ? 0.7975079f : 0.7978846f;
    float cubic = is_fit ? 0.03700565f : 0.03567741f;
    float quintic = is_fit ? -0.0003515168f : 0;
#pragma unroll
    for (int i = 0; i < N; i++) {
        float square = fminf(x[i] * x[i], 49);
        float half_u = x[i] * fmaf(fmaf(quintic, square, cubic), square, linear);
#if __CUDA_ARCH__ >= 750
        x[i] = fmaf(0.5f * x[i], fast_tanh(half_u), 0.5f * x[i]);
#else
        x[i] *= fast_inverse(1 + fast_exp(-2 * half_u));
#endif
    }
}

/* A NaN stays one. */
BESRA_DEVICE float clamp(float x, float low, float high) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;\nmin.NaN.f32 %0, %0, %2;" : "+f"(x) : "f"(low), "f"(high));
    return x;
#else
    x = x < low ? low : x;
    return x > high ? high : x;
#endif
}

template <int N> BESRA_DEVICE void activate_piecewise(const besra_activation &f, float (&x)[N]) {
    if (f.kind == BESRA_ACT_LEAKY) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = fmaxf(x[i], f.a * x[i]);
    } else if (f.kind == BESRA_ACT_CLAMP) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = clamp(x[i], f.a, f.b);
    }
}

/* For results of type T. */
template <class T, int N> BESRA_DEVICE void activate(const besra_activation &f, float (&x)[N]) {
    if (f.kind == BESRA_ACT_SWISH) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = swish<T>(x[i]);
    } else if (f.kind == BESRA_ACT_MISH) {
        /* tanh(log(1 + e)) is 1 - 2 / (e * (e + 2) + 2), which stays right when e overflows. */
#pragma unroll
        for (int i = 0; i < N; i++) {
            float e = fast_exp(x[i]);
            x[i] *= fmaf(-2, fast_inverse(fmaf(e, e + 2, 2)), 1);
        }
    } else if (f.kind == BESRA_ACT_HARD_SWISH) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] *= __saturatef(fmaf(x[i], 1.0f / 6, 0.5f));
    } else if (f.kind == BESRA_ACT_SIGMOID) {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = fast_inverse(1 + fast_exp(-x[i]));
    } else if (besra_activation_is_piecewise_linear(f)) {
        activate_piecewise(f, x);
    } else {
        gelu(f, x);
    }
}

/* The same, and then times the inverse of an INT8 scale, unless that is 0. */
template <int N>
BESRA_DEVICE void activate_and_scale(const besra_activation &f, float inverse_scale,
                                     float (&x)[N]) {
#if __CUDA_ARCH__ >= 750
    /* With one special function for two. This fit errs by 0.002, a quarter of such a scale. */
    if (f.kind == BESRA_ACT_MISH && inverse_scale && inverse_scale <= 125) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            float cubic = ((0.00425537f * x[i] + 0.0464608f) * x[i] + 0.666655f) * x[i] + 0.210754f;
            float half_scaled = x[i] * (0.5f * inverse_scale);
            x[i] = fmaf(half_scaled, fast_tanh(cubic), half_scaled);
        }
        return;
    }
#endif
    activate<half>(f, x);
    if (!inverse_scale) return;
#pragma unroll
    for (int i = 0; i < N; i++) x[i] *= inverse_scale;
}

/* A convolution's epilogue, for one piece of one pixel. */
template <class T>
BESRA_DEVICE void piece_epilogue(const besra_conv_params &p, float (&sums)[Piece<T>::lanes],
                                 const Piece<T> &residual, int pixel, int channel) {
    activate<T>(p.activation, sums);
    if (p.residual.data) {
#pragma unroll
        for (int i = 0; i < Piece<T>::lanes; i++) sums[i] += residual[i];
        activate_piecewise(p.after_residual, sums);
    }
    Piece<T>::of(sums).store(p.out.data, pixel * p.out.pitch + channel, p.out.c - channel);
}
