/* Attention with an online softmax, as in FlashAttention (Dao et al., 2022): the scores are never
 * stored, and a running largest score rescales the sums so far.
 *
 * These kernels are for few queries, or old GPUs; attention_tiles.cu has the others.
 *
 * Who loads and multiplies: each warp, straight from global memory, for its share of the keys.
 * Shared memory: only the warps' partial results, which the epilogue combines. */
#include "cuda/kernels/attention.cuh"

/* A warp has one query. Its lanes each score a key, and then each sum some channels. */
template <class T> BESRA_DEVICE void attend_plainly(const besra_attention_params &p) {
    Head at(p);
    int query = at.tile * BESRA_PLAIN_ATTENTION_WARPS + threadIdx.x / 32;
    await_earlier_kernels();
    if (query >= p.query_count) return;
    const T *query_row = static_cast<const T *>(p.queries.data) + at.row(p.queries, query);
    float sums[4] = {}, total = 0, largest = -FLT_MAX;
    for (int first = 0; first < p.key_count; first += 32) {
        int count = min(p.key_count - first, 32);
        const T *key =
            static_cast<const T *>(p.keys.data) + at.row(p.keys, first + min(lane_id(), count - 1));
        float score = 0;
        for (int d = 0; d < p.depth; d++) score = fmaf(query_row[d], key[d], score);
        score *= p.scale;
        if (p.mask.data)
            score += at.mask_exponent(p.mask, query, first + min(lane_id(), count - 1));
        float top = fmaxf(largest, score);
        for (int distance = 16; distance; distance /= 2)
            top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, distance));
        float rescale = exp2f(largest - top), mine = exp2f(score - top);
        largest = top;
        total *= rescale;
#pragma unroll
        for (int i = 0; i < 4; i++) sums[i] *= rescale;
        for (int k = 0; k < count; k++) {
            const T *value = static_cast<const T *>(p.values.data) + at.row(p.values, first + k);
            float share = __shfl_sync(WHOLE_WARP, mine, k);
            total += share;
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (i * 32 + lane_id() < p.value_depth)
                    sums[i] = fmaf(share, value[i * 32 + lane_id()], sums[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i * 32 + lane_id() < p.value_depth)
            static_cast<T *>(p.out.data)[at.row(p.out, query) + i * 32 + lane_id()] =
                T(p.mask.data && total == 0 ? 0 : sums[i] / total);
}

BESRA_KERNEL(BESRA_PLAIN_ATTENTION_WARPS * 32) attention_f32(const besra_attention_params p) {
    attend_plainly<float>(p);
}
BESRA_KERNEL(BESRA_PLAIN_ATTENTION_WARPS * 32) attention_f16(const besra_attention_params p) {
    attend_plainly<half>(p);
}

#if __CUDA_ARCH__ >= 750
BESRA_DEVICE unsigned transposed(unsigned matrix) {
    asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
    return matrix;
}

/* A sum does not care in which order it takes its channels. So a thread loads 8 neighbouring ones
 * of a token straight into the tensor cores' operands, and nothing passes through shared memory. */
template <int BANDS, int SPANS> struct FlashAttention {
    static constexpr int rows = 2 * BANDS;
    const besra_attention_params &p;
    Head at;
    uint4 queries[rows][SPANS];
    Fragments<float, BANDS, SPANS> acc;
    float largest[rows], total[rows];

    /* Tokens past the last repeat it. */
    BESRA_DEVICE uint4 load(const besra_token_tensor &of, int token, int count, int span,
                            int depth) const {
        int channel = span * 32 + lane_id() % 4 * 8;
        const half *row =
            static_cast<const half *>(of.data) + at.row(of, min(token + lane_id() / 4, count - 1));
        return channel < depth ? *reinterpret_cast<const uint4 *>(row + channel) : uint4{};
    }

    BESRA_DEVICE FlashAttention(const besra_attention_params &params) : p(params), at(params) {
        acc.clear();
        await_earlier_kernels();
#pragma unroll
        for (int i = 0; i < rows * SPANS; i++) {
            queries[i / SPANS][i % SPANS] = load(p.queries, (at.tile * rows + i / SPANS) * 8,
                                                 p.query_count, i % SPANS, p.depth);
            largest[i / SPANS] = -INFINITY;
            total[i / SPANS] = 0;
        }
    }

    BESRA_DEVICE void exponentiate(Fragments<float, BANDS, 1> &scores, int row, int keys_left) {
        float top = largest[row];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float &score = scores.channel(row / 2, row % 2, 0, i);
            score = i / 2 * 8 + lane_id() % 4 * 2 + i % 2 < keys_left ? score * p.scale : -INFINITY;
            top = fmaxf(top, score);
        }
        top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, 1));
        top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, 2));
        float rescale = power_of_two(largest[row] - top);
        largest[row] = top;
        total[row] *= rescale;
