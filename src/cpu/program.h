/* A plan compiled for the CPU: a kernel for each step, with its weights packed. */
#ifndef BESRA_CPU_PROGRAM_H
#define BESRA_CPU_PROGRAM_H

#include "base/threads.h"
#include "cpu/target.h"
#include "graph/conv_shape.h"
#include "plan/plan.h"

typedef struct besra_cpu_program besra_cpu_program;

typedef struct besra_cpu_chain besra_cpu_chain;

typedef struct {
    besra_cpu_program *program;
    const besra_node *node;
    const besra_cpu_kernel *kernel;
    /* Set by the kernel's prepare. */
    const void *state;
    int64_t task_count;
    size_t scratch_size, strip_scratch_size; /* For each thread. */
    /* If it is one of a chain, whose last step runs them all. */
    besra_cpu_chain *chain;
    const char *name;
} besra_cpu_step;

/* Some output rows of a step, counted over the whole batch, between maps that may be other than its
 * own. Of those, only the rows that it needs have to exist. */
typedef struct {
    besra_map in, out;
    int64_t first, end;
    void *scratch; /* Of the step's strip_scratch_size. */
} besra_cpu_strip;

struct besra_cpu_kernel {
    const char *name;
    const besra_op *op;
    bool (*supports)(const besra_node *node);
    /* In cycles; the cheapest kernel wins. It must not depend on the number of threads, so that
     * results do not. NULL for a kernel that wins whenever it supports the node. */
    double (*cost)(const besra_node *node);
    besra_status (*prepare)(besra_cpu_step *step, besra_error *error);
    besra_thread_task *task; /* Its context is the step. */
    /* Optional. It gives the same bits as the tasks do. */
    void (*strip)(const besra_cpu_step *step, besra_cpu_strip strip);
    bool takes_steps; /* It is for nodes with an INT8 map; the others are for FP32 alone. */
};

bool besra_cpu_kernel_takes(const besra_cpu_kernel *kernel, const besra_node *node);

/* The same kernels, compiled for one instruction set. */
typedef struct {
    const char *name;
    bool (*is_available)(void);
    const besra_cpu_kernel *const *kernels; /* Ends with NULL. */
} besra_cpu_isa;

extern const besra_cpu_isa besra_cpu_isas[]; /* Slowest first; ends with a NULL name. */
/* The fastest that this processor has and that BESRA_CPU_KERNELS allows. */
besra_status besra_cpu_choose_isa(const besra_cpu_isa **out, besra_error *error);

struct besra_cpu_program {
    besra_region region;
    besra_threads *threads;
    char *arena, *scratch;
    size_t scratch_stride, weight_bytes;
    besra_cpu_step *steps;
    int step_count;
    int64_t steps_run;
    const besra_plan *plan;
    besra_flags not_finite;
};

/* Nodes that none of the kernels supports run on their op's reference. Release the program
 * whether this fails or not. */
besra_status besra_cpu_program_create(besra_cpu_program *program, const besra_plan *plan,
                                      const besra_cpu_kernel *const *kernels, int threads,
                                      besra_error *error);
besra_status besra_cpu_program_compile(besra_cpu_program *program, const besra_plan *plan,
                                       const besra_cpu_device *device, besra_error *error);
/* Runs so many of the plan's first steps. */
void besra_cpu_program_run(besra_cpu_program *program, int step_count);
/* Runs the steps of detecting, and gives the milliseconds of each of their nodes. */
void besra_cpu_program_profile(besra_cpu_program *program, double *node_ms);
const char *besra_cpu_kernel_name(const besra_cpu_program *program, int node);
void besra_cpu_program_release(besra_cpu_program *program);
void besra_cpu_step_run(const besra_cpu_step *step);

/* For kernels. */
float *besra_cpu_weights(besra_cpu_step *step, int64_t count);
/* How many of `count` items to put in a task, given the least that is worth a task. */
int64_t besra_cpu_share(const besra_cpu_step *step, int64_t count, int64_t least);
/* How many tasks to make of so much work: one, or a multiple of the threads. */
int64_t besra_cpu_task_count(const besra_cpu_step *step, int64_t work, int64_t least);
/* Whether this worker's last task, in this run of the step, gave the same number for what it put in
 * its scratch memory. */
bool besra_cpu_scratch_holds(const besra_cpu_step *step, int worker, int64_t content);
static inline void *besra_cpu_scratch(const besra_cpu_step *step, int worker) {
    return step->program->scratch + (size_t)worker * step->program->scratch_stride;
}

/* What runs a node that no kernel supports. */
const besra_cpu_kernel *besra_cpu_fallback(const besra_node *node);
/* Between views of equal shape. Returns whether every element is finite. */
bool besra_cpu_copy_view(const besra_view *from, const besra_view *to);

#endif
