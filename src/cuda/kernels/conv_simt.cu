/* Any convolution, on any GPU: an implicit GEMM on the CUDA cores. Four INT8 channels go through it
 * as one float, and are multiplied with dp4a.
 *
 * Who loads: every thread, four channels at a time, into registers during the slice before.
 * Who multiplies: every thread, for a few pixels by four filters.
 * Shared memory: one slice of K. Its pixels are transposed, so that a thread reads its own as
 * vectors, and their rows are padded against bank conflicts. */
#include <type_traits>

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/pieces.cuh"
#include "cuda/tiles.h"

/* Four channels, of which `capacity` are real. */
BESRA_DEVICE float4 load_channels(const void *data, besra_type type, unsigned offset,
                                  int capacity) {
    const float *floats = static_cast<const float *>(data) + offset;
    if (type == BESRA_F32 && capacity >= 4 && (uintptr_t)floats % 16 == 0)
        return *reinterpret_cast<const float4 *>(floats);
    float v[4];
#pragma unroll
    for (int i = 0; i < 4; i++) v[i] = i < capacity ? besra_load_real(data, type, offset + i) : 0;
    return {v[0], v[1], v[2], v[3]};
}

BESRA_DEVICE void store_channels(void *data, besra_type type, unsigned offset, int capacity,
                                 const float *v) {
    float *floats = static_cast<float *>(data) + offset;
    if (type == BESRA_F32 && capacity >= 4 && (uintptr_t)floats % 16 == 0) {
        *reinterpret_cast<float4 *>(floats) = {v[0], v[1], v[2], v[3]};
        return;
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < capacity) besra_store_real(data, type, offset + i, v[i]);
}

BESRA_DEVICE void add_product(float &sum, float a, float b) { sum += a * b; }
BESRA_DEVICE void add_product(int &sum, float a, float b) {
    sum = __dp4a(__float_as_int(a), __float_as_int(b), sum);
}

/* With INT8_MAPS, the output and the residual may be INT8. */
template <class Accumulator, bool INT8_MAPS, int PIXELS, int FILTERS>
BESRA_DEVICE void convolve(const besra_conv_params &p, besra_type type) {
    constexpr bool is_integer = std::is_integral_v<Accumulator>;
    constexpr int across = FILTERS / 4;
    constexpr int rows = PIXELS * across / BESRA_CUDA_BLOCK;
    constexpr int loads = PIXELS / 64;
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
            int y = corners[i].y + row * p.window.y.dilation;
            int x = corners[i].x + column * p.window.x.dilation;
            int capacity =
                row < p.window.y.size && is_inside(p.in, y, x) ? p.channels - channel : 0;
            next_pixels[i] = load_channels(
                p.in.data, is_integer ? BESRA_F32 : type,
                cell_offset(p.in, corners[i].image, y, x) + group * p.channels + channel, capacity);
        }
        size_t depth = ((size_t)group * p.slices + slice) * BESRA_SIMT_SLICE + threadIdx.x / across;
        if (loads_filters)
            next_filters = static_cast<const float4 *>(
                p.weights)[(depth * p.padded_filters + first_filter) / 4];
    };

    Accumulator raw[rows * 4];
#pragma unroll
    for (int i = 0; i < rows * 4; i++)
        raw[i] = same_bits<Accumulator>(p.bias[group * p.padded_filters + first_filter + i % 4]);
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
                add_product(raw[i], pixels[k][first_row + i / 4], (&weights.x)[i % 4]);
        }
        __syncthreads();
    }

    float sums[rows * 4];
#pragma unroll
    for (int i = 0; i < rows * 4; i++)
        sums[i] = is_integer ? (float)raw[i] * p.scale[first_filter + i % 4] : (float)raw[i];
    activate<float>(p.activation, sums);
    int channel = group * p.filters + first_filter;
#pragma unroll
    for (int row = 0; row < rows; row++) {
        int pixel = first_pixel + first_row + row;
        int capacity = pixel < p.pixels ? p.filters - first_filter : 0;
        float v[4] = {sums[row * 4], sums[row * 4 + 1], sums[row * 4 + 2], sums[row * 4 + 3]};
        unsigned from = (unsigned)pixel * p.residual.pitch + channel;
        unsigned to = (unsigned)pixel * p.out.pitch + channel;
        if (INT8_MAPS && p.residual_scale && capacity > 0) {
            add_dequantised(v, same_bits<unsigned>(Piece<int8_t, 4>::load(p.residual.data, from)),
                            p.residual_scale);
        } else if (p.residual.data) {
            float4 residual = load_channels(p.residual.data, type, from, capacity);
            v[0] += residual.x;
            v[1] += residual.y;
            v[2] += residual.z;
            v[3] += residual.w;
        }
        if (p.residual.data) activate_piecewise(p.after_residual, v);
        if (INT8_MAPS && p.not_finite.of_image)
            flag_if_not_finite<4>(p.not_finite, pixel, v, capacity);
        if (INT8_MAPS && p.out_inverse_scale)
            quantise_vector<4>(v, p.out_inverse_scale).store(p.out.data, to, capacity);
        else
            store_channels(p.out.data, type, to, capacity, v);
    }
}

#define KERNEL(name, Accumulator, steps, type, pixels, filters)                                    \
    BESRA_KERNEL(BESRA_CUDA_BLOCK) name##_##pixels##x##filters(const besra_conv_params p) {        \
        convolve<Accumulator, steps, pixels, filters>(p, type);                                    \
    }
#define REAL_KERNELS(...)                                                                          \
    KERNEL(simt_f32, float, false, BESRA_F32, __VA_ARGS__)                                         \
    KERNEL(simt_f16, float, false, BESRA_F16, __VA_ARGS__)
BESRA_SIMT_TILES(REAL_KERNELS)
KERNEL(simt_f16_to_int8, float, true, BESRA_F16, 64, 32)
KERNEL(simt_int8, int, true, BESRA_F16, 128, 64)
KERNEL(simt_int8, int, true, BESRA_F16, 64, 32)
