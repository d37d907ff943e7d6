/* What the kernels share that sample a dense map at a picture's pixels. */
#pragma once

#include "cuda/kernels/pieces.cuh"
#include "cuda/post_params.h"

/* Up to eight neighbouring channels of a cell. Maps are channels last, so one channel at a time
 * would make a warp touch as many cache lines as eight at a time do. */
struct Channels {
    static constexpr int lanes = 8;
    float at[lanes]; /* 0 past the map's last channel. */

    BESRA_DEVICE Channels(const besra_dense_map &map, int image, int cell, int first) {
        const besra_plane &plane = map.plane;
        int64_t index = image * plane.image_stride + (int64_t)cell * plane.cell_stride + first;
        const char *data =
            static_cast<const char *>(plane.data) + index * besra_real_size(plane.type);
        if (plane.field_stride != 1 || first + lanes > map.channels || (uintptr_t)data % 16) {
#pragma unroll
            for (int i = 0; i < lanes; i++)
                at[i] = first + i < map.channels ? besra_map_read(&map, image, cell, first + i) : 0;
        } else if (plane.type == BESRA_F16) {
            load<half>(data);
        } else {
            load<float>(data);
        }
    }

    template <class T> BESRA_DEVICE void load(const void *data) {
        Piece<T, lanes> piece = Piece<T, lanes>::load(data, 0);
#pragma unroll
        for (int i = 0; i < lanes; i++) at[i] = piece[i];
    }
};

/* A block's rectangle of pixels. Each thread has a column of it, and each lane knows the taps of
 * one row, since finding taps takes divisions. */
template <int ROWS> struct PixelTile {
    static_assert(ROWS <= 32);
    int left, top, width, height; /* Within the area that is tiled. */
    besra_taps across, lane_down;

    struct Area {
        int x, y, width, height; /* In the picture. */

        BESRA_DEVICE int tiles_across() const { return besra_ceil_div(width, BESRA_CUDA_BLOCK); }
        BESRA_DEVICE int tile_count() const {
            return tiles_across() * besra_ceil_div(height, ROWS);
        }
    };

    /* Threads past the area's edge repeat its last column and row. */
    BESRA_DEVICE PixelTile(const besra_dense_map &map, const besra_frame_job &frame, Area area,
                           int number) {
        left = number % area.tiles_across() * BESRA_CUDA_BLOCK;
        top = number / area.tiles_across() * ROWS;
        width = min(area.width - left, BESRA_CUDA_BLOCK);
        height = min(area.height - top, ROWS);
        int x = area.x + left + min((int)threadIdx.x, width - 1);
        int y = area.y + top + min(lane_id(), height - 1);
        across = besra_map_taps(map.sampling, map.x, &frame.x, x);
        lane_down = besra_map_taps(map.sampling, map.y, &frame.y, y);
    }

    BESRA_DEVICE bool has_column() const { return (int)threadIdx.x < width; }
    BESRA_DEVICE bool warp_has_columns() const { return (int)threadIdx.x / 32 * 32 < width; }

    /* For the whole warp to call. */
    BESRA_DEVICE besra_taps down(int row) const {
        return {__shfl_sync(WHOLE_WARP, lane_down.first, row),
                __shfl_sync(WHOLE_WARP, lane_down.second, row),
                __shfl_sync(WHOLE_WARP, lane_down.weight, row)};
    }
};

/* In the order of besra_map_sample. */
BESRA_DEVICE float interpolate(besra_taps x, besra_taps y, float upper_left, float upper_right,
                               float lower_left, float lower_right) {
    return besra_mix(besra_mix(upper_left, lower_left, y.weight),
                     besra_mix(upper_right, lower_right, y.weight), x.weight);
}
