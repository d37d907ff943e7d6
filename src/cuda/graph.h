/* CUDA graphs of launches. They are built node by node: a stream capture would fail, and make the
 * other call fail too, whenever another thread of the process synchronised the shared context. */
#ifndef BESRA_CUDA_GRAPH_H
#define BESRA_CUDA_GRAPH_H

#include "cuda/launch.h"
#include "plan/steps.h"

/* Of launches in a row. Replaces *graph, which may be NULL. */
besra_status besra_cuda_graph_create(const besra_cuda_device *device,
                                     const besra_cuda_launch *launches, int count,
                                     CUgraphExec *graph, besra_error *error);
/* Likewise for one launch, the plan's steps of detecting in their lanes, and then the rest. */
besra_status besra_cuda_graph_create_in_lanes(const besra_cuda_device *device,
                                              const besra_plan *plan,
                                              const besra_cuda_launch *launches, int count,
                                              CUgraphExec *graph, besra_error *error);
void besra_cuda_graph_release(CUgraphExec *graph);
/* Makes a graph of the launches, and times `runs` replays of it, one at a time. */
besra_status besra_cuda_time(const besra_cuda_device *device, const besra_cuda_queue *queue,
                             const besra_cuda_launch *launches, int count, double *times,
                             size_t runs, besra_error *error);

#endif
