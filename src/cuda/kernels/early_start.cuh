/* For a short kernel, in place of await_earlier_kernels. */
#pragma once

#include "cuda/kernels/common.cuh"

/* The next kernel may start even before the one ahead of this has ended. It then has longer than
 * this one runs to load its weights. Its own wait covers both, since this one ends only after its
 * wait. */
BESRA_DEVICE void start_next_and_await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
