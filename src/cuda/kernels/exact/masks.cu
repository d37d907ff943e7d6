/* The stage of post/mask.h. The windows are cut into tiles of 32 rows of one word, and all the
 * GPU's warps share them. A warp puts the logits of the cells under its tile in shared memory. Each
 * lane then makes one row's word, mixing the two rows of cells only once for each pair of columns.
 */
#include "cuda/kernels/exact/key_search.cuh"
#include "cuda/kernels/exact/map_channels.cuh"

constexpr int TILE_SIDE = BESRA_MASK_WORD_BITS, WARPS = BESRA_CUDA_BLOCK / 32;
/* Enough where a cell is two pixels wide. Smaller pictures have few pixels that share a cell. */
constexpr int MOST_TILE_CELLS = 18 * 18;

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

/* Lane i has the taps of the tile's column i and of its row i. It gets that row's bits. */
template <class Logit>
BESRA_DEVICE unsigned make_word(besra_taps across, besra_taps y, Logit logit) {
    int cell_before = __shfl_up_sync(WHOLE_WARP, across.first, 1);
    unsigned starts = __ballot_sync(WHOLE_WARP, across.first != cell_before);
    unsigned word = 0;
    for (int column = 0; column < TILE_SIDE; starts &= starts - 1) {
        int first = __shfl_sync(WHOLE_WARP, across.first, column);
        int second = __shfl_sync(WHOLE_WARP, across.second, column);
        float left = besra_mix(logit(y.first, first), logit(y.second, first), y.weight);
        float right = besra_mix(logit(y.first, second), logit(y.second, second), y.weight);
        int end = starts ? __ffs(starts) - 1 : TILE_SIDE;
        for (; column < end; column++) {
            float weight = __shfl_sync(WHOLE_WARP, across.weight, column);
            if (besra_mix(left, right, weight) > 0) word |= 1u << column;
        }
    }
    return word;
}

BESRA_DEVICE unsigned make_word(const Mask &mask, besra_taps across, besra_taps down) {
    __shared__ float block_logits[WARPS][MOST_TILE_CELLS];
    float *logits = block_logits[threadIdx.x / 32];
    int left = __shfl_sync(WHOLE_WARP, across.first, 0);
    int top = __shfl_sync(WHOLE_WARP, down.first, 0);
    int columns = __shfl_sync(WHOLE_WARP, across.second, TILE_SIDE - 1) + 1 - left;
    int rows = __shfl_sync(WHOLE_WARP, down.second, TILE_SIDE - 1) + 1 - top;
    if (rows * columns > MOST_TILE_CELLS)
        return make_word(across, down, [&](int y, int x) { return mask.logit(y, x); });
    __syncwarp(); /* The last tile may still need its logits. */
    for (int i = lane_id(); i < rows * columns; i += 32)
        logits[i] = mask.logit(top + i / columns, left + i % columns);
    __syncwarp();
    return make_word(across, down,
                     [&](int y, int x) { return logits[(y - top) * columns + x - left]; });
}

BESRA_DEVICE int count_tiles(int64_t side) { return ((int)side + TILE_SIDE - 1) / TILE_SIDE; }

/* Lanes past the window's edge repeat its last column and row. */
BESRA_DEVICE void fill_tile(const Mask &mask, besra_mask_window window, int number) {
    const besra_dense_map &map = mask.job.map;
    const besra_frame_job &frame = mask.job.selected.frames[mask.image];
    int width = window.width, height = window.height, words = count_tiles(width);
    int left = number % words * TILE_SIDE, row = number / words * TILE_SIDE + lane_id();
    int x = window.x + min(left + lane_id(), width - 1), y = window.y + min(row, height - 1);
    unsigned word = make_word(mask, besra_map_taps(map.sampling, map.x, &frame.x, x),
                              besra_map_taps(map.sampling, map.y, &frame.y, y));
    if (width - left < TILE_SIDE) word &= (1u << (width - left)) - 1;
    auto *bits = reinterpret_cast<unsigned *>(static_cast<char *>(frame.array) + window.offset);
    if (row < height) bits[(int64_t)row * words + number % words] = word;
}

BESRA_DEVICE Mask load_mask(const besra_mask_job &p, int image, int detection) {
    __shared__ float block_coefficients[WARPS][BESRA_MOST_COEFFICIENTS];
    float *coefficients = block_coefficients[threadIdx.x / 32];
    besra_level_row row = besra_select_kept_row(&p.selected, image, detection).row;
    __syncwarp(); /* The last mask may still need its coefficients. */
    for (int i = lane_id(); i < p.coefficient_count; i += 32)
        coefficients[i] = besra_mask_coefficient(&p, row, i);
    __syncwarp();
    return {p, image, besra_level_row_number(row), coefficients};
}

/* The grid's y axis is the image. A warp's tiles follow each other, so most share one mask. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, 4) fill_masks(const __grid_constant__ besra_mask_job p) {
    int image = blockIdx.y;
    const besra_mask_window *windows = p.windows + (int64_t)image * p.selected.nms.max_kept;
    int64_t capacity = p.selected.frames[image].array_size;
    await_earlier_kernels();
    int count = p.selected.nms.tallies[image].kept_count;
    /* p.sizes has the same sum, but across the bus. */
    if (count == 0 || windows[count - 1].offset + besra_mask_size(windows[count - 1]) > capacity)
        return;
    auto tiles_of = [&](int detection) {
        if (detection >= count) return 0;
        return count_tiles(windows[detection].width) * count_tiles(windows[detection].height);
    };
    int own_sum = 0;
    for (int detection = lane_id(); detection < count; detection += 32)
        own_sum += tiles_of(detection);
    int total = __shfl_sync(WHOLE_WARP, warp_sum_through(own_sum), 31);
    int warps = gridDim.x * WARPS, share = (total + warps - 1) / warps;
    int tile = (threadIdx.x / 32 * gridDim.x + blockIdx.x) * share, end = min(tile + share, total);
    for (int first = 0, passed = 0; tile < end; first += 32) {
        /* A lane for each of 32 windows. */
        int own_tiles = tiles_of(first + lane_id());
        int own_end = passed + warp_sum_through(own_tiles);
        passed = __shfl_sync(WHOLE_WARP, own_end, 31);
        while (tile < min(end, passed)) {
            int owner = __ffs(__ballot_sync(WHOLE_WARP, tile < own_end)) - 1;
            int window_start = __shfl_sync(WHOLE_WARP, own_end - own_tiles, owner);
            int window_end = __shfl_sync(WHOLE_WARP, own_end, owner);
            besra_mask_window window = windows[first + owner];
            Mask mask = load_mask(p, image, first + owner);
            for (; tile < min(end, window_end); tile++)
                fill_tile(mask, window, tile - window_start);
        }
    }
}
