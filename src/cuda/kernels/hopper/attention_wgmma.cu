/* Attention for sm_90a. A block has some tiles of one head's queries, one for each warpgroup. Where
 * the tiles are too few to fill the GPU, it has one, and its warpgroups split the keys.
 *
 * Who loads: one thread, with TMA, which fills the tokens and channels past the last with zeros.
 * Who multiplies: every warpgroup, with wgmma. It issues the product of one stage's weights and
 * values together with the next stage's scores. The SM's other warpgroups take their exponentials
 * meanwhile, which is the overlap that FlashAttention-3 (Shah et al., 2024) schedules by hand.
 * Shared memory: a full and an empty mbarrier for each stage, the queries, and the stages of keys
 * and values. Those are a ring, unless the keys are split. The weights stay in registers. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "cuda/kernels/attention_splits.cuh"
#include "cuda/kernels/early_start.cuh"
#include "cuda/kernels/hopper/async.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"

constexpr int KEYS = BESRA_WGMMA_STAGE_KEYS, MOST_STAGES = 1 << BESRA_WGMMA_SPLIT_BITS;

template <bool ADDS> BESRA_DEVICE void wgmma_scores(float (&d)[40], uint64_t a, uint64_t b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n80k16.f32.f16.f16 {" PLACES_32
                 ", %34, %35, %36, %37, %38, %39, %40, %41}, %0, %1, %42, 1, 1, 0, 0;"
                 : "+l"(a), "+l"(b), SUMS_32("+f", 0), SUMS_4("+f", 32), SUMS_4("+f", 36)
                 : "n"((int)ADDS));
}

/* The first operand is in registers, and the second is transposed: its rows are along K. */
template <int N> BESRA_DEVICE void wgmma_values(float *d, uint4 a, uint64_t b) {
    if constexpr (N == 32)
        asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {" PLACES_16
                     "}, {%1, %18, %19, %20}, %0, 1, 1, 1, 1;"
                     : "+l"(b), "+r"(a.x), SUMS_16("+f", 0)
                     : "r"(a.y), "r"(a.z), "r"(a.w));
    else
        asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {" PLACES_32
                     "}, {%1, %34, %35, %36}, %0, 1, 1, 1, 1;"
                     : "+l"(b), "+r"(a.x), SUMS_32("+f", 0)
                     : "r"(a.y), "r"(a.z), "r"(a.w));
}

struct alignas(64) AlignedParams : besra_wgmma_attention_params {};

