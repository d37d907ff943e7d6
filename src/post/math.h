/* Elementary functions from basic operations alone. The C library's and the GPU's differ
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

#define BESRA_PI 3.14159265f

typedef struct {
    float cos, sin;
} besra_direction;

/* Good to 1e-6 for angles of up to a few turns. NaN for one that is past all reason. */
BESRA_INLINE besra_direction besra_direction_of(float radians) {
    besra_direction result = {.cos = NAN, .sin = NAN};
    if (!(fabsf(radians) < 1e6f)) return result;
    int quarters = (int)(radians * (2 / BESRA_PI) + (radians < 0 ? -0.5f : 0.5f));
    /* pi / 2 in two parts, of which the first multiplies exactly. */
    float r = radians - (float)quarters * 1.5703125f - (float)quarters * 4.83826795e-4f;
    float r2 = r * r;
    float sine = (((r2 * (1.0f / 362880) - 1.0f / 5040) * r2 + 1.0f / 120) * r2 - 1.0f / 6) * r2;
    float cosine = (((r2 * (1.0f / 40320) - 1.0f / 720) * r2 + 1.0f / 24) * r2 - 0.5f) * r2 + 1;
    sine = sine * r + r;
    float sign = quarters & 2 ? -1.0f : 1.0f;
    result.cos = sign * (quarters & 1 ? -sine : cosine);
    result.sin = sign * (quarters & 1 ? cosine : sine);
    return result;
}

/* The angle is halved twice, which brings it under pi / 16 for the series of arctan. */
BESRA_INLINE float besra_atan2(float y, float x) {
    if (x == 0 && y == 0) return 0;
    bool is_steep = fabsf(y) > fabsf(x);
    float t = is_steep ? fabsf(x) / fabsf(y) : fabsf(y) / fabsf(x);
    t /= 1 + sqrtf(1 + t * t);
    t /= 1 + sqrtf(1 + t * t);
    float t2 = t * t;
    float series = (((t2 * (1.0f / 9) - 1.0f / 7) * t2 + 0.2f) * t2 - 1.0f / 3) * t2;
    float angle = 4 * (t + t * series);
    if (is_steep) angle = BESRA_PI / 2 - angle;
    if (x < 0) angle = BESRA_PI - angle;
    return y < 0 ? -angle : angle;
}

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
