/* How a chain is cut into tiles, and where everything lies in shared memory. */
#ifndef BESRA_CUDA_CHAINS_TILING_H
#define BESRA_CUDA_CHAINS_TILING_H

#include "cuda/chains/cost_model.h"
#include "cuda/chains/draft.h"
#include "cuda/device.h"

typedef struct {
    besra_chain_kind kind;
    bool is_wgmma;
    int bands, filters;
} besra_chain_unit;
extern const besra_chain_unit besra_chain_units[BESRA_UNIT_COUNT];

enum { BESRA_EVERY_UNIT = (1 << BESRA_UNIT_COUNT) - 1 };

typedef struct {
    int height, width; /* In the last layer's output. */
    int threads;
    unsigned units; /* A bit for each that layers may choose. */
} besra_chain_tile;

typedef struct {
    int height, width;
    int address, plane_bytes, line_bytes;
} besra_tiled_map;

typedef struct {
    int unit, unit_count, patches_across;
    int filters; /* With their padding. */
    int table, residual_table, weights, weight_bytes, bias;
} besra_tiled_layer;

typedef struct {
    besra_chain_tile tile;
    int tiles_down, tiles_across, tile_count, blocks;
    int last_load_reader;
    besra_tiled_map maps[BESRA_CHAIN_MAPS];
    besra_tiled_layer layers[BESRA_CHAIN_LAYERS];
    int table_bytes, shared_bytes;
    besra_chain_work work;
    besra_chain_layer_work layer_work[BESRA_CHAIN_LAYERS];
    double time_us;
} besra_chain_tiling;

/* For a finished draft. False if it does not fit the device so. */
bool besra_chain_tile_as(const besra_cuda_device *device, const besra_chain_draft *draft,
                         besra_chain_tile tile, besra_chain_tiling *tiling);

#endif
