/* Attention for sm_80 and later, as in FlashAttention-2 (Dao, 2023), for enough queries to fill the
 * GPU. A block has some of one head's queries, and each warp has its own.
 *
 * Who loads: every thread, with cp.async, one stage of keys and values ahead.
 * Who multiplies: every warp, with mma.sync, for 32 keys at a time.
 * Shared memory: two stages, and each warp's queries, whose place its results then pass through.
 * Rows are padded by 16 bytes, so that ldmatrix meets no bank conflicts.
 *
 * At a depth of 32 the exponentials take longer than the products, so each score gets as few other
 * instructions as can be: the tensor cores also add up the weights, and the sums are rescaled only
 * when a score far exceeds those before it, as in FlashAttention-4. */
#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/attention.cuh"
#include "cuda/kernels/conv_mma.cuh"

BESRA_DEVICE uint4 ldmatrix_x4_transposed(unsigned address) {
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(address)
                 : "memory");
    return m;
}

/* A weight may reach 2 to this power, which FP16 holds with ease. */
constexpr float LARGEST_EXPONENT = 8;
constexpr unsigned TWO_ONES = 0x3c003c00;

/* A warp has BANDS of 16 queries. DEPTH is that of the queries and keys, with their padding. */
template <int BANDS, int DEPTH, int VALUE_DEPTH, bool MASKED> struct TiledAttention {
    static constexpr int rows = 2 * BANDS, warp_queries = 16 * BANDS;
    static constexpr int key_pitch = BESRA_ATTENTION_ROW_BYTES(DEPTH);
    static constexpr int value_pitch = BESRA_ATTENTION_ROW_BYTES(VALUE_DEPTH);
    static constexpr int key_bytes = BESRA_ATTENTION_STAGE_KEYS * key_pitch;
    static constexpr int stage_bytes = key_bytes + BESRA_ATTENTION_STAGE_KEYS * value_pitch;
    static_assert(DEPTH <= VALUE_DEPTH);
    using Scores = Fragments<float, BANDS, 1>;

    const besra_attention_params &p;
    Head at;
    int first_query;
    uint4 queries[BANDS][DEPTH / 16];
    Fragments<float, BANDS, (VALUE_DEPTH + 31) / 32> acc;
    Fragments<float, BANDS, 1> totals; /* Only each band's first product. */
    float largest[rows];

    BESRA_DEVICE TiledAttention(const besra_attention_params &params) : p(params), at(params) {
        first_query = (at.tile * (blockDim.x / 32) + threadIdx.x / 32) * warp_queries;
        acc.clear();
        totals.clear();
#pragma unroll
        for (int row = 0; row < rows; row++) largest[row] = -FLT_MAX;
    }

    /* Tokens from `first` on, by `threads` threads. What the tensor lacks becomes zeros. */
    template <int TOKENS, int CHANNELS>
    BESRA_DEVICE void fetch(unsigned to, const besra_token_tensor &of, int first, int count,
                            int depth, int thread, int threads) const {
        constexpr int pieces = CHANNELS / 8;
        int channel = thread % pieces * 8;
        const half *head = static_cast<const half *>(of.data) + (at.row(of, 0) + channel);
#pragma unroll 1
        for (int token = thread / pieces; token < TOKENS; token += threads / pieces) {
            bool is_real = first + token < count && channel < depth;
            copy_async_or_zeros(to + token * BESRA_ATTENTION_ROW_BYTES(CHANNELS) + channel * 2,
                                is_real ? head + (first + token) * of.strides[1] : of.data,
                                is_real);
        }
    }

    BESRA_DEVICE void fetch_stage(unsigned stage, int first) const {
        fetch<BESRA_ATTENTION_STAGE_KEYS, DEPTH>(stage, p.keys, first, p.key_count, p.depth,
                                                 threadIdx.x, blockDim.x);
        fetch<BESRA_ATTENTION_STAGE_KEYS, VALUE_DEPTH>(stage + key_bytes, p.values, first,
                                                       p.key_count, p.value_depth, threadIdx.x,
                                                       blockDim.x);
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
            int row = i / 8, key = first + i % 8 / 2 * 8 + lane_id() % 4 * 2 + i % 2;
            float &score = scores.channel(row / 2, row % 2, 0, i % 8);
            int query = min(first_query + row * 8 + lane_id() / 4, p.query_count - 1);
            if (key >= p.key_count)
                score = -INFINITY;
            else if (MASKED)
                score = fmaf(score, p.scale, at.mask_exponent(p.mask, query, key));
        }
    }

    BESRA_DEVICE void rescale(int row, float top) {
        top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, 1));
        top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, 2));
        top = fmaxf(top, largest[row]);
        float factor = power_of_two(largest[row] - top);
        largest[row] = top;
        totals.channel(row / 2, row % 2, 0, 0) *= factor;
