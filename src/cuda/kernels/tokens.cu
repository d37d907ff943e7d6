/* The ops on a transformer's tokens that are bound by memory or by latency. */
#include "cuda/kernels/any_activation.cuh"
#include "cuda/kernels/early_start.cuh"
#include "cuda/kernels/halves.cuh"
#include "cuda/kernels/hold.cuh"
#include "cuda/token_params.h"
#include "graph/walk_items.h"

/* LANES neighbouring elements of either real type. An operand with no stride has one for them all.
 */
template <int LANES> struct Run {
    float at[LANES];

    BESRA_DEVICE Run(const besra_operand &of, int offset) {
        if (LANES == 1 || !of.inner_stride) {
            float one = besra_load_real(of.data, of.type, offset);
#pragma unroll
            for (int i = 0; i < LANES; i++) at[i] = one;
        } else if (of.type == BESRA_F16) {
            take(Piece<half, LANES>::load(of.data, offset));
        } else {
            take(Piece<float, LANES>::load(of.data, offset));
        }
    }

    template <class P> BESRA_DEVICE void take(const P &piece) {
#pragma unroll
        for (int i = 0; i < LANES; i++) at[i] = piece[i];
    }

    BESRA_DEVICE void store(const besra_operand &to, int offset) const {
        if (to.type == BESRA_F16)
            Piece<half, LANES>::of(at).store(to.data, offset, LANES);
        else
            Piece<float, LANES>::of(at).store(to.data, offset, LANES);
    }
};

BESRA_DEVICE int64_t thread_number() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }

