/* The stage of post/dense_map.h. The map is read once, by scan_map; resizing a class map reads it
 * again only at the borders of classes. The grid's y axis is the image. */
#include "cuda/kernels/exact/map_channels.cuh"

/* Of equal scores the first wins. */
struct BestClass {
    float score = -INFINITY;
    int id = 0;

    BESRA_DEVICE void add(float value, int channel) {
        id = value > score ? channel : id;
        score = BESRA_MAX(value, score);
    }
};

/* A thread for each class. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) copy_class_scores(const __grid_constant__ besra_map_job p) {
    int image = blockIdx.y, channel = blockIdx.x * BESRA_CUDA_BLOCK + threadIdx.x;
    const besra_frame_job &frame = p.frames[image];
    await_earlier_kernels();
    if (!frame.data || channel >= p.map.channels) return;
    float score = besra_map_read(&p.map, image, 0, channel);
    static_cast<float *>(frame.array)[channel] = score;
    if (!besra_map_value_is_valid(&p.map, score)) p.not_finite[image] = 1;
}

/* A thread for each cell. It gives what besra_map_scan_cell does. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) scan_map(const __grid_constant__ besra_map_job p) {
    int image = blockIdx.y, cell = blockIdx.x * BESRA_CUDA_BLOCK + threadIdx.x;
    int cell_count = p.map.x.cells * p.map.y.cells;
    bool has_work = cell < cell_count && p.frames[image].data;
    await_earlier_kernels();
    if (!has_work) return;
    BestClass best;
    bool is_valid = true;
    for (int first = 0; first < p.map.channels; first += Channels::lanes) {
        Channels values(p.map, image, cell, first);
#pragma unroll
        for (int i = 0; i < Channels::lanes; i++) {
            is_valid &= besra_map_value_is_valid(&p.map, values.at[i]);
            if (first + i < p.map.channels) best.add(values.at[i], first + i);
        }
    }
    if (!is_valid) p.not_finite[image] = 1;
    if (p.cell_classes) p.cell_classes[(int64_t)image * cell_count + cell] = best.id;
}

constexpr int TILE_SIDE = 32, WARPS = BESRA_CUDA_BLOCK / TILE_SIDE;

/* A warp's square of pixels. Finding taps takes divisions, so lane i finds only those of column i
 * and of row i. It fills that column. Lanes past the picture's edge repeat its last. */
template <class T> struct Tile {
    besra_taps across, lane_down;
    int height; /* 0 for a lane without a column. */
    T *top;
    int pitch;

    BESRA_DEVICE Tile(const besra_dense_map &map, const besra_frame_job &frame, int left, int up) {
        pitch = frame.x.inside_count;
        int x = min(left + lane_id(), pitch - 1);
        int y = min(up + lane_id(), frame.y.inside_count - 1);
        across =
            besra_map_taps(map.sampling, map.x, &frame.x, besra_frame_first_pixel(&frame.x) + x);
        lane_down =
            besra_map_taps(map.sampling, map.y, &frame.y, besra_frame_first_pixel(&frame.y) + y);
        height = left + lane_id() < pitch ? min(frame.y.inside_count - up, TILE_SIDE) : 0;
        top = static_cast<T *>(frame.array) + (int64_t)up * pitch + x;
    }

    /* For the whole warp to call. */
    BESRA_DEVICE besra_taps down(int row) const {
        return {__shfl_sync(WHOLE_WARP, lane_down.first, row),
                __shfl_sync(WHOLE_WARP, lane_down.second, row),
                __shfl_sync(WHOLE_WARP, lane_down.weight, row)};
    }

    BESRA_DEVICE void store(int row, T value) const {
        if (row < height) top[row * pitch] = value;
    }
};

/* Calls fill(tile) for this warp's tiles. Neighbouring tiles go to different SMs, so that a small
 * picture, or a place with many borders of classes, is shared out. */
template <class T, class Fill> BESRA_DEVICE void fill_tiles(const besra_map_job &p, Fill fill) {
    const besra_frame_job &frame = p.frames[blockIdx.y];
    int across = (frame.x.inside_count + TILE_SIDE - 1) / TILE_SIDE;
    int count = across * ((frame.y.inside_count + TILE_SIDE - 1) / TILE_SIDE);
    await_earlier_kernels();
    for (int number = threadIdx.x / TILE_SIDE * gridDim.x + blockIdx.x; number < count;
         number += gridDim.x * WARPS)
        fill(Tile<T>(p.map, frame, number % across * TILE_SIDE, number / across * TILE_SIDE));
}

/* It gives what besra_map_sample does. Each lane mixes the two rows of cells of its row of pixels,
 * into shared memory. A pixel is then one mix of two of those. Where the map is fine, its columns
 * take several passes. */
