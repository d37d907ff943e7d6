/* The positions of a row's largest elements. An element's place in the result is the number of
 * elements that beat it. The walk's variant is how many are kept. */
#include "cuda/kernels/exact/key_search.cuh"
#include "cuda/token_params.h"
#include "graph/walk_items.h"
#include "post/nms.h"

/* Keys are unique, and the earlier of equal elements has the larger. */
struct Row {
    const besra_walk &walk;
    besra_item item;

    BESRA_DEVICE Row(const besra_walk &of, int number)
        : walk(of), item(besra_item_at(&of, 2, number, 0, 1)) {}

    BESRA_DEVICE uint64_t key(int position) const {
        const besra_operand &in = walk.operands[1];
        int at = item.at[1] + position * in.inner_stride;
        return besra_key(besra_load_real(in.data, in.type, at), position);
    }

    /* As a KeyList does. */
    template <class Visit> BESRA_DEVICE void each(Visit visit) const {
        for (int first = threadIdx.x; first < walk.length; first += 4 * BESRA_NMS_BLOCK) {
            uint64_t four[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                four[i] = key(min(first + i * BESRA_NMS_BLOCK, walk.length - 1));
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (first + i * BESRA_NMS_BLOCK < walk.length) visit(four[i], 0);
        }
    }

    BESRA_DEVICE void put(int place, uint64_t key) const {
        if (place < walk.variant)
            static_cast<int64_t *>(walk.operands[0].data)[item.at[0] + place] = besra_key_pair(key);
    }
};

/* THREADS share each element, and compare it with its whole row until enough have beaten it. */
template <int THREADS> BESRA_DEVICE void count_better(const besra_walk_params &p) {
    constexpr int together = 8;
    int64_t thread = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    int number = thread / THREADS, position = take_remainder(number, p.line);
    Row row(p.walk, number);
    await_earlier_kernels();
    if (number >= p.walk.item_count) return;
    uint64_t own = row.key(position);
    int place = 0, length = p.walk.length;
    for (int first = 0; first < length && place < p.walk.variant; first += THREADS * together) {
        int better = 0;
#pragma unroll
        for (int i = 0, at = first + thread % THREADS; i < together; i++, at += THREADS)
            better += row.key(at < length ? at : position) > own;
#pragma unroll
        for (int distance = THREADS / 2; distance; distance /= 2)
            better += __shfl_xor_sync(WHOLE_WARP, better, distance);
        place += better;
    }
    if (thread % THREADS == 0) row.put(place, own);
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) top_k_x1(const __grid_constant__ besra_walk_params p) {
    count_better<1>(p);
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) top_k_x32(const __grid_constant__ besra_walk_params p) {
    count_better<32>(p);
}

/* A block has a row. It finds a cutoff that a few more than the kept ones reach, as a radix select
 * does, and compares only those with each other. */
BESRA_KERNEL(BESRA_NMS_BLOCK) top_k_select(const __grid_constant__ besra_walk_params p) {
    __shared__ uint64_t candidates[BESRA_MOST_SELECTED + BESRA_SPARE_CANDIDATES];
    __shared__ int count;
    Row row(p.walk, blockIdx.x);
    int most = p.walk.variant + BESRA_SPARE_CANDIDATES;
    if (threadIdx.x == 0) count = 0;
    await_earlier_kernels();
    KeyRange range;
    row.each([&](uint64_t key, int) { range.add(key); });
    range.add_block();
    uint64_t cutoff = 0;
    if (p.walk.length > most)
        cutoff = find_cutoff(row, range, p.walk.variant, most, [](uint64_t) { return true; });
    row.each([&](uint64_t key, int) {
        if (key >= cutoff) candidates[atomicAdd(&count, 1)] = key;
    });
    __syncthreads();
    /* Two threads share a candidate. */
    for (int first = threadIdx.x / 32 * 16; first < count; first += BESRA_NMS_BLOCK / 2) {
        int mine = first + lane_id() / 2, place = 0;
        uint64_t own = candidates[min(mine, count - 1)];
#pragma unroll 8
        for (int i = lane_id() % 2; i < count; i += 2) place += candidates[i] > own;
        place += __shfl_xor_sync(WHOLE_WARP, place, 1);
        if (mine < count && lane_id() % 2 == 0) row.put(place, own);
    }
}
