/* Runs a few layers together, some rows at a time, so that the maps between them stay in the cache.
 */
#ifndef BESRA_CPU_CHAIN_H
#define BESRA_CPU_CHAIN_H

#include "cpu/program.h"

/* Joins prepared steps whose nodes flow on, if their kernels allow it and it pays. */
besra_status besra_cpu_chain_create(besra_cpu_step *first, besra_cpu_step *last,
                                    besra_error *error);
void besra_cpu_chain_run(besra_cpu_chain *chain);
/* Runs it, and shares its milliseconds out among the times that end with `last_time`. */
void besra_cpu_chain_profile(besra_cpu_chain *chain, double *last_time);

#endif
