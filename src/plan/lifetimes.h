/* From which step to which each buffer is in use. */
#ifndef BESRA_PLAN_LIFETIMES_H
#define BESRA_PLAN_LIFETIMES_H

#include "plan/placement.h"
#include "plan/steps.h"

/* Lists the buffers in `scratch`, and sets the plan's live_size. */
besra_status besra_trace_lifetimes(besra_region *scratch, besra_plan *plan,
                                   besra_arena_buffer **buffers, int *count, besra_error *error);

#endif
