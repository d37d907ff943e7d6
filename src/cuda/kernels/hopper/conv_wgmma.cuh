/* Convolution for sm_90a as an implicit GEMM: M is output pixels, N is filters, and K is taps times
 * channels. It is persistent and warp-specialised, like CUTLASS's ping-pong GEMM.
 *
 * Who loads: two producer warps, each with one elected thread. One issues TMA loads of the input,
 * which fill the padding with zeros. The other issues bulk copies of the packed weights. They are
 * apart because weights are constants, and may be loaded while the kernel ahead still runs.
 *
 * Who multiplies: one to four consumers, each of one to three warpgroups, with wgmma. Consumers
 * take the block's tiles in turn, and a barrier orders their main loops, so that one's epilogue
 * overlaps the next one's main loop. A block that fills its SM moves the producers' registers to
 * them.
 *
 * Shared memory: a pipeline of pixel stages, a pipeline of weight stages, and a full and an empty
 * mbarrier for each stage. Rows are 64 or 128 bytes, swizzled so that wgmma meets no bank
 * conflicts. Weights that all fit are resident: they are loaded once for all of the block's tiles.
 *
 * Split-K: a layer with too few tiles for the GPU runs as clusters. Their blocks add up the partial
 * sums through distributed shared memory, in a fixed order, so that results repeat. */
#pragma once

#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/hopper/producer.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"

/* A consumer is WARPGROUPS warpgroups, each with some bands of 64 pixels. */
template <class Accumulator, int PIXELS, int FILTERS, int WARPGROUPS, int CONSUMERS, bool SPLIT_K>
struct Consumer : Block<PIXELS, FILTERS> {
    using Base = Block<PIXELS, FILTERS>;
    using Base::Base, Base::p, Base::pixels, Base::weights, Base::load_count;
    using Tile = typename Base::Tile;
    static constexpr int bands = PIXELS / WARPGROUPS / 64, spans = FILTERS / 32,
                         warps = WARPGROUPS * 4;
    using Accumulators = Fragments<Accumulator, bands, spans>;
    /* Two blocks of three warpgroups leave few registers, and so do four consumers. */
    static constexpr int batch =
        (WARPGROUPS == 3 && SPLIT_K) || (CONSUMERS == 4 && FILTERS > 32) ? 2 : 4;

    static BESRA_DEVICE int row_of(int warp, int band, int half) {
        return (warp / 4 * bands + band) * 64 + warp % 4 * 16 + half * 8 + lane_id() / 4;
    }

    /* One slice of K. `a` is where its pixels start, in units of 16 bytes. */
    template <int ROW_BYTES> BESRA_DEVICE void multiply_slice(Accumulators &acc, unsigned a) {
        unsigned b = weights.first_stage / 16 + weights.index * (FILTERS * ROW_BYTES / 16);
        unsigned a_rows = descriptor_layout(ROW_BYTES, p.bytes_per_8_rows);
        wgmma_fence();
#pragma unroll
        for (int k = 0; k < ROW_BYTES / 16; k += 2) {
#pragma unroll
            for (int band = 0; band < bands; band++)
                wgmma<FILTERS>(acc.product(band, 0),
                               descriptor(a + band * (p.bytes_per_8_rows / 2) + k, a_rows),
                               descriptor(b + k, descriptor_layout(ROW_BYTES, 8 * ROW_BYTES)));
        }
        wgmma_commit();
    }

    /* The main loop. A stage is released one slice late, when the wgmmas that read it have ended.
     * One warp must issue this loop faster than the tensor cores work, so each case has its own. */
    template <int ROW_BYTES, bool RESIDENT>
    BESRA_DEVICE void main_loop(Accumulators &acc, int warpgroup, bool is_first,
                                Barrier next_consumer) {
        const bool is_leader = lane_id() == 0;
        Barrier pixels_to_release = {0}, weights_to_release = {0};
        auto next_slice = [&](unsigned a, bool starts_load, bool follows) {
            if (!RESIDENT || is_first) weights.full().wait(RESIDENT ? 0 : weights.phase);
            multiply_slice<ROW_BYTES>(acc, a);
            if (!RESIDENT || starts_load) wgmma_wait<1>();
            if (!RESIDENT && follows && is_leader) weights_to_release.arrive();
            if (starts_load && follows && is_leader) pixels_to_release.arrive();
            weights_to_release = weights.empty();
            if (RESIDENT)
                weights.index++;
            else
                weights.advance();
        };
        if (RESIDENT) weights.index = 0;
        int load = 0;
#pragma unroll 1
        do {
            unsigned a = (pixels.stage() + warpgroup * bands * 8 * p.bytes_per_8_rows) / 16;
            pixels.full().wait(pixels.phase);
            next_slice(a, true, load > 0);
#pragma unroll 1
            for (int tap = 1; tap < p.taps_per_load; tap++)
                next_slice(a + p.tap_offsets[tap], false, true);
            pixels_to_release = pixels.empty();
            pixels.advance();
        } while (++load < load_count);
        if (CONSUMERS > 1 && is_leader) next_consumer.arrive();
        wgmma_wait<0>();
        if (!RESIDENT && is_leader) weights_to_release.arrive();
        if (is_leader) pixels_to_release.arrive();
    }

    template <int ROW_BYTES>
    BESRA_DEVICE void main_loop(Accumulators &acc, int warpgroup, bool is_first,
                                Barrier next_consumer) {
        if (p.has_resident_weights)
            main_loop<ROW_BYTES, true>(acc, warpgroup, is_first, next_consumer);
        else
            main_loop<ROW_BYTES, false>(acc, warpgroup, is_first, next_consumer);
    }

