/* A chain as a step of a program. */
#ifndef BESRA_CUDA_CHAINS_CHAIN_H
#define BESRA_CUDA_CHAINS_CHAIN_H

#include "cuda/chains/tiling.h"
#include "cuda/kernel.h"

struct besra_cuda_chain {
    besra_chain_draft draft;
    besra_chain_tiling tiling;
    besra_cuda_step layers[BESRA_CHAIN_LAYERS]; /* They have the weights, and are never launched. */
    uint16_t *tables;
    const void *device_tables;
};

/* False if these nodes are no chain. */
bool besra_chain_draft_step(besra_chain_draft *draft, const besra_step *nodes);
/* Gives a step, which has its device, this chain and its kernel. The chain lives in the region. */
besra_status besra_cuda_chain_create(besra_cuda_step *step, const besra_chain_draft *draft,
                                     const besra_chain_tiling *tiling, besra_region *region,
                                     besra_error *error);

#endif
