/* Convolution for sm_90a. A block stays for many tiles. Two warps fetch pixels and weights; teams
 * of warp groups multiply. Teams take turns, so that one stores while another multiplies. */
#pragma once

#include "cuda/kernels/hopper/rings.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"
#include "cuda/kernels/outputs.cuh"

/* A team is GROUPS warp groups, each with BANDS of 64 pixels. */
template <class Sum, int PIXELS, int FILTERS, int GROUPS, int TEAMS, bool SPLITS>
struct Multiplier : Block<PIXELS, FILTERS> {
    using Base = Block<PIXELS, FILTERS>;
    using Base::Base, Base::p, Base::pixels, Base::weights, Base::load_count;
    using Tile = typename Base::Tile;
    static constexpr int bands = PIXELS / GROUPS / 64, spans = FILTERS / 32, warps = GROUPS * 4;
    using Sums = Fragments<Sum, bands, spans>;
    /* Two blocks of three groups leave few registers, and so do four teams. */
    static constexpr int batch = (GROUPS == 3 && SPLITS) || (TEAMS == 4 && FILTERS > 32) ? 2 : 4;

    static BESRA_DEVICE int row_of(int warp, int band, int half) {
        return (warp / 4 * bands + band) * 64 + warp % 4 * 16 + half * 8 + lane_id() / 4;
    }

    /* One slice of the sum. `a` is where its pixels start, in sixteens of bytes. */
    template <int ROW_BYTES> BESRA_DEVICE void multiply_slice(Sums &sums, unsigned a) {
        unsigned b = weights.first_stage / 16 + weights.index * (FILTERS * ROW_BYTES / 16);
        unsigned a_rows = describe_rows(ROW_BYTES, p.bytes_per_8_rows);
        begin_products();
#pragma unroll
        for (int step = 0; step < ROW_BYTES / 16; step += 2) {
#pragma unroll
            for (int band = 0; band < bands; band++)
                add_product<FILTERS>(sums.product(band, 0),
                                     operand(a + band * (p.bytes_per_8_rows / 2) + step, a_rows),
                                     operand(b + step, describe_rows(ROW_BYTES, 8 * ROW_BYTES)));
        }
        end_products();
    }

    /* A stage is given back one slice late, when the products that read it have ended. One warp
     * must issue this loop faster than the tensor cores work, so each case has its own. */
    template <int ROW_BYTES, bool KEPT>
    BESRA_DEVICE void multiply(Sums &sums, int group, bool is_first, Barrier next_turn) {
        const bool signals = lane_id() == 0;
        Barrier used_pixels = {0}, used_weights = {0};
        auto next_slice = [&](unsigned a, bool starts_load, bool follows) {
            if (!KEPT || is_first) weights.full().await(KEPT ? 0 : weights.lap);
            multiply_slice<ROW_BYTES>(sums, a);
            if (!KEPT || starts_load) await_products<1>();
            if (!KEPT && follows && signals) used_weights.arrive();
            if (starts_load && follows && signals) used_pixels.arrive();
            used_weights = weights.empty();
            KEPT ? (void)weights.index++ : weights.advance();
        };
        if (KEPT) weights.index = 0;
        int load = 0;
#pragma unroll 1
        do {
            unsigned a = (pixels.stage() + group * bands * 8 * p.bytes_per_8_rows) / 16;
            pixels.full().await(pixels.lap);
            next_slice(a, true, load > 0);
#pragma unroll 1
            for (int tap = 1; tap < p.taps_per_load; tap++)
                next_slice(a + p.tap_places[tap], false, true);
            used_pixels = pixels.empty();
            pixels.advance();
        } while (++load < load_count);
        if (TEAMS > 1 && signals) next_turn.arrive();
        await_products<0>();
        if (!KEPT && signals) used_weights.arrive();
        if (signals) used_pixels.arrive();
    }

    template <int ROW_BYTES>
    BESRA_DEVICE void multiply(Sums &sums, int group, bool is_first, Barrier next_turn) {
        if (p.keeps_weights)
            multiply<ROW_BYTES, true>(sums, group, is_first, next_turn);
        else
            multiply<ROW_BYTES, false>(sums, group, is_first, next_turn);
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
            int place[1];
            this->pixels_of(tile, place,
                            [&](int) { return row_of(item % warps, row / 2, row % 2); });
            int pixel = place[0];
            int channel = tile.first_filter + span * 32 + lane_id() % 4 * 8;
            if (pixel < 0 || channel >= p.conv.filters) continue;
            Eights<1, Sums::is_whole> eight = {p.conv};
            auto zero = [](int) { return 0; };
            if (p.conv.residual.data)
                eight.load_residual(&pixel, channel, zero, [](int) { return true; });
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
#pragma unroll
            for (int i = 0; i < 8; i++) eight.x[i] = (float)whole[i];
            if (Sums::is_whole) eight.scale(0, channel);
            eight.activate_and_add();
            eight.store(&pixel, channel, zero, p.conv.filters - channel);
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

        unsigned round = 0;
        if (TEAMS > 1) skip_tiles(team);
        for (int number = blockIdx.x + team * gridDim.x; number < p.tile_count;
             number += TEAMS * gridDim.x, round++) {
            Tile tile = this->locate(number);
            Sums sums;
            Outputs<Sums, batch> outputs(p.conv, 0, tile.first_filter);
            sums.start(SPLITS && blockIdx.y ? (const void *)no_bias
                                            : p.conv.bias + tile.first_filter);
            this->pixels_of(tile, outputs.pixels,
                            [&](int row) { return row_of(warp, row / 2, row % 2); });
            await_earlier_kernels();
            outputs.begin();
            if (TEAMS > 1) this->turn(team).await((round + (team == 0)) % 2);
            pin(sums.sums);
            Barrier next_turn = this->turn((team + 1) % TEAMS);
            if (p.row_bytes == 128)
                multiply<128>(sums, warp / 4, round == 0, next_turn);
            else
                multiply<64>(sums, warp / 4, round == 0, next_turn);
            pin(sums.sums);
            if (SPLITS && gridDim.y > 1) return finish_split(sums, tile, warp);

            outputs.finish(sums);
            if (TEAMS > 1) skip_tiles(TEAMS - 1);
        }
    }
};

struct alignas(64) AlignedParams : besra_wgmma_params {};

template <class Sum, int PIXELS, int FILTERS, int GROUPS, int TEAMS, int BLOCKS>
BESRA_DEVICE void convolve(const besra_wgmma_params &p) {
    extern __shared__ __align__(1024) char rings[];
    constexpr int groups = GROUPS * TEAMS, team_warps = GROUPS * 4;
    Multiplier<Sum, PIXELS, FILTERS, GROUPS, TEAMS, (BLOCKS > 1)> block(
        p, __cvta_generic_to_shared(rings));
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