#pragma unroll
        for (int i = 0; i < 8 * SPANS; i++) acc.channel(row / 2, row % 2, i / 8, i % 8) *= rescale;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            float &score = scores.channel(row / 2, row % 2, 0, i);
            score = power_of_two(score - top);
            total[row] += score;
        }
    }

    BESRA_DEVICE void take_32_keys(int first) {
        uint4 keys[4][SPANS], values[4][SPANS];
#pragma unroll
        for (int i = 0; i < 4 * SPANS; i++) {
            keys[i / SPANS][i % SPANS] =
                load(p.keys, first + i / SPANS * 8, p.key_count, i % SPANS, p.depth);
            values[i / SPANS][i % SPANS] =
                load(p.values, first + i / SPANS * 8, p.key_count, i % SPANS, p.value_depth);
        }
        Fragments<float, BANDS, 1> scores;
        scores.clear();
#pragma unroll
        for (int i = 0; i < SPANS * BANDS * 4; i++) {
            int span = i / (BANDS * 4), band = i / 4 % BANDS;
            const uint4 &a = queries[2 * band][span];
            const uint4 &b = queries[2 * band + 1][span];
            const uint4 &key = keys[i % 4][span];
            scores.multiply(band, i % 4, {a.x, b.x, a.y, b.y}, key.x, key.y);
            scores.multiply(band, i % 4, {a.z, b.z, a.w, b.w}, key.z, key.w);
        }
#pragma unroll
        for (int row = 0; row < rows; row++) exponentiate(scores, row, p.key_count - first);
#pragma unroll
        for (int i = 0; i < 2 * SPANS * 4; i++) {
            int sixteen = i / (SPANS * 4), eighth = i % (SPANS * 4);
            unsigned low = transposed((&values[2 * sixteen][eighth / 4].x)[eighth % 4]);
            unsigned high = transposed((&values[2 * sixteen + 1][eighth / 4].x)[eighth % 4]);
#pragma unroll
            for (int band = 0; band < BANDS; band++) {
                const float *s = scores.product(band, 2 * sixteen);
                acc.multiply(band, eighth,
                             {as_halves(s), as_halves(s + 2), as_halves(s + 4), as_halves(s + 6)},
                             low, high);
            }
        }
    }

    /* Each warp has seen some of the keys. They then share out the pieces of the result. */
    template <int WARPS> BESRA_DEVICE void epilogue(int warp) {
        __shared__ float parts[WARPS][rows][8 * SPANS + 2][32];
#pragma unroll
        for (int row = 0; row < rows; row++) {
            total[row] += __shfl_xor_sync(WHOLE_WARP, total[row], 1);
            total[row] += __shfl_xor_sync(WHOLE_WARP, total[row], 2);
            parts[warp][row][0][lane_id()] = largest[row];
            parts[warp][row][1][lane_id()] = total[row];
#pragma unroll
            for (int i = 0; i < 8 * SPANS; i++)
                parts[warp][row][2 + i][lane_id()] = acc.channel(row / 2, row % 2, i / 8, i % 8);
        }
        __syncthreads();
        for (int piece = warp; piece < rows * SPANS; piece += WARPS) {
            int row = piece / SPANS, span = piece % SPANS;
            int query = (at.tile * rows + row) * 8 + lane_id() / 4;
            int channel = span * 32 + lane_id() % 4 * 8;
            float top = -INFINITY, sum = 0, x[8] = {};
#pragma unroll
            for (int w = 0; w < WARPS; w++) top = fmaxf(top, parts[w][row][0][lane_id()]);
#pragma unroll
            for (int w = 0; w < WARPS; w++) {
                float share = power_of_two(parts[w][row][0][lane_id()] - top);
                sum = fmaf(share, parts[w][row][1][lane_id()], sum);
#pragma unroll
                for (int i = 0; i < 8; i++)
                    x[i] = fmaf(share, parts[w][row][2 + span * 8 + i][lane_id()], x[i]);
            }
#pragma unroll
            for (int i = 0; i < 8; i++) x[i] *= fast_inverse(sum);
            if (query < p.query_count && channel < p.value_depth)
                Piece<half>::of(x).store(p.out.data, at.row(p.out, query) + channel, 8);
        }
    }
};

#define KERNEL(bands, spans, warps)                                                                \
    BESRA_KERNEL(warps * 32)                                                                       \
    attention_mma_##bands##x##spans(const __grid_constant__ besra_attention_params p) {            \
        FlashAttention<bands, spans> attention(p);                                                 \
        for (int first = threadIdx.x / 32 * 32; first < p.key_count; first += warps * 32)          \
            attention.take_32_keys(first);                                                         \
        attention.epilogue<warps>(threadIdx.x / 32);                                               \
    }
BESRA_ATTENTION_TILES(KERNEL)
#endif
