/* Neighbouring FP16 channels that may lie in a map's padding. They are held as words: the compiler
 * would take a Piece that is loaded on a condition apart, and put it together again. */
#pragma once

#include "cuda/kernels/pieces.cuh"

template <int LANES> struct alignas(2 * LANES) Halves {
    unsigned words[LANES / 2];

    /* Zeros if they are not wanted. */
    static BESRA_DEVICE Halves load(const half *from, bool is_wanted = true) {
        Halves halves = {};
        if (is_wanted) halves = *reinterpret_cast<const Halves *>(from);
        return halves;
    }

    BESRA_DEVICE float operator[](int lane) const {
        const half2 &pair = reinterpret_cast<const half2 &>(words[lane / 2]);
        return lane % 2 ? __high2float(pair) : __low2float(pair);
    }
};
