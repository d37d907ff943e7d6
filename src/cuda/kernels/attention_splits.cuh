/* Joining the results of warps that have each taken some of the keys of the same queries. */
#pragma once

#include "cuda/kernels/attention.cuh"

/* A query whose keys are all hidden gives zeros. */
template <bool MASKED> BESRA_DEVICE float factor_for(float total) {
    return MASKED && total == 0 ? 0 : fast_inverse(total);
}

/* In shared memory, each split has a row for each of the block's queries: the sums, their exponent
 * and their total weight. */
template <int CHANNELS, bool MASKED> struct PartialResults {
    static constexpr int pitch = BESRA_ATTENTION_PARTIAL_FLOATS(CHANNELS);
    using Pair = Piece<float, 2>;

    const besra_attention_params &p;
    float *rows;
    int queries;

    /* One of the rows of the band that starts at this query of the block. */
    BESRA_DEVICE void put(int split, int query, const float *band, int row, float largest,
                          float total) const {
        int first = (split * queries + query + row * 8 + lane_id() / 4) * pitch;
#pragma unroll
        for (int i = 0; i < CHANNELS / 4; i += 2)
            Pair::of(band + place_in_band(row, i)).store(rows, first + column_in_band(i), 2);
        if (lane_id() % 4 == 0) Pair{largest, total}.store(rows, first + CHANNELS, 2);
    }

    /* A thread takes four channels of a query. Splits past the last repeat it, with no weight, so
     * that no load waits for a branch. */
    template <int MOST_SPLITS> BESRA_DEVICE void join(const Head &at) const {
        constexpr int quads = CHANNELS / 4;
        __syncthreads();
#pragma unroll 1
        for (int item = threadIdx.x; item < queries * quads; item += blockDim.x) {
            int query = at.tile * queries + item / quads, channel = item % quads * 4;
            auto first = [&](int i) {
                return (min(i, p.key_splits - 1) * queries + item / quads) * pitch;
            };
            Pair weights[MOST_SPLITS];
            float top = -FLT_MAX, total = 0, sums[4] = {};
#pragma unroll
            for (int i = 0; i < MOST_SPLITS; i++) {
                weights[i] = Pair::load(rows, first(i) + CHANNELS);
                top = fmaxf(top, weights[i][0]);
            }
#pragma unroll
            for (int i = 0; i < MOST_SPLITS; i++) {
                float share = i < p.key_splits ? power_of_two(weights[i][0] - top) : 0;
                auto part = Piece<float, 4>::load(rows, first(i) + channel);
                total = fmaf(share, weights[i][1], total);
#pragma unroll
                for (int j = 0; j < 4; j++) sums[j] = fmaf(share, part[j], sums[j]);
            }
#pragma unroll
            for (int j = 0; j < 4; j++) sums[j] *= factor_for<MASKED>(total);
            if (query < p.query_count && channel < p.value_depth)
                Piece<half, 4>::of(sums).store(p.out.data, at.row(p.out, query) + channel, 4);
        }
    }
};
