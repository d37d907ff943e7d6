/* The positions of a row's largest elements. An element's place in the result is the number of
 * elements that beat it. The walk's variant is how many are kept. */
#include "cuda/kernels/exact/key_search.cuh"
#include "cuda/token_params.h"
#include "graph/walk_items.h"
#include "post/nms.h"

/* Keys are unique, and the earlier of equal elements has the larger. */
template <class T> struct Row {
    const besra_walk &walk;
    besra_item item;

    BESRA_DEVICE Row(const besra_walk &of, int number)
        : walk(of), item(besra_item_at(&of, 2, number, 0, 1)) {}

    BESRA_DEVICE uint64_t key(int position) const {
        const besra_operand &in = walk.operands[1];
        return besra_key(static_cast<const T *>(in.data)[item.at[1] + position * in.inner_stride],
                         position);
    }

    /* As a KeyList does. */
    template <class Visit> BESRA_DEVICE void each(Visit visit) const {
        constexpr int together = 5;
        for (int first = threadIdx.x; first < walk.length; first += together * BESRA_NMS_BLOCK) {
            uint64_t keys[together];
#pragma unroll
            for (int i = 0; i < together; i++)
                keys[i] = key(min(first + i * BESRA_NMS_BLOCK, walk.length - 1));
#pragma unroll
            for (int i = 0; i < together; i++)
                if (first + i * BESRA_NMS_BLOCK < walk.length) visit(keys[i], 0);
        }
    }

    BESRA_DEVICE void put(int place, uint64_t key) const {
        if (place < walk.variant)
            static_cast<int64_t *>(walk.operands[0].data)[item.at[0] + place] = besra_key_pair(key);
    }
};

/* A warp has an element, and compares it with its whole row. The row passes through shared memory
 * in chunks, until enough have beaten all of the block's elements. */
constexpr int THREAD_KEYS = 8, CHUNK = THREAD_KEYS * BESRA_CUDA_BLOCK;

template <class T> BESRA_DEVICE void count_better(const besra_walk_params &p, uint64_t *chunk) {
    int number = blockIdx.x, length = p.walk.length, place = 0;
    int position = take_remainder(number, p.line) * (BESRA_CUDA_BLOCK / 32) + threadIdx.x / 32;
    Row<T> row(p.walk, number);
    await_earlier_kernels();
    uint64_t own = row.key(min(position, length - 1));
    for (int first = 0; first < length; first += CHUNK) {
        uint64_t keys[THREAD_KEYS];
#pragma unroll
        for (int i = 0; i < THREAD_KEYS; i++)
            keys[i] = row.key(min(first + i * BESRA_CUDA_BLOCK + (int)threadIdx.x, length - 1));
#pragma unroll
        for (int i = 0; i < THREAD_KEYS; i++) chunk[i * BESRA_CUDA_BLOCK + threadIdx.x] = keys[i];
        __syncthreads();
        int better = 0;
#pragma unroll 8
        for (int i = lane_id(); i < min(length - first, CHUNK); i += 32) better += chunk[i] > own;
        for (int distance = 16; distance; distance /= 2)
            better += __shfl_xor_sync(WHOLE_WARP, better, distance);
        place += better;
        if (!__syncthreads_or(place < p.walk.variant)) return;
    }
    if (lane_id() == 0 && position < length) row.put(place, own);
}

/* A block has a row. It finds a cutoff that a few more than the kept ones reach, as a radix select
 * does, and compares only those with each other. */
template <class T> BESRA_DEVICE void select_best(const besra_walk_params &p, uint64_t *candidates) {
    __shared__ int count;
    Row<T> row(p.walk, blockIdx.x);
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

/* The type is tested once, since a test at each load would make it wait for the one before. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, 4) top_k_count(const __grid_constant__ besra_walk_params p) {
    __shared__ uint64_t chunk[CHUNK];
    if (p.walk.operands[1].type == BESRA_F16)
        count_better<half>(p, chunk);
    else
        count_better<float>(p, chunk);
}

BESRA_KERNEL(BESRA_NMS_BLOCK, 1) top_k_select(const __grid_constant__ besra_walk_params p) {
    __shared__ uint64_t candidates[BESRA_MOST_SELECTED + BESRA_SPARE_CANDIDATES];
    if (p.walk.operands[1].type == BESRA_F16)
        select_best<half>(p, candidates);
    else
        select_best<float>(p, candidates);
}