template <int DEPTH, int VALUE_DEPTH> struct WarpgroupAttention {
    static constexpr int key_row = 2 * DEPTH, value_row = 2 * VALUE_DEPTH; /* In bytes. */
    static constexpr int query_bytes = BESRA_WGMMA_QUERIES * key_row;
    static constexpr int key_bytes = KEYS * key_row, stage_bytes = key_bytes + KEYS * value_row;

    const besra_wgmma_attention_params &maps;
    const besra_attention_params &p;
    Head at;
    unsigned barriers, stages;
    int warp, tile, block_query, stage_count, ring;
    float scores[KEYS / 2] = {}, sums[VALUE_DEPTH / 2] = {}, totals[2] = {};
    uint4 weights[KEYS / 16];
    LazySoftmax<1> softmax;

    BESRA_DEVICE WarpgroupAttention(const besra_wgmma_attention_params &params, unsigned shared)
        : maps(params), p(params.attention), at(p), barriers(shared) {
        warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
        tile = p.key_splits > 1 ? 0 : warp / 4;
        block_query = at.tile * maps.block_tiles * BESRA_WGMMA_QUERIES;
        stages = queries_of(maps.block_tiles);
        stage_count = (p.key_count + KEYS - 1) / KEYS;
        ring = 1 << maps.stage_bits;
    }

    BESRA_DEVICE unsigned queries_of(int i) const {
        return barriers + BESRA_WGMMA_BARRIER_BYTES + i * query_bytes;
    }
    /* The warp's first. */
    BESRA_DEVICE int first_query() const {
        return block_query + tile * BESRA_WGMMA_QUERIES + warp % 4 * 16;
    }
    /* These take the stage's number among all of the head's. */
    BESRA_DEVICE unsigned stage(int i) const { return stages + (i & ring - 1) * stage_bytes; }
    BESRA_DEVICE Barrier full(int i) const { return {barriers + (i & ring - 1) * 8}; }
    BESRA_DEVICE Barrier empty(int i) const { return {full(i).address + MOST_STAGES * 8}; }
    BESRA_DEVICE unsigned phase(int i) const { return i >> maps.stage_bits & 1; }

    BESRA_DEVICE void load_stage(int i, int more_bytes) const {
        Position first = {at.image, at.head, i * KEYS};
        full(i).arrive_expect_tx(stage_bytes + more_bytes);
        tma_load_tile(stage(i), &maps.keys, 0, first, full(i));
        tma_load_tile(stage(i) + key_bytes, &maps.values, 0, first, full(i));
    }

    /* The queries come with the first stage. */
    BESRA_DEVICE void fill_pipeline(int tiles) const {
        load_stage(0, tiles * query_bytes);
#pragma unroll 1
        for (int i = 0; i < tiles; i++)
            tma_load_tile(queries_of(i), &maps.queries, 0,
                          {at.image, at.head, block_query + i * BESRA_WGMMA_QUERIES}, full(0));
#pragma unroll 1
        for (int i = 1; i < min(stage_count, ring); i++) load_stage(i, 0);
    }

    /* The stage before is the one to fill again, since other warps may still be reading this. */
    BESRA_DEVICE void release(int i) const {
        if (lane_id() == 0) empty(i).arrive();
        if (warp == 0 && i > 0 && i - 1 + ring < stage_count) {
            empty(i - 1).wait(phase(i - 1));
            if (elect_one()) load_stage(i - 1 + ring, 0);
        }
        __syncwarp();
    }

    static BESRA_DEVICE uint64_t rows_at(unsigned address, int row_bytes) {
        return descriptor(address / 16, descriptor_layout(row_bytes, 8 * row_bytes));
    }

    BESRA_DEVICE void multiply_keys(int i) {
        uint64_t queries = rows_at(queries_of(tile), key_row), keys = rows_at(stage(i), key_row);
        wgmma_scores<false>(scores, queries, keys);
#pragma unroll
        for (int k = 2; k < key_row / 16; k += 2) wgmma_scores<true>(scores, queries + k, keys + k);
    }

    BESRA_DEVICE void multiply_values(int i) {
        uint64_t values = rows_at(stage(i) + key_bytes, value_row);
#pragma unroll
        for (int k = 0; k < KEYS / 16; k++)
            wgmma_values<VALUE_DEPTH>(sums, weights[k], values + k * value_row);
    }

    template <class Issue> BESRA_DEVICE void multiply(Issue issue) {
        fence_accumulators(scores);
        fence_accumulators(sums);
        wgmma_fence();
        issue();
        wgmma_commit();
        wgmma_wait<0>();
        fence_accumulators(scores);
        fence_accumulators(sums);
    }

    BESRA_DEVICE void hide_keys(int real_keys) {
#pragma unroll
        for (int i = 0; i < KEYS / 2; i++)
            if (column_in_band(i / 2) >= real_keys) scores[place_in_band(i % 2, i / 2)] = -INFINITY;
    }

    BESRA_DEVICE void weigh() {
        if (first_query() < p.query_count) {
            softmax.template exponentiate<KEYS>(scores, p.scale, [&](int row, float factor) {
                totals[row] *= factor;
#pragma unroll
                for (int i = 0; i < VALUE_DEPTH / 4; i++) sums[place_in_band(row, i)] *= factor;
            });
#pragma unroll
            for (int i = 0; i < KEYS / 2; i++) totals[i / 2 % 2] += scores[i];
        }
#pragma unroll
        for (int k = 0; k < KEYS / 16; k++) {
            uint4 &four = weights[k] = as_operand(scores + k * 8);
            /* They must be ready before the fence. */
            asm volatile("" : "+r"(four.x), "+r"(four.y), "+r"(four.z), "+r"(four.w)::"memory");
        }
    }

    BESRA_DEVICE void main_loop() {
        int i = p.key_splits > 1 ? warp / 4 : 0;
        full(0).wait(0);
        full(i).wait(0);
        multiply([&] { multiply_keys(i); });
#pragma unroll 1
        for (int next; (next = i + p.key_splits) < stage_count; i = next) {
            weigh();
            full(next).wait(phase(next));
            multiply([&] {
                multiply_keys(next);
                multiply_values(i);
            });
            if (stage_count > ring) release(i);
        }
        if (p.key_count - i * KEYS < KEYS) hide_keys(p.key_count - i * KEYS);
        weigh();
        multiply([&] { multiply_values(i); });
#pragma unroll
        for (int j = 0; j < 4; j++)
            totals[j % 2] += __shfl_xor_sync(WHOLE_WARP, totals[j % 2], 1 + j / 2);
    }

    BESRA_DEVICE void store() const {
#pragma unroll
        for (int row = 0; row < 2; row++)
            store_result<VALUE_DEPTH>(p, at, first_query() + row * 8 + lane_id() / 4, sums, row,
                                      fast_inverse(totals[row]));
    }

    BESRA_DEVICE void join_splits(char *shared) const {
        PartialResults<VALUE_DEPTH, false> partials = {
            p, reinterpret_cast<float *>(shared + BESRA_WGMMA_BARRIER_BYTES), BESRA_WGMMA_QUERIES};
        __syncthreads();
#pragma unroll
        for (int row = 0; row < 2; row++)
            partials.put(warp / 4, warp % 4 * 16, sums, row, softmax.largest[row], totals[row]);
        partials.template join<BESRA_WGMMA_ATTENTION_WARPGROUPS>(at);
    }

    BESRA_DEVICE void run(char *shared) {
        int queries_left = p.query_count - block_query;
        int tiles = min(maps.block_tiles, (queries_left - 1) / BESRA_WGMMA_QUERIES + 1);
        if (threadIdx.x < ring) {
            full(threadIdx.x).init(1);
            empty(threadIdx.x).init(4 * tiles);
        }
        if (threadIdx.x < 3) prefetch_tensor_map(&maps.queries + threadIdx.x);
        fence_barrier_init();
        start_next_and_await_earlier_kernels();
        if (warp == 0 && elect_one()) fill_pipeline(tiles);
        __syncwarp();
        if (tile >= tiles) return;
        main_loop();
        if (p.key_splits > 1)
            join_splits(shared);
        else
            store();
    }
};

#define KERNEL(depth, value_depth)                                                                 \
    BESRA_KERNEL(BESRA_WGMMA_ATTENTION_WARPGROUPS * 128, 1)                                        \
    attention_wgmma_##depth##x##value_depth(const __grid_constant__ AlignedParams p) {             \
        extern __shared__ __align__(1024) char shared[];                                           \
        WarpgroupAttention<depth, value_depth>(p, __cvta_generic_to_shared(shared)).run(shared);   \
    }
BESRA_WGMMA_ATTENTIONS(KERNEL)
#endif
