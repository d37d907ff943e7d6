/* Any convolution, on any GPU: an implicit GEMM on the CUDA cores, in slices of 16 along K. Four
 * INT8 channels go through it as one float, and are multiplied with dp4a.
 *
 * Who loads: every thread, four channels at a time, into registers during the slice before.
 * Who multiplies: every thread, for up to 8 pixels by 8 filters, which is 16 products for each load
 * from shared memory. In a small tile, the warps share each slice (CUTLASS's sliced-K).
 * Shared memory: two stages, so that a slice needs one barrier. The sums then pass through their
 * place, which lets the epilogue be a short loop that stores whole rows. It all fits in 48 KB. */
#include <type_traits>

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/split_k.cuh"
#include "cuda/simt_tiles.h"

template <class T>
BESRA_DEVICE bool is_whole_piece(const void *data, unsigned offset, int capacity) {
    return capacity >= 4 &&
           (uintptr_t)(static_cast<const T *>(data) + offset) % (4 * sizeof(T)) == 0;
}

/* Four channels at any address, of which `capacity` are real. */
template <class T>
BESRA_DEVICE Piece<T, 4> load_channels(const void *data, unsigned offset, int capacity) {
    if (is_whole_piece<T>(data, offset, capacity)) return Piece<T, 4>::load(data, offset);
    Piece<T, 4> piece;
#pragma unroll
    for (int i = 0; i < 4; i++)
        piece.at[i] = i < capacity ? static_cast<const T *>(data)[offset + i] : T(0.0f);
    return piece;
}

template <class T>
BESRA_DEVICE void store_channels(void *data, unsigned offset, int capacity, const float *values) {
    if (is_whole_piece<T>(data, offset, capacity))
        return Piece<T, 4>::of(values).store(data, offset, 4);
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < capacity) static_cast<T *>(data)[offset + i] = T(values[i]);
}

BESRA_DEVICE void add_product(float &sum, float a, float b) { sum += a * b; }
BESRA_DEVICE void add_product(int &sum, float a, float b) {
    sum = __dp4a(__float_as_int(a), __float_as_int(b), sum);
}

/* What a kernel's maps hold. If ALIGNED, the input can be read in whole pieces. */
template <class AccumulatorType, class RealType, bool ALIGNED, bool INT8_MAPS> struct Maps {
    using Accumulator = AccumulatorType;
    using Real = RealType;
    static constexpr bool is_integer = std::is_integral_v<Accumulator>;
    using Input = std::conditional_t<is_integer, float, Real>;
    static constexpr bool is_aligned = ALIGNED, may_be_int8 = INT8_MAPS;
};

