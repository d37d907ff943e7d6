/* How the kernels of dense maps share out a picture's pixels. The grid's y axis is the image. */
#pragma once

#include "cuda/kernels/common.cuh"
#include "cuda/post_params.h"

constexpr int TILE_SIDE = 32, WARPS = BESRA_CUDA_BLOCK / TILE_SIDE;

BESRA_DEVICE besra_taps taps_of_lane(besra_taps own, int lane) {
    return {__shfl_sync(WHOLE_WARP, own.first, lane), __shfl_sync(WHOLE_WARP, own.second, lane),
            __shfl_sync(WHOLE_WARP, own.weight, lane)};
}

/* A warp's square of pixels. Finding taps takes divisions, so lane i finds only those of column i
 * and of row i. It fills that column. Lanes past the picture's edge repeat its last. */
template <class T> struct Tile {
    besra_taps across, lane_down;
    int height; /* 0 for a lane without a column. */
    T *corner;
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
        corner = static_cast<T *>(frame.array) + (int64_t)up * pitch + left;
    }

    /* For the whole warp to call. */
    BESRA_DEVICE besra_taps down(int row) const { return taps_of_lane(lane_down, row); }

    BESRA_DEVICE void store(int row, T value) const {
        if (row < height) corner[row * pitch + lane_id()] = value;
    }

    BESRA_DEVICE void store_column(const T (&values)[TILE_SIDE]) const {
        T *at = corner + lane_id();
        if (height == TILE_SIDE) {
#pragma unroll
            for (int row = 0; row < TILE_SIDE; row++, at += pitch) *at = values[row];
        } else {
#pragma unroll
            for (int row = 0; row < TILE_SIDE; row++) store(row, values[row]);
        }
    }
};

/* Calls fill(tile) for this warp's tiles, once the kernels ahead have ended. Neighbouring tiles go
 * to different SMs, so that a small picture, or a place with many borders of classes, is shared
 * out. */
template <class T, class Fill> BESRA_DEVICE void fill_tiles(const besra_map_job &p, Fill fill) {
    const besra_frame_job frame = p.frames[blockIdx.y];
    int across = (frame.x.inside_count + TILE_SIDE - 1) / TILE_SIDE;
    int count = across * ((frame.y.inside_count + TILE_SIDE - 1) / TILE_SIDE);
    await_earlier_kernels();
    for (int number = threadIdx.x / TILE_SIDE * gridDim.x + blockIdx.x; number < count;
         number += gridDim.x * WARPS)
        fill(Tile<T>(p.map, frame, number % across * TILE_SIDE, number / across * TILE_SIDE));
}
