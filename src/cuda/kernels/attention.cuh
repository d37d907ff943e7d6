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

/* As the tensor cores hold a band of 16 rows, a thread has two columns of two rows in each 8
 * columns. This is where the i-th number of one of those rows lies. */
BESRA_DEVICE constexpr int place_in_band(int row, int i) { return i / 2 * 4 + row * 2 + i % 2; }
BESRA_DEVICE int column_in_band(int i) { return i / 2 * 8 + lane_id() % 4 * 2 + i % 2; }

/* 16 columns of a band, as the first operand of the next product. */
BESRA_DEVICE uint4 as_operand(const float *eight) {
    return {as_halves(eight), as_halves(eight + 2), as_halves(eight + 4), as_halves(eight + 6)};
}

/* The running maxima of a warp's BANDS of queries. They are raised, and the sums rescaled, only
 * when a score far exceeds those before it, as in FlashAttention-4. */
template <int BANDS> struct LazySoftmax {
    /* A weight may reach 2 to this power, which FP16 holds with ease. */
    static constexpr float largest_exponent = 8;
    float largest[2 * BANDS];

    BESRA_DEVICE LazySoftmax() {
#pragma unroll
        for (int row = 0; row < 2 * BANDS; row++) largest[row] = -FLT_MAX;
    }

    /* Turns the scores of KEYS keys into weights. The scale is positive. It may call
     * rescale(row, factor). */
    template <int KEYS, class Rescale>
    BESRA_DEVICE void exponentiate(float *scores, float scale, Rescale rescale) {
        constexpr int count = KEYS / 4;
        auto score = [&](int row, int i) -> float & {
            return scores[row / 2 * 2 * count + place_in_band(row % 2, i)];
        };
        float tops[2 * BANDS];
        bool is_too_large = false;
#pragma unroll
        for (int row = 0; row < 2 * BANDS; row++) {
            tops[row] = score(row, 0);
#pragma unroll
            for (int i = 1; i < count; i++) tops[row] = fmaxf(tops[row], score(row, i));
            is_too_large |= fmaf(tops[row], scale, -largest[row]) > largest_exponent;
        }
        if (__any_sync(WHOLE_WARP, is_too_large)) {
#pragma unroll
            for (int row = 0; row < 2 * BANDS; row++) {
                float top = fmaxf(tops[row] * scale, largest[row]);
                top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, 1));
                top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, 2));
                rescale(row, power_of_two(largest[row] - top));
                largest[row] = top;
            }
        }
#pragma unroll
        for (int i = 0; i < 2 * BANDS * count; i++) {
            float &own = score(i / count, i % count);
            own = power_of_two(fmaf(own, scale, -largest[i / count]));
        }
    }
};

/* One of the rows of a band of results. Neighbouring threads swap pairs of channels, so that each
 * store fills whole sectors. */
template <int CHANNELS>
BESRA_DEVICE void store_result(const besra_attention_params &p, const Head &at, int query,
                               const float *band, int row, float factor) {
    bool is_odd = lane_id() % 2;
    int channel = is_odd * 8 + (lane_id() & 2) * 2;
    half *to = static_cast<half *>(p.out.data) + (at.row(p.out, query) + channel);
#pragma unroll
    for (int first = 0; first < CHANNELS; first += 16) {
        float four[4];
#pragma unroll
        for (int i = 0; i < 4; i++) four[i] = band[place_in_band(row, first / 4 + i)] * factor;
        unsigned low = as_halves(four), high = as_halves(four + 2);
        unsigned given = __shfl_xor_sync(WHOLE_WARP, is_odd ? low : high, 1);
        if (query < p.query_count && first + channel < p.value_depth)
            *reinterpret_cast<uint2 *>(to + first) =
                is_odd ? uint2{given, high} : uint2{low, given};
    }
}
