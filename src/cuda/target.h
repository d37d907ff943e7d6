/* A GPU, as the passes and the planner see it. */
#ifndef BESRA_CUDA_TARGET_H
#define BESRA_CUDA_TARGET_H

#include "cuda/device.h"
#include "graph/target.h"

/* `type` is BESRA_F16 or BESRA_F32. */
besra_target besra_cuda_target(const besra_cuda_device *device, besra_type type);

#endif
