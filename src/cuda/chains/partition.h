/* Which nodes share a kernel. */
#ifndef BESRA_CUDA_CHAINS_PARTITION_H
#define BESRA_CUDA_CHAINS_PARTITION_H

#include "cuda/kernel.h"

/* A target's `partition`. */
besra_status besra_cuda_partition(const besra_target *target, besra_node_run lane, int *lengths,
                                  besra_error *error);

/* What a node is expected to take as a step of its own, in microseconds. */
double besra_cuda_time_alone(const besra_target *target, const besra_node *node);

#endif
