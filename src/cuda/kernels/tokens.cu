/* The ops on a transformer's tokens that are bound by memory or by latency. */
#include "cuda/kernels/activate.cuh"
#include "cuda/token_params.h"
#include "graph/walk_items.h"
#include "post/nms.h"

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

BESRA_DEVICE float warp_total(float value, int least_distance = 1) {
    for (int distance = 16; distance >= least_distance; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

__device__ __noinline__ float rare_activation(besra_activation f, float x) {
    return besra_activate(f, x);
}

/* A copy or a binary op whose items are runs. */
template <int LANES> BESRA_DEVICE void walk_runs(const besra_walk &walk) {
    besra_item item = besra_item_at(&walk, 3, thread_number(), 0, 1);
    await_earlier_kernels();
    if (thread_number() >= walk.item_count) return;
    Run<LANES> x(walk.operands[1], item.at[1]);
    if (walk.kind == BESRA_WALK_binary) {
        Run<LANES> y(walk.operands[2], item.at[2]);
#pragma unroll
        for (int i = 0; i < LANES; i++)
            x.at[i] = walk.variant == BESRA_BINARY_ADD        ? x.at[i] + y.at[i]
                      : walk.variant == BESRA_BINARY_MULTIPLY ? x.at[i] * y.at[i]
                                                              : x.at[i] - y.at[i];
    }
    if (walk.activation.kind != BESRA_ACT_NONE) {
#pragma unroll
        for (int i = 0; i < LANES; i++) x.at[i] = rare_activation(walk.activation, x.at[i]);
    }
    x.store(walk.operands[0], item.at[0]);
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
    await_earlier_kernels();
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
        x.store(out, item.at[0] + at);
    });
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) layer_norm_x8(const __grid_constant__ besra_walk_params p) {
    layer_norm<8>(p.walk);
}
BESRA_KERNEL(BESRA_CUDA_BLOCK) layer_norm_x1(const __grid_constant__ besra_walk_params p) {
    layer_norm<1>(p.walk);
}

/* It gives up once they are more than the variant, which is how many are kept. */
template <class T> BESRA_DEVICE int count_better(const besra_walk &walk, const T *row, int mine) {
    constexpr int together = 16;
    auto rank_at = [&](int at) {
        return (unsigned)(besra_key(row[at * walk.operands[1].inner_stride], 0) >> 32);
    };
    unsigned own = rank_at(mine);
    int count = 0;
    for (int first = 0; first < walk.length && count < walk.variant; first += 32 * together) {
        float better = 0;
#pragma unroll
        for (int i = 0, at = first + lane_id(); i < together; i++, at += 32) {
            unsigned other = rank_at(at < walk.length ? at : mine);
            better += other > own || (other == own && at < mine);
        }
        count += (int)warp_total(better);
    }
    return count;
}

/* A warp counts the elements that beat one of them, which is its place in the result. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) top_k(const __grid_constant__ besra_walk_params p) {
    const besra_walk &walk = p.walk;
    int row = thread_number() / 32, mine = take_remainder(row, p.line);
    besra_item item = besra_item_at(&walk, 2, row, 0, 1);
    await_earlier_kernels();
    if (row >= walk.item_count) return;
    const void *data = walk.operands[1].data;
    int place = walk.operands[1].type == BESRA_F16
                    ? count_better(walk, static_cast<const half *>(data) + item.at[1], mine)
                    : count_better(walk, static_cast<const float *>(data) + item.at[1], mine);
    if (place < walk.variant && lane_id() == 0)
        static_cast<int64_t *>(walk.operands[0].data)[item.at[0] + place] = mine;
}

BESRA_DEVICE float element_of(const besra_token_tensor &of, int image, int token, int head,
                              int point, int field = 0) {
    const int32_t *strides = of.strides;
    return besra_load_real(of.data, of.type,
                           image * strides[0] + token * strides[1] + head * strides[2] +
                               point * strides[3] + field * strides[4]);
}

/* A warp has one head of one query: 8 points at a time, and four lanes for each point's channels.
 */
template <class P> BESRA_DEVICE void attend_deformably(const besra_deformable_params &p) {
    int image = thread_number() / 32, row = image;
    int head = take_remainder(image, p.heads), query = take_remainder(image, p.queries);
    await_earlier_kernels();
    if (row >= p.row_count) return;
    for (int first = 0; first < p.depth; first += 4 * P::lanes) {
        int channel = first + lane_id() % 4 * P::lanes;
        float sums[P::lanes] = {};
#pragma unroll 2
        for (int point = lane_id() / 4; point < p.point_count && channel < p.depth; point += 8) {
            int number = 0;
            while (number + 1 < p.level_count && p.levels[number + 1].first_point <= point)
                number++;
            const besra_sampled_level &level = p.levels[number];
            const int32_t *strides = level.map.strides;
            float weight = element_of(p.weights, image, query, head, point);
            float x =
                (element_of(level.places, image, query, head, point - level.first_point, 0) + 1) *
                    level.width * 0.5f -
                0.5f;
            float y =
                (element_of(level.places, image, query, head, point - level.first_point, 1) + 1) *
                    level.height * 0.5f -
                0.5f;
            if (isnan(x + y + weight)) sums[0] = NAN;
#pragma unroll
            for (int corner = 0; corner < 4; corner++) {
                float line = floorf(y) + corner / 2, column = floorf(x) + corner % 2;
                bool is_in =
                    line >= 0 && line < level.height && column >= 0 && column < level.width;
                P cell = {};
                if (is_in)
                    cell = P::load(level.map.data, image * strides[0] + (int)line * strides[1] +
                                                       (int)column * strides[2] +
                                                       head * strides[3] + channel);
                float share = is_in ? weight * (1 - fabsf(y - line)) * (1 - fabsf(x - column)) : 0;
#pragma unroll
                for (int i = 0; i < P::lanes; i++) sums[i] = fmaf(share, cell[i], sums[i]);
            }
        }
#pragma unroll
        for (int i = 0; i < P::lanes; i++) sums[i] = warp_total(sums[i], 4);
        if (lane_id() < 4 && channel < p.depth)
            P::of(sums).store(p.out.data, row * p.depth + channel, P::lanes);
    }
}

#define DEFORMABLE(suffix, ...)                                                                    \
    BESRA_KERNEL(BESRA_CUDA_BLOCK)                                                                 \
    deformable_##suffix(const __grid_constant__ besra_deformable_params p) {                       \
        attend_deformably<__VA_ARGS__>(p);                                                         \
    }
DEFORMABLE(f16x8, Piece<half>)
DEFORMABLE(f32x4, Piece<float>)
DEFORMABLE(f16, Piece<half, 1>)
DEFORMABLE(f32, Piece<float, 1>)
