/* Where a frame's tiles lie. A view is a tile, by row and then column; or after those the whole. */
#ifndef BESRA_COMPOSE_TILE_GRID_H
#define BESRA_COMPOSE_TILE_GRID_H

#include "post/box.h"

typedef struct {
    int32_t start, size; /* Of what is tiled, in the picture. */
    int32_t tile_size, count;
} besra_tile_axis;

typedef struct {
    besra_tile_axis x, y;
} besra_tile_grid;

/* The fewest tiles that overlap by a fifth, evenly spaced. */
besra_tile_axis besra_tile_axis_of(int32_t start, int32_t size, uint32_t tile_size);
int32_t besra_tile_start(const besra_tile_axis *axis, int32_t tile);
/* The tiles from *first to *last include all that meet the span. */
void besra_tiles_meeting(const besra_tile_axis *axis, float low, float high, int32_t *first,
                         int32_t *last);
int64_t besra_tile_count(const besra_tile_grid *grid);
besra_box besra_tile_view(const besra_tile_grid *grid, int32_t view);

#endif
