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
 * Split-K: a layer with too few tiles for the GPU runs as clusters; cluster_sums.cuh adds them up.
 */
#pragma once

#include "cuda/kernels/early_start.cuh"
#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/hold.cuh"
#include "cuda/kernels/hopper/cluster_sums.cuh"
#include "cuda/kernels/hopper/producer.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"

/* A consumer is WARPGROUPS warpgroups, each with some bands of 64 pixels. */
template <class Accumulator, int PIXELS, int FILTERS, int WARPGROUPS, int CONSUMERS, bool SPLIT_K>
struct Consumer : Block<PIXELS, FILTERS> {
    using Base = Block<PIXELS, FILTERS>;
    using Base::Base, Base::p, Base::pixels, Base::weights, Base::load_count, Base::block_count;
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
            for (int tap = 1, line_end = p.conv.window.x.size; tap < p.taps_per_load; tap++) {
                a += tap == line_end ? p.to_next_line : p.to_next_tap;
                if (tap == line_end) line_end += p.conv.window.x.size;
                next_slice(a, false, true);
            }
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

    BESRA_DEVICE void skip_tiles(int count) {
        pixels.skip(count * load_count);
        if (!p.has_resident_weights) weights.skip(count * load_count * p.taps_per_load);
    }

    BESRA_DEVICE void run(int consumer, int warp, int split_k) {
        unsigned round = 0;
        if (CONSUMERS > 1) skip_tiles(consumer);
        for (int number = blockIdx.x + consumer * block_count; number < p.tile_count;
             number += CONSUMERS * block_count, round++) {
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
            if constexpr (SPLIT_K)
                if (split_k > 1)
                    return sum_in_cluster(p, this->inbox, split_k, acc, epilogue, warp);

            epilogue.run(acc);
            if (CONSUMERS > 1) skip_tiles(CONSUMERS - 1);
        }
    }
};

BESRA_DEVICE void hold_for_loads(besra_wgmma_params &p) {
    besra_window &window = p.conv.window;
    hold(p.load_mode, p.pixel_load_bytes, p.chunks.value);
    hold(window.x.size, window.x.dilation, window.y.dilation);
}

template <bool IS_INT8> BESRA_DEVICE void hold_for_sums(besra_wgmma_params &p, int &split_k) {
    hold(p.has_resident_weights, p.bytes_per_8_rows, p.has_own_inbox, split_k);
    hold(p.taps_per_load, p.to_next_tap, p.to_next_line, p.conv.window.x.size);
    hold_epilogue<IS_INT8>(p.conv);
}

struct alignas(64) AlignedParams : besra_wgmma_params {};

template <class Accumulator, int PIXELS, int FILTERS, int WARPGROUPS, int CONSUMERS, int BLOCKS>
BESRA_DEVICE void convolve(const besra_wgmma_params &given) {
    extern __shared__ __align__(1024) char shared[];
    constexpr int warpgroups = WARPGROUPS * CONSUMERS, consumer_warps = WARPGROUPS * 4;
    /* Blocks that fill their SM are for long layers, and have no registers to spare. */
    constexpr bool holds = BLOCKS > 1;
    start_next_if_early(given.conv);
    besra_wgmma_params p = given;
    int block_count = gridDim.x, split_k = gridDim.y;
    if (holds) hold(p.pixel_stages, p.pixel_stage_bytes, p.weight_stages, p.row_bytes);
    if (holds) hold(p.tile_count, block_count);
    Consumer<Accumulator, PIXELS, FILTERS, WARPGROUPS, CONSUMERS, (BLOCKS > 1)> block(
        p, __cvta_generic_to_shared(shared), block_count);
    block.init_barriers(consumer_warps, CONSUMERS);
    if (BLOCKS > 1 && p.has_own_inbox) cluster_sync();
    int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
    /* In a block that fills its SM, the producers hand most of their registers over. */
    if (warp >= warpgroups * 4) {
        if constexpr (BLOCKS == 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (warp == warpgroups * 4) {
            if (holds) hold_for_loads(p);
            if (elect_one()) block.produce_pixels(&given.input);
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
        if (holds) hold_for_sums<std::is_integral_v<Accumulator>>(p, split_k);
        if (holds) hold(block.load_count, block.inbox.address);
        block.run(warp / consumer_warps, warp % consumer_warps, split_k);
    }
}
