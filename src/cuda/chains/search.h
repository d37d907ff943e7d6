/* The tile that a chain is expected to run fastest with. */
#ifndef BESRA_CUDA_CHAINS_SEARCH_H
#define BESRA_CUDA_CHAINS_SEARCH_H

#include "cuda/chains/tiling.h"

enum { BESRA_MOST_TILE_SIDES = 24, BESRA_FEWEST_CHAIN_THREADS = 128 };

/* The sides of a tile that are worth a try, from the shortest. */
typedef struct {
    int heights[BESRA_MOST_TILE_SIDES], widths[BESRA_MOST_TILE_SIDES];
    int height_count, width_count;
} besra_tile_sides;

besra_tile_sides besra_chain_tile_sides(const besra_chain_draft *draft);

/* For a finished draft. These give false if no tile fits the device. The first tries a few tiles,
 * which is enough to compare chains. The second tries those and more. */
bool besra_chain_tile_roughly(const besra_cuda_device *device, const besra_chain_draft *draft,
                              besra_chain_tiling *best);
bool besra_chain_tile_best(const besra_cuda_device *device, const besra_chain_draft *draft,
                           besra_chain_tiling *best);

#endif
