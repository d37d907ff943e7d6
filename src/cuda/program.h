/* A plan compiled for a GPU: a kernel for each step, with its weights packed on the device. */
#ifndef BESRA_CUDA_PROGRAM_H
#define BESRA_CUDA_PROGRAM_H

#include "backend/weights.h"
#include "cuda/kernel.h"

typedef struct {
    besra_cuda_device *device;
    const besra_plan *plan;
    besra_cuda_step *steps;
    besra_weight_lease weights;
    char *constants; /* Those that it has packed itself: all of them, unless it shares. */
    size_t constant_bytes;
    besra_region chains;
    besra_cuda_buffer tables;            /* Of those, on the device. */
    size_t partial_bytes, arrival_bytes; /* For each lane. */
} besra_cuda_program;

/* Chooses each step's kernel by its cost. Release the program whether this fails or not. */
besra_status besra_cuda_program_choose(besra_cuda_program *program, besra_cuda_device *device,
                                       const besra_plan *plan, besra_error *error);
/* Loads the chosen kernels and packs their weights, anew if it has before. Blocks. */
besra_status besra_cuda_program_load(besra_cuda_program *program, CUstream stream,
                                     besra_error *error);
/* What the programs of one runner share. It starts zeroed, and the runner frees the staging. */
typedef struct {
    besra_weight_cache cache;
    besra_cuda_buffer staging; /* On the device, for weights on their way to being packed. */
} besra_cuda_shared_weights;

/* Likewise, but it packs only what no other program has. Its graph must have a store. */
besra_status besra_cuda_program_load_shared(besra_cuda_program *program,
                                            besra_cuda_shared_weights *shared, CUstream stream,
                                            besra_error *error);
void besra_cuda_program_release(besra_cuda_program *program);
/* For one of the plan's nodes. A step's last node stands for it, and the others are "chained". */
const char *besra_cuda_kernel_name(const besra_cuda_program *program, int node);
/* Has later workspaces hold this step's partial sums. */
void besra_cuda_program_reserve_partials(besra_cuda_program *program, const besra_cuda_step *step);
size_t besra_cuda_stored_size(const besra_cuda_step *step, int input); /* Of a constant. */
/* A kernel that starts early finds the SMs that the last one left empty, and would put two blocks
 * on each while others get none. A long one is made to ask for over half of the shared memory,
 * unless the next, which may be NULL, does: they could then not overlap. */
void besra_cuda_spread(const besra_cuda_step *step, besra_cuda_launch *launch,
                       const besra_cuda_launch *next);
/* One launch for each step. */
void besra_cuda_program_emit(const besra_cuda_program *program,
                             const besra_cuda_workspace *workspace, besra_cuda_launch *launches);

/* Has the launch of a convolution bring a later one's weights into the cache. */
void besra_cuda_prefetch(const besra_cuda_step *step, besra_cuda_launch *launch,
                         const void *weights, size_t size);

/* Release it whether this fails or not. It is ready for what is queued on the stream after it. */
besra_status besra_cuda_workspace_create(besra_cuda_workspace *workspace,
                                         const besra_cuda_program *program, CUstream stream,
                                         besra_error *error);
/* Likewise for one that is zeroed or was made for other programs. It grows if need be. */
besra_status besra_cuda_workspace_reserve(besra_cuda_workspace *workspace,
                                          const besra_cuda_program *program, CUstream stream,
                                          besra_error *error);
void besra_cuda_workspace_release(besra_cuda_workspace *workspace);

#endif
