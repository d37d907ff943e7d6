/* Neighbouring channels of one pixel, as one aligned access to memory and as floats. */
#pragma once

#include "cuda/kernels/common.cuh"

template <class T, int LANES = 16 / sizeof(T)>
struct alignas(sizeof(T) * LANES < 16 ? sizeof(T) * LANES : 16) Piece {
    static constexpr int lanes = LANES;
    using Element = T;
    T at[LANES];

    static BESRA_DEVICE Piece load(const void *data, unsigned offset) {
        return *reinterpret_cast<const Piece *>(static_cast<const T *>(data) + offset);
    }

    static BESRA_DEVICE Piece of(const float *values) {
        Piece piece;
        if constexpr (sizeof(T) == 2 && LANES > 1) {
#pragma unroll
            for (int i = 0; i < LANES; i += 2)
                reinterpret_cast<half2 &>(piece.at[i]) =
                    __floats2half2_rn(values[i], values[i + 1]);
        } else {
#pragma unroll
            for (int i = 0; i < LANES; i++) piece.at[i] = T(values[i]);
        }
        return piece;
    }

    BESRA_DEVICE float operator[](int lane) const { return float(at[lane]); }

    /* Writes at most `capacity` lanes: what lies after them may be another tensor's. */
    BESRA_DEVICE void store(void *data, unsigned offset, int capacity) const {
        T *to = static_cast<T *>(data) + offset;
        if (capacity >= LANES) {
            *reinterpret_cast<Piece *>(to) = *this;
            return;
        }
#pragma unroll
        for (int i = 0; i < LANES - 1; i++)
            if (i < capacity) to[i] = at[i];
    }
};
