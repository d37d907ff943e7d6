/* The tile shapes of the convolution kernels. Device code instantiates each, and the host's table
 * offers each. */
#ifndef BESRA_CUDA_TILES_H
#define BESRA_CUDA_TILES_H

/* X(pixels, filters, warps along pixels, warps along filters, stages, blocks that fit an SM's
 * registers) */
#define BESRA_MMA_TILES(X)                                                                         \
    X(128, 128, 2, 2, 3, 2)                                                                        \
    X(128, 64, 4, 1, 3, 3)                                                                         \
    X(128, 32, 4, 1, 3, 5)                                                                         \
    X(64, 128, 2, 4, 4, 2)                                                                         \
    X(64, 64, 4, 2, 6, 3)                                                                          \
    X(64, 32, 4, 1, 6, 5)                                                                          \
    X(32, 64, 2, 2, 6, 5)

#define BESRA_MMA75_TILES(X)                                                                       \
    X(128, 128, 2, 4, 2, 1)                                                                        \
    X(128, 32, 4, 1, 2, 3)                                                                         \
    X(64, 64, 2, 2, 2, 3)

/* X(pixels, filters). A thread has 4 filters. */
#define BESRA_SIMT_TILES(X) X(128, 64) X(64, 32) X(256, 16)

enum {
    BESRA_MMA_SLICE = 64,      /* FP16 numbers of the sum in one stage. */
    BESRA_MMA_MAX_WINDOW = 15, /* A side's taps are bits in half a word. */
    BESRA_SIMT_SLICE = 16,
    BESRA_STEM_PIXELS = 256, /* In a block. */
    BESRA_STEM_FILTERS = 32
};

#endif
