/* FP16 convolution of an image of up to four channels, which is too thin for the GEMM kernels'
 * loads.
 *
 * Who loads: every thread, once: all the weights, and the input of the block's patch.
 * Who multiplies: every warp, with mma.sync, for two lines of the patch at a time.
 * Shared memory: the input, the weights, and each tap's offset. A pixel is two words, which are
 * just what one thread gives the tensor cores for one tap. They lie in two planes, since the tensor
 * cores want them in registers that are not neighbours. */
#if __CUDA_ARCH__ >= 750
#include "cuda/kernels/epilogue.cuh"
#include "cuda/tiles.h"

/* Each thread has LOADS in flight. */
template <int LOADS>
BESRA_DEVICE void load_box(const besra_stem_params &p, Position origin, unsigned *box) {
    const besra_conv_params &conv = p.conv;
    uint64_t real_channels = ~0ull >> (64 - 16 * conv.channels);
    int top = origin.y * conv.window.y.stride - conv.window.y.pad_before;
    int left = origin.x * conv.window.x.stride - conv.window.x.pad_before;
    const uint64_t *image =
        static_cast<const uint64_t *>(conv.in.data) + origin.image * conv.in.h * conv.in.w;
    for (int first = threadIdx.x; first < p.box_pixels; first += LOADS * BESRA_CUDA_BLOCK) {
        uint64_t pixels[LOADS] = {};
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            int y = first + i * BESRA_CUDA_BLOCK, x = left + take_remainder(y, p.box_width);
            if (first + i * BESRA_CUDA_BLOCK < p.box_pixels && is_inside(conv.in, top + y, x))
                pixels[i] = image[(top + y) * conv.in.w + x];
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            int at = first + i * BESRA_CUDA_BLOCK;
            uint64_t pixel = pixels[i] & real_channels;
            if (at < p.box_pixels) {
                box[at] = pixel;
                box[p.box_pixels + at] = pixel >> 32;
            }
        }
    }
}

/* A warp takes two lines of the patch at a time. */
template <int FILTERS, bool INT8_MAPS> BESRA_DEVICE void convolve(const besra_stem_params &p) {
    using Accumulators = Fragments<float, 2, FILTERS / 32>;
    constexpr int slice_words = FILTERS * 4;
    extern __shared__ __align__(8) unsigned box[];
    __shared__ __align__(16) float bias[FILTERS];
    const besra_conv_params &conv = p.conv;
    uint2 *weights = reinterpret_cast<uint2 *>(box + 2 * p.box_pixels);
    int *tap_offsets = reinterpret_cast<int *>(weights + conv.slices * slice_words),
        box_width = p.box_width.value;
    Position origin = {(int)blockIdx.x};
    int first_filter = take_remainder(origin.image, conv.filter_tiles) * FILTERS;
    origin.x = take_remainder(origin.image, p.patches_across) * BESRA_STEM_WIDTH;
    origin.y = take_remainder(origin.image, p.patches_down) * p.patch_height;
/* The taps that pad the last slice have zero weights, and repeat the last real one. */
#pragma unroll 1
    for (int tap = threadIdx.x; tap < conv.slices * 4; tap += BESRA_CUDA_BLOCK) {
        int row = min(tap, conv.window.y.size * conv.window.x.size - 1);
        int column = take_remainder(row, conv.window_width);
        tap_offsets[tap] =
            row * conv.window.y.dilation * box_width + column * conv.window.x.dilation;
    }
    const uint2 *packed = static_cast<const uint2 *>(conv.weights) + first_filter * 4;
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < conv.slices * slice_words; i += BESRA_CUDA_BLOCK)
        weights[i] = __ldg(packed + (i / slice_words * conv.padded_filters * 4 + i % slice_words));
    if (threadIdx.x < FILTERS) bias[threadIdx.x] = conv.bias[first_filter + threadIdx.x];
    await_earlier_kernels();
    load_box<FILTERS == 32 ? 3 : 8>(p, origin, box);
    __syncthreads();

    int lines = min(p.patch_height, conv.out.h - origin.y);
    int line_stride = conv.window.y.stride * box_width, x = origin.x + lane_id() / 4;
#pragma unroll 1
    for (int line = threadIdx.x / 32 * 2; line < lines; line += BESRA_STEM_LINES) {
        Accumulators acc;
        acc.start(bias);
        Epilogue<Accumulators, FILTERS / 8, INT8_MAPS> epilogue(conv, 0, first_filter);
        const unsigned *corners = box + line * line_stride + lane_id() / 4 * conv.window.x.stride;
        int slice = 0, tap_offset = tap_offsets[lane_id() % 4];
#pragma unroll 1
        do {
            const unsigned *tap = corners + tap_offset;
            tap_offset = tap_offsets[min(slice + 1, conv.slices - 1) * 4 + lane_id() % 4];
            uint2 filters[FILTERS / 8];
#pragma unroll
            for (int i = 0; i < FILTERS / 8; i++)
                filters[i] = weights[slice * slice_words + i * 32 + lane_id()];
#pragma unroll
            for (int band = 0; band < 2; band++) {
                const unsigned *left = tap + band * line_stride;
                const unsigned *right = left + 8 * conv.window.x.stride;
                uint4 pixels = {left[0], right[0], left[p.box_pixels], right[p.box_pixels]};
#pragma unroll
                for (int i = 0; i < FILTERS / 8; i++)
                    acc.multiply(band, i, pixels, filters[i].x, filters[i].y);
            }
        } while (++slice < conv.slices);
        int pixel = (origin.image * conv.out.h + origin.y + line) * conv.out.w + x;
#pragma unroll
        for (int row = 0; row < 4; row++)
            epilogue.pixels[row] = line + row / 2 < lines && x + row % 2 * 8 < conv.out.w
                                       ? pixel + row / 2 * conv.out.w + row % 2 * 8
                                       : -1;
        epilogue.begin();
        epilogue.run(acc);
    }
}

#define KERNEL(name, type, filters, blocks)                                                        \
    BESRA_KERNEL(BESRA_CUDA_BLOCK, blocks) name(const __grid_constant__ besra_stem_params p) {     \
        convolve<filters, type == BESRA_I8>(p);                                                    \
    }
BESRA_STEMS(KERNEL)
#endif
