/* To and from INT8. */
#pragma once

#include "cuda/kernels/pieces.cuh"
#include "graph/quantise.h"

template <class To, class From> BESRA_DEVICE To same_bits(const From &from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* Accumulators of either kind go through memory as floats' bits. */
template <class Accumulator> BESRA_DEVICE float4 bits_of_four(const Accumulator *s) {
    return {same_bits<float>(s[0]), same_bits<float>(s[1]), same_bits<float>(s[2]),
            same_bits<float>(s[3])};
}

template <class Accumulator> BESRA_DEVICE void add_four(Accumulator *s, float4 bits) {
    s[0] += same_bits<Accumulator>(bits.x), s[1] += same_bits<Accumulator>(bits.y);
    s[2] += same_bits<Accumulator>(bits.z), s[3] += same_bits<Accumulator>(bits.w);
}

/* N channels in INT8. As bytes, the compiler would take them apart and pack them again. */
template <int N> struct alignas(N) Int8Vector {
    static constexpr int lanes = N;
    using Element = int8_t;
    unsigned words[N / 4];

    /* Rounds to the nearest, and saturates. */
    static BESRA_DEVICE Int8Vector of(const float *scaled) {
        Int8Vector vector = {};
#pragma unroll
        for (int i = N - 2; i >= 0; i -= 2) {
            unsigned &word = vector.words[i / 4];
#if __CUDA_ARCH__ >= 750
            asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;"
                : "+r"(word)
                : "r"(__float2int_rn(scaled[i + 1])), "r"(__float2int_rn(scaled[i])));
#else
            word = word << 16 | (uint8_t)besra_quantise(scaled[i + 1], 1, 0) << 8 |
                   (uint8_t)besra_quantise(scaled[i], 1, 0);
#endif
        }
        return vector;
    }

    /* As a Piece's. */
    BESRA_DEVICE void store(void *data, unsigned offset, int capacity) const {
        int8_t *to = static_cast<int8_t *>(data) + offset;
        if (capacity >= N) {
            *reinterpret_cast<Int8Vector *>(to) = *this;
            return;
        }
#pragma unroll
        for (int i = 0; i < N - 1; i++)
            if (i < capacity) to[i] = (int8_t)(words[i / 4] >> i % 4 * 8);
    }
};

template <int N>
BESRA_DEVICE Int8Vector<N> quantise_vector(const float *values, float inverse_scale) {
    float scaled[N];
#pragma unroll
    for (int i = 0; i < N; i++) scaled[i] = values[i] * inverse_scale;
    return Int8Vector<N>::of(scaled);
}

/* For values that are about to be quantised, of which the first `count` are real. Zero times an
 * infinity or a NaN is a NaN, so the test takes one instruction a value. */
template <int N>
BESRA_DEVICE void flag_if_not_finite(const besra_flag_params &flags, int pixel, const float *values,
                                     int count) {
    float zero = 0;
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < count) zero = fmaf(values[i], 0, zero);
    if (zero == 0) return;
    take_remainder(pixel, flags.image_pixels);
    flags.of_image[pixel] = 1;
}

/* Adds the four numbers of a word, times their scale. Putting a byte in the last bits of a float is
 * faster than converting it. */
BESRA_DEVICE void add_dequantised(float *values, unsigned word, float scale) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        unsigned raised =
            __byte_perm(word ^ 0x80808080, __float_as_uint(BESRA_ROUNDER), 0x7650 + i);
        values[i] = fmaf(__uint_as_float(raised) - (BESRA_ROUNDER + 128), scale, values[i]);
    }
}
