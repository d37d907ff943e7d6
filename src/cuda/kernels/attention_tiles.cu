/* Attention for sm_80 and later, as in FlashAttention-2 (Dao, 2023). A block has some of one head's
 * queries, and each warp has its own. Where those are too few to fill the GPU, several warps split
 * the keys of the same queries.
 *
 * Who loads: every thread, with cp.async, one stage of keys and values ahead.
 * Who multiplies: every warp, with mma.sync, for 32 keys at a time.
 * Shared memory: the queries and two stages, and afterwards the splits' partial results. Rows are
 * padded by 16 bytes, so that ldmatrix meets no bank conflicts.
 *
 * At a depth of 32 the exponentials take longer than the products, so each score gets as few other
 * instructions as can be: the tensor cores also add up the weights. */
#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/attention_splits.cuh"
#include "cuda/kernels/conv_mma.cuh"

BESRA_DEVICE uint4 ldmatrix_x4_transposed(unsigned address) {
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(address)
                 : "memory");
    return m;
}

constexpr unsigned TWO_ONES = 0x3c003c00;

/* A warp has BANDS of 16 queries. DEPTH is that of the queries and keys, with their padding. */
template <int BANDS, int DEPTH, int VALUE_DEPTH, bool MASKED> struct TiledAttention {
    static constexpr int rows = 2 * BANDS, warp_queries = 16 * BANDS;
    static constexpr int key_pitch = BESRA_ATTENTION_ROW_BYTES(DEPTH);
    static constexpr int value_pitch = BESRA_ATTENTION_ROW_BYTES(VALUE_DEPTH);
    using Scores = Fragments<float, BANDS, 1>;

    const besra_attention_params &p;
    Head at;
    int split, own_query, first_query; /* The warp's first: in the block, and in the head. */
    uint4 queries[BANDS][DEPTH / 16];
    Fragments<float, BANDS, (VALUE_DEPTH + 31) / 32> acc;
    Fragments<float, BANDS, 1> totals; /* Only each band's first product. */
    LazySoftmax<BANDS> softmax;

    BESRA_DEVICE TiledAttention(const besra_attention_params &params) : p(params), at(params) {
        split = threadIdx.x / 32;
        own_query = take_remainder(split, p.query_warps) * warp_queries;
        first_query = at.tile * block_queries() + own_query;
        acc.clear();
        totals.clear();
    }

    BESRA_DEVICE int block_queries() const { return p.query_warps.value * warp_queries; }
    BESRA_DEVICE float &total(int row) { return totals.channel(row / 2, row % 2, 0, 0); }

    /* So many tokens from `first` on. What the tensor lacks becomes zeros. */
    template <int CHANNELS>
    BESRA_DEVICE void fetch(unsigned to, const besra_token_tensor &of, int first, int tokens,
                            int count, int depth) const {
        constexpr int pieces = CHANNELS / 8, pitch = BESRA_ATTENTION_ROW_BYTES(CHANNELS);
        int channel = threadIdx.x % pieces * 8, stride = blockDim.x / pieces;
        int token = threadIdx.x / pieces, real_tokens = channel < depth ? count - first : 0;
        unsigned from = at.row(of, first + token) + channel;
        to += token * pitch + channel * 2;
#pragma unroll 1
        for (; token < tokens; token += stride) {
            bool is_real = token < real_tokens;
            copy_async_or_zeros(to, static_cast<const half *>(of.data) + (is_real ? (int)from : 0),
                                is_real);
            from += stride * of.strides[1];
            to += stride * pitch;
        }
    }

    BESRA_DEVICE void fetch_stage(unsigned stage, int first) const {
        int keys = min(p.stage_keys, (p.key_count - first + 31) & ~31);
        fetch<DEPTH>(stage, p.keys, first, keys, p.key_count, p.depth);
        fetch<VALUE_DEPTH>(stage + p.stage_keys * key_pitch, p.values, first, keys, p.key_count,
                           p.value_depth);
        commit_copy_group();
    }

    BESRA_DEVICE void read_queries(unsigned from) {
        from += lane_id() % 16 * key_pitch + lane_id() / 16 * 16;
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
#pragma unroll
            for (int k = 0; k < DEPTH / 16; k++)
                queries[band][k] = ldmatrix_x4(from + band * 16 * key_pitch + k * 32);
        }
    }

    BESRA_DEVICE void multiply_keys(Scores &scores, unsigned keys) const {
        keys += (lane_id() / 16 * 8 + lane_id() % 8) * key_pitch + lane_id() / 8 % 2 * 16;
        scores.clear();
#pragma unroll
        for (int i = 0; i < DEPTH / 16 * 2; i++) {
            int k = i / 2, sixteen = i % 2;
            uint4 key = ldmatrix_x4(keys + sixteen * 16 * key_pitch + k * 32);
#pragma unroll
            for (int band = 0; band < BANDS; band++) {
                scores.multiply(band, 2 * sixteen, queries[band][k], key.x, key.y);
                scores.multiply(band, 2 * sixteen + 1, queries[band][k], key.z, key.w);
            }
        }
    }

    /* With a mask this scales the scores too. */
    BESRA_DEVICE void hide_keys(Scores &scores, int first) const {
#pragma unroll
        for (int i = 0; i < rows * 8; i++) {
            int row = i / 8, key = first + column_in_band(i % 8);
            float &score = scores.channel(row / 2, row % 2, 0, i % 8);
            int query = min(first_query + row * 8 + lane_id() / 4, p.query_count - 1);
            if (key >= p.key_count)
                score = -INFINITY;
            else if (MASKED)
                score = fmaf(score, p.scale, at.mask_exponent(p.mask, query, key));
        }
    }

    BESRA_DEVICE void exponentiate(Scores &scores) {
        softmax.template exponentiate<32>(
            scores.acc, MASKED ? 1 : p.scale, [&](int row, float factor) {
                total(row) *= factor;
#pragma unroll
                for (int i = 0; i < VALUE_DEPTH / 4; i++)
                    acc.product(row / 2, 0)[place_in_band(row % 2, i)] *= factor;
            });
    }

    BESRA_DEVICE void multiply_values(Scores &scores, unsigned values) {
        values += lane_id() % 16 * value_pitch + lane_id() / 16 * 16;
#pragma unroll
        for (int sixteen = 0; sixteen < 2; sixteen++) {
            uint4 weights[BANDS];
#pragma unroll
            for (int band = 0; band < BANDS; band++) {
                weights[band] = as_operand(scores.product(band, 2 * sixteen));
                totals.multiply(band, 0, weights[band], TWO_ONES, TWO_ONES);
            }
#pragma unroll
            for (int i = 0; i < VALUE_DEPTH / 16; i++) {
                uint4 value = ldmatrix_x4_transposed(values + sixteen * 16 * value_pitch + i * 32);
#pragma unroll
                for (int band = 0; band < BANDS; band++) {
                    acc.multiply(band, 2 * i, weights[band], value.x, value.y);
                    acc.multiply(band, 2 * i + 1, weights[band], value.z, value.w);
                }
            }
        }
    }

    BESRA_DEVICE void take_stage(unsigned stage, int first) {
        int end = min(p.stage_keys, p.key_count - first);
#pragma unroll 1
        for (int key = split * 32; key < end; key += p.key_splits * 32) {
            Scores scores;
            multiply_keys(scores, stage + key * key_pitch);
            if (MASKED || key + 32 > end) hide_keys(scores, first + key);
            exponentiate(scores);
            multiply_values(scores, stage + p.stage_keys * key_pitch + key * value_pitch);
        }
    }

    BESRA_DEVICE void store() {
#pragma unroll
        for (int row = 0; row < rows; row++)
            store_result<VALUE_DEPTH>(p, at, first_query + row * 8 + lane_id() / 4,
                                      acc.product(row / 2, 0), row % 2,
                                      factor_for<MASKED>(total(row)));
    }

    BESRA_DEVICE void join_splits(float *shared) {
        PartialResults<VALUE_DEPTH, MASKED> partials = {p, shared, block_queries()};
        __syncthreads();
#pragma unroll
        for (int row = 0; row < 2; row++)
            partials.put(split, own_query, acc.acc, row, softmax.largest[row], total(row));
        partials.template join<BESRA_ATTENTION_MOST_SPLITS>(at);
    }

    BESRA_DEVICE void run() {
        extern __shared__ __align__(128) char shared[];
        unsigned block = __cvta_generic_to_shared(shared);
        unsigned reading = block + block_queries() * key_pitch;
        unsigned filling = reading + p.stage_keys * (key_pitch + value_pitch);
        await_earlier_kernels();
        fetch<DEPTH>(block, p.queries, at.tile * block_queries(), block_queries(), p.query_count,
                     p.depth);
        fetch_stage(reading, 0);
        await_stage<0>();
        read_queries(block + own_query * key_pitch);
#pragma unroll 1
        for (int first = 0;; first += p.stage_keys) {
            bool is_last = first + p.stage_keys >= p.key_count;
            if (!is_last) fetch_stage(filling, first + p.stage_keys);
            if (first_query < p.query_count) take_stage(reading, first);
            if (is_last) break;
            await_stage<0>();
            unsigned filled = filling;
            filling = reading;
            reading = filled;
        }
        if (BANDS > 1 || p.key_splits == 1) return store();
        join_splits(reinterpret_cast<float *>(shared));
    }
};

#define KERNEL(name, masked, bands, depth, value_depth, warps, blocks)                             \
    BESRA_KERNEL(warps * 32, blocks)                                                               \
    name##_##bands##x##depth##x##value_depth(const __grid_constant__ besra_attention_params p) {   \
        TiledAttention<bands, depth, value_depth, masked>(p).run();                                \
    }
#define PLAIN(...) KERNEL(attention_tiles, false, __VA_ARGS__)
#define MASKED(...) KERNEL(attention_masked, true, __VA_ARGS__)
BESRA_TALL_ATTENTIONS(PLAIN)
BESRA_TILED_ATTENTIONS(PLAIN)
BESRA_MASKED_ATTENTIONS(MASKED)
#endif
