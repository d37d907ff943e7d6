/* A roofline for each layer, as in ops/cost_models.c. bench/fit_chain_costs.py fitted the constants
 * on an H200, whose SMs are those of an H100. */
#include "cuda/chains/cost_model.h"

#include <math.h>

#ifndef FITTED
#define FITTED static const
#endif

static double cube(double x) { return x * x * x; }

/* A soft maximum: resources with like times overlap in part. */
static double slower(double a, double b) { return sqrt(a * a + b * b); }

/* Clocks of an SM that one warp's unit takes to issue. */
FITTED double UNIT_ISSUE = 16.8;
FITTED double KEPT_BAND_ISSUE = 1.08;
FITTED double STORED_BAND_ISSUE = 3.8;
FITTED double OUTPUT_ISSUE = 1.07;
FITTED double SPECIAL_ISSUE = 0.172;
FITTED double RESIDUAL_ISSUE = 2.89;
FITTED double PAIR_ISSUE = 0.824;
FITTED double WGMMA_PAIR_ISSUE = 1.04;
/* And of its other units. */
FITTED double CELL_READ = 4.38;
FITTED double CONFLICT_READ = 4;
FITTED double FILTER_READ = 0.145;
FITTED double WGMMA_FILTER_READ = 0.0575;
FITTED double DEPTHWISE_READ = 2.26;
FITTED double POOL_READ = 24.2;
FITTED double MMA_SYNC_RATIO = 1.61; /* To the peak, where that takes wgmma. */
FITTED double WGMMA_RATIO = 0.933;
FITTED double SPECIAL_CLOCKS = 1.89;

static double unit_throughput(const besra_chain_work *work, const besra_chain_layer_work *layer) {
    double outputs = layer->bands * layer->filters / 2;
    double issue = UNIT_ISSUE + layer->bands * (KEPT_BAND_ISSUE * layer->is_kept +
                                                STORED_BAND_ISSUE * layer->is_stored);
    if (layer->is_pool) return issue + POOL_READ * layer->pairs;
    issue += outputs * (OUTPUT_ISSUE + SPECIAL_ISSUE * layer->special_functions +
                        RESIDUAL_ISSUE * layer->has_residual);
    double epilogue = fmax(issue, SPECIAL_CLOCKS * layer->special_functions * outputs);

    double filter_read = layer->is_wgmma ? WGMMA_FILTER_READ : FILTER_READ;
    double reads = layer->bands * (CELL_READ + CONFLICT_READ * (layer->conflicts - 1)) +
                   (layer->is_depthwise ? DEPTHWISE_READ : filter_read * layer->filters);
    double mma_clocks = fmax(work->mma_clocks, layer->is_wgmma ? WGMMA_RATIO : MMA_SYNC_RATIO);
    double pair = (layer->is_wgmma ? WGMMA_PAIR_ISSUE : PAIR_ISSUE) +
                  fmax(reads, mma_clocks * layer->bands * layer->filters / 8);
    return epilogue + layer->pairs * pair;
}

/* Clocks for a warp that has the SM to itself. */
FITTED double LAYER_LATENCY = 1380;
FITTED double UNIT_LATENCY = 281;
FITTED double PAIR_LATENCY = 17.1;
FITTED double WGMMA_PAIR_LATENCY = 62.8;
FITTED double DEPTHWISE_PAIR_LATENCY = 22.2;
FITTED double MMA_LATENCY = 4.74;
FITTED double WGMMA_LATENCY = 0.348;
FITTED double OUTPUT_LATENCY = 11.5;
FITTED double SPECIAL_LATENCY = 5.97;
FITTED double RESIDUAL_LATENCY = 181;
FITTED double STORE_LATENCY = 80.6;
FITTED double LONE_BLOCK_SHARE = 0.384;

static double unit_latency(const besra_chain_layer_work *layer) {
    double pair = layer->is_wgmma       ? WGMMA_PAIR_LATENCY
                  : layer->is_depthwise ? DEPTHWISE_PAIR_LATENCY
                                        : PAIR_LATENCY;
    pair += (layer->is_wgmma ? WGMMA_LATENCY : MMA_LATENCY) * layer->bands * layer->filters / 8;
    double output = OUTPUT_LATENCY + SPECIAL_LATENCY * layer->special_functions;
    return UNIT_LATENCY + layer->pairs * pair + layer->bands * layer->filters / 2 * output +
           RESIDUAL_LATENCY * layer->has_residual + STORE_LATENCY * layer->is_stored;
}

double besra_chain_layer_clocks(const besra_chain_work *work, const besra_chain_layer_work *layer) {
    double latency = LAYER_LATENCY + ceil(layer->warp_units / work->warps) * unit_latency(layer);
    double throughput = layer->warp_units * unit_throughput(work, layer);
    /* A block's warps keep in step, so only other blocks fill the gaps that they leave. */
    return slower(latency, (work->blocks_per_sm + LONE_BLOCK_SHARE) * throughput);
}

/* Clocks of an SM, for one tile. */
FITTED double LOAD_LATENCY = 45.7;
FITTED double LOADED_PIECE = 0.875;
FITTED double STORED_PIECE = 0.313;
FITTED double TILE_LATENCY = 22.5;
FITTED double EXPOSED_LOAD_LATENCY = 109;
/* Once for the kernel. */
static const double CLOCK_US = 0.00055;
FITTED double LAUNCH_US = 1.01;
FITTED double LATE_START_US = 0.115;
FITTED double LAYER_START_US = 0.0907;
FITTED double CONSTANT_BYTE_US = 6.48e-07;
FITTED double LATE_CONSTANT_BYTE_US = 1.53e-06;
static const double SUSTAINED_BYTES = 0.8;

double besra_chain_time(const besra_chain_work *work, const besra_chain_layer_work *layers) {
    double copies = LOADED_PIECE * work->loaded_pieces + STORED_PIECE * work->stored_pieces;
    double round = TILE_LATENCY + LOAD_LATENCY * work->load_count + work->blocks_per_sm * copies;
    if (!work->layers_during_load) round += EXPOSED_LOAD_LATENCY / work->blocks_per_sm;
    for (int i = 0; i < work->layer_count; i++) round += besra_chain_layer_clocks(work, &layers[i]);
    double rounds = work->tiles_per_sm / work->blocks_per_sm;
    double compute_us = CLOCK_US * round * (rounds + ceil(rounds)) / 2;
    double memory_us = work->map_bytes / (SUSTAINED_BYTES * work->peak_bytes_per_us);

    double late_us = LATE_START_US + LAYER_START_US * work->layer_count +
                     LATE_CONSTANT_BYTE_US * work->constant_bytes;
    double start_us = LAUNCH_US + CONSTANT_BYTE_US * work->constant_bytes * work->blocks_per_sm +
                      work->starts_late * late_us;
    return start_us + cbrt(cube(compute_us) + cube(memory_us));
}
