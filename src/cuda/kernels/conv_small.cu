/* FP16 convolution of a layer so small that its time is all latency, such as a linear layer of a
 * few hundred queries. After the kernel ahead has ended, there is one trip to memory.
 *
 * Who loads: every thread, straight into the tensor cores' operands. A sum does not care in which
 * order it takes its channels, so a thread takes 8 neighbouring ones. The weights arrive, and the
 * addresses are worked out, while the kernel ahead still runs.
 * Who multiplies: every warp, with mma.sync, for the block's whole tile and its own slices of K.
 * Shared memory: only the warps' partial sums, which the first warp adds up in their order. */
#if __CUDA_ARCH__ >= 750
#include "cuda/direct_tiles.h"
#include "cuda/kernels/early_start.cuh"
#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/halves.cuh"
#include "cuda/kernels/hold.cuh"

template <int BANDS, int SLICES> struct SmallTile {
    using Accumulators = Fragments<float, BANDS, 1>;
    static constexpr int rows = 2 * BANDS;

    besra_conv_params p;
    int warps = blockDim.x / 32;
    int first_pixel, first_filter;
    Halves<8> weights[SLICES][4];
    int offsets[SLICES][rows]; /* Of this thread's pieces of the input; -1 for zeros. */
    int channels_left[SLICES];

    BESRA_DEVICE SmallTile(const besra_conv_params &params) : p(params) {
        int tile = blockIdx.x;
        first_filter = take_remainder(tile, p.filter_tiles) * BESRA_SMALL_FILTERS;
        first_pixel = tile * 16 * BANDS;
    }

    BESRA_DEVICE int slice_of(int own) const { return threadIdx.x / 32 * SLICES + own; }
    BESRA_DEVICE int pixel_of(int row) const { return first_pixel + row * 8 + lane_id() / 4; }

    BESRA_DEVICE void load_weights() {
#pragma unroll
        for (int i = 0; i < SLICES * 4; i++) {
            int row = slice_of(i / 4) * p.padded_filters + first_filter + i % 4 * 8;
            weights[i / 4][i % 4] = Halves<8>::load(static_cast<const half *>(p.weights) +
                                                        (row * BESRA_SMALL_SLICE + lane_id() * 8),
                                                    slice_of(i / 4) < p.slices);
        }
    }

    BESRA_DEVICE void locate_pieces() {
        Position corners[rows];
#pragma unroll
        for (int row = 0; row < rows; row++) corners[row] = window_corner(p, pixel_of(row));
#pragma unroll
        for (int own = 0; own < SLICES; own++) {
            int line = slice_of(own) * 4 + lane_id() % 4;
            int channel = take_remainder(line, p.tap_pieces) * 8;
            int column = take_remainder(line, p.window_width);
            channels_left[own] = p.channels - channel;
#pragma unroll
            for (int row = 0; row < rows; row++) {
                int y = corners[row].y + line * p.window.y.dilation;
                int x = corners[row].x + column * p.window.x.dilation;
                bool is_real =
                    line < p.window.y.size && pixel_of(row) < p.pixels && is_inside(p.in, y, x);
                offsets[own][row] =
                    is_real ? (int)cell_offset(p.in, corners[row].image, y, x) + channel : -1;
                /* Keeps this work ahead of the wait. */
                asm volatile("" : "+r"(offsets[own][row]));
            }
        }
    }

    /* What follows a pixel's last channel may be anything, and zero weights do not cancel a NaN. */
    BESRA_DEVICE void clear_padding(Halves<8> (&pixels)[SLICES][rows]) const {
#pragma unroll
        for (int i = 0; i < SLICES * 4; i++) {
            int left = channels_left[i / 4] - i % 4 * 2;
            unsigned kept = left >= 2 ? ~0u : left == 1 ? 0xffffu : 0;
#pragma unroll
            for (int row = 0; row < rows; row++) pixels[i / 4][row].words[i % 4] &= kept;
        }
    }

    BESRA_DEVICE void multiply(Accumulators &acc, const Halves<8> (&pixels)[SLICES][rows]) const {
#pragma unroll
        for (int i = 0; i < SLICES * 2 * BANDS * 4; i++) {
            int eighth = i % 4, band = i / 4 % BANDS, word = i / (4 * BANDS) % 2 * 2;
            int own = i / (8 * BANDS);
            const unsigned *upper = pixels[own][2 * band].words + word;
            const unsigned *lower = pixels[own][2 * band + 1].words + word;
            const unsigned *filter = weights[own][eighth].words + word;
            acc.multiply(band, eighth, {upper[0], lower[0], upper[1], lower[1]}, filter[0],
                         filter[1]);
        }
    }

    BESRA_DEVICE void add_up_warps(Accumulators &acc) const {
        extern __shared__ float4 parts[];
        constexpr int vectors = Accumulators::count / 4;
        int warp = threadIdx.x / 32;
#pragma unroll
        for (int i = 0; i < vectors; i++)
            if (warp)
                parts[((warp - 1) * vectors + i) * 32 + lane_id()] = bits_of_four(acc.acc + i * 4);
        __syncthreads();
        if (warp) return;
#pragma unroll 3
        for (int other = 0; other < warps - 1; other++) {
#pragma unroll
            for (int i = 0; i < vectors; i++)
                add_four(acc.acc + i * 4, parts[(other * vectors + i) * 32 + lane_id()]);
        }
    }

    BESRA_DEVICE void run() {
        bool is_first_warp = threadIdx.x < 32;
        Accumulators acc;
        Epilogue<Accumulators> epilogue(p, 0, first_filter);
        load_weights();
        acc.start(is_first_warp ? p.bias + first_filter : (const void *)no_bias);
        hold(p.in.data, p.channels, warps);
        hold_epilogue(p);
        prefetch_later_weights(p, blockDim.x);
        locate_pieces();
#pragma unroll
        for (int row = 0; row < rows; row++)
            epilogue.pixels[row] = pixel_of(row) < p.pixels ? pixel_of(row) : -1;
        await_earlier_kernels();
        Halves<8> pixels[SLICES][rows];
#pragma unroll
        for (int i = 0; i < SLICES * rows; i++) {
            int offset = offsets[i / rows][i % rows];
            pixels[i / rows][i % rows] =
                Halves<8>::load(static_cast<const half *>(p.in.data) + offset, offset >= 0);
        }
        if (is_first_warp) epilogue.begin();
        if (p.channels % 8 != 0) clear_padding(pixels);
        multiply(acc, pixels);
        if (warps > 1) add_up_warps(acc);
        if (is_first_warp) epilogue.run(acc);
    }
};

#define KERNEL(bands, slices, warps)                                                               \
    BESRA_KERNEL(warps * 32)                                                                       \
    small_##bands##x##slices(const __grid_constant__ besra_conv_params p) {                        \
        start_next_if_early(p);                                                                    \
        SmallTile<bands, slices>(p).run();                                                         \
    }
BESRA_SMALL_TILES(KERNEL)
#endif
