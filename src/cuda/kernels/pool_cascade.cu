/* Max pools in a row that keep a map's size, as in SPP and SPPF. Their halos would be most of a
 * small map, so a block takes the whole of one image, and a piece or two of its channels.
 *
 * Shared memory: the map, twice. A pool takes maxima along the lines from the first copy to the
 * second, and then along the columns back. */
#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/max_pieces.cuh"
#include "cuda/pool_cascade_params.h"

/* Around `at`, which is cell `position` of an axis whose cells lie `stride` apart. */
BESRA_DEVICE uint4 largest_along(const besra_window_axis &axis, const uint4 *at, int position,
                                 int length, int stride) {
    uint4 largest = *at;
#pragma unroll 5
    for (int tap = 0; tap < axis.size; tap++) {
        int cell = min(max(position + tap - axis.pad_before, 0), length - 1);
        largest = larger_halves(largest, at[(cell - position) * stride]);
    }
    return largest;
}

BESRA_KERNEL(BESRA_MOST_ITEM_THREADS)
pool_cascade(const __grid_constant__ besra_pool_cascade_params p) {
    extern __shared__ __align__(16) uint4 map[];
    int pieces = 1 << p.piece_shift, items = p.in.h * p.in.w * pieces;
    uint4 *along_lines = map + items;
    auto in_map = [&](const besra_map &whole, int item) {
        unsigned pixel = blockIdx.y * p.in.h * p.in.w + (item >> p.piece_shift);
        unsigned channel = (blockIdx.x * pieces + (item & (pieces - 1))) * 8;
        return reinterpret_cast<uint4 *>(static_cast<half *>(whole.data) +
                                         (pixel * whole.pitch + channel));
    };
    await_earlier_kernels();
    for (int item = threadIdx.x; item < items; item += blockDim.x) map[item] = *in_map(p.in, item);
#pragma unroll 1
    for (int i = 0; i < p.count; i++) {
        __syncthreads();
#pragma unroll 1
        for (int item = threadIdx.x; item < items; item += blockDim.x) {
            int y = item >> p.piece_shift, x = take_remainder(y, p.width);
            along_lines[item] = largest_along(p.windows[i].x, map + item, x, p.in.w, pieces);
        }
        __syncthreads();
#pragma unroll 1
        for (int item = threadIdx.x; item < items; item += blockDim.x) {
            int y = item >> p.piece_shift;
            take_remainder(y, p.width);
            uint4 largest =
                largest_along(p.windows[i].y, along_lines + item, y, p.in.h, p.in.w * pieces);
            map[item] = largest;
            if (p.outs[i].data) *in_map(p.outs[i], item) = largest;
        }
    }
}
#endif
