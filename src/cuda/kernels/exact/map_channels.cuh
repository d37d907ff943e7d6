/* How the kernels of maps and masks read a dense map. */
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
