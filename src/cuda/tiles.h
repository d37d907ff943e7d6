/* The tile shapes of the convolution kernels. Device code instantiates each, and the host's table
 * offers each. */
#ifndef BESRA_CUDA_TILES_H
#define BESRA_CUDA_TILES_H

/* X(pixels, filters, warps along M (pixels), N (filters) and K, stages, blocks that fit
 * an SM's registers) */
// clang-format off
#define BESRA_MMA_TILES(X) \
    X(128, 128, 2, 2, 1, 3, 2) X(128, 64, 4, 1, 1, 3, 3) X(128, 32, 4, 1, 1, 3, 4) \
    X(64, 128, 2, 4, 1, 4, 2)  X(64, 32, 4, 1, 1, 6, 5) \
    X(64, 64, 1, 2, 2, 4, 3) X(32, 64, 1, 2, 2, 6, 4) X(128, 64, 2, 1, 2, 3, 2)

#define BESRA_MMA_INT8_TILES(X) X(128, 128, 2, 2, 1, 3, 2) X(128, 64, 4, 1, 1, 3, 3) X(64, 32, 4, 1, 1, 6, 5)

/* Those that fetch pixels once for a line of the window. */
#define BESRA_MMA_LINE_TILES(X) \
    X(256, 64, 4, 1, 1, 3, 2) X(128, 64, 4, 1, 1, 4, 3) X(128, 32, 4, 1, 1, 4, 4) X(64, 32, 2, 1, 2, 7, 4)
#define BESRA_MMA_INT8_LINE_TILES(X) X(128, 64, 4, 1, 1, 4, 3)
#define BESRA_LINE_BUFFERS(stages) (1 + ((stages) + BESRA_LINE_TAPS - 2) / BESRA_LINE_TAPS)

#define BESRA_MMA75_INT8_TILES(X) X(128, 64, 4, 2, 1, 2, 2)
#define BESRA_MMA75_TILES(X) \
    X(128, 128, 2, 4, 1, 2, 1) X(128, 32, 4, 1, 1, 2, 3) X(64, 64, 2, 2, 1, 2, 3)
// clang-format on

/* X(pixels, filters, warpgroups in a consumer, consumers, blocks that fit an SM's registers). A
 * block that shares its SM can start while the kernel ahead of it runs. */
// clang-format off
#define BESRA_WGMMA_SHARING_TILES(X) \
    X(64, 32, 1, 1, 3) X(64, 64, 1, 1, 3) X(64, 128, 1, 1, 2) X(128, 32, 2, 1, 2) \
    X(128, 64, 2, 1, 2) X(192, 32, 3, 1, 2) X(192, 64, 3, 1, 2)
#define BESRA_WGMMA_TILES(X) \
    BESRA_WGMMA_SHARING_TILES(X) \
    X(128, 32, 1, 4, 1) X(128, 64, 1, 3, 1) X(256, 64, 1, 2, 1) X(64, 128, 1, 3, 1) \
    X(128, 128, 1, 2, 1) X(64, 256, 1, 2, 1) X(192, 128, 3, 1, 1)
#define BESRA_WGMMA_INT8_TILES(X) BESRA_WGMMA_TILES(X) X(128, 64, 1, 4, 1)
// clang-format on
/* Registers change hands only between whole warpgroups. */
#define BESRA_WGMMA_THREADS(warpgroups, consumers, blocks)                                         \
    ((warpgroups) * (consumers)*128 + ((blocks) == 1 ? 128 : 64))

/* X(name, type of the output, filters, blocks that fit an SM's registers) */
#define BESRA_STEMS(X)                                                                             \
    X(wide_stem, BESRA_F16, 64, 2) X(stem, BESRA_F16, 32, 3) X(stem_to_int8, BESRA_I8, 32, 3)

enum {
    BESRA_MMA_SLICE = 64,      /* FP16 numbers of K in one stage. */
    BESRA_MMA_MAX_WINDOW = 15, /* A side's taps are bits in half a word. */
    BESRA_LINE_TAPS = 3,
    BESRA_STEM_WIDTH = 16, /* Of a patch. */
    BESRA_STEM_LINES = 16  /* That a block makes at once. */
};

#endif
