/* The tiles of the convolution on the CUDA cores. Device code instantiates each, and the host's
 * table offers each. */
#ifndef BESRA_CUDA_SIMT_TILES_H
#define BESRA_CUDA_SIMT_TILES_H

/* X(what the maps hold, pixels, filters, warps that share a slice of K, blocks that fit an SM's
 * registers) */
// clang-format off
#define BESRA_SIMT_REAL_TILES(X, maps) \
    X(maps, 64, 128, 1, 3) X(maps, 64, 64, 2, 3) X(maps, 64, 32, 2, 4) X(maps, 128, 16, 1, 5)
#define BESRA_SIMT_TILES(X) \
    BESRA_SIMT_REAL_TILES(X, f32) BESRA_SIMT_REAL_TILES(X, f16) \
    X(any_f32, 128, 16, 1, 4) X(any_f16, 128, 16, 1, 4) X(f16_to_int8, 64, 32, 1, 4) \
    X(int8, 64, 64, 2, 3) X(int8, 64, 32, 2, 4)
// clang-format on

enum { BESRA_SIMT_BLOCK = 128, BESRA_SIMT_SLICE = 16 };

#endif
