/* The two launches that oriented NMS adds before the walk, for the engine and for post.h. */
#ifndef BESRA_CUDA_ORIENTED_H
#define BESRA_CUDA_ORIENTED_H

#include "cuda/launch.h"

typedef struct {
    besra_cuda_launch list, drop; /* Without their functions. */
} besra_oriented_launches;

/* They leave only the survivors, so the job is changed into one that orders and limits those. */
static inline besra_oriented_launches besra_cuda_plan_oriented(const besra_cuda_device *device,
                                                               besra_nms_job *job,
                                                               const besra_frame_job *frames,
                                                               int batch) {
    enum { BLOCKS_PER_SM = 4 };
    besra_oriented_params params = {.job = *job, .frames = frames};
    job->overlap.measure = BESRA_OVERLAP_NONE;
    job->top_k = job->top_k_per_class = INT32_MAX;
    return (besra_oriented_launches){
        .list = {.grid_x = batch, .threads = BESRA_NMS_BLOCK, .params.oriented = params},
        .drop = {.grid_x = besra_ceil_div((int64_t)device->processors * BLOCKS_PER_SM, batch),
                 .grid_y = batch,
                 .threads = BESRA_CUDA_BLOCK,
                 .params.oriented = params}};
}

#endif
