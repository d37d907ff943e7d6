/* Each kernel is written once, over these vectors, and compiled once for each instruction set. */
#ifndef BESRA_CPU_KERNELS_VECTOR_H
#define BESRA_CPU_KERNELS_VECTOR_H

#include "cpu/program.h"

#define VEC_INLINE static inline __attribute__((always_inline))
/* Arrays of vectors stay in registers only if every loop over them is unrolled. */
#define UNROLLED _Pragma("GCC unroll 16")

#if defined(BESRA_ISA_AVX2)
#include "cpu/isa/avx2.h"
#else
#include "cpu/isa/portable.h"
#endif

VEC_INLINE vec vec_load(const float *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

VEC_INLINE void vec_store(float *to, vec value) { memcpy(to, &value, sizeof value); }

/* Stores as many lanes as there is room for, if any. */
VEC_INLINE void vec_store_within(float *to, vec value, int room) {
    if (room >= LANES)
        vec_store(to, value);
    else if (room > 0)
        vec_store_first(to, value, room);
}

/* As many lanes as there is room for, and zeros. It reads no further. */
VEC_INLINE vec vec_load_within(const float *from, int64_t room) {
    if (room >= LANES) return vec_load(from);
    vec value = vec_all(0);
    for (int lane = 0; lane < room; lane++) value[lane] = from[lane];
    return value;
}

VEC_INLINE float vec_total(vec value) {
    float total = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) total += value[lane];
    return total;
}

/* For x up to 88. Its relative error is under 3e-7. */
VEC_INLINE vec vec_exp(vec x) {
    const vec rounder = vec_all(0x1.8p23f);
    x = vec_max(vec_all(-87), x);
    vec shifted = vec_fma(x, vec_all(1.44269504f), rounder), twos = shifted - rounder;
    vec r = vec_fma(twos, vec_all(-1.42860677e-6f), vec_fma(twos, vec_all(-0.693145752f), x));
    vec series = vec_fma(r, vec_all(1.0f / 720), vec_all(1.0f / 120));
    series = vec_fma(series, r, vec_all(1.0f / 24));
    series = vec_fma(series, r, vec_all(1.0f / 6));
    series = vec_fma(series, r, vec_all(0.5f));
    series = vec_fma(series, r, vec_all(1));
    series = vec_fma(series, r, vec_all(1));
    return series * (vec)((((ivec)shifted & 0x3ff) + 127) << 23 & 0x7f800000);
}

VEC_INLINE vec vec_one_plus_exp_minus(vec x) { return 1 + vec_exp(vec_min(vec_all(87), -x)); }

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
    if (f.kind == BESRA_ACT_LEAKY) {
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

/* The end of every convolution: adds the residual to an activated vector, and stores it. */
VEC_INLINE void conv_store(const besra_conv_shape *conv, int64_t pixel, int channel, int room,
                           vec value) {
    if (room <= 0) return;
    if (conv->residual.data) {
        value +=
            vec_load((const float *)conv->residual.data + pixel * conv->residual.pitch + channel);
        vec_activate_piecewise(conv->after_residual, &value, 1);
    }
    vec_store_within((float *)conv->out.data + pixel * conv->out.pitch + channel, value, room);
}

/* sums[row][v] += sum over k of rows[row][offset + k] * panel[k][v]. Returns the panel's end. */
VEC_INLINE const float *multiply_tile(vec *sums, int row_count, int vectors,
                                      const float *const *rows, int64_t offset, const float *panel,
                                      int64_t depth) {
    for (int64_t k = offset; k < offset + depth; k++, panel += (int64_t)vectors * LANES) {
        UNROLLED for (int row = 0; row < row_count; row++) {
            vec input = vec_all(rows[row][k]);
            UNROLLED for (int v = 0; v < vectors; v++) {
                vec *sum = &sums[row * vectors + v];
                *sum = vec_fma(input, vec_load(panel + (int64_t)v * LANES), *sum);
            }
        }
    }
    return panel;
}

static inline bool any_node(const besra_node *node) {
    (void)node;
    return true;
}

extern const besra_cpu_kernel ISA_SYMBOL(conv_wide), ISA_SYMBOL(conv_narrow), ISA_SYMBOL(winograd),
    ISA_SYMBOL(depthwise), ISA_SYMBOL(pool), ISA_SYMBOL(upsample), ISA_SYMBOL(resample),
    ISA_SYMBOL(softmax), ISA_SYMBOL(unprior), ISA_SYMBOL(copy), ISA_SYMBOL(activation),
    ISA_SYMBOL(binary), ISA_SYMBOL(attention), ISA_SYMBOL(deformable_attention),
    ISA_SYMBOL(layer_norm);

#endif
