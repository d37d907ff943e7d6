/* Finding the best keys of an image without sorting them, by one block. A key of 0 is a hole. */
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/post_params.h"

struct KeyList {
    uint64_t *keys;
    int length;

    /* Calls visit(key, place) for this thread's share, several loads at a time. */
    template <class Visit> BESRA_DEVICE void each(Visit visit) const {
        for (int first = threadIdx.x; first < length; first += 4 * BESRA_NMS_BLOCK) {
            uint64_t four[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                four[i] =
                    first + i * BESRA_NMS_BLOCK < length ? keys[first + i * BESRA_NMS_BLOCK] : 0;
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (four[i]) visit(four[i], first + i * BESRA_NMS_BLOCK);
        }
    }
};

/* How many keys there are, and bounds on them. */
struct KeyRange {
    uint64_t low = ~0ull, high = 0;
    int count = 0;

    BESRA_DEVICE void add(const KeyRange &other) {
        low = min(low, other.low), high = max(high, other.high), count += other.count;
    }
    BESRA_DEVICE void add(uint64_t key) { add({key, key, 1}); }
    BESRA_DEVICE void add_warp() {
        for (int step = 16; step; step /= 2)
            add({__shfl_xor_sync(WHOLE_WARP, low, step), __shfl_xor_sync(WHOLE_WARP, high, step),
                 __shfl_xor_sync(WHOLE_WARP, count, step)});
    }
    /* Gives every thread the block's. */
    BESRA_DEVICE void add_block() {
        __shared__ uint64_t lows[32], highs[32];
        __shared__ int counts[32];
        add_warp();
        __syncthreads();
        if (lane_id() == 0)
            lows[threadIdx.x / 32] = low, highs[threadIdx.x / 32] = high,
                               counts[threadIdx.x / 32] = count;
        __syncthreads();
        *this = {lows[lane_id()], highs[lane_id()], counts[lane_id()]};
        add_warp();
    }
};

template <class T> BESRA_DEVICE T warp_sum_through(T value) {
    for (int step = 1; step < 32; step *= 2) {
        T lower = __shfl_up_sync(WHOLE_WARP, value, step);
        if (lane_id() >= step) value += lower;
    }
    return value;
}

/* The sum of the values of the threads before this one. */
template <class T> BESRA_DEVICE T block_sum_before(T value) {
    __shared__ T warp_sums[32];
    T through = warp_sum_through(value);
    __syncthreads();
    if (lane_id() == 31) warp_sums[threadIdx.x / 32] = through;
    __syncthreads();
    T warps_before = warp_sum_through(warp_sums[lane_id()]) - warp_sums[lane_id()];
    return __shfl_sync(WHOLE_WARP, warps_before, threadIdx.x / 32) + through - value;
}

struct Histogram {
    int bins[BESRA_NMS_BLOCK], edge_bin, above_edge;
};

BESRA_DEVICE Histogram &block_histogram() {
    __shared__ Histogram histogram;
    return histogram;
}

/* A cutoff that from `least` to `most` of the wanted keys reach. `range` describes those keys, and
 * they are more than `most`. Each round counts keys into bins and goes on inside one bin. */
template <class List, class Wanted>
BESRA_DEVICE uint64_t find_cutoff(List list, KeyRange range, int least, int most, Wanted wanted) {
    auto &[bins, edge_bin, above_edge] = block_histogram();
    int *counts = bins; /* A lambda cannot capture a binding. */
    for (int above = 0;;) {
        int shift = max(54 - __clzll(range.high - range.low), 0);
        bins[threadIdx.x] = 0;
        __syncthreads();
        list.each([&](uint64_t key, int) {
            if (key >= range.low && key <= range.high && wanted(key))
                atomicAdd(&counts[(range.high - key) >> shift], 1);
        });
        __syncthreads();
        int count = bins[threadIdx.x], before = above + block_sum_before(count);
        if (before <= most && before + count > most) edge_bin = threadIdx.x, above_edge = before;
        __syncthreads();
        above = above_edge;
        range.high -= (uint64_t)edge_bin << shift;
        if (above >= least) return range.high + 1;
        range.low = range.high - min(range.high - range.low, ((uint64_t)1 << shift) - 1);
    }
}
