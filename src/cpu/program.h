/* Compiling a plan for the CPU, and running it. */
#ifndef BESRA_CPU_PROGRAM_H
#define BESRA_CPU_PROGRAM_H

#include "cpu/kernel.h"
#include "cpu/target.h"

/* What programs that run one at a time share. It starts zeroed, but for the weights. */
typedef struct {
    besra_threads *threads;
    besra_weight_cache *weights; /* Those of the whole runner; or NULL. */
    /* The arena is the last of these. Older programs stay in those that were outgrown, which add up
     * to less than it. */
    besra_region arenas;
    char *arena;
    size_t arena_size;
} besra_cpu_shared;

void besra_cpu_shared_release(besra_cpu_shared *shared); /* After its programs. */

/* The plan is for the device's target. Release the program whether this fails or not. */
besra_status besra_cpu_program_compile(besra_cpu_program *program, const besra_plan *plan,
                                       const besra_cpu_device *device, besra_cpu_shared *shared,
                                       besra_error *error);
void besra_cpu_program_release(besra_cpu_program *program);
/* Runs so many of the plan's first steps. */
void besra_cpu_program_run(besra_cpu_program *program, int step_count);
/* Runs the steps of detecting, and gives the milliseconds of each of their nodes. */
void besra_cpu_program_profile(besra_cpu_program *program, double *node_ms);
const char *besra_cpu_kernel_name(const besra_cpu_program *program, int node);

/* Between views of equal shape. The second writes a dense one, and returns whether every element
 * is finite. */
void besra_cpu_copy_in(const besra_view *from, const besra_view *to);
bool besra_cpu_copy_out(const besra_view *from, const besra_view *to);

#endif