BESRA_DEVICE float warp_total(float value) {
    for (int distance = 16; distance; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

BESRA_DEVICE besra_operand held(besra_operand operand) {
    hold(operand.data, operand.type, operand.inner_stride);
    return operand;
}

/* A copy or a binary op whose items are runs. */
template <int LANES> BESRA_DEVICE void walk_runs(const besra_walk &walk) {
    besra_item item = besra_item_at(&walk, 3, thread_number(), 0, 1);
    besra_operand out = held(walk.operands[0]);
    besra_operand first = held(walk.operands[1]), second = held(walk.operands[2]);
    besra_activation activation = walk.activation;
    int kind = walk.kind, variant = walk.variant;
    hold(activation.kind, kind, variant);
    if (thread_number() >= walk.item_count) return;
    start_next_and_await_earlier_kernels();
    Run<LANES> x(first, item.at[1]);
    if (kind == BESRA_WALK_binary) {
        Run<LANES> y(second, item.at[2]);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            x.at[i] = variant == BESRA_BINARY_ADD        ? x.at[i] + y.at[i]
                      : variant == BESRA_BINARY_MULTIPLY ? x.at[i] * y.at[i]
                                                         : x.at[i] - y.at[i];
    }
    activate_anyhow(activation, x.at);
    x.store(out, item.at[0]);
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) runs_of_8(const __grid_constant__ besra_walk_params p) {
    walk_runs<8>(p.walk);
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) runs_of_4(const __grid_constant__ besra_walk_params p) {
    walk_runs<4>(p.walk);
}

/* A warp has a row. Each lane keeps its first run, which is its only one in most networks. */
template <int LANES> BESRA_DEVICE void layer_norm(const besra_walk &walk) {
    const besra_operand &out = walk.operands[0], &in = walk.operands[1];
    besra_item item = besra_item_at(&walk, 2, thread_number() / 32, 0, 1);
    int mine = lane_id() * LANES, first = mine < walk.length ? mine : 0;
    Run<LANES> scale(walk.operands[2], first), bias(walk.operands[3], first);
    start_next_and_await_earlier_kernels();
    if (thread_number() / 32 >= walk.item_count) return;
    const Run<LANES> kept(in, item.at[1] + first * in.inner_stride);
    auto each_run = [&](auto visit) {
        for (int at = mine; at < walk.length; at += 32 * LANES)
            visit(at == mine ? kept : Run<LANES>(in, item.at[1] + at * in.inner_stride), at);
    };
    float sum = 0, squares = 0;
    each_run([&](const Run<LANES> &x, int) {
        for (int i = 0; i < LANES; i++) sum += x.at[i];
    });
    float mean = warp_total(sum) / walk.length;
    each_run([&](const Run<LANES> &x, int) {
        for (int i = 0; i < LANES; i++) squares = fmaf(x.at[i] - mean, x.at[i] - mean, squares);
    });
    float factor = rsqrtf(warp_total(squares) / walk.length + walk.epsilon);
    each_run([&](Run<LANES> x, int at) {
        if (at != mine)
            scale = Run<LANES>(walk.operands[2], at), bias = Run<LANES>(walk.operands[3], at);
        for (int i = 0; i < LANES; i++)
            x.at[i] = fmaf((x.at[i] - mean) * factor, scale.at[i], bias.at[i]);
        activate_anyhow(walk.activation, x.at);
        x.store(out, item.at[0] + at);
    });
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) layer_norm_x8(const __grid_constant__ besra_walk_params p) {
    layer_norm<8>(p.walk);
}
BESRA_KERNEL(BESRA_CUDA_BLOCK) layer_norm_x1(const __grid_constant__ besra_walk_params p) {
    layer_norm<1>(p.walk);
}

/* FP16 rows that stay in registers. A row has `threads` neighbouring threads, each with PIECES. */
template <int PIECES> BESRA_DEVICE void layer_norm_of_halves(const besra_walk_params &p) {
    const besra_walk &walk = p.walk;
    int64_t row = thread_number() >> __popc(p.threads - 1);
    besra_item item = besra_item_at(&walk, 2, min(row, (int64_t)walk.item_count - 1), 0, 1);
    besra_operand out = walk.operands[0], in = walk.operands[1];
    besra_activation activation = walk.activation;
    int threads = p.threads, length = walk.length, is_real_row = row < walk.item_count;
    float epsilon = walk.epsilon;
    hold(out.data, in.data, activation.kind, threads, length, is_real_row, epsilon);
    int first = (threadIdx.x & threads - 1) * 8, stride = threads * 8;
    auto is_real = [&](int piece) { return first + piece * stride < length; };
    auto row_mean = [&](float sum) {
        for (int distance = threads / 2; distance; distance /= 2)
            sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
        return sum / length;
    };
    Piece<float, 8> scales[PIECES] = {}, biases[PIECES] = {};
    Halves<8> x[PIECES];
#pragma unroll
    for (int i = 0; i < PIECES; i++) {
        if (!is_real(i)) continue;
        scales[i] = Piece<float, 8>::load(walk.operands[2].data, first + i * stride);
        biases[i] = Piece<float, 8>::load(walk.operands[3].data, first + i * stride);
    }
    start_next_and_await_earlier_kernels();
#pragma unroll
    for (int i = 0; i < PIECES; i++)
        x[i] = Halves<8>::load(
            static_cast<const half *>(in.data) + (item.at[1] + first + i * stride), is_real(i));
    float sum = 0, squares = 0, centred[PIECES * 8];
#pragma unroll
    for (int i = 0; i < PIECES * 8; i++) sum += x[i / 8][i % 8];
    float mean = row_mean(sum);
#pragma unroll
    for (int i = 0; i < PIECES * 8; i++) {
        centred[i] = x[i / 8][i % 8] - (is_real(i / 8) ? mean : 0);
        squares = fmaf(centred[i], centred[i], squares);
    }
    float factor = rsqrtf(row_mean(squares) + epsilon);
#pragma unroll
    for (int i = 0; i < PIECES * 8; i++)
        centred[i] = fmaf(centred[i] * factor, scales[i / 8][i % 8], biases[i / 8][i % 8]);
    activate_anyhow(activation, centred);
#pragma unroll
    for (int i = 0; i < PIECES; i++)
        if (is_real(i) && is_real_row)
            Piece<half>::of(centred + i * 8).store(out.data, item.at[0] + first + i * stride, 8);
}

#define LAYER_NORM(pieces)                                                                         \
    BESRA_KERNEL(BESRA_ROW_BLOCK)                                                                  \
    layer_norm_f16_##pieces(const __grid_constant__ besra_walk_params p) {                         \
        layer_norm_of_halves<pieces>(p);                                                           \
    }
BESRA_NORM_PIECES(LAYER_NORM)
