/* Max pools in a row as one step. */
#ifndef BESRA_CUDA_CHAINS_POOL_CASCADE_H
#define BESRA_CUDA_CHAINS_POOL_CASCADE_H

#include "cuda/kernel.h"

/* It reads a step's `nodes`. */
extern const besra_cuda_kernel besra_cuda_pool_cascade;

#endif