    /* The blocks of a cluster hold partial sums. Each puts its own where its stages were, then
     * adds up a share of the tile, in the order of the blocks. */
    BESRA_DEVICE void split_k_epilogue(Accumulators &acc, const Tile &tile, int warp) const {
        constexpr int pieces = bands * 2 * spans;
        unsigned parts = pixels.first_stage + lane_id() * 16;
        asm volatile("bar.sync 1, %0;" ::"n"(warps * 32) : "memory");
#pragma unroll
        for (int piece = 0; piece < pieces; piece++) {
            Accumulator values[8];
            acc.read(piece / spans, piece % spans, values);
            store_shared(parts + (piece * warps + warp) * 1024, bits_of_four(values));
            store_shared(parts + (piece * warps + warp) * 1024 + 512, bits_of_four(values + 4));
        }
        cluster_arrive();
        cluster_wait();
#pragma unroll 1
        for (int item = warp * gridDim.y + blockIdx.y; item < pieces * warps;
             item += warps * gridDim.y) {
            int row = item / warps / spans, span = item / warps % spans;
            int place[1];
            this->pixels_of(tile, place,
                            [&](int) { return row_of(item % warps, row / 2, row % 2); });
            int pixel = place[0];
            int channel = tile.first_filter + span * 32 + lane_id() % 4 * 8;
            if (pixel < 0 || channel >= p.conv.filters) continue;
            VectorEpilogue<1, Accumulators::is_integer> vector = {p.conv};
            auto zero = [](int) { return 0; };
            if (p.conv.residual.data)
                vector.load_residual(&pixel, channel, zero, [](int) { return true; });
            Accumulator total[8] = {};
#pragma unroll 1
            for (int first = 0; first < (int)gridDim.y; first += 4) {
                float4 part[8] = {};
#pragma unroll
                for (int i = 0; i < 8; i++)
                    if (first + i / 2 < (int)gridDim.y)
                        part[i] =
                            load_cluster_shared(first + i / 2, parts + item * 1024 + i % 2 * 512);
#pragma unroll
                for (int i = 0; i < 8; i++) add_four(total + i % 2 * 4, part[i]);
            }
#pragma unroll
            for (int i = 0; i < 8; i++) vector.x[i] = (float)total[i];
            if (Accumulators::is_integer) vector.scale(0, channel);
            vector.activate_and_add();
            vector.store(&pixel, channel, zero, p.conv.filters - channel);
        }
        /* No block may leave while another reads its memory. */
        cluster_arrive_relaxed();
        cluster_wait();
    }

    BESRA_DEVICE void skip_tiles(int count) {
        pixels.skip(count * load_count);
        if (!p.has_resident_weights) weights.skip(count * load_count * p.taps_per_load);
    }

    BESRA_DEVICE void run(int consumer, int warp) {
        unsigned round = 0;
        if (CONSUMERS > 1) skip_tiles(consumer);
        for (int number = blockIdx.x + consumer * gridDim.x; number < p.tile_count;
             number += CONSUMERS * gridDim.x, round++) {
            Tile tile = this->locate(number);
            Accumulators acc;
            Epilogue<Accumulators, batch> epilogue(p.conv, 0, tile.first_filter);
            acc.start(SPLIT_K && blockIdx.y ? (const void *)no_bias
                                            : p.conv.bias + tile.first_filter);
            this->pixels_of(tile, epilogue.pixels,
                            [&](int row) { return row_of(warp, row / 2, row % 2); });
            await_earlier_kernels();
            epilogue.begin();
            if (CONSUMERS > 1) this->order_barrier(consumer).wait((round + (consumer == 0)) % 2);
            fence_accumulators(acc.acc);
            Barrier next_consumer = this->order_barrier((consumer + 1) % CONSUMERS);
            if (p.row_bytes == 128)
                main_loop<128>(acc, warp / 4, round == 0, next_consumer);
            else
                main_loop<64>(acc, warp / 4, round == 0, next_consumer);
            fence_accumulators(acc.acc);
            if (SPLIT_K && gridDim.y > 1) return split_k_epilogue(acc, tile, warp);

            epilogue.run(acc);
            if (CONSUMERS > 1) skip_tiles(CONSUMERS - 1);
        }
    }
};

struct alignas(64) AlignedParams : besra_wgmma_params {};

template <class Accumulator, int PIXELS, int FILTERS, int WARPGROUPS, int CONSUMERS, int BLOCKS>
BESRA_DEVICE void convolve(const besra_wgmma_params &p) {
    extern __shared__ __align__(1024) char shared[];
    constexpr int warpgroups = WARPGROUPS * CONSUMERS, consumer_warps = WARPGROUPS * 4;
    Consumer<Accumulator, PIXELS, FILTERS, WARPGROUPS, CONSUMERS, (BLOCKS > 1)> block(
        p, __cvta_generic_to_shared(shared));
    block.init_barriers(consumer_warps, CONSUMERS);
    int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
    /* In a block that fills its SM, the producers hand most of their registers over. */
    if (warp >= warpgroups * 4) {
        if constexpr (BLOCKS == 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (warp == warpgroups * 4) {
            if (elect_one()) block.produce_pixels();
        } else if (warp == warpgroups * 4 + 1) {
            if (elect_one()) block.produce_weights();
        }
    } else {
        /* The SM has 512 registers for each lane of a warpgroup, which are given out in eights. */
        constexpr int at_start = 512 / (warpgroups + 1) / 8 * 8;
        constexpr int registers = (at_start * (warpgroups + 1) - 32) / warpgroups / 8 * 8;
        if constexpr (BLOCKS == 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
        prefetch_later_weights(p.conv, warpgroups * 128);
        block.run(warp / consumer_warps, warp % consumer_warps);
    }
}
