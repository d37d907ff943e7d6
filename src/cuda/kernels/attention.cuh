/* What the attention kernels share. They take powers of 2, so their scale has log2(e) in it. */
#pragma once

#include <float.h>

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/fragments.cuh"
#include "cuda/token_params.h"

/* A block's image, head and tile of queries. */
struct Head {
    int image, head, tile;

    BESRA_DEVICE Head(const besra_attention_params &p) : image(blockIdx.x) {
        tile = take_remainder(image, p.query_tiles);
        head = take_remainder(image, p.heads);
    }

    BESRA_DEVICE unsigned row(const besra_token_tensor &of, int token) const {
        return image * of.strides[0] + token * of.strides[1] + head * of.strides[2];
    }

    /* Exporters hide keys with the lowest float, which must stay finite. */
    BESRA_DEVICE float mask_exponent(const besra_token_tensor &mask, int query, int key) const {
        float term =
            besra_load_real(mask.data, mask.type, (int)(row(mask, query) + key * mask.strides[3]));
        return term < -FLT_MAX / 2 ? term : term * (float)M_LOG2E;
    }
};

BESRA_DEVICE float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

BESRA_DEVICE unsigned as_halves(const float *two) {
    half2 pair = __floats2half2_rn(two[0], two[1]);
    return reinterpret_cast<unsigned &>(pair);
}
