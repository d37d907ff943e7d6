/* Choosing kernels by timing them, and keeping the outcome. */
#ifndef BESRA_CUDA_TUNING_H
#define BESRA_CUDA_TUNING_H

#include "cuda/program.h"

/* Changes the choices of a loaded program, which must then be loaded again. */
besra_status besra_cuda_tune(besra_cuda_program *program, const besra_cuda_queue *queue,
                             int *timed_steps, besra_error *error);

/* A file in the folder is for one network, GPU, driver and build. One that is missing, damaged or
 * of another version gives false, and changes nothing. */
bool besra_cuda_tuning_read(besra_cuda_program *program, const char *folder);
besra_status besra_cuda_tuning_write(const besra_cuda_program *program, const char *folder,
                                     besra_error *error);

#endif
