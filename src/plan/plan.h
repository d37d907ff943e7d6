/* The planner: from a graph to steps, their order, and a place for each value in one arena. */
#ifndef BESRA_PLAN_PLAN_H
#define BESRA_PLAN_PLAN_H

#include "graph/target.h"
#include "plan/flags.h"
#include "plan/placement.h"
#include "plan/steps.h"

/* For a graph that has been lowered for the target. Sets each value's arena_offset. Inputs are
 * alive from before the first step, and outputs until after the last. The plan lives in the graph.
 */
besra_status besra_plan_for(besra_graph *graph, const besra_target *target, besra_plan *plan,
                            besra_error *error);

#endif
