/* What the table's entries for wgmma and their cost model share. */
#ifndef BESRA_CUDA_OPS_WGMMA_H
#define BESRA_CUDA_OPS_WGMMA_H

#include "cuda/ops/ops.h"

/* A kernel's variant. A roomy block takes all of an SM's shared memory, where it could share. */
enum { BESRA_WGMMA_PATCHES = 1, BESRA_WGMMA_RUNS = 2, BESRA_WGMMA_ROOMY = 4 };

/* All of a launch but the description of its input. False if the step does not fit the kernel. */
bool besra_wgmma_arrange(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                         besra_cuda_launch *launch);
double besra_wgmma_cost(const besra_cuda_step *step);

#endif
