/* Ops on tensors of any rank, layout and type. */
#include "cuda/kernels/common.cuh"

BESRA_KERNEL(BESRA_CUDA_BLOCK) strided(const besra_strided_params p) {
    await_earlier_kernels();
    unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
    if (item >= (unsigned)p.item_count) return;
    int rest = item, in = 0, other = 0, out = 0;
#pragma unroll
    for (int axis = 0; axis < BESRA_MAX_RANK; axis++) {
        if (axis >= p.rank) break;
        int index = take_remainder(rest, p.dims[axis]);
        in += index * p.in.strides[axis];
        other += index * p.other.strides[axis];
        out += index * p.out.strides[axis];
    }
    float value = besra_load_real(p.in.data, p.in.is_half, in);
    if (p.kind != BESRA_COMBINE_NONE) {
        float second = besra_load_real(p.other.data, p.other.is_half, other);
        value = p.kind == BESRA_COMBINE_ADD ? value + second : value * second;
    }
    value = besra_activate(p.activation, value);
    if (p.not_finite && !besra_is_finite(value)) *p.not_finite = 1;
    besra_store_real(p.out.data, p.out.is_half, out, value);
}

/* A warp for each row. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) softmax(const besra_softmax_params p) {
    await_earlier_kernels();
    int64_t row = (int64_t)blockIdx.x * (BESRA_CUDA_BLOCK / 32) + threadIdx.x / 32;
    if (row >= p.rows) return;
    int64_t first = row * p.length + lane_id(), end = (row + 1) * p.length;
    float largest = -INFINITY, sum = 0;
    for (int64_t i = first; i < end; i += 32)
        largest = fmaxf(largest, besra_load_real(p.in, p.is_half, i));
    for (int step = 16; step; step /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, step));
    for (int64_t i = first; i < end; i += 32)
        sum += expf(besra_load_real(p.in, p.is_half, i) - largest);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, step);
    for (int64_t i = first; i < end; i += 32)
        besra_store_real(p.out, p.is_half, i,
                         expf(besra_load_real(p.in, p.is_half, i) - largest) / sum);
}
