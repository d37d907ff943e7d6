/* What a GPU kernel is, and what it is given. The table is in cuda/ops. */
#ifndef BESRA_CUDA_KERNEL_H
#define BESRA_CUDA_KERNEL_H

#include "cuda/graph.h"
#include "cuda/ops/cost_models.h"
#include "graph/conv_shape.h"
#include "plan/plan.h"

typedef struct besra_cuda_kernel besra_cuda_kernel;
typedef struct besra_cuda_chain besra_cuda_chain;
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
    besra_step nodes;        /* If there are several, `node` is the last. */
    besra_cuda_chain *chain; /* If they are one. */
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
    int depth;     /* Of an attention kernel's keys. */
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
    /* For a kernel without a cost: whether it is a good choice for a step that it supports. NULL if
     * it always is. */
    bool (*suits)(const besra_cuda_step *step);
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

/* Moves on to the next kernel and split-K that can run step->node. Start with a NULL kernel. */
bool besra_cuda_next_choice(besra_cuda_step *step);

#endif
