/* The shapes of the convolution kernels that load straight into registers. Device code instantiates
 * each, and the host's table offers each. */
#ifndef BESRA_CUDA_DIRECT_TILES_H
#define BESRA_CUDA_DIRECT_TILES_H

/* X(way, side, stride, a thread's channels, pixels across and pixels down, blocks that fit an SM's
 * registers, the fewest threads for each SM that it suits) */
// clang-format off
#define BESRA_STRIPS(X) \
    X(at_once, 3, 1, 4, 4, 2, 4, 256) X(at_once, 3, 1, 4, 2, 1, 8, 0) \
    X(at_once, 3, 2, 8, 2, 1, 4, 128) X(at_once, 3, 2, 4, 2, 1, 6, 0) \
    X(by_lines, 5, 1, 4, 10, 1, 4, 384) X(at_once, 5, 1, 2, 5, 2, 4, 256) \
    X(at_once, 5, 1, 2, 4, 1, 5, 192) X(at_once, 5, 1, 4, 2, 1, 3, 0) \
    X(by_lines, 5, 2, 4, 4, 1, 4, 512) X(at_once, 5, 2, 2, 2, 1, 5, 0) \
    X(by_lines, 7, 1, 4, 10, 1, 4, 256) X(at_once, 7, 1, 2, 4, 1, 3, 128) \
    X(at_once, 7, 1, 2, 2, 1, 3, 0)
// clang-format on
enum { BESRA_STRIP_BLOCK = 128 };

/* X(bands of 16 pixels, slices of K for each warp, most warps) */
#define BESRA_SMALL_TILES(X) X(1, 2, 16)
enum { BESRA_SMALL_SLICE = 32, BESRA_SMALL_FILTERS = 32 };

#endif
