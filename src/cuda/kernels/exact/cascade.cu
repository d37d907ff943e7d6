/* The steps between MTCNN's networks. */
#include "cuda/kernels/common.cuh"
#include "post/cascade.h"

/* A thread for each cell of the batch. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) gather_faces(const __grid_constant__ besra_cascade_job p) {
    await_earlier_kernels();
    besra_cascade_gather(&p, blockIdx.x * BESRA_CUDA_BLOCK + threadIdx.x);
}

/* One block. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) step_cascade(const __grid_constant__ besra_cascade_job p) {
    await_earlier_kernels();
    besra_cascade_take_step(&p, {(int32_t)threadIdx.x, BESRA_CUDA_BLOCK});
}
