/* Split-K through global memory. Each block stores its partial sums, and the one that comes last
 * adds them all up in a fixed order, so the result does not depend on which block that is. */
#pragma once

#include "cuda/kernels/common.cuh"

/* For all of a block's threads, once they have stored their sums. */
BESRA_DEVICE bool is_last_to_arrive(const besra_conv_params &p) {
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(&p.arrivals[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
        __threadfence();
    }
    return __syncthreads_or(is_last);
}
