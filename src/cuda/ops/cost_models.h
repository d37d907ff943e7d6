/* How long a convolution kernel takes, in microseconds, from a description of its launch. */
#ifndef BESRA_CUDA_OPS_COST_MODELS_H
#define BESRA_CUDA_OPS_COST_MODELS_H

/* These are also the last columns of bench/kernel_sweep.c. A model leaves what it does not read at
 * zero, and a condition is 0 or 1. */
#define BESRA_CONV_WORK(X)                                                                         \
    X(tile_pixels)                                                                                 \
    X(tile_filters)                                                                                \
    X(tile_threads)  /* That share one tile's accumulators. */                                     \
    X(consumers)     /* Tiles that one block has in progress. */                                   \
    X(split_k)       /* Blocks that share one tile's K. */                                         \
    X(waves)         /* Tiles that the busiest SM makes. */                                        \
    X(blocks_per_sm) /* That are resident together. */                                             \
    X(slices)        /* Iterations of one tile's main loop. */                                     \
    X(slice_bytes)   /* Of K. */                                                                   \
    X(loads)         /* TMA loads of the input, for one tile. */                                   \
    X(load_pixels)   /* In each of them. */                                                        \
    X(loaded_bytes)  /* For one tile, with its share of the weights. */                            \
    X(pixel_stages)                                                                                \
    X(shared_bytes)                                                                                \
    X(map_bytes) /* The layer's input, residual and output. */                                     \
    X(weight_bytes)                                                                                \
    X(residual_channels)                                                                           \
    X(has_exponential) /* In the activation. */                                                    \
    X(has_resident_weights)                                                                        \
    X(line_taps)     /* That share one load of the input, in an mma kernel. */                     \
    X(warps_split_k) /* Within a block. */                                                         \
    X(starts_late)   /* The block does not fit beside one of the kernel ahead. */

#define BESRA_WORK_FIELD(name) double name;
typedef struct {
    BESRA_CONV_WORK(BESRA_WORK_FIELD)
} besra_conv_work;
#undef BESRA_WORK_FIELD

double besra_wgmma_time(const besra_conv_work *work);
double besra_mma_time(const besra_conv_work *work);
double besra_simt_time(const besra_conv_work *work);

#endif
