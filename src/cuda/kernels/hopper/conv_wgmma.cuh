/* Convolution for sm_90a. A block stays for many tiles. Two warps fetch pixels and weights; teams
 * of warp groups multiply. Teams take turns, so that one stores while another multiplies. */
#pragma once

#include "cuda/kernels/fragments.cuh"
#include "cuda/kernels/hopper/rings.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"

/* A team is GROUPS warp groups, each with BANDS of 64 pixels. */
template <class Sum, int PIXELS, int FILTERS, int GROUPS, int TEAMS>
struct Multiplier : Block<PIXELS, FILTERS> {
    using Base = Block<PIXELS, FILTERS>;
    using Base::Base, Base::p, Base::pixels, Base::weights, Base::load_count;
    using Tile = typename Base::Tile;
    static constexpr int bands = PIXELS / GROUPS / 64, spans = FILTERS / 32, warps = GROUPS * 4;
    /* Two blocks of three groups leave few registers. */
    using Sums = Fragments<Sum, bands, spans, (GROUPS == 3 && FILTERS < 128 ? 2 : 4)>;

    static BESRA_DEVICE int row_of(int warp, int band, int half) {
        return (warp / 4 * bands + band) * 64 + warp % 4 * 16 + half * 8 + lane_id() / 4;
    }

    template <int FIRST> BESRA_DEVICE void multiply_32(Sums &sums, uint64_t a, uint64_t b) const {
#pragma unroll
        for (int step = FIRST; step < FIRST + 2; step++) {
#pragma unroll
            for (int band = 0; band < bands; band++)
                add_product<FILTERS>(sums.product(band, 0),
                                     a + band * (p.bytes_per_8_rows / 2) + step * 2, b + step * 2);
        }
    }

    /* A stage is given back one slice late, when the products that read it have ended. */
    template <int ROW_BYTES> BESRA_DEVICE void multiply(Sums &sums, int group, Barrier next_turn) {
        const uint64_t first_a = describe_operand(ROW_BYTES, p.bytes_per_8_rows) +
                                 group * bands * (p.bytes_per_8_rows / 2);
        const uint64_t first_b = describe_operand(ROW_BYTES, 8 * ROW_BYTES);
        const bool signals = lane_id() == 0;
        Barrier used_pixels = {0}, used_weights = {0};
        auto give_back = [&] {
            if (signals && used_weights.address) used_weights.arrive();
            if (signals && used_pixels.address) used_pixels.arrive();
            used_pixels.address = 0;
        };
#pragma unroll 1
        for (int load = 0; load < load_count; load++, pixels.advance()) {
            unsigned tap_start = pixels.stage();
            pixels.full().await(pixels.lap);
#pragma unroll 1
            for (int tap = 0, column = 0; tap < p.taps_per_load; tap++, weights.advance()) {
                weights.full().await(p.keeps_weights ? 0 : weights.lap);
                uint64_t a = first_a + tap_start / 16, b = first_b + weights.stage() / 16;
                begin_products();
                multiply_32<0>(sums, a, b);
                if (ROW_BYTES == 128) multiply_32<2>(sums, a, b);
                end_products();
                tap_start += p.column_bytes;
                if (++column == p.conv.window.x.size) column = 0, tap_start += p.wrap_bytes;
                await_products<1>();
                give_back();
                if (!p.keeps_weights) used_weights = weights.empty();
            }
            used_pixels = pixels.empty();
        }
        if (TEAMS > 1 && signals) next_turn.arrive();
        await_products<0>();
        give_back();
    }

