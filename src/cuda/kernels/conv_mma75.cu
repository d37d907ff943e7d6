/* Convolution for sm_75, as an implicit GEMM on mma.sync.
 *
 * Who loads: every thread, through registers, since Turing has no cp.async. The next slice waits
 * there while this one is multiplied.
 * Who multiplies: every warp, with the half-depth mma that Turing has.
 * Shared memory: two stages, laid out as conv_tile.cuh says, so that a slice needs one barrier. */
#if __CUDA_ARCH__ >= 750
#include "cuda/kernels/tap_tile.cuh"

BESRA_DEVICE unsigned first_bytes(unsigned word, int bytes) {
    if (bytes >= 4) return word;
    return bytes == 2 ? word & 0xffff : 0;
}

template <class Tile> BESRA_DEVICE void convolve(const besra_conv_params &p) {
    extern __shared__ __align__(128) char stages[];
    Tile tile(p);
    uint4 pixels[Tile::pixel_loads], filters[Tile::filter_loads];
    auto fetch = [&](int slice) {
        tile.copy_next_filters([&](int i, const uint4 *from) { filters[i] = *from; });
        tile.copy_pixels(slice, [&](int i, unsigned, const half *from, bool is_inside, int) {
            pixels[i] = is_inside ? *reinterpret_cast<const uint4 *>(from) : uint4{};
        });
    };
    auto place = [&](int slice, char *stage) {
#pragma unroll
        for (int i = 0; i < Tile::filter_loads; i++)
            *reinterpret_cast<uint4 *>(stage + Tile::filter_place(i)) = filters[i];
        tile.copy_pixels(slice, [&](int i, unsigned at, const half *, bool, int bytes) {
            uint4 v = pixels[i];
            if (p.channels % 8)
                v = {first_bytes(v.x, bytes), first_bytes(v.y, bytes - 4),
                     first_bytes(v.z, bytes - 8), first_bytes(v.w, bytes - 12)};
            *reinterpret_cast<uint4 *>(stage + at) = v;
        });
    };

    typename Tile::Accumulators acc;
    tile.start(acc);
    tile.locate_pixels();
    await_earlier_kernels();
    fetch(0);
#pragma unroll 1
    for (int slice = 0; slice < tile.slice_count; slice++) {
        char *stage = stages + slice % 2 * Tile::stage_bytes;
        place(slice, stage);
        __syncthreads();
        if (slice + 1 < tile.slice_count) fetch(slice + 1);
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++) {
            typename Tile::Operands now;
            tile.load(now, __cvta_generic_to_shared(stage), quarter);
#pragma unroll
            for (int i = 0; i < Tile::bands * Tile::spans * 2; i++) {
                int band = i % Tile::bands, pair = i / Tile::bands;
                const uint4 &a = now.pixels[band], &b = now.filters[pair];
                acc.multiply_half(band, pair * 2, a.x, a.y, b.x);
                acc.multiply_half(band, pair * 2 + 1, a.x, a.y, b.z);
                acc.multiply_half(band, pair * 2, a.z, a.w, b.y);
                acc.multiply_half(band, pair * 2 + 1, a.z, a.w, b.w);
            }
        }
    }
    tile.run_epilogue(acc);
}

#define KERNEL(name, Accumulator, pixels, filters, warps_m, warps_n, warps_k, stages, blocks)      \
    BESRA_KERNEL(warps_m *warps_n * 32, blocks)                                                    \
    name##_##pixels##x##filters##_##warps_k(const __grid_constant__ besra_conv_params p) {         \
        convolve<TapTile<ConvTile<Accumulator, pixels, filters, warps_m, warps_n>>>(p);            \
    }
#define FP16_KERNEL(...) KERNEL(mma75, float, __VA_ARGS__)
#define INT8_KERNEL(...) KERNEL(mma75_int8, int, __VA_ARGS__)
BESRA_MMA75_TILES(FP16_KERNEL)
BESRA_MMA75_INT8_TILES(INT8_KERNEL)
#endif
