/* Ops on tensors of any rank, layout and type. */
#include "cuda/kernels/early_start.cuh"
#include "graph/walk_items.h"

/* Every thread of the item gets the result. */
__device__ __noinline__ float besra_combine_threads(int32_t kind, float value, int32_t threads) {
    __shared__ float of_warps[32];
    auto combine = [&](float a, float b) {
        return kind == BESRA_BINARY_ADD                                   ? a + b
               : kind == BESRA_BINARY_MULTIPLY                            ? a * b
               : (kind == BESRA_BINARY_MINIMUM ? a < b : a > b) || a != a ? a
                                                                          : b;
    };
    if (threads == 1) return value;
    for (int distance = 16; distance; distance /= 2)
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    if (threads == 32) return value;
    __syncthreads();
    if (lane_id() == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < threads / 32; warp++) value = combine(value, of_warps[warp]);
    return value;
}

#define KERNEL(kind, operands)                                                                     \
    BESRA_KERNEL(BESRA_MOST_ITEM_THREADS)                                                          \
    walk_##kind(const __grid_constant__ besra_walk_params p) {                                     \
        int64_t number =                                                                           \
            ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) >> __popc(p.threads - 1);             \
        besra_item item =                                                                          \
            besra_item_at(&p.walk, operands, number, threadIdx.x & p.threads - 1, p.threads);      \
        start_next_and_await_earlier_kernels();                                                    \
        if (number < p.walk.item_count) besra_item_##kind(&item);                                  \
    }
BESRA_WALKS(KERNEL)
