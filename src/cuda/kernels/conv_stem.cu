/* FP16 convolution of an image of up to four channels. A block puts the input of a patch in shared
 * memory. A pixel is 8 bytes, which is just what one thread gives the tensor cores for one tap. */
#if __CUDA_ARCH__ >= 750
#include "cuda/kernels/fragments.cuh"
#include "cuda/tiles.h"

BESRA_DEVICE void load_box(const besra_stem_params &p, Position origin, uint64_t *box) {
    const besra_conv_params &conv = p.conv;
    uint64_t real_channels = ~0ull >> (64 - 16 * conv.channels);
    int top = origin.y * conv.window.y.stride - conv.window.y.pad_before;
    int left = origin.x * conv.window.x.stride - conv.window.x.pad_before;
    const uint64_t *image =
        static_cast<const uint64_t *>(conv.in.data) + origin.image * conv.in.h * conv.in.w;
    for (int first = threadIdx.x; first < p.box_pixels; first += 3 * BESRA_CUDA_BLOCK) {
        uint64_t pixels[3] = {};
#pragma unroll
        for (int i = 0; i < 3; i++) {
            int y = first + i * BESRA_CUDA_BLOCK, x = left + take_remainder(y, p.box_width);
            if (first + i * BESRA_CUDA_BLOCK < p.box_pixels && is_inside(conv.in, top + y, x))
                pixels[i] = image[(top + y) * conv.in.w + x];
        }
#pragma unroll
        for (int i = 0; i < 3; i++)
            if (first + i * BESRA_CUDA_BLOCK < p.box_pixels)
                box[first + i * BESRA_CUDA_BLOCK] = pixels[i] & real_channels;
    }
}

/* A warp takes two lines of the patch at a time. */
template <class Sums> BESRA_DEVICE void convolve(const besra_stem_params &p) {
    extern __shared__ uint64_t box[];
    __shared__ __align__(16) float bias[BESRA_STEM_FILTERS];
    const besra_conv_params &conv = p.conv;
    uint2 *weights = reinterpret_cast<uint2 *>(box + p.box_pixels);
    int *tap_offsets = reinterpret_cast<int *>(weights + conv.slices * 128),
        box_width = p.box_width.value;
    Position origin = {(int)blockIdx.x};
    int first_filter = take_remainder(origin.image, conv.filter_tiles) * BESRA_STEM_FILTERS;
    origin.x = take_remainder(origin.image, p.patches_across) * BESRA_STEM_WIDTH;
    origin.y = take_remainder(origin.image, p.patches_down) * p.patch_height;
    /* The taps that pad the last slice have zero weights, and repeat the last real one. */
    for (int tap = threadIdx.x; tap < conv.slices * 4; tap += BESRA_CUDA_BLOCK) {
        int row = min(tap, conv.window.y.size * conv.window.x.size - 1);
        int column = take_remainder(row, conv.window_width);
        tap_offsets[tap] =
            row * conv.window.y.dilation * box_width + column * conv.window.x.dilation;
    }
    const uint2 *packed = static_cast<const uint2 *>(conv.weights) + first_filter * 4;
    for (int i = threadIdx.x; i < conv.slices * 128; i += BESRA_CUDA_BLOCK)
        weights[i] = __ldg(packed + i / 128 * conv.padded_filters * 4 + i % 128);
    if (threadIdx.x < BESRA_STEM_FILTERS) bias[threadIdx.x] = conv.bias[first_filter + threadIdx.x];
    await_earlier_kernels();
    load_box(p, origin, box);
    __syncthreads();

    int lines = min(p.patch_height, conv.out.h - origin.y);
    int line_step = conv.window.y.stride * box_width, x = origin.x + lane_id() / 4;
#pragma unroll 1
    for (int line = threadIdx.x / 32 * 2; line < lines; line += BESRA_STEM_LINES) {
        Sums sums;
        sums.start(bias);
        typename Sums::Outputs outputs(conv, 0, first_filter);
        const uint64_t *corners = box + line * line_step + lane_id() / 4 * conv.window.x.stride;
#pragma unroll 1
        for (int slice = 0; slice < conv.slices; slice++) {
            const uint64_t *tap = corners + tap_offsets[slice * 4 + lane_id() % 4];
            uint4 pixels[2];
#pragma unroll
            for (int band = 0; band < 2; band++) {
                uint64_t left = tap[band * line_step],
                         right = tap[band * line_step + 8 * conv.window.x.stride];
                pixels[band] = make_uint4(left, right, left >> 32, right >> 32);
            }
#pragma unroll
            for (int eighth = 0; eighth < 4; eighth++) {
                uint2 b = weights[slice * 128 + eighth * 32 + lane_id()];
#pragma unroll
                for (int band = 0; band < 2; band++)
                    sums.multiply(band, eighth, pixels[band], b.x, b.y);
            }
        }
        int pixel = (origin.image * conv.out.h + origin.y + line) * conv.out.w + x;
#pragma unroll
        for (int row = 0; row < 4; row++)
            outputs.pixels[row] = line + row / 2 < lines && x + row % 2 * 8 < conv.out.w
                                      ? pixel + row / 2 * conv.out.w + row % 2 * 8
                                      : -1;
        outputs.begin();
        sums.finish(outputs);
    }
}

BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_STEM_BLOCKS)
stem(const __grid_constant__ besra_stem_params p) { convolve<Fragments<float, 2, 1>>(p); }

BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_STEM_BLOCKS)
stem_to_int8(const __grid_constant__ besra_stem_params p) {
    convolve<Fragments<float, 2, 1, 4, true>>(p);
}
#endif
