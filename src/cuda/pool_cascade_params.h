/* The one argument of kernels/pool_cascade.cu, shared by host and device code. */
#ifndef BESRA_CUDA_POOL_CASCADE_PARAMS_H
#define BESRA_CUDA_POOL_CASCADE_PARAMS_H

#include "cuda/params.h"

enum { BESRA_CASCADED_POOLS = 4 };

typedef struct {
    besra_map in;
    besra_divisor width;
    int32_t piece_shift; /* A block has 1 << piece_shift pieces of 8 channels. */
    int32_t count;
    besra_window windows[BESRA_CASCADED_POOLS];
    besra_map outs[BESRA_CASCADED_POOLS]; /* Without data if only the next pool reads it. */
} besra_pool_cascade_params;

#endif
