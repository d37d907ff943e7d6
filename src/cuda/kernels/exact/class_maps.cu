/* The stage of post/dense_map.h, for a map of several classes. scan_map reads the scores once. The
 * resize reads them again only at the borders of classes. The grid's y axis is the image. */
#include "cuda/kernels/exact/map_channels.cuh"
#include "cuda/kernels/exact/map_tiles.cuh"

/* Of equal scores the first wins. */
struct BestClass {
    float score = -INFINITY;
    int id = 0;

    BESRA_DEVICE void add(float value, int channel) {
        id = value > score ? channel : id;
        score = BESRA_MAX(value, score);
    }
};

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
    p.cell_classes[(int64_t)image * cell_count + cell] = best.id;
}

using ClassTile = Tile<uint8_t>;

/* The best classes of the four cells around a pixel, a byte for each. */
struct Winners {
    unsigned ids;

    BESRA_DEVICE int at(int corner) const { return ids >> 8 * corner & 0xff; }
    BESRA_DEVICE bool differ() const { return ids != at(0) * 0x01010101u; }
};

BESRA_DEVICE Winners winners_at(const besra_dense_map &map, const uint8_t *classes, besra_taps x,
                                besra_taps y) {
    const uint8_t *upper = classes + y.first * map.x.cells;
    const uint8_t *lower = classes + y.second * map.x.cells;
    return {upper[x.first] | upper[x.second] << 8 | lower[x.first] << 16 |
            (unsigned)lower[x.second] << 24};
}

BESRA_DEVICE besra_map_corners corners_of_lane(besra_map_corners own, int lane) {
    return {__shfl_sync(WHOLE_WARP, own.upper_left, lane),
            __shfl_sync(WHOLE_WARP, own.upper_right, lane),
            __shfl_sync(WHOLE_WARP, own.lower_left, lane),
            __shfl_sync(WHOLE_WARP, own.lower_right, lane)};
}

/* Moves all four by more than the rounding of any score between them. A NaN stays one. */
BESRA_DEVICE besra_map_corners past_rounding(besra_map_corners c, float direction) {
    constexpr float relative_error = 0x1p-20f, least_error = 1e-30f;
    float size =
        fabsf(c.upper_left) + fabsf(c.upper_right) + fabsf(c.lower_left) + fabsf(c.lower_right);
    float shift = direction * (2 * size * relative_error + least_error);
    return {c.upper_left + shift, c.upper_right + shift, c.lower_left + shift,
            c.lower_right + shift};
}

BESRA_DEVICE bool is_under(besra_map_corners a, besra_map_corners b) {
    return a.upper_left < b.upper_left & a.upper_right < b.upper_right &
           a.lower_left < b.lower_left & a.lower_right < b.lower_right;
}

/* The classes that may be best somewhere between four cells: bit i stands for i, i + 32, and so on.
 * One that is under a winner in all four cells is under it between them. The whole warp calls this
 * with the same cells, and each lane tests its own classes. */
BESRA_DEVICE unsigned find_rivals(const besra_dense_map &map, besra_taps x, besra_taps y,
                                  Winners winners) {
    besra_map_corners of_winner = past_rounding(
        besra_map_read_corners(&map, blockIdx.y, x, y, winners.at(lane_id() % 4)), -1);
    unsigned rivals = 0;
#pragma unroll 1
    for (int first = 0; first < map.channels; first += 32) {
        int channel = min(first + lane_id(), map.channels - 1);
        besra_map_corners own =
            past_rounding(besra_map_read_corners(&map, blockIdx.y, x, y, channel), 1);
        bool is_beaten = first + lane_id() >= map.channels;
#pragma unroll
        for (int corner = 0; corner < 4; corner++)
            is_beaten |= is_under(own, corners_of_lane(of_winner, corner));
        rivals |= __ballot_sync(WHOLE_WARP, !is_beaten);
    }
    return rivals;
}

/* For each lane, those of its own cells. None if it is not at a border. */
BESRA_DEVICE unsigned rivals_of_lanes(const besra_dense_map &map, besra_taps x, besra_taps y,
                                      Winners winners) {
    unsigned own = 0;
    for (unsigned left = __ballot_sync(WHOLE_WARP, winners.differ()); left;) {
        int lane = __ffs(left) - 1;
        besra_taps cells = taps_of_lane(x, lane);
        unsigned rivals = find_rivals(map, cells, y, {__shfl_sync(WHOLE_WARP, winners.ids, lane)});
        if (x.first == cells.first) own = rivals;
        left &= ~__ballot_sync(WHOLE_WARP, x.first == cells.first);
    }
    return own;
}

constexpr int ROWS_AT_ONCE = 8;

