/* FP16 convolution of an image of up to four channels. A pixel is 8 bytes, which is just what one
 * thread gives the tensor cores for one tap, so operands come straight from the cache. */
#if __CUDA_ARCH__ >= 750
#include "cuda/kernels/fragments.cuh"
#include "cuda/tiles.h"

BESRA_KERNEL(BESRA_STEM_PIXELS, 3) stem(const __grid_constant__ besra_conv_params p) {
    int tile = blockIdx.x, first_filter = take_remainder(tile, p.filter_tiles) * BESRA_STEM_FILTERS;
    int first_pixel = tile * BESRA_STEM_PIXELS + threadIdx.x / 32 * 32;
    Position corners[4];
#pragma unroll
    for (int row = 0; row < 4; row++)
        corners[row] = window_corner(p, min(first_pixel + row * 8 + lane_id() / 4, p.pixels - 1));
    uint64_t real_channels = ~0ull >> (64 - 16 * p.channels);
    Fragments<2, 1> sums;
    sums.start(p.bias + first_filter);
    const uint2 *weights = static_cast<const uint2 *>(p.weights) + first_filter * 4 + lane_id();
    await_earlier_kernels();
#pragma unroll 3
    for (int slice = 0; slice < p.slices; slice++) {
        int tap_row = slice * 4 + lane_id() % 4,
            tap_column = take_remainder(tap_row, p.window_width);
        uint64_t pixels[4];
#pragma unroll
        for (int row = 0; row < 4; row++) {
            int y = corners[row].y + tap_row * p.window.y.dilation;
            int x = corners[row].x + tap_column * p.window.x.dilation;
            pixels[row] = 0;
            if (tap_row < p.window.y.size && is_inside(p.in, y, x))
                pixels[row] = static_cast<const uint64_t *>(
                    p.in.data)[(corners[row].image * p.in.h + y) * p.in.w + x];
            pixels[row] &= real_channels;
        }
#pragma unroll
        for (int eighth = 0; eighth < 4; eighth++) {
            uint2 b = __ldg(weights + (slice * p.padded_filters + eighth * 8) * 4);
#pragma unroll
            for (int band = 0; band < 2; band++) {
                uint64_t upper = pixels[band * 2], lower = pixels[band * 2 + 1];
                sums.multiply_half(band, eighth, upper, lower, b.x);
                sums.multiply_half(band, eighth, upper >> 32, lower >> 32, b.y);
            }
        }
    }
    sums.finish(p, first_pixel, 0, first_filter);
}
#endif
