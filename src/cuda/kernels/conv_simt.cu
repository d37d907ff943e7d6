/* Any convolution, in FP32 or FP16 storage, on any GPU: an implicit GEMM on the ordinary cores. */
#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/pieces.cuh"
#include "cuda/tiles.h"

/* Four channels, of which `room` are real. */
BESRA_DEVICE float4 load_channels(const void *data, bool is_half, unsigned offset, int room) {
    const float *floats = static_cast<const float *>(data) + offset;
    if (!is_half && room >= 4 && (uintptr_t)floats % 16 == 0)
        return *reinterpret_cast<const float4 *>(floats);
    float v[4];
#pragma unroll
    for (int i = 0; i < 4; i++) v[i] = i < room ? besra_load_real(data, is_half, offset + i) : 0;
    return {v[0], v[1], v[2], v[3]};
}

BESRA_DEVICE void store_channels(void *data, bool is_half, unsigned offset, int room,
                                 const float *v) {
    float *floats = static_cast<float *>(data) + offset;
    if (!is_half && room >= 4 && (uintptr_t)floats % 16 == 0) {
        *reinterpret_cast<float4 *>(floats) = {v[0], v[1], v[2], v[3]};
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < room) besra_store_real(data, is_half, offset + i, v[i]);
}

template <int PIXELS, int FILTERS>
BESRA_DEVICE void convolve(const besra_conv_params &p, bool is_half) {
    constexpr int across = FILTERS / 4, rows = PIXELS * across / BESRA_CUDA_BLOCK,
                  loads = PIXELS / 64;
    __shared__ __align__(16) float pixels[BESRA_SIMT_SLICE][PIXELS + 4];
    __shared__ float4 filters[BESRA_SIMT_SLICE][across];
    int tile = blockIdx.x, group = take_remainder(tile, p.filter_tiles);
    int first_filter = take_remainder(group, p.group_tiles) * FILTERS + threadIdx.x % across * 4;
    int first_pixel = tile * PIXELS, first_row = threadIdx.x / across * rows;
    bool loads_filters = threadIdx.x < BESRA_SIMT_SLICE * across;
    Position corners[loads];
#pragma unroll
    for (int i = 0; i < loads; i++)
        corners[i] =
            window_corner(p, min(first_pixel + (int)threadIdx.x / 4 + i * 64, p.pixels - 1));

    float4 next_pixels[loads], next_filters;
    auto fetch = [&](int slice) {
        int row = slice * 4 + threadIdx.x % 4, channel = take_remainder(row, p.tap_pieces) * 4;
        int column = take_remainder(row, p.window_width);
#pragma unroll
        for (int i = 0; i < loads; i++) {
            int y = corners[i].y + row * p.window.y.dilation,
                x = corners[i].x + column * p.window.x.dilation;
            int room = row < p.window.y.size && is_inside(p.in, y, x) ? p.channels - channel : 0;
            next_pixels[i] = load_channels(
                p.in.data, is_half,
                cell_offset(p.in, corners[i].image, y, x) + group * p.channels + channel, room);
        }
        size_t depth = ((size_t)group * p.slices + slice) * BESRA_SIMT_SLICE + threadIdx.x / across;
        if (loads_filters)
            next_filters = static_cast<const float4 *>(
                p.weights)[(depth * p.padded_filters + first_filter) / 4];
    };

    float sums[rows * 4];
#pragma unroll
    for (int i = 0; i < rows * 4; i++)
        sums[i] = p.bias[group * p.padded_filters + first_filter + i % 4];
    await_earlier_kernels();
    fetch(0);
#pragma unroll 1
    for (int slice = 0; slice < p.slices; slice++) {
#pragma unroll
        for (int i = 0; i < loads * 4; i++)
            pixels[threadIdx.x % 4 * 4 + i % 4][threadIdx.x / 4 + i / 4 * 64] =
                (&next_pixels[i / 4].x)[i % 4];
        if (loads_filters) filters[threadIdx.x / across][threadIdx.x % across] = next_filters;
        __syncthreads();
        if (slice + 1 < p.slices) fetch(slice + 1);
#pragma unroll
        for (int k = 0; k < BESRA_SIMT_SLICE; k++) {
            float4 weights = filters[k][threadIdx.x % across];
#pragma unroll
            for (int i = 0; i < rows * 4; i++)
                sums[i] += pixels[k][first_row + i / 4] * (&weights.x)[i % 4];
        }
        __syncthreads();
    }

    activate<float>(p.activation, sums);
    int channel = group * p.filters + first_filter;
#pragma unroll
    for (int row = 0; row < rows; row++) {
        int pixel = first_pixel + first_row + row,
            room = pixel < p.pixels ? p.filters - first_filter : 0;
        float v[4] = {sums[row * 4], sums[row * 4 + 1], sums[row * 4 + 2], sums[row * 4 + 3]};
        if (p.residual.data) {
            float4 residual = load_channels(p.residual.data, is_half,
                                            (unsigned)pixel * p.residual.pitch + channel, room);
            v[0] += residual.x, v[1] += residual.y, v[2] += residual.z, v[3] += residual.w;
            activate_piecewise(p.after_residual, v);
        }
        store_channels(p.out.data, is_half, (unsigned)pixel * p.out.pitch + channel, room, v);
    }
}

#define KERNEL(pixels, filters)                                                                    \
    BESRA_KERNEL(BESRA_CUDA_BLOCK) simt_f32_##pixels##x##filters(const besra_conv_params p) {      \
        convolve<pixels, filters>(p, false);                                                       \
    }                                                                                              \
    BESRA_KERNEL(BESRA_CUDA_BLOCK) simt_f16_##pixels##x##filters(const besra_conv_params p) {      \
        convolve<pixels, filters>(p, true);                                                        \
    }
BESRA_SIMT_TILES(KERNEL)
