/* The stage of post/dense_map.h. The map is read once, by scan_map; resizing a class map reads it
 * again only at the borders of classes. The grid's y axis is the image. */
#include "cuda/kernels/exact/map_tile.cuh"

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

/* Short tiles, so that a 1080p picture has enough of them for every SM. */
constexpr int TILE_ROWS = 8;
using Tile = PixelTile<TILE_ROWS>;

/* Calls fill(tile, pixel) for this block's tiles. pixel(row) is the place of the thread's pixel. */
template <class T, class Fill> BESRA_DEVICE void fill_tiles(const besra_map_job &p, Fill fill) {
    const besra_frame_job &frame = p.frames[blockIdx.y];
    Tile::Area area = {besra_frame_first_pixel(&frame.x), besra_frame_first_pixel(&frame.y),
                       frame.x.inside_count, frame.y.inside_count};
    T *array = static_cast<T *>(frame.array);
    await_earlier_kernels();
    for (int number = blockIdx.x; number < area.tile_count(); number += gridDim.x) {
        Tile tile(p.map, frame, area, number);
        if (!tile.warp_has_columns()) continue;
        T *top = array + (int64_t)tile.top * area.width + tile.left + threadIdx.x;
        fill(tile, [&](int row) { return top + (int64_t)row * area.width; });
    }
}

/* A thread reads for all its rows before it stores any, so that the loads overlap. */
template <class Pixel, class Value>
BESRA_DEVICE void fill_column(const Tile &tile, Pixel pixel, Value value_at) {
    decltype(value_at(0, tile.across)) values[TILE_ROWS];
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++) values[row] = value_at(row, tile.down(row));
#pragma unroll
    for (int row = 0; row < TILE_ROWS; row++)
        if (tile.has_column() && row < tile.height) *pixel(row) = values[row];
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) resize_to_floats(const __grid_constant__ besra_map_job p) {
    fill_tiles<float>(p, [&](const Tile &tile, auto pixel) {
        fill_column(tile, pixel, [&](int, besra_taps down) {
            return besra_map_sample(&p.map, blockIdx.y, tile.across, down, 0);
        });
    });
}

/* For a map of one channel. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) resize_to_bytes(const __grid_constant__ besra_map_job p) {
    besra_map_job job = p;
    job.cell_classes = nullptr; /* Saying so drops their code. */
    fill_tiles<uint8_t>(p, [&](const Tile &tile, auto pixel) {
        fill_column(tile, pixel, [&](int, besra_taps down) {
            return besra_map_byte(&job, blockIdx.y, tile.across, down);
        });
    });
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

/* It gives what besra_map_best_class does. Every pixel first takes the class of a cell beside it,
 * and those at the borders of classes are then written again. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, 3) resize_to_classes(const __grid_constant__ besra_map_job p) {
    int columns = p.map.x.cells;
    const uint8_t *classes = p.cell_classes + (int64_t)blockIdx.y * columns * p.map.y.cells;
    fill_tiles<uint8_t>(p, [&](const Tile &tile, auto pixel) {
        besra_taps x = tile.across;
        unsigned border_rows = 0;
        fill_column(tile, pixel, [&](int row, besra_taps y) {
            const uint8_t *upper = classes + y.first * columns,
                          *lower = classes + y.second * columns;
            uint8_t id = upper[x.first];
            if ((upper[x.second] ^ id) | (lower[x.first] ^ id) | (lower[x.second] ^ id))
                border_rows |= 1u << row;
            return id;
        });
#pragma unroll 1
        for (int row = 0; row < tile.height; row++) {
            besra_taps y = tile.down(row);
            if (tile.has_column() && border_rows >> row & 1)
                *pixel(row) = best_class_between(p.map, x, y);
        }
    });
}