/* A quad is four neighbouring channels or filters. */
template <class M, int PIXELS, int FILTERS, int WARPS_K> struct SimtTile {
    using Accumulator = typename M::Accumulator;
    using Input = Piece<typename M::Input, 4>;
    static constexpr int threads = BESRA_SIMT_BLOCK;
    static constexpr int slice_quads = BESRA_SIMT_SLICE / 4, filter_quads = FILTERS / 4;
    /* A thread has `rows` pixels, which are lanes_m apart, and `quads`, which are lanes_n apart. */
    static constexpr int lanes_n = BESRA_MIN(filter_quads, 8), lanes_m = 32 / lanes_n;
    static constexpr int quads = BESRA_MIN(filter_quads / lanes_n, 2);
    static constexpr int warps_n = filter_quads / lanes_n / quads;
    static constexpr int warps_m = threads / 32 / warps_n / WARPS_K;
    static constexpr int rows = PIXELS / warps_m / lanes_m;
    /* In quads. A stage has the pixels' rows, and then a row of filters for each k. */
    static constexpr int pixel_size = PIXELS * slice_quads;
    static constexpr int filter_size = BESRA_SIMT_SLICE * filter_quads;
    static constexpr int stage_size = pixel_size + filter_size, tile_size = PIXELS * filter_quads;
    static constexpr int shared_size = BESRA_MAX(2 * stage_size, WARPS_K *tile_size);
    static constexpr int pixel_loads = pixel_size / threads;
    static constexpr int filter_loads = BESRA_MAX(filter_size / threads, 1);
    /* Of the output, for each thread, and in one round of the epilogue. */
    static constexpr int items = tile_size / threads, batch = 4;

    const besra_conv_params &p;
    int first_pixel, group, first_filter;
    Position corners[pixel_loads];
    unsigned corner_offsets[pixel_loads];
    const float4 *weights;
    Input next_pixels[pixel_loads];
    float4 next_filters[filter_loads];
    int next_capacity; /* The real channels of those pixels, or more. */
    Accumulator acc[rows][quads * 4] = {};

    BESRA_DEVICE SimtTile(const besra_conv_params &params) : p(params) {
        int tile = blockIdx.x;
        group = take_remainder(tile, p.filter_tiles);
        first_filter = take_remainder(group, p.group_tiles) * FILTERS;
        first_pixel = tile * PIXELS;
#pragma unroll
        for (int i = 0; i < pixel_loads; i++) {
            int pixel = first_pixel + (threadIdx.x + i * threads) / slice_quads;
            Position at = corners[i] = window_corner(p, min(pixel, p.pixels - 1));
            corner_offsets[i] = cell_offset(p.in, at.image, at.y, at.x) + group * p.channels;
        }
        size_t k = ((size_t)group * p.slices + first_slice()) * BESRA_SIMT_SLICE +
                   threadIdx.x % filter_size / filter_quads;
        weights = static_cast<const float4 *>(p.weights) +
                  (k * p.padded_filters + first_filter) / 4 + threadIdx.x % filter_quads;
    }

    BESRA_DEVICE int first_slice() const { return blockIdx.y * p.slices_per_split; }
    static BESRA_DEVICE int warp_k() { return threadIdx.x / 32 / (warps_m * warps_n); }

    /* Lanes lie in squares of four. Each 16 bytes then serve two lanes of a square, and shared
     * memory gives half a warp its loads at once instead of a quarter. */
    static BESRA_DEVICE int first_row() {
        int lane = lane_id() / 2 % 2 + lane_id() / (2 * lanes_n) * 2;
        return threadIdx.x / 32 / warps_n % warps_m * rows * lanes_m + lane;
    }
    static BESRA_DEVICE int first_quad() {
        int lane = lane_id() % 2 + lane_id() / 4 % (lanes_n / 2) * 2;
        return threadIdx.x / 32 % warps_n * quads * lanes_n + lane;
    }

    BESRA_DEVICE void fetch_filters() {
#pragma unroll
        for (int i = 0; i < filter_loads; i++)
            next_filters[i] = weights[i * (threads / filter_quads / 4) * p.padded_filters];
        weights += slice_quads * p.padded_filters;
    }

    BESRA_DEVICE void fetch_pixels(int slice) {
        int line = slice * slice_quads + threadIdx.x % slice_quads;
        int channel = take_remainder(line, p.tap_pieces) * 4;
        int across = take_remainder(line, p.window_width) * p.window.x.dilation;
        int down = line * p.window.y.dilation;
        unsigned tap_offset = cell_offset(p.in, 0, down, across) + channel;
        next_capacity = p.channels - channel;
#pragma unroll
        for (int i = 0; i < pixel_loads; i++) {
            bool is_real = line < p.window.y.size &
                           is_inside(p.in, corners[i].y + down, corners[i].x + across);
            unsigned offset = corner_offsets[i] + tap_offset;
            next_pixels[i] = {};
            if (is_real)
                next_pixels[i] = M::is_aligned ? Input::load(p.in.data, offset)
                                               : load_channels<typename M::Input>(p.in.data, offset,
                                                                                  next_capacity);
        }
    }

    BESRA_DEVICE void fill(float4 *stage) {
        /* What follows a pixel's last channel may be a NaN, which a zero weight does not cancel. */
        if (M::is_aligned && !M::is_integer && p.channels % 4 != 0) {
#pragma unroll
            for (int i = 0; i < pixel_loads * 4; i++)
                if (i % 4 >= next_capacity) next_pixels[i / 4].at[i % 4] = 0.0f;
        }
#pragma unroll
        for (int i = 0; i < pixel_loads; i++) {
            const Input &piece = next_pixels[i];
            stage[threadIdx.x + i * threads] = {piece[0], piece[1], piece[2], piece[3]};
        }
#pragma unroll
        for (int i = 0; i < filter_loads; i++)
            if (filter_size >= threads || threadIdx.x < filter_size)
                stage[pixel_size + threadIdx.x + i * threads] = next_filters[i];
    }

    /* Unrolled 8 deep, which fits the instruction cache of Pascal. */
    BESRA_DEVICE void multiply(const float4 *stage) {
        constexpr int steps = slice_quads / WARPS_K;
        const float4 *pixels = stage + first_row() * slice_quads + warp_k() * steps;
        const float4 *filters =
            stage + pixel_size + warp_k() * steps * 4 * filter_quads + first_quad();
#pragma unroll 2
        for (int step = 0; step < steps; step++) {
            float4 b[4][quads];
#pragma unroll
            for (int i = 0; i < 4 * quads; i++)
                b[i / quads][i % quads] =
                    filters[(step * 4 + i / quads) * filter_quads + i % quads * lanes_n];
#pragma unroll
            for (int row = 0; row < rows; row++) {
                float4 a = pixels[row * lanes_m * slice_quads + step];
#pragma unroll
                for (int i = 0; i < 4 * quads * 4; i++) {
                    int k = i / (quads * 4), filter = i % (quads * 4);
                    add_product(acc[row][filter], (&a.x)[k], (&b[k][filter / 4].x)[filter % 4]);
                }
            }
        }
    }

    BESRA_DEVICE void main_loop(float4 *shared) {
        int end = min(first_slice() + p.slices_per_split, p.slices), stage = 0;
        fetch_filters();
        prefetch_later_weights(p, threads);
        await_earlier_kernels();
        fetch_pixels(first_slice());
#pragma unroll 1
        for (int next = first_slice() + 1; next <= end; next++) {
            fill(shared + stage);
            __syncthreads();
            if (next < end) {
                fetch_filters();
                fetch_pixels(next);
            }
            multiply(shared + stage);
            stage = stage_size - stage;
        }
    }

    BESRA_DEVICE void share_sums(float4 *shared) const {
        float4 *own = shared + warp_k() * tile_size + first_row() * filter_quads + first_quad();
        __syncthreads();
#pragma unroll
        for (int i = 0; i < rows * quads; i++)
            own[i / quads * lanes_m * filter_quads + i % quads * lanes_n] =
                bits_of_four(acc[i / quads] + i % quads * 4);
        __syncthreads();
    }

    /* From here on, a thread's items are `threads` quads apart, and `own` is its first. */
    static BESRA_DEVICE void add_up_warps(const float4 *own, Accumulator *sums) {
#pragma unroll
        for (int i = 0; i < WARPS_K; i++) add_four(sums, own[i * tile_size]);
    }

    /* Split-K. False but in the last block to arrive, which then has the totals in its first warps'
     * place, and zeros in the others'. */
    BESRA_DEVICE bool add_up_blocks(float4 *own) const {
        float4 *parts = reinterpret_cast<float4 *>(p.partials) +
                        (size_t)blockIdx.x * gridDim.y * tile_size + threadIdx.x;
#pragma unroll 4
        for (int item = 0; item < items; item++) {
            Accumulator sums[4] = {};
            add_up_warps(own + item * threads, sums);
            __stcg(parts + blockIdx.y * tile_size + item * threads, bits_of_four(sums));
        }
        if (!is_last_to_arrive(p)) return false;
        constexpr int loads_in_flight = 16, together = BESRA_MAX(loads_in_flight / items, 1);
        Accumulator totals[items][4] = {};
#pragma unroll together
        for (int split = 0; split < (int)gridDim.y; split++) {
#pragma unroll
            for (int item = 0; item < items; item++)
                add_four(totals[item], __ldcg(parts + split * tile_size + item * threads));
        }
#pragma unroll
        for (int i = 0; i < items * WARPS_K; i++)
            own[i * threads] = i < items ? bits_of_four(totals[i % items]) : float4{};
        return true;
    }

    BESRA_DEVICE int pixel_of(int item) const {
        return first_pixel + (threadIdx.x + item * threads) / filter_quads;
    }

    /* `capacity` is the real channels from `channel` on. */
    BESRA_DEVICE void add_residual(float *values, int pixel, int channel, int capacity) const {
        unsigned from = (unsigned)pixel * p.residual.pitch + channel;
        if (M::may_be_int8 && p.residual_scale) {
            add_dequantised(values,
                            same_bits<unsigned>(Piece<int8_t, 4>::load(p.residual.data, from)),
                            p.residual_scale);
            return;
        }
        auto residual = load_channels<typename M::Real>(p.residual.data, from, capacity);
#pragma unroll
        for (int i = 0; i < 4; i++) values[i] += residual[i];
    }

    BESRA_DEVICE void store(const float *values, int pixel, int channel, int capacity) const {
        unsigned to = (unsigned)pixel * p.out.pitch + channel;
        if (M::may_be_int8 && p.not_finite.of_image)
            flag_if_not_finite<4>(p.not_finite, pixel, values, capacity);
        if (M::may_be_int8 && p.out_inverse_scale)
            quantise_vector<4>(values, p.out_inverse_scale).store(p.out.data, to, capacity);
        else
            store_channels<typename M::Real>(p.out.data, to, capacity, values);
    }

    BESRA_DEVICE void epilogue(const float4 *own) const {
        int filter = first_filter + threadIdx.x % filter_quads * 4;
        int channel = group * p.filters + filter, capacity = p.filters - filter;
        if (capacity <= 0) return;
        auto bias = Piece<Accumulator, 4>::load(p.bias, group * p.padded_filters + filter);
#pragma unroll 1
        for (int first = 0; first < items && pixel_of(first) < p.pixels; first += batch) {
            float values[batch * 4];
#pragma unroll
            for (int i = 0; i < batch; i++) {
                Piece<Accumulator, 4> sums = bias;
                add_up_warps(own + (first + i) * threads, sums.at);
#pragma unroll
                for (int j = 0; j < 4; j++)
                    values[i * 4 + j] = M::is_integer ? sums[j] * p.scale[filter + j] : sums[j];
            }
            activate<float>(p.activation, values);
            if (p.residual.data) {
#pragma unroll
                for (int i = 0; i < batch; i++)
                    add_residual(values + i * 4, min(pixel_of(first + i), p.pixels - 1), channel,
                                 capacity);
                activate_piecewise(p.after_residual, values);
            }
#pragma unroll
            for (int i = 0; i < batch; i++)
                if (pixel_of(first + i) < p.pixels)
                    store(values + i * 4, pixel_of(first + i), channel, capacity);
        }
    }

    BESRA_DEVICE void run() {
        __shared__ float4 shared[shared_size];
        main_loop(shared);
        share_sums(shared);
        if (gridDim.y > 1 && !add_up_blocks(shared + threadIdx.x)) return;
        epilogue(shared + threadIdx.x);
    }
};

using f32_maps = Maps<float, float, true, false>;
using f16_maps = Maps<float, half, true, false>;
using any_f32_maps = Maps<float, float, false, false>;
using any_f16_maps = Maps<float, half, false, false>;
using f16_to_int8_maps = Maps<float, half, false, true>;
using int8_maps = Maps<int, half, true, true>;

#define KERNEL(maps, pixels, filters, warps_k, blocks)                                             \
    BESRA_KERNEL(BESRA_SIMT_BLOCK, blocks)                                                         \
    simt_##maps##_##pixels##x##filters(const __grid_constant__ besra_conv_params p) {              \
        SimtTile<maps##_maps, pixels, filters, warps_k>(p).run();                                  \
    }
BESRA_SIMT_TILES(KERNEL)
