/* For headers whose functions are compiled for both the host and the GPU. Both sides are built
 * without FMA contraction, so the same expression gives the same bits. */
#ifndef BESRA_BASE_PORTABLE_H
#define BESRA_BASE_PORTABLE_H

#include <besra/besra.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define BESRA_INLINE static __device__ __forceinline__
#else
#define BESRA_INLINE static inline
#endif

#define BESRA_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define BESRA_MIN(a, b) ((a) < (b) ? (a) : (b))
#define BESRA_MAX(a, b) ((a) > (b) ? (a) : (b))

BESRA_INLINE int64_t besra_ceil_div(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

BESRA_INLINE int64_t besra_round_up(int64_t value, int64_t step) {
    return besra_ceil_div(value, step) * step;
}

BESRA_INLINE uint32_t besra_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

BESRA_INLINE float besra_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

BESRA_INLINE bool besra_is_finite(float value) {
    return (besra_float_bits(value) & 0x7f800000u) != 0x7f800000u;
}

BESRA_INLINE float besra_half_to_float(uint16_t bits) {
#ifdef __CUDACC__
    return __half2float(__ushort_as_half(bits));
#else
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return besra_bits_float(sign | 0x7f800000u | rest);
    if ((bits & 0x7c00) == 0)
        return besra_bits_float(sign | besra_float_bits((float)(bits & 0x3ff) * 0x1p-24f));
    return besra_bits_float(sign | (rest + ((127u - 15u) << 23)));
#endif
}

/* Rounds to nearest, ties to even. */
BESRA_INLINE uint16_t besra_float_to_half(float value) {
#ifdef __CUDACC__
    return __half_as_ushort(__float2half_rn(value));
#else
    uint32_t sign = (besra_float_bits(value) >> 16) & 0x8000;
    float size = fabsf(value);
    if (isnan(value)) return (uint16_t)(sign | 0x7e00);
    if (size >= 65520.0f) return (uint16_t)(sign | 0x7c00);
    if (size < 0x1p-14f) return (uint16_t)(sign | (uint32_t)lrintf(size * 0x1p24f));
    uint32_t bits = besra_float_bits(size) - ((127u - 15u) << 23);
    return (uint16_t)(sign | ((bits + 0xfff + ((bits >> 13) & 1)) >> 13));
#endif
}

/* Here and below, the type is BESRA_F16 or BESRA_F32. */
BESRA_INLINE int besra_real_size(besra_type type) { return type == BESRA_F16 ? 2 : 4; }

BESRA_INLINE float besra_load_real(const void *data, besra_type type, int64_t index) {
    return type == BESRA_F16 ? besra_half_to_float(((const uint16_t *)data)[index])
                             : ((const float *)data)[index];
}

BESRA_INLINE void besra_store_real(void *data, besra_type type, int64_t index, float value) {
    if (type == BESRA_F16)
        ((uint16_t *)data)[index] = besra_float_to_half(value);
    else
        ((float *)data)[index] = value;
}

#endif
