/* One element of any type, and the arithmetic on two of them. Shared by the CPU and the GPU. */
#ifndef BESRA_GRAPH_ELEMENT_H
#define BESRA_GRAPH_ELEMENT_H

#include <besra/besra.h>

#include "base/portable.h"

/* The first 16 bits of FP32. Only the CPU has it, and only for values that the caller never sees.
 */
enum { BESRA_BF16 = BESRA_BOOL + 1 };

BESRA_INLINE bool besra_type_is_bf16(besra_type type) {
#ifdef __CUDACC__
    return false;
#else
    return type == BESRA_BF16;
#endif
}

BESRA_INLINE bool besra_type_is_real(besra_type type) {
    return type == BESRA_F32 || type == BESRA_F16 || besra_type_is_bf16(type);
}

BESRA_INLINE float besra_bf16_to_float(uint16_t bits) {
    return besra_bits_float((uint32_t)bits << 16);
}

/* Rounds to nearest, ties to even. */
BESRA_INLINE uint16_t besra_float_to_bf16(float value) {
    uint32_t bits = besra_float_bits(value);
    uint32_t rounded = isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return (uint16_t)(rounded >> 16);
}

/* These two are for a real type. */
BESRA_INLINE float besra_load_element(const void *data, besra_type type, int64_t at) {
    return besra_type_is_bf16(type) ? besra_bf16_to_float(((const uint16_t *)data)[at])
                                    : besra_load_real(data, type, at);
}

BESRA_INLINE void besra_store_element(void *data, besra_type type, int64_t at, float value) {
    if (besra_type_is_bf16(type))
        ((uint16_t *)data)[at] = besra_float_to_bf16(value);
    else
        besra_store_real(data, type, at, value);
}

/* Towards zero. What is out of range saturates, and a NaN gives 0. */
BESRA_INLINE int64_t besra_real_to_integer(float x) {
    if (x >= 0x1p63f) return INT64_MAX;
    if (x <= -0x1p63f) return INT64_MIN;
    return x == x ? (int64_t)x : 0;
}

BESRA_INLINE int64_t besra_get_integer(const void *data, besra_type type, int64_t at) {
    switch (type) {
    case BESRA_I64: return ((const int64_t *)data)[at];
    case BESRA_I32: return ((const int32_t *)data)[at];
    case BESRA_I8: return ((const int8_t *)data)[at];
    case BESRA_U8: return ((const uint8_t *)data)[at];
    case BESRA_BOOL: return ((const uint8_t *)data)[at] != 0;
    default: return besra_real_to_integer(besra_load_element(data, type, at));
    }
}

BESRA_INLINE float besra_get_real(const void *data, besra_type type, int64_t at) {
    return besra_type_is_real(type) ? besra_load_element(data, type, at)
                                    : (float)besra_get_integer(data, type, at);
}

BESRA_INLINE void besra_set_integer(void *data, besra_type type, int64_t at, int64_t value) {
    switch (type) {
    case BESRA_I64: ((int64_t *)data)[at] = value; break;
    case BESRA_I32: ((int32_t *)data)[at] = (int32_t)value; break;
    case BESRA_I8:
    case BESRA_U8: ((uint8_t *)data)[at] = (uint8_t)value; break;
    case BESRA_BOOL: ((uint8_t *)data)[at] = value != 0; break;
    default: besra_store_element(data, type, at, (float)value);
    }
}

BESRA_INLINE void besra_set_real(void *data, besra_type type, int64_t at, float value) {
    if (besra_type_is_real(type))
        besra_store_element(data, type, at, value);
    else
        besra_set_integer(data, type, at,
                          type == BESRA_BOOL ? value != 0 : besra_real_to_integer(value));
}

enum {
    BESRA_BINARY_ADD,
    BESRA_BINARY_MULTIPLY,
    BESRA_BINARY_SUBTRACT,
    BESRA_BINARY_DIVIDE, /* Integers round towards zero, and give 0 for a divisor of 0. */
    BESRA_BINARY_POWER,
    BESRA_BINARY_MINIMUM,
    BESRA_BINARY_MAXIMUM,
    BESRA_BINARY_REMAINDER, /* With the sign of the dividend. */
    BESRA_BINARY_MODULO,    /* With the sign of the divisor. */
    BESRA_BINARY_SLOPE,     /* a from 0 up, otherwise a * b. */
    /* These give booleans. */
    BESRA_BINARY_EQUAL,
    BESRA_BINARY_LESS,
    BESRA_BINARY_AT_MOST,
    BESRA_BINARY_COUNT
};

BESRA_INLINE float besra_combine_reals(int32_t kind, float a, float b) {
    switch (kind) {
    case BESRA_BINARY_ADD: return a + b;
    case BESRA_BINARY_MULTIPLY: return a * b;
    case BESRA_BINARY_SUBTRACT: return a - b;
    case BESRA_BINARY_DIVIDE: return a / b;
    case BESRA_BINARY_POWER: return b == 2 ? a * a : powf(a, b);
    case BESRA_BINARY_MINIMUM: return a < b || isnan(a) ? a : b;
    case BESRA_BINARY_MAXIMUM: return a > b || isnan(a) ? a : b;
    case BESRA_BINARY_REMAINDER: return fmodf(a, b);
    case BESRA_BINARY_MODULO: a = fmodf(a, b); return a != 0 && (a < 0) != (b < 0) ? a + b : a;
    case BESRA_BINARY_SLOPE: return a < 0 ? a * b : a;
    case BESRA_BINARY_EQUAL: return (float)(a == b);
    case BESRA_BINARY_LESS: return (float)(a < b);
    default: return (float)(a <= b);
    }
}

/* Overflow wraps around. */
BESRA_INLINE int64_t besra_combine_integers(int32_t kind, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b, power = 1;
    switch (kind) {
    case BESRA_BINARY_ADD: return (int64_t)(x + y);
    case BESRA_BINARY_MULTIPLY: return (int64_t)(x * y);
    case BESRA_BINARY_SUBTRACT: return (int64_t)(x - y);
    case BESRA_BINARY_DIVIDE:
        if (b == -1) return (int64_t)(0 - x);
        return b ? a / b : 0;
    case BESRA_BINARY_POWER:
        for (; y; y /= 2, x *= x)
            if (y % 2) power *= x;
        return b >= 0 || a == 1 || a == -1 ? (int64_t)power : 0;
    case BESRA_BINARY_MINIMUM: return BESRA_MIN(a, b);
    case BESRA_BINARY_MAXIMUM: return BESRA_MAX(a, b);
    case BESRA_BINARY_REMAINDER:
    case BESRA_BINARY_MODULO:
        a = b == 0 || b == -1 ? 0 : a % b;
        return kind == BESRA_BINARY_MODULO && a != 0 && (a < 0) != (b < 0) ? a + b : a;
    case BESRA_BINARY_SLOPE: return a < 0 ? (int64_t)(x * y) : a;
    case BESRA_BINARY_EQUAL: return a == b;
    case BESRA_BINARY_LESS: return a < b;
    default: return a <= b;
    }
}

#define besra_real_to_whole besra_real_to_integer

#endif
