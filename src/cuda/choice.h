/* The cheapest kernel of the table for a node. */
#ifndef BESRA_CUDA_CHOICE_H
#define BESRA_CUDA_CHOICE_H

#include "cuda/kernel.h"

/* Sets the kernel and split-K of a step that has only its device and node. */
besra_status besra_cuda_choose(besra_cuda_device *device, besra_cuda_step *step,
                               besra_error *error);

#endif
