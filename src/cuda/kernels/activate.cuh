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

/* The hardware's tanh takes half the time, and is as exact as FP16. */
template <class T> BESRA_DEVICE float swish(float x) {
#if __CUDA_ARCH__ >= 750
    if constexpr (sizeof(T) == 2) {
        float half_x = 0.5f * x, gate;
        asm("tanh.approx.f32 %0, %1;" : "=f"(gate) : "f"(half_x));
        return fmaf(half_x, gate, half_x);
    }
#endif
    return x * fast_inverse(1 + fast_exp(-x));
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
    } else {
        activate_piecewise(f, x);
    }
}

/* All that follows a convolution's sum, for one piece of one pixel. */
template <class T>
BESRA_DEVICE void finish_piece(const besra_conv_params &p, float (&sums)[Piece<T>::lanes],
                               const Piece<T> &residual, int pixel, int channel) {
    activate<T>(p.activation, sums);
    if (p.residual.data) {
#pragma unroll
        for (int i = 0; i < Piece<T>::lanes; i++) sums[i] += residual[i];
        activate_piecewise(p.after_residual, sums);
    }
    Piece<T>::of(sums).store(p.out.data, pixel * p.out.pitch + channel, p.out.c - channel);
}

/* Eight channels of a convolution's residual or output. With STEPS, either may be INT8. */
template <bool STEPS> struct Eight {
    static BESRA_DEVICE const char *residual_at(const besra_conv_params &p, unsigned offset) {
        return static_cast<const char *>(p.residual.data) +
               (size_t)offset * (STEPS && p.residual_step ? 1 : 2);
    }

    static BESRA_DEVICE uint4 load_residual(const besra_conv_params &p, unsigned offset) {
        if (!(STEPS && p.residual_step))
            return *reinterpret_cast<const uint4 *>(residual_at(p, offset));
        uint2 words = *reinterpret_cast<const uint2 *>(residual_at(p, offset));
        return {words.x, words.y};
    }

    static BESRA_DEVICE void add_residual(const besra_conv_params &p, const uint4 &residual,
                                          float *x) {
        if (STEPS && p.residual_step) {
            add_steps(x, residual.x, p.residual_step),
                add_steps(x + 4, residual.y, p.residual_step);
            return;
        }
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float2 pair = __half22float2(reinterpret_cast<const half2 *>(&residual)[i]);
            x[i * 2] += pair.x, x[i * 2 + 1] += pair.y;
        }
    }

    static BESRA_DEVICE void store(const besra_conv_params &p, const float *x, unsigned offset,
                                   int room) {
        if (STEPS && p.out_inverse_step)
            count_steps<8>(x, p.out_inverse_step).store(p.out.data, offset, room);
        else
            Piece<half>::of(x).store(p.out.data, offset, room);
    }
};

/* Whole sums become real ones. */
BESRA_DEVICE void scale_eight(const besra_conv_params &p, int channel, const int *sums, float *x) {
#pragma unroll
    for (int i = 0; i < 8; i += 4) {
        float4 scale = __ldg(reinterpret_cast<const float4 *>(p.scale + channel + i));
        x[i] = (float)sums[i] * scale.x, x[i + 1] = (float)sums[i + 1] * scale.y;
        x[i + 2] = (float)sums[i + 2] * scale.z, x[i + 3] = (float)sums[i + 3] * scale.w;
    }
}

BESRA_DEVICE void scale_eight(const besra_conv_params &, int, const float *sums, float *x) {
#pragma unroll
    for (int i = 0; i < 8; i++) x[i] = sums[i];
}
