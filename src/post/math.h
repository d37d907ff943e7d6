/* Exponentials and logarithms from basic operations alone. The C library's and the GPU's differ
 * in the last bit, which is enough to flip a threshold; these give the same bits on both. */
#ifndef BESRA_POST_MATH_H
#define BESRA_POST_MATH_H

#include "base/portable.h"

/* Cody and Waite's range reduction, then a Taylor series. */
BESRA_INLINE float besra_exp(float x) {
    if (!(x > -87.0f)) return x < 0 ? 0.0f : x;
    if (x > 88.7f) return INFINITY;
    int exponent = (int)(x * 1.44269504f + (x < 0 ? -0.5f : 0.5f));
    /* ln 2 in two parts, of which the first multiplies exactly. */
    float r = x - (float)exponent * 0.693145752f - (float)exponent * 1.42860677e-6f;
    float series = 1.0f / 5040;
    series = series * r + 1.0f / 720;
    series = series * r + 1.0f / 120;
    series = series * r + 1.0f / 24;
    series = series * r + 1.0f / 6;
    series = series * r + 0.5f;
    series = series * r * r + r + 1;
    return series * besra_bits_float((uint32_t)(exponent / 2 + 127) << 23) *
           besra_bits_float((uint32_t)(exponent - exponent / 2 + 127) << 23);
}

/* For normal, positive x. The mantissa is brought near 1, for the series of 2 artanh. */
BESRA_INLINE float besra_log(float x) {
    uint32_t bits = besra_float_bits(x);
    int exponent = (int)((bits + (0x3f800000u - 0x3f3504f3u)) >> 23) - 127;
    float mantissa = besra_bits_float(bits - ((uint32_t)exponent << 23));
    float t = (mantissa - 1) / (mantissa + 1);
    float t2 = t * t;
    float series = (((t2 * (1.0f / 9) + 1.0f / 7) * t2 + 0.2f) * t2 + 1.0f / 3) * t2;
    return 2 * (t + t * series) + (float)exponent * 0.693147181f;
}

BESRA_INLINE float besra_sigmoid(float x) { return 1 / (1 + besra_exp(-x)); }

/* What a softmax subtracts and divides by. */
typedef struct {
    float largest, sum;
} besra_softmax_terms;

BESRA_INLINE besra_softmax_terms besra_softmax_over(const void *data, besra_type type,
                                                    int64_t first, int64_t stride, int32_t count) {
    besra_softmax_terms terms = {.largest = -INFINITY, .sum = 0};
    for (int32_t i = 0; i < count; i++) {
        float value = besra_load_real(data, type, first + i * stride);
        terms.largest = BESRA_MAX(terms.largest, value);
    }
    for (int32_t i = 0; i < count; i++)
        terms.sum += besra_exp(besra_load_real(data, type, first + i * stride) - terms.largest);
    return terms;
}

BESRA_INLINE float besra_softmax(besra_softmax_terms terms, float value) {
    return besra_exp(value - terms.largest) / terms.sum;
}

BESRA_INLINE float besra_clamp(float x, float low, float high) {
    if (x < low) return low;
    return x > high ? high : x;
}

#endif
