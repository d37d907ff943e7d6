/* Walks along rows so short that a few neighbouring threads hold one in their registers: attention
 * weights, class scores, or the bins of a box's side. */
#include "cuda/kernels/early_start.cuh"
#include "cuda/token_params.h"
#include "graph/walk_items.h"
#include "post/nms.h"

constexpr int HELD = BESRA_HELD_ELEMENTS;

struct ShortRow {
    const besra_walk &walk;
    besra_item item;
    bool is_real; /* Threads past the end repeat the last row, since the shuffles need them. */

    BESRA_DEVICE ShortRow(const besra_walk_params &p) : walk(p.walk) {
        int64_t row = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) >> __popc(p.threads - 1);
        is_real = row < walk.item_count;
        item = besra_item_at(&walk, 3, is_real ? row : walk.item_count - 1,
                             threadIdx.x & p.threads - 1, p.threads);
        start_next_and_await_earlier_kernels();
    }

    BESRA_DEVICE int position(int i) const { return item.thread + i * item.threads; }
    BESRA_DEVICE bool has(int i) const { return position(i) < walk.length; }

    template <class T> BESRA_DEVICE void load_as(int operand, float filler, float *x) const {
        const T *row = static_cast<const T *>(walk.operands[operand].data) + item.at[operand];
        T given[HELD];
#pragma unroll
        for (int i = 0; i < HELD; i++) given[i] = row[min(position(i), walk.length - 1)];
#pragma unroll
        for (int i = 0; i < HELD; i++) x[i] = has(i) ? float(given[i]) : filler;
    }

    BESRA_DEVICE void load(int operand, float filler, float *x) const {
        if (walk.operands[operand].type == BESRA_F16)
            load_as<half>(operand, filler, x);
        else
            load_as<float>(operand, filler, x);
    }

    /* Every thread of the row gets the result. */
    template <class T, class Combine> BESRA_DEVICE T fold(const T *x, Combine combine) const {
        T result = x[0];
#pragma unroll
        for (int i = 1; i < HELD; i++) result = combine(result, x[i]);
        for (int distance = item.threads / 2; distance; distance /= 2)
            result = combine(result, __shfl_xor_sync(WHOLE_WARP, result, distance));
        return result;
    }

    BESRA_DEVICE float sum(const float *x) const {
        return fold(x, [](float a, float b) { return a + b; });
    }

    BESRA_DEVICE float largest(const float *x) const {
        return fold(x, [](float a, float b) { return a > b || isnan(a) ? a : b; });
    }

    BESRA_DEVICE void store(int along, float value) const {
        const besra_operand &out = walk.operands[0];
        besra_store_real(out.data, out.type, item.at[0] + along * out.inner_stride, value);
    }

    BESRA_DEVICE void store_one(float value) const {
        if (is_real && item.thread == 0) store(0, value);
    }
};

#define KERNEL(name) BESRA_KERNEL(BESRA_ROW_BLOCK) name(const __grid_constant__ besra_walk_params p)

KERNEL(short_softmax) {
    ShortRow row(p);
    float x[HELD];
    row.load(1, -INFINITY, x);
    float largest = row.largest(x);
#pragma unroll
    for (int i = 0; i < HELD; i++) x[i] = expf(x[i] - largest);
    float factor = 1 / row.sum(x);
#pragma unroll
    for (int i = 0; i < HELD; i++)
        if (row.is_real && row.has(i)) row.store(row.position(i), x[i] * factor);
}

/* The variant is a maximum, a sum or a mean. */
KERNEL(short_reduce) {
    ShortRow row(p);
    bool sums = p.walk.variant != BESRA_BINARY_MAXIMUM;
    float x[HELD];
    row.load(1, sums ? 0 : -INFINITY, x);
    float result = sums ? row.sum(x) : row.largest(x);
    row.store_one(p.walk.variant == BESRA_REDUCE_MEAN ? result / p.walk.length : result);
}

KERNEL(short_dot) {
    ShortRow row(p);
    float x[HELD], y[HELD];
    row.load(1, 0, x);
    row.load(2, 0, y);
#pragma unroll
    for (int i = 0; i < HELD; i++) x[i] *= y[i];
    row.store_one(row.sum(x));
}

/* It takes the best key out of the row as many times as the variant says. */
KERNEL(short_top_k) {
    ShortRow row(p);
    float x[HELD];
    uint64_t keys[HELD];
    row.load(1, 0, x);
#pragma unroll
    for (int i = 0; i < HELD; i++) keys[i] = row.has(i) ? besra_key(x[i], row.position(i)) : 0;
    int64_t *out = static_cast<int64_t *>(p.walk.operands[0].data) + row.item.at[0];
#pragma unroll 1
    for (int place = 0; place < p.walk.variant; place++) {
        uint64_t best = row.fold(keys, [](uint64_t a, uint64_t b) { return a > b ? a : b; });
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (keys[i] == best) keys[i] = 0;
        if (row.is_real && row.item.thread == 0) out[place] = besra_key_pair(best);
    }
}
