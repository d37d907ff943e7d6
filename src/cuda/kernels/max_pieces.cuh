/* The maximum of FP16 channels, from sm_80. */
#pragma once

#include "cuda/kernels/common.cuh"

/* For each of 8 channels, the larger of two, or a NaN if either is one. */
BESRA_DEVICE uint4 larger_halves(uint4 a, const uint4 &b) {
    half2 *pairs = reinterpret_cast<half2 *>(&a);
#pragma unroll
    for (int i = 0; i < 4; i++)
        pairs[i] = __hmax2_nan(pairs[i], reinterpret_cast<const half2 *>(&b)[i]);
    return a;
}
