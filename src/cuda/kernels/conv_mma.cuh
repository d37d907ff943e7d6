/* Convolution for sm_80 and later, as an implicit GEMM on mma.sync, with a multistage main loop
 * like CUTLASS's.
 *
 * Who loads: every thread, with cp.async, STAGES - 1 slices ahead. It writes zeros for the padding,
 * and needs no registers for the data.
 *
 * Who multiplies: every warp. It reads the next operands with ldmatrix during the current mma,
 * since few warps fit an SM to hide that latency otherwise.
 *
 * Shared memory: a ring of stages, laid out as conv_tile.cuh says. */
#pragma once

#include "cuda/kernels/line_tile.cuh"
#include "cuda/kernels/tap_tile.cuh"

BESRA_DEVICE void commit_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> BESRA_DEVICE void await_stage() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

template <class Tile, int STAGES> BESRA_DEVICE void convolve(const besra_conv_params &p) {
    extern __shared__ __align__(128) char ring[];

    const unsigned first_stage = __cvta_generic_to_shared(ring);
    const unsigned last_stage = first_stage + (STAGES - 1) * Tile::stage_bytes;
    Tile tile(p);
    auto fetch_filters = [&](unsigned stage) {
        tile.copy_next_filters([&](int i, const void *from) {
            copy_async_or_zeros(stage + Tile::filter_place(i), from, true);
        });
    };

/* Weights are constants, so they are loaded while the kernel ahead still runs. */
#pragma unroll 1
    for (int slice = 0; slice < min(STAGES - 1, tile.slice_count); slice++)
        fetch_filters(first_stage + slice * Tile::stage_bytes);
    typename Tile::Accumulators acc;
    tile.start(acc);
    tile.begin(first_stage);
    prefetch_later_weights(p, Tile::threads);
    await_earlier_kernels();
#pragma unroll 1
    for (int slice = 0; slice < STAGES - 1; slice++) {
        if (slice < tile.slice_count)
            tile.fetch_pixels(slice, first_stage + slice * Tile::stage_bytes);
        commit_copy_group();
    }

    unsigned reading = first_stage, filling = last_stage;
    typename Tile::Operands now, next;
    await_stage<STAGES - 2>();
    tile.load(next, reading, 0);
#pragma unroll Tile::quarters == 1 ? 2 : 1
    for (int slice = 0; slice < tile.slice_count; slice++) {
        bool fetches = slice + STAGES - 1 < tile.slice_count;
#pragma unroll
        for (int quarter = 0; quarter < Tile::quarters; quarter++) {
            bool is_last = quarter + 1 == Tile::quarters;
            now = next;
            if (!is_last) tile.load(next, reading, quarter + 1);
            if (quarter == 0 && fetches) tile.fetch_pixels(slice + STAGES - 1, filling);
            if (quarter == Tile::quarters / 4 && fetches) fetch_filters(filling);
            if (is_last && slice + 1 < tile.slice_count) {
                commit_copy_group();
                await_stage<STAGES - 2>();
                filling = reading;
                reading = reading == last_stage ? first_stage : reading + Tile::stage_bytes;
                tile.advance_slice();
            }
            /* After the last slice too: a choice here would cost a move for each register. */
            if (is_last) tile.load(next, reading, 0);
#pragma unroll
            for (int i = 0; i < Tile::bands * Tile::spans * 2; i++) {
                int band = i % Tile::bands, pair = i / Tile::bands;
                acc.multiply(band, pair * 2, now.pixels[band], now.filters[pair].x,
                             now.filters[pair].y);
                acc.multiply(band, pair * 2 + 1, now.pixels[band], now.filters[pair].z,
                             now.filters[pair].w);
            }
        }
    }
    if constexpr (Tile::quarters < 4)
        tile.sliced_k_epilogue(acc, reinterpret_cast<float4 *>(ring));
    else
        tile.run_epilogue(acc);
}

#define MMA_KERNEL(name, Accumulator, has_lines, pixels, filters, warps_m, warps_n, warps_k,       \
                   stages, blocks)                                                                 \
    BESRA_KERNEL(warps_m *warps_n *warps_k * 32, blocks)                                           \
    name##_##pixels##x##filters##_##warps_k(const __grid_constant__ besra_conv_params p) {         \
        using Tile = ConvTile<Accumulator, pixels, filters, warps_m, warps_n, warps_k>;            \
        convolve<std::conditional_t<has_lines, LineTile<Tile, stages>, TapTile<Tile>>, stages>(p); \
    }
