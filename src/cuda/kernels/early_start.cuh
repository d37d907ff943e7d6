/* For short kernels, which would end before the next one is ready. */
#pragma once

#include "cuda/kernels/common.cuh"

/* In place of await_earlier_kernels. The next kernel may start even before the one ahead of this
 * has ended. It then has longer than this one runs to load its weights. Its own wait covers both,
 * since this one ends only after its wait. */
BESRA_DEVICE void start_next_and_await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* The same for a convolution, if its launch says so. It calls this first of all. */
BESRA_DEVICE void start_next_if_early(const besra_conv_params &p) {
#if __CUDA_ARCH__ >= 900
    if (p.starts_next_early) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
