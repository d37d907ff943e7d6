/* Threads that run the batches of a runner's slots side by side, in the order of their starts. */
#ifndef BESRA_CPU_WORKERS_H
#define BESRA_CPU_WORKERS_H

#include <stdbool.h>

#include "base/error.h"

typedef struct besra_cpu_workers besra_cpu_workers;

typedef struct {
    int thread_count, slot_count;
    void (*run)(void *context, int slot);
    void *context;
} besra_cpu_workers_options;

besra_status besra_cpu_workers_create(besra_cpu_workers_options options, besra_cpu_workers **out,
                                      besra_error *error);
void besra_cpu_workers_destroy(besra_cpu_workers *workers); /* When idle. NULL is allowed. */

void besra_cpu_workers_start(besra_cpu_workers *workers, int slot); /* The slot is idle. */
bool besra_cpu_workers_are_done(besra_cpu_workers *workers, int slot);
void besra_cpu_workers_wait(besra_cpu_workers *workers, int slot);

#endif
