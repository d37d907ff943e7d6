/* How long a chain takes, from a description of its launch. */
#ifndef BESRA_CUDA_CHAINS_COST_MODEL_H
#define BESRA_CUDA_CHAINS_COST_MODEL_H

/* These are also the columns of bench/chain_sweep.c. A condition is 0 or 1. */
#define BESRA_CHAIN_LAYER_WORK(X)                                                                  \
    X(is_depthwise)                                                                                \
    X(is_pool)                                                                                     \
    X(is_wgmma)                                                                                    \
    X(bands)                                                                                       \
    X(filters)                                                                                     \
    X(warp_units) /* In one tile. */                                                               \
    X(pairs)                                                                                       \
    X(conflicts)         /* Times that ldmatrix reads the banks for 8 cells, on average. */        \
    X(special_functions) /* In the activation of one output. */                                    \
    X(has_residual)                                                                                \
    X(is_kept)                                                                                     \
    X(is_stored)

#define BESRA_CHAIN_WORK(X)                                                                        \
    X(warps)                                                                                       \
    X(blocks_per_sm) /* That are resident together. */                                             \
    X(tiles_per_sm)  /* Of the busiest. */                                                         \
    X(mma_clocks)    /* That an SM needs for the FLOPs of one mma.sync, at its peak. */            \
    X(load_count)    /* For one tile. */                                                           \
    X(loaded_pieces)                                                                               \
    X(stored_pieces)                                                                               \
    X(layers_during_load) /* Those that run while the next tile's boxes come. */                   \
    X(constant_bytes)                                                                              \
    X(starts_late) /* The block does not fit beside one of the kernel ahead. */                    \
    X(map_bytes)   /* The whole launch's inputs and outputs. */                                    \
    X(peak_bytes_per_us)                                                                           \
    X(layer_count)

#define BESRA_WORK_FIELD(name) double name;
typedef struct {
    BESRA_CHAIN_LAYER_WORK(BESRA_WORK_FIELD)
} besra_chain_layer_work;

typedef struct {
    BESRA_CHAIN_WORK(BESRA_WORK_FIELD)
} besra_chain_work;
#undef BESRA_WORK_FIELD

/* Of a layer, for one tile in each of an SM's blocks. */
double besra_chain_layer_clocks(const besra_chain_work *work, const besra_chain_layer_work *layer);
/* In microseconds. */
double besra_chain_time(const besra_chain_work *work, const besra_chain_layer_work *layers);

#endif
