/* The stage of post/mask.h. A block fills a window a tile at a time: it puts the logits of the
 * cells under the tile in shared memory, and each warp's vote on a row of pixels is one word of
 * bits. */
#include "cuda/kernels/exact/key_search.cuh"
#include "cuda/kernels/exact/map_tile.cuh"

using Tile = PixelTile<32>;
constexpr int MOST_TILE_CELLS = 4096;

/* A block for each image. */
BESRA_KERNEL(BESRA_NMS_BLOCK) place_masks(const __grid_constant__ besra_mask_job p) {
    __shared__ int64_t total;
    int image = blockIdx.x;
    await_earlier_kernels();
    int count = p.selected.nms.tallies[image].kept_count;
    int64_t placed = 0;
    for (int first = 0; first < count; first += BESRA_NMS_BLOCK) {
        int detection = first + threadIdx.x;
        besra_kept_row kept = besra_select_kept_row(&p.selected, image, min(detection, count - 1));
        besra_mask_window window = besra_mask_window_of(&p, kept);
        int64_t size = detection < count ? besra_mask_size(window) : 0;
        window.offset = placed + block_sum_before(size);
        if (detection < count) {
            p.windows[kept.place] = window;
            p.rows[kept.place] = window;
        }
        if (threadIdx.x == BESRA_NMS_BLOCK - 1) total = window.offset + size;
        __syncthreads();
        placed = total;
    }
    if (threadIdx.x == 0) p.sizes[image] = placed;
}

struct Mask {
    const besra_mask_job &job;
    int image, channel;        /* The channel is for a mask without coefficients. */
    const float *coefficients; /* In shared memory. */

    /* The sum has the order of the CPU's. */
    BESRA_DEVICE float sum_at(int cell) const {
        int count = job.coefficient_count, first = 0;
        float sums[Channels::lanes] = {}, sum = 0;
        for (; job.map.plane.field_stride == 1 && first + Channels::lanes <= count;
             first += Channels::lanes) {
            Channels values(job.map, image, cell, first);
#pragma unroll
            for (int i = 0; i < Channels::lanes; i++)
                sums[i] += coefficients[first + i] * values.at[i];
        }
        for (; first < count; first++)
            sum += coefficients[first] * besra_map_read(&job.map, image, cell, first);
#pragma unroll
        for (int i = 0; i < Channels::lanes; i++) sum += sums[i];
        return sum;
    }

    BESRA_DEVICE float logit(int row, int column) const {
        int cell = row * job.map.x.cells + column;
        float value =
            job.coefficient_count ? sum_at(cell) : besra_map_read(&job.map, image, cell, channel);
        if (!besra_is_finite(value)) job.selected.reports[image].not_finite = 1;
        return value;
    }
};

/* Lane i gets the warp's word of the tile's row i. */
template <class Logit> BESRA_DEVICE unsigned vote_on_rows(const Tile &tile, Logit logit) {
    besra_taps x = tile.across;
    unsigned own_word = 0;
    for (int row = 0; row < tile.height; row++) {
        besra_taps y = tile.down(row);
        float value = interpolate(x, y, logit(y.first, x.first), logit(y.first, x.second),
                                  logit(y.second, x.first), logit(y.second, x.second));
        unsigned word = __ballot_sync(WHOLE_WARP, tile.has_column() && value > 0);
        if (row == lane_id()) own_word = word;
    }
    return own_word;
}

BESRA_DEVICE unsigned make_word(const Mask &mask, const Tile &tile) {
    __shared__ float logits[MOST_TILE_CELLS];
    __shared__ int first_column, last_column;
    if (threadIdx.x == 0) first_column = tile.across.first;
    if (threadIdx.x == BESRA_CUDA_BLOCK - 1) last_column = tile.across.second;
    __syncthreads();
    int left = first_column, columns = last_column + 1 - left;
    int top = tile.down(0).first, rows = tile.down(tile.height - 1).second + 1 - top;
    /* The picture is then hardly larger than the map, and few pixels would share a cell. */
    bool overflows = rows * columns > MOST_TILE_CELLS;
    for (int i = threadIdx.x; !overflows && i < rows * columns; i += BESRA_CUDA_BLOCK)
        logits[i] = mask.logit(top + i / columns, left + i % columns);
    __syncthreads();
    if (!tile.warp_has_columns()) return 0;
    if (overflows) return vote_on_rows(tile, [&](int y, int x) { return mask.logit(y, x); });
    return vote_on_rows(tile, [&](int y, int x) { return logits[(y - top) * columns + x - left]; });
}

BESRA_DEVICE void fill_window(const besra_mask_job &p, int image, int detection) {
    __shared__ float coefficients[BESRA_MOST_COEFFICIENTS];
    const besra_frame_job &frame = p.selected.frames[image];
    besra_mask_window window = p.windows[(int64_t)image * p.selected.nms.max_kept + detection];
    Tile::Area area = {(int)window.x, (int)window.y, (int)window.width, (int)window.height};
    int number = blockIdx.x % BESRA_BLOCKS_PER_MASK;
    if (number >= area.tile_count()) return;
    besra_level_row row = besra_select_kept_row(&p.selected, image, detection).row;
    __syncthreads(); /* The last mask may still need its coefficients. */
    for (int i = threadIdx.x; i < p.coefficient_count; i += BESRA_CUDA_BLOCK)
        coefficients[i] = besra_mask_coefficient(&p, row, i);
    Mask mask = {p, image, besra_level_row_number(row), coefficients};
    char *bits = static_cast<char *>(frame.array) + window.offset;
    for (; number < area.tile_count(); number += BESRA_BLOCKS_PER_MASK) {
        Tile tile(p.map, frame, area, number);
        unsigned word = make_word(mask, tile);
        if (!tile.warp_has_columns() || lane_id() >= tile.height) continue;
        char *line = bits + (tile.top + lane_id()) * besra_mask_stride(window.width);
        reinterpret_cast<unsigned *>(line)[(tile.left + threadIdx.x) / BESRA_MASK_WORD_BITS] = word;
    }
}

/* The grid's y axis is the image. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) fill_masks(const __grid_constant__ besra_mask_job p) {
    int image = blockIdx.y, detection = blockIdx.x / BESRA_BLOCKS_PER_MASK;
    await_earlier_kernels();
    int count = p.selected.nms.tallies[image].kept_count;
    if (detection >= count) return;
    /* p.sizes has the same sum, but across the bus. */
    besra_mask_window last = p.windows[(int64_t)image * p.selected.nms.max_kept + count - 1];
    if (last.offset + besra_mask_size(last) > p.selected.frames[image].array_size) return;
    for (; detection < count; detection += gridDim.x / BESRA_BLOCKS_PER_MASK)
        fill_window(p, image, detection);
}
