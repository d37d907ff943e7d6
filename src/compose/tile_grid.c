#include "compose/tile_grid.h"

enum { OVERLAP_DIVISOR = 5 };

besra_tile_axis besra_tile_axis_of(int32_t start, int32_t size, uint32_t tile_size) {
    int32_t side = (int32_t)BESRA_MIN(tile_size, (uint32_t)size);
    int32_t longest_step = side - side / OVERLAP_DIVISOR;
    return (besra_tile_axis){.start = start,
                             .size = size,
                             .tile_size = side,
                             .count = 1 + (int32_t)besra_ceil_div(size - side, longest_step)};
}

int32_t besra_tile_start(const besra_tile_axis *axis, int32_t tile) {
    int64_t travel = axis->size - axis->tile_size;
    return axis->start + (int32_t)(travel * tile / BESRA_MAX(axis->count - 1, 1));
}

void besra_tiles_meeting(const besra_tile_axis *axis, float low, float high, int32_t *first,
                         int32_t *last) {
    float end = (float)(axis->count - 1);
    float step = (float)BESRA_MAX(axis->size - axis->tile_size, 1) / BESRA_MAX(end, 1);
    *first = (int32_t)besra_clamp((low - (float)(axis->start + axis->tile_size)) / step, 0, end);
    *last = (int32_t)besra_clamp((high - (float)axis->start) / step + 1, 0, end);
}

int64_t besra_tile_count(const besra_tile_grid *grid) {
    return (int64_t)grid->x.count * grid->y.count;
}

besra_box besra_tile_view(const besra_tile_grid *grid, int32_t view) {
    const besra_tile_axis *x = &grid->x, *y = &grid->y;
    if (view == besra_tile_count(grid))
        return besra_box_of((float)x->start, (float)y->start, (float)(x->start + x->size),
                            (float)(y->start + y->size));
    float left = (float)besra_tile_start(x, view % x->count);
    float top = (float)besra_tile_start(y, view / x->count);
    return besra_box_of(left, top, left + (float)x->tile_size, top + (float)y->tile_size);
}
