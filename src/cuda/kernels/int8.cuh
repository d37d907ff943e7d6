/* To and from INT8, without the conversion instructions, which are slow. */
#pragma once

#include "cuda/kernels/pieces.cuh"
#include "graph/steps.h"

template <class To, class From> BESRA_DEVICE To same_bits(const From &from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* Sums of either kind go through memory as floats' bits. */
template <class Sum> BESRA_DEVICE float4 bits_of_four(const Sum *s) {
    return {same_bits<float>(s[0]), same_bits<float>(s[1]), same_bits<float>(s[2]),
            same_bits<float>(s[3])};
}

template <class Sum> BESRA_DEVICE void add_four(Sum *s, float4 bits) {
    s[0] += same_bits<Sum>(bits.x), s[1] += same_bits<Sum>(bits.y);
    s[2] += same_bits<Sum>(bits.z), s[3] += same_bits<Sum>(bits.w);
}

/* Adding this leaves a whole number in the last bits. */
constexpr float ROUNDER = 0x1.8p23f;

template <int N>
BESRA_DEVICE Piece<int8_t, N> count_steps(const float *values, float inverse_step) {
    constexpr float span = BESRA_MOST_STEPS - BESRA_LEAST_STEPS;
    unsigned each[N], words[N / 4];
#pragma unroll
    for (int i = 0; i < N; i++) {
        float share =
            __saturatef(fmaf(values[i], inverse_step * (1 / span), -BESRA_LEAST_STEPS / span));
        each[i] = __float_as_uint(fmaf(share, span, ROUNDER + BESRA_LEAST_STEPS));
    }
#pragma unroll
    for (int i = 0; i < N; i += 4)
        words[i / 4] = __byte_perm(__byte_perm(each[i], each[i + 1], 0x40),
                                   __byte_perm(each[i + 2], each[i + 3], 0x40), 0x5410);
    return same_bits<Piece<int8_t, N>>(words);
}

/* Adds the four numbers of a word, times their step. */
BESRA_DEVICE void add_steps(float *values, unsigned word, float step) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        unsigned raised = __byte_perm(word ^ 0x80808080, __float_as_uint(ROUNDER), 0x7650 + i);
        values[i] = fmaf(__uint_as_float(raised) - (ROUNDER + 128), step, values[i]);
    }
}
