/* What a CPU kernel is, and what it is given. */
#ifndef BESRA_CPU_KERNEL_H
#define BESRA_CPU_KERNEL_H

#include "backend/weights.h"
#include "base/threads.h"
#include "graph/conv_shape.h"
#include "plan/plan.h"

typedef struct besra_cpu_kernel besra_cpu_kernel;
typedef struct besra_cpu_layer besra_cpu_layer;
typedef struct besra_cpu_chain besra_cpu_chain;

/* A plan compiled for the CPU: a kernel for each node, with its weights packed. */
typedef struct {
    besra_region region;
    const besra_plan *plan;
    besra_threads *threads;
    besra_weight_lease weights;
    char *arena, *scratch;
    size_t scratch_stride, weight_bytes;
    besra_flags not_finite;
    besra_cpu_layer *layers;  /* For each node. */
    besra_cpu_chain **chains; /* For each step; NULL for one of a single node. */
    int64_t runs;             /* Of any kernel, so far. */
} besra_cpu_program;

/* A node with its kernel. */
struct besra_cpu_layer {
    besra_cpu_program *program;
    const besra_node *node;
    const besra_cpu_kernel *kernel;
    const char *name;
    /* Set by the kernel's prepare. */
    const void *state;
    int64_t task_count;
    size_t scratch_size, strip_scratch_size; /* For each thread. */
};

/* Some output rows of a layer, counted over the whole batch, between maps that may be other than
 * its own. Of those, only the rows that it needs have to exist. */
typedef struct {
    besra_map in, out;
    int64_t first, end;
    void *scratch; /* Of the layer's strip_scratch_size. */
} besra_cpu_strip;

struct besra_cpu_kernel {
    const char *name;
    const besra_op *op;
    bool (*supports)(const besra_node *node);
    /* In cycles; the cheapest kernel wins. It must not depend on the number of threads, so that
     * results do not. NULL for a kernel that wins whenever it supports the node. */
    double (*cost)(const besra_node *node);
    besra_status (*prepare)(besra_cpu_layer *layer, besra_error *error);
    besra_thread_task *task; /* Its context is the layer. */
    /* Optional. It gives the same bits as the tasks do. */
    void (*strip)(const besra_cpu_layer *layer, besra_cpu_strip strip);
    besra_type type;  /* Of the real values that it reads and writes, but for constants. */
    bool mixes_types; /* Any of those may be FP32 instead. */
    bool takes_int8;  /* It is for nodes with an INT8 map; the others are for real numbers. */
};

bool besra_cpu_kernel_takes(const besra_cpu_kernel *kernel, const besra_node *node);

/* Of a worker's scratch memory, given the most that a layer needs. */
size_t besra_cpu_scratch_stride(size_t most_needed);
/* Shares the tasks out among the program's threads, and waits for them. */
void besra_cpu_run_tasks(besra_cpu_program *program, int64_t count, besra_thread_task *task,
                         const void *context);

/* Memory for a convolution's packed weights, once for a layer; NULL if there is none. Unless
 * another program *has_packed them, it is zeroed. The packing may depend on the kernel, the
 * constants, the groups and the stride, and on nothing else. */
float *besra_cpu_weights(besra_cpu_layer *layer, int64_t count, bool *has_packed);
/* How many of `count` items to put in a task, given the least that is worth a task. */
int64_t besra_cpu_share(const besra_cpu_layer *layer, int64_t count, int64_t least);
/* How many tasks to make of so much work: one, or a multiple of the threads. */
int64_t besra_cpu_task_count(const besra_cpu_layer *layer, int64_t work, int64_t least);
/* Whether this worker's last task, in this run of the layer, gave the same number for what it put
 * in its scratch memory. */
bool besra_cpu_scratch_holds(const besra_cpu_layer *layer, int worker, int64_t content);
static inline void *besra_cpu_scratch(const besra_cpu_layer *layer, int worker) {
    return layer->program->scratch + (size_t)worker * layer->program->scratch_stride;
}

#endif
