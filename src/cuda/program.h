/* A plan compiled for a GPU: a kernel for each step, with its weights packed on the device. */
#ifndef BESRA_CUDA_PROGRAM_H
#define BESRA_CUDA_PROGRAM_H

#include "cuda/graph.h"
#include "cuda/ops/cost_models.h"
#include "graph/conv_shape.h"
#include "plan/plan.h"

typedef struct besra_cuda_kernel besra_cuda_kernel;
enum { BESRA_ANY_TYPE = -1 };

typedef struct {
    const besra_cuda_device *device;
    const besra_node *node;
    const besra_cuda_kernel *kernel;
    int split_k; /* Among how many blocks K is split; 1 for none. */
    CUfunction function;
    /* On the device: a convolution's packed weights and bias, or else constant inputs as they are.
     */
    void *constants[BESRA_MAX_KERNEL_INPUTS];
} besra_cuda_step;

/* The memory of one batch in flight. */
typedef struct {
    char *arena;
    float *partials;
    uint32_t *arrivals;
    besra_flags not_finite;                        /* In page-locked host memory. */
    size_t arena_size, partial_size, arrival_size; /* Its capacities. */
    int flag_capacity;
    uint64_t version; /* It changes when the memory moves. */
} besra_cuda_workspace;

typedef struct {
    int pixels, filters, threads, stages;
    int blocks;    /* That fit an SM's registers. */
    int consumers; /* Of a wgmma block. */
} besra_cuda_tile;

struct besra_cuda_kernel {
    const char *name; /* Its function's, and after a slash its variant's. */
    besra_cuda_module module;
    besra_cuda_family family;
    const besra_op *op; /* NULL if `supports` decides. */
    besra_type type;    /* Of the output. */
    int variant;        /* For the functions below to tell kernels apart. */
    besra_cuda_tile tile;
    /* For INT8 convolutions, which reuse the real kernels' ways of moving data: the channels that
     * take the place of one real number. */
    int word_channels;
    int max_split_k; /* 0 if it cannot split. */
    bool (*supports)(const besra_cuda_step *step);
    /* In microseconds. The table has the faster families first, and in the first that supports a
     * step the cheapest kernel wins. NULL for one that wins when the search reaches it. */
    double (*cost)(const besra_cuda_step *step);
    besra_conv_work (*work)(const besra_cuda_step *step); /* What a fitted cost is made from. */
    besra_weight_layout (*layout)(const besra_cuda_step *step); /* For a convolution. */
    /* Fills in all but the function. Sizes must not depend on the workspace. */
    void (*emit)(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                 besra_cuda_launch *launch);
};

/* Lists that each end with a NULL name. The table ends with NULL. */
extern const besra_cuda_kernel *const besra_cuda_kernels[];

/* Steps through every kernel and split that can run step->node. Start with a NULL kernel. */
bool besra_cuda_next_choice(besra_cuda_step *step);

typedef struct {
    besra_cuda_device *device;
    const besra_plan *plan;
    besra_cuda_step *steps;
    char *constants;
    size_t constant_bytes;
    size_t partial_bytes, arrival_bytes; /* For each lane. */
} besra_cuda_program;

/* Chooses each step's kernel by its cost. Release the program whether this fails or not. */
besra_status besra_cuda_program_choose(besra_cuda_program *program, besra_cuda_device *device,
                                       const besra_plan *plan, besra_error *error);
/* Loads the chosen kernels and packs their weights, anew if it has before. Blocks. */
besra_status besra_cuda_program_load(besra_cuda_program *program, CUstream stream,
                                     besra_error *error);
void besra_cuda_program_release(besra_cuda_program *program);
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
