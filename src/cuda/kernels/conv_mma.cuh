/* Convolution for sm_80 and later: a ring of stages, filled by asynchronous copies. */
#pragma once

#include "cuda/kernels/conv_tile.cuh"

BESRA_DEVICE void copy_async(unsigned to, const void *from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
}

BESRA_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> BESRA_DEVICE void await_stage() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

template <class Tile, int STAGES> BESRA_DEVICE void convolve(const besra_conv_params &p) {
    extern __shared__ __align__(128) char ring[];

    const unsigned first_stage = __cvta_generic_to_shared(ring);
    const unsigned last_stage = first_stage + (STAGES - 1) * Tile::stage_bytes;
    Tile tile(p);
    auto fetch_filters = [&](int slice, unsigned stage) {
        tile.copy_filters(slice, [&](int, unsigned place, const void *from) {
            copy_async(stage + place, from, 16);
        });
    };
    auto fetch_pixels = [&](int slice, unsigned stage) {
        tile.copy_pixels(slice, [&](int, unsigned place, const void *from, int bytes) {
            copy_async(stage + place, from, bytes);
        });
    };

    /* Weights are constants, so they set out while the kernel ahead still runs. */
#pragma unroll 1
    for (int slice = 0; slice < min(STAGES - 1, tile.slice_count); slice++)
        fetch_filters(slice, first_stage + slice * Tile::stage_bytes);
    typename Tile::Sums sums;
    tile.start(sums);
    tile.locate_pixels();
    prefetch_later_weights(p, Tile::threads);
    await_earlier_kernels();
#pragma unroll 1
    for (int slice = 0; slice < STAGES - 1; slice++) {
        if (slice < tile.slice_count) fetch_pixels(slice, first_stage + slice * Tile::stage_bytes);
        end_copy_group();
    }

    unsigned reading = first_stage, filling = last_stage;
    typename Tile::Operands now, next;
    await_stage<STAGES - 2>();
    next.load(reading, 0);
#pragma unroll Tile::quarters == 1 ? 2 : 1
    for (int slice = 0; slice < tile.slice_count; slice++) {
        bool fetches = slice + STAGES - 1 < tile.slice_count;
#pragma unroll
        for (int quarter = 0; quarter < Tile::quarters; quarter++) {
            bool is_last = quarter + 1 == Tile::quarters;
            now = next;
            if (!is_last) next.load(reading, quarter + 1);
            if (quarter == 0 && fetches) fetch_pixels(slice + STAGES - 1, filling);
            if (quarter == Tile::quarters / 4 && fetches)
                fetch_filters(slice + STAGES - 1, filling);
            if (is_last && slice + 1 < tile.slice_count) {
                end_copy_group();
                await_stage<STAGES - 2>();
                filling = reading;
                reading = reading == last_stage ? first_stage : reading + Tile::stage_bytes;
                next.load(reading, 0);
            }
#pragma unroll
            for (int i = 0; i < Tile::bands * Tile::spans * 2; i++) {
                int band = i % Tile::bands, pair = i / Tile::bands;
                sums.multiply(band, pair * 2, now.pixels[band], now.filters[pair].x,
                              now.filters[pair].y);
                sums.multiply(band, pair * 2 + 1, now.pixels[band], now.filters[pair].z,
                              now.filters[pair].w);
            }
        }
    }
    if constexpr (Tile::quarters < 4)
        tile.finish_deep(sums, reinterpret_cast<float4 *>(ring));
    else
        tile.finish(sums);
}