#pragma unroll
        for (int i = 0; i < VALUE_DEPTH / 4; i++)
            acc.channel(row / 2, row % 2, i / 8, i % 8) *= factor;
    }

    BESRA_DEVICE void exponentiate(Scores &scores) {
        float scale = MASKED ? 1 : p.scale, tops[rows];
        bool is_too_large = false;
#pragma unroll
        for (int row = 0; row < rows; row++) {
            tops[row] = scores.channel(row / 2, row % 2, 0, 0);
#pragma unroll
            for (int i = 1; i < 8; i++)
                tops[row] = fmaxf(tops[row], scores.channel(row / 2, row % 2, 0, i));
            is_too_large |= fmaf(tops[row], scale, -largest[row]) > LARGEST_EXPONENT;
        }
        if (__any_sync(WHOLE_WARP, is_too_large)) {
#pragma unroll
            for (int row = 0; row < rows; row++) rescale(row, tops[row] * scale);
        }
#pragma unroll
        for (int i = 0; i < rows * 8; i++) {
            float &score = scores.channel(i / 16, i / 8 % 2, 0, i % 8);
            score = power_of_two(fmaf(score, scale, -largest[i / 8]));
        }
    }

    BESRA_DEVICE void multiply_values(Scores &scores, unsigned values) {
        values += lane_id() % 16 * value_pitch + lane_id() / 16 * 16;
#pragma unroll
        for (int sixteen = 0; sixteen < 2; sixteen++) {
            uint4 weights[BANDS];
#pragma unroll
            for (int band = 0; band < BANDS; band++) {
                const float *s = scores.product(band, 2 * sixteen);
                weights[band] = {as_halves(s), as_halves(s + 2), as_halves(s + 4),
                                 as_halves(s + 6)};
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
#pragma unroll
        for (int key = 0; key < BESRA_ATTENTION_STAGE_KEYS; key += 32) {
            if (first + key >= p.key_count) break;
            Scores scores;
            multiply_keys(scores, stage + key * key_pitch);
            if (MASKED || first + key + 32 > p.key_count) hide_keys(scores, first + key);
            exponentiate(scores);
            multiply_values(scores, stage + key_bytes + key * value_pitch);
        }
    }

    /* A thread holds pairs of channels, and memory wants eights. */
    BESRA_DEVICE void store(char *own) {
        constexpr int pieces = VALUE_DEPTH / 8;
        __syncwarp();
#pragma unroll
        for (int row = 0; row < rows; row++) {
            float total = totals.channel(row / 2, row % 2, 0, 0);
            float factor = MASKED && total == 0 ? 0 : fast_inverse(total);
            char *line = own + (row * 8 + lane_id() / 4) * value_pitch + lane_id() % 4 * 4;
#pragma unroll
            for (int i = 0; i < pieces; i++) {
                const float *pair = acc.product(row / 2, i) + row % 2 * 2;
                *reinterpret_cast<half2 *>(line + i * 16) =
                    __floats2half2_rn(pair[0] * factor, pair[1] * factor);
            }
        }
        __syncwarp();
        int channel = lane_id() % pieces * 8;
#pragma unroll
        for (int i = 0; i < warp_queries * pieces / 32; i++) {
            int query = i * (32 / pieces) + lane_id() / pieces;
            if (first_query + query < p.query_count && channel < p.value_depth)
                Piece<half>::load(own + query * value_pitch, channel)
                    .store(p.out.data, at.row(p.out, first_query + query) + channel, 8);
        }
    }

    BESRA_DEVICE void run() {
        extern __shared__ __align__(128) char shared[];
        char *own = shared + 2 * stage_bytes + threadIdx.x / 32 * warp_queries * value_pitch;
        unsigned reading = __cvta_generic_to_shared(shared), filling = reading + stage_bytes;
        await_earlier_kernels();
        fetch<warp_queries, DEPTH>(__cvta_generic_to_shared(own), p.queries, first_query,
                                   p.query_count, p.depth, lane_id(), 32);
        fetch_stage(reading, 0);
        await_stage<0>();
        read_queries(__cvta_generic_to_shared(own));
#pragma unroll 1
        for (int first = 0;; first += BESRA_ATTENTION_STAGE_KEYS) {
            bool is_last = first + BESRA_ATTENTION_STAGE_KEYS >= p.key_count;
            if (!is_last) fetch_stage(filling, first + BESRA_ATTENTION_STAGE_KEYS);
            if (first_query < p.query_count) take_stage(reading, first);
            if (is_last) break;
            await_stage<0>();
            unsigned filled = filling;
            filling = reading;
            reading = filled;
        }
        store(own);
    }
};

#define KERNEL(name, masked, bands, depth, value_depth, warps, blocks)                             \
    BESRA_KERNEL(warps * 32, blocks)                                                               \
    name##_##bands##x##depth##x##value_depth(const __grid_constant__ besra_attention_params p) {   \
        TiledAttention<bands, depth, value_depth, masked>(p).run();                                \
    }
#define PLAIN(...) KERNEL(attention_tiles, false, __VA_ARGS__)
#define MASKED(...) KERNEL(attention_masked, true, __VA_ARGS__)
BESRA_TILED_ATTENTIONS(PLAIN)
BESRA_MASKED_ATTENTIONS(MASKED)
#endif
