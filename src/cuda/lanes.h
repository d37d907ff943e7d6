#ifndef BESRA_CUDA_LANES_H
#define BESRA_CUDA_LANES_H

#include "cuda/launch.h"
#include "plan/plan.h"

/* As besra_cuda_graph_create, for one launch, the plan's steps of detecting, and then the rest. */
besra_status besra_cuda_frame_graph_create(const besra_cuda_device *device,
                                           const besra_cuda_queue *queue, const besra_plan *plan,
                                           const besra_cuda_launch *launches, int count,
                                           CUgraphExec *graph, besra_error *error);

#endif
