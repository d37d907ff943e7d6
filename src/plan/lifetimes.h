/* From which step to which each buffer is in use. */
#ifndef BESRA_PLAN_LIFETIMES_H
#define BESRA_PLAN_LIFETIMES_H

#include "plan/placement.h"
#include "plan/steps.h"

/* Lists the buffers in `scratch`, and sets the plan's live_size. */
besra_status besra_trace_lifetimes(besra_region *scratch, besra_plan *plan,
                                   besra_arena_buffer **buffers, int *count, besra_error *error);

/* For each node of a plan that has one lane, and a step for each node. A graph's output is read at
 * the position after the last node. */
besra_status besra_trace_last_readers(besra_region *scratch, const besra_plan *plan,
                                      besra_last_readers *found, besra_error *error);

#endif
