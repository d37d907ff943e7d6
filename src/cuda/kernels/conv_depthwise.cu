/* Depthwise convolution, which is bound by memory. A thread loads and multiplies for 16 bytes of
 * one pixel's channels. It uses no shared memory: the L1 cache serves the taps that neighbours
 * share. Weights are [tap][channel]. */
#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/pieces.cuh"

/* A SIDE other than 0 fixes the window, so that all of its loads are in flight at once. */
template <class T, int SIDE> BESRA_DEVICE void convolve(const besra_conv_params &p) {
    constexpr int lanes = Piece<T>::lanes;
    int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    int channel = take_remainder(pixel, p.filter_tiles) * lanes;
    Position corner = window_corner(p, pixel);
    float sums[lanes];
#pragma unroll
    for (int i = 0; i < lanes; i++) sums[i] = __ldg(p.bias + channel + i);
    await_earlier_kernels();
    if (pixel >= p.pixels) return;
    Piece<T> residual = {};
    if (p.residual.data)
        residual = Piece<T>::load(p.residual.data, pixel * p.residual.pitch + channel);

    int height = SIDE ? SIDE : p.window.y.size, width = SIDE ? SIDE : p.window.x.size;
    constexpr int unrolled = SIDE ? SIDE : 1;
#pragma unroll unrolled
    for (int row = 0; row < height; row++) {
#pragma unroll unrolled
        for (int column = 0; column < width; column++) {
            int y = corner.y + row * p.window.y.dilation;
            int x = corner.x + column * p.window.x.dilation;
            Piece<T> in = {};
            if (is_inside(p.in, y, x))
                in = Piece<T>::load(p.in.data, cell_offset(p.in, corner.image, y, x) + channel);
            Piece<T> weights =
                Piece<T>::load(p.weights, (row * width + column) * p.padded_filters + channel);
#pragma unroll
            for (int i = 0; i < lanes; i++) sums[i] += in[i] * weights[i];
        }
    }
    piece_epilogue(p, sums, residual, pixel, channel);
}

#define KERNEL(name, type, side)                                                                   \
    BESRA_KERNEL(BESRA_CUDA_BLOCK) depthwise_##name(const besra_conv_params p) {                   \
        convolve<type, side>(p);                                                                   \
    }
KERNEL(f32, float, 0)
KERNEL(f32_3x3, float, 3)
KERNEL(f16, half, 0)
KERNEL(f16_3x3, half, 3)
KERNEL(f16_5x5, half, 5)