/* Rows `row` to `end` lie between the same cells. */
BESRA_DEVICE void fill_among_rivals(const besra_dense_map &map, const ClassTile &tile, int row,
                                    int end, besra_taps y, Winners winners) {
    besra_taps x = tile.across;
    unsigned rivals = rivals_of_lanes(map, x, y, winners);
#pragma unroll 1
    for (; row < end; row += ROWS_AT_ONCE) {
        float weights[ROWS_AT_ONCE];
        BestClass best[ROWS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            weights[i] = __shfl_sync(WHOLE_WARP, tile.lane_down.weight, min(row + i, end - 1));
#pragma unroll 1
        for (int first = 0; first < map.channels; first += 32) {
            for (unsigned left = rivals; left; left &= left - 1) {
                int channel = first + __ffs(left) - 1;
                if (channel >= map.channels) break;
                besra_map_corners corners = besra_map_read_corners(&map, blockIdx.y, x, y, channel);
#pragma unroll
                for (int i = 0; i < ROWS_AT_ONCE; i++)
                    best[i].add(besra_map_class_score(corners, x.weight, weights[i]), channel);
            }
        }
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            if (row + i < end) tile.store(row + i, winners.differ() ? best[i].id : winners.at(0));
    }
}

/* Rows of pixels that lie between the same cells look at those once. */
BESRA_DEVICE void fill_from_coarse_map(const besra_dense_map &map, const uint8_t *classes,
                                       const ClassTile &tile) {
    for (int row = 0, end; row < TILE_SIDE; row = end) {
        besra_taps y = tile.down(row);
        end = __popc(__ballot_sync(WHOLE_WARP, tile.lane_down.first <= y.first));
        Winners winners = winners_at(map, classes, tile.across, y);
        if (__any_sync(WHOLE_WARP, winners.differ()))
            fill_among_rivals(map, tile, row, end, y, winners);
        else
            for (; row < end; row++) tile.store(row, winners.at(0));
    }
}

/* Borders are thin here. Their pixels are listed, so that every lane has one to work on. */
BESRA_DEVICE void fill_from_fine_map(const besra_map_job &p, const uint8_t *classes,
                                     const ClassTile &tile) {
    __shared__ uint16_t block_borders[WARPS][TILE_SIDE * TILE_SIDE];
    uint16_t *borders = block_borders[threadIdx.x / TILE_SIDE];
    int count = 0;
    __syncwarp(); /* The last tile may still need its list. */
#pragma unroll 1
    for (int first = 0; first < TILE_SIDE; first += ROWS_AT_ONCE) {
        Winners winners[ROWS_AT_ONCE];
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            winners[i] = winners_at(p.map, classes, tile.across, tile.down(first + i));
#pragma unroll
        for (int i = 0; i < ROWS_AT_ONCE; i++) {
            bool is_border = winners[i].differ() && first + i < tile.height;
            unsigned lanes = __ballot_sync(WHOLE_WARP, is_border);
            int place = count + __popc(lanes & ((1u << lane_id()) - 1));
            if (is_border)
                borders[place] = (first + i) * TILE_SIDE + lane_id();
            else
                tile.store(first + i, winners[i].at(0));
            count += __popc(lanes);
        }
    }
    __syncwarp();
    for (int first = 0; first < count; first += 32) {
        int pixel = borders[min(first + lane_id(), count - 1)];
        int row = pixel / TILE_SIDE, column = pixel % TILE_SIDE;
        besra_taps x = taps_of_lane(tile.across, column), y = tile.down(row);
        if (first + lane_id() < count)
            tile.corner[row * tile.pitch + column] = besra_map_best_class(&p, blockIdx.y, x, y);
    }
}

/* The class of all the cells that a tile reads, or -1. A map that is much finer than the picture
 * has too many cells to look at. */
BESRA_DEVICE int only_class(const besra_dense_map &map, const uint8_t *classes,
                            const ClassTile &tile) {
    int top = tile.down(0).first, bottom = tile.down(TILE_SIDE - 1).second;
    if (bottom - top > 2 * TILE_SIDE) return -1;
    int id = classes[top * map.x.cells + __shfl_sync(WHOLE_WARP, tile.across.first, 0)];
    int differences = 0;
#pragma unroll 4
    for (int y = top; y <= bottom; y++) {
        const uint8_t *line = classes + y * map.x.cells;
        differences |= (line[tile.across.first] ^ id) | (line[tile.across.second] ^ id);
    }
    return __any_sync(WHOLE_WARP, differences) ? -1 : id;
}

/* Where the rows are aligned, two lanes write each. */
BESRA_DEVICE void fill_with_one_class(const ClassTile &tile, uint8_t id) {
    constexpr int vector_bytes = sizeof(uint4);
    bool is_ragged = tile.height == 0 || ((uintptr_t)tile.corner | tile.pitch) % vector_bytes != 0;
    if (__any_sync(WHOLE_WARP, is_ragged)) {
        for (int row = 0; row < tile.height; row++) tile.store(row, id);
        return;
    }
    unsigned word = id * 0x01010101u;
    for (int row = lane_id() / 2; row < tile.height; row += TILE_SIDE / 2)
        reinterpret_cast<uint4 *>(tile.corner + row * tile.pitch)[lane_id() % 2] = {word, word,
                                                                                    word, word};
}

/* It gives what besra_map_best_class does. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_MAP_BLOCKS_PER_SM)
resize_to_classes(const __grid_constant__ besra_map_job p) {
    const uint8_t *classes = p.cell_classes + (int64_t)blockIdx.y * p.map.x.cells * p.map.y.cells;
    fill_tiles<uint8_t>(p, [&](const ClassTile &tile) {
        int id = only_class(p.map, classes, tile);
        int cells_down = tile.down(TILE_SIDE - 1).first - tile.down(0).first;
        if (id >= 0)
            fill_with_one_class(tile, id);
        else if (cells_down <= TILE_SIDE / ROWS_AT_ONCE)
            fill_from_coarse_map(p.map, classes, tile);
        else
            fill_from_fine_map(p, classes, tile);
    });
}