template <class T, class Convert>
BESRA_DEVICE void resize_channel(const besra_dense_map &map, const Tile<T> &tile, Convert convert) {
    constexpr int MOST_COLUMNS = 16, PADDED_ROWS = TILE_SIDE + 4; /* Against bank conflicts. */
    __shared__ __align__(16) float block_mixed[WARPS][MOST_COLUMNS][PADDED_ROWS];
    auto mixed = block_mixed[threadIdx.x / TILE_SIDE];
    besra_taps x = tile.across, y = tile.lane_down;
    int upper = y.first * map.x.cells, lower = y.second * map.x.cells;
    for (int first_lane = 0, end_lane; first_lane < TILE_SIDE; first_lane = end_lane) {
        int left = __shfl_sync(WHOLE_WARP, x.first, first_lane);
        end_lane = __popc(__ballot_sync(WHOLE_WARP, x.second < left + MOST_COLUMNS));
        int right = __shfl_sync(WHOLE_WARP, x.second, end_lane - 1);
        __syncwarp(); /* The last pass may still need its columns. */
#pragma unroll 4
        for (int column = left; column <= right; column++)
            mixed[column - left][lane_id()] =
                besra_mix(besra_map_read(&map, blockIdx.y, upper + column, 0),
                          besra_map_read(&map, blockIdx.y, lower + column, 0), y.weight);
        __syncwarp();
        if (lane_id() < first_lane || lane_id() >= end_lane) continue;
        const float *before = mixed[x.first - left], *after = mixed[x.second - left];
        /* All are read before any is stored, since a store could be to shared memory. */
        float values[TILE_SIDE];
#pragma unroll
        for (int row = 0; row < TILE_SIDE; row++)
            values[row] = besra_mix(before[row], after[row], x.weight);
#pragma unroll
        for (int row = 0; row < TILE_SIDE; row++) tile.store(row, convert(values[row]));
    }
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) resize_to_floats(const __grid_constant__ besra_map_job p) {
    fill_tiles<float>(p, [&](const Tile<float> &tile) {
        resize_channel(p.map, tile, [](float value) { return value; });
    });
}

/* For a map of one channel. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) resize_to_bytes(const __grid_constant__ besra_map_job p) {
    fill_tiles<uint8_t>(p, [&](const Tile<uint8_t> &tile) {
        resize_channel(p.map, tile, [&](float value) { return besra_map_byte_of(&p, value); });
    });
}

/* In the order of besra_map_sample. */
BESRA_DEVICE float interpolate(besra_taps x, besra_taps y, float upper_left, float upper_right,
                               float lower_left, float lower_right) {
    return besra_mix(besra_mix(upper_left, lower_left, y.weight),
                     besra_mix(upper_right, lower_right, y.weight), x.weight);
}

BESRA_DEVICE uint8_t best_class_between(const besra_dense_map &map, besra_taps x, besra_taps y) {
    int image = blockIdx.y, upper = y.first * map.x.cells, lower = y.second * map.x.cells;
    BestClass best;
#pragma unroll 1
    for (int first = 0; first < map.channels; first += Channels::lanes) {
        Channels upper_left(map, image, upper + x.first, first);
        Channels upper_right(map, image, upper + x.second, first);
        Channels lower_left(map, image, lower + x.first, first);
        Channels lower_right(map, image, lower + x.second, first);
#pragma unroll
        for (int i = 0; i < Channels::lanes; i++) {
            float value = interpolate(x, y, upper_left.at[i], upper_right.at[i], lower_left.at[i],
                                      lower_right.at[i]);
            if (first + i < map.channels) best.add(value, first + i);
        }
    }
    return best.id;
}

/* It gives what besra_map_best_class does. Rows of pixels that lie between the same cells look at
 * those once. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, 3) resize_to_classes(const __grid_constant__ besra_map_job p) {
    int columns = p.map.x.cells;
    const uint8_t *classes = p.cell_classes + (int64_t)blockIdx.y * columns * p.map.y.cells;
    fill_tiles<uint8_t>(p, [&](const Tile<uint8_t> &tile) {
        besra_taps x = tile.across;
        for (int row = 0, end; row < TILE_SIDE; row = end) {
            besra_taps y = tile.down(row);
            end = __popc(__ballot_sync(WHOLE_WARP, tile.lane_down.first <= y.first));
            const uint8_t *upper = classes + y.first * columns;
            const uint8_t *lower = classes + y.second * columns;
            uint8_t id = upper[x.first];
            bool is_border =
                (upper[x.second] ^ id) | (lower[x.first] ^ id) | (lower[x.second] ^ id);
#pragma unroll 1
            for (; row < end; row++) {
                y.weight = __shfl_sync(WHOLE_WARP, tile.lane_down.weight, row);
                if (is_border && row < tile.height) id = best_class_between(p.map, x, y);
                tile.store(row, id);
            }
        }
    });
}
