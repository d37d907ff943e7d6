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

/* It gives what besra_map_best_class does. */
BESRA_DEVICE uint8_t best_class(const besra_map_job &p, int image, besra_taps x, besra_taps y) {
    const besra_dense_map &map = p.map;
    int upper = y.first * map.x.cells, lower = y.second * map.x.cells;
    const uint8_t *classes = p.cell_classes + (int64_t)image * map.x.cells * map.y.cells;
    uint8_t corner = classes[upper + x.first];
    if ((classes[upper + x.second] == corner) & (classes[lower + x.first] == corner) &
        (classes[lower + x.second] == corner))
        return corner;
    BestClass best;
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

/* Short tiles, so that a 1080p picture has one for each block that an H100 holds. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) resize_map(const __grid_constant__ besra_map_job p) {
    using Tile = PixelTile<8>;
    int image = blockIdx.y;
    const besra_frame_job &frame = p.frames[image];
    Tile::Area area = {besra_frame_first_pixel(&frame.x), besra_frame_first_pixel(&frame.y),
                       frame.x.inside_count, frame.y.inside_count};
    void *array = frame.array;
    await_earlier_kernels();
    for (int number = blockIdx.x; number < area.tile_count(); number += gridDim.x) {
        Tile tile(p.map, frame, area, number);
        if (!tile.warp_has_columns()) continue;
        for (int row = 0; row < tile.height; row++) {
            besra_taps down = tile.down(row);
            if (!tile.has_column()) continue;
            int64_t at = (int64_t)(tile.top + row) * area.width + tile.left + threadIdx.x;
            if (p.field == BESRA_FIELD_DEPTH)
                static_cast<float *>(array)[at] =
                    besra_map_sample(&p.map, image, tile.across, down, 0);
            else if (p.cell_classes)
                static_cast<uint8_t *>(array)[at] = best_class(p, image, tile.across, down);
            else
                static_cast<uint8_t *>(array)[at] = besra_map_byte(&p, image, tile.across, down);
        }
    }
}
