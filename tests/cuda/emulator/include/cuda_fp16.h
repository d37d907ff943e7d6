/* The part of CUDA's cuda_fp16.h that the kernels use, on x86's F16C. */
#pragma once

#include <cmath>

enum { ROUND_TO_NEAREST, ROUND_DOWN, ROUND_UP };
using emulated_floats = float __attribute__((vector_size(16)));
using emulated_shorts = short __attribute__((vector_size(16)));

template <int ROUNDING> inline unsigned short half_bits(float x) {
    return __builtin_ia32_vcvtps2ph(emulated_floats{x}, ROUNDING)[0];
}

struct half {
    unsigned short bits;

    half() = default;
    half(float x) : bits(half_bits<ROUND_TO_NEAREST>(x)) {}
    operator float() const { return __builtin_ia32_vcvtph2ps(emulated_shorts{(short)bits})[0]; }
};

struct alignas(4) half2 {
    half x, y;
};

struct alignas(8) float2 {
    float x, y;
};

inline half __ushort_as_half(unsigned short bits) { return __builtin_bit_cast(half, bits); }
inline unsigned short __half_as_ushort(half x) { return x.bits; }
inline float __half2float(half x) { return x; }
inline half __float2half_rn(float x) { return x; }
inline half __float2half_rd(float x) { return __ushort_as_half(half_bits<ROUND_DOWN>(x)); }
inline half __float2half_ru(float x) { return __ushort_as_half(half_bits<ROUND_UP>(x)); }
inline half2 __halves2half2(half x, half y) { return {x, y}; }
inline half2 __floats2half2_rn(float x, float y) { return {x, y}; }
inline float2 __half22float2(half2 pair) { return {pair.x, pair.y}; }
inline float __low2float(half2 pair) { return pair.x; }
inline float __high2float(half2 pair) { return pair.y; }
inline bool __hbge2(half2 a, half2 b) { return a.x >= b.x && a.y >= b.y; }

inline half2 __hmax2_nan(half2 a, half2 b) {
    auto larger = [](float x, float y) { return x > y || std::isnan(x) ? x : y; };
    return {larger(a.x, b.x), larger(a.y, b.y)};
}