    /* The blocks of a cluster hold parts of one sum. Each puts its part where its stages were, then
     * adds up a share of the tile, in the order of the blocks. */
    BESRA_DEVICE void finish_split(Sums &sums, const Tile &tile, int warp) const {
        constexpr int pieces = bands * 2 * spans;
        unsigned parts = pixels.first_stage + lane_id() * 16;
        asm volatile("bar.sync 1, %0;" ::"n"(warps * 32) : "memory");
#pragma unroll
        for (int piece = 0; piece < pieces; piece++) {
            Sum values[8];
            sums.read(piece / spans, piece % spans, values);
            store_shared(parts + (piece * warps + warp) * 1024, bits_of_four(values));
            store_shared(parts + (piece * warps + warp) * 1024 + 512, bits_of_four(values + 4));
        }
        cluster_arrive();
        cluster_await();
#pragma unroll 1
        for (int item = warp * gridDim.y + blockIdx.y; item < pieces * warps;
             item += warps * gridDim.y) {
            int row = item / warps / spans, span = item / warps % spans;
            int pixel = this->pixel_of(tile, row_of(item % warps, row / 2, row % 2));
            int channel = tile.first_filter + span * 32 + lane_id() % 4 * 8;
            if (pixel < 0 || channel >= p.conv.filters) continue;
            uint4 residual = {};
            if (p.conv.residual.data)
                residual =
                    Sums::Ends::load_residual(p.conv, pixel * p.conv.residual.pitch + channel);
            Sum whole[8] = {};
#pragma unroll 1
            for (int first = 0; first < (int)gridDim.y; first += 4) {
                float4 part[8] = {};
#pragma unroll
                for (int i = 0; i < 8; i++)
                    if (first + i / 2 < (int)gridDim.y)
                        part[i] = load_from_block(first + i / 2, parts + item * 1024 + i % 2 * 512);
#pragma unroll
                for (int i = 0; i < 8; i++) add_four(whole + i % 2 * 4, part[i]);
            }
            float x[8];
            scale_eight(p.conv, channel, whole, x);
            activate<half>(p.conv.activation, x);
            if (p.conv.residual.data) {
                Sums::Ends::add_residual(p.conv, residual, x);
                activate_piecewise(p.conv.after_residual, x);
            }
            Sums::Ends::store(p.conv, x, pixel * p.conv.out.pitch + channel,
                              p.conv.out.c - channel);
        }
        /* No block may leave while another reads its memory. */
        cluster_arrive_unordered();
        cluster_await();
    }

    BESRA_DEVICE void skip_tiles(int count) {
        pixels.skip(count * load_count);
        if (!p.keeps_weights) weights.skip(count * load_count * p.taps_per_load);
    }

    BESRA_DEVICE void run(int team, int warp) {

        unsigned round = team == 0;
        if (TEAMS > 1) skip_tiles(team);
        for (int number = blockIdx.x + team * gridDim.x; number < p.tile_count;
             number += TEAMS * gridDim.x) {
            Tile tile = this->locate(number);
            Sums sums;
            typename Sums::Outputs outputs(p.conv, 0, tile.first_filter);
            sums.start(blockIdx.y ? nullptr : p.conv.bias + tile.first_filter);
#pragma unroll
            for (int row = 0; row < bands * 2; row++)
                outputs.pixels[row] = this->pixel_of(tile, row_of(warp, row / 2, row % 2));
            await_earlier_kernels();
            outputs.begin();
            if (TEAMS > 1) this->turn(team).await(round++ % 2);
            pin(sums.sums);
            if (p.row_bytes == 128)
                multiply<128>(sums, warp / 4, this->turn((team + 1) % TEAMS));
            else
                multiply<64>(sums, warp / 4, this->turn((team + 1) % TEAMS));
            pin(sums.sums);
            if (TEAMS == 1 && gridDim.y > 1) return finish_split(sums, tile, warp);

            sums.finish(outputs);
            if (TEAMS > 1) skip_tiles(TEAMS - 1);
        }
    }
};

struct alignas(64) AlignedParams : besra_wgmma_params {};

template <class Sum, int PIXELS, int FILTERS, int GROUPS, int TEAMS, int BLOCKS>
BESRA_DEVICE void convolve(const besra_wgmma_params &p) {
    extern __shared__ __align__(1024) char rings[];
    constexpr int groups = GROUPS * TEAMS, team_warps = GROUPS * 4;
    Multiplier<Sum, PIXELS, FILTERS, GROUPS, TEAMS> block(p, __cvta_generic_to_shared(rings));
    block.create_barriers(team_warps, TEAMS);
    int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
    /* In a block that fills its SM, the fetching warps hand most of their registers over. */
    if (warp >= groups * 4) {
        if constexpr (BLOCKS == 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (warp == groups * 4) {
            if (is_elected()) block.fetch_pixels();
        } else if (warp == groups * 4 + 1) {
            if (is_elected()) block.fetch_weights();
        }
    } else {
        constexpr int at_start = 512 / (groups + 1) / 8 * 8;
        constexpr int registers = (at_start * (groups + 1) - 32) / groups / 8 * 8;
        if constexpr (BLOCKS == 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(registers));
        prefetch_later_weights(p.conv, groups * 128);
        block.run(warp / team_warps, warp % team_warps);
    }
}
