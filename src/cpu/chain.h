/* Runs a few layers together, some rows at a time, so that the maps between them stay in the cache.
 */
#ifndef BESRA_CPU_CHAIN_H
#define BESRA_CPU_CHAIN_H

#include "cpu/kernel.h"

/* Whether the rows that two threads would both compute are few beside a thread's share. */
bool besra_cpu_chain_pays(const besra_node *first, int count, int threads);
/* Joins the prepared layers of a step, whose kernels all work by strips. */
besra_status besra_cpu_chain_create(besra_cpu_layer *layers, int count, besra_cpu_chain **out,
                                    besra_error *error);
void besra_cpu_chain_run(besra_cpu_chain *chain);
/* Runs it, and shares its milliseconds out among its layers. */
void besra_cpu_chain_profile(besra_cpu_chain *chain, double *layer_ms);

#endif
