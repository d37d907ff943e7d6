/* Steps of several nodes, for a target that cuts whole lanes into steps. */
#ifndef BESRA_PLAN_PARTITION_H
#define BESRA_PLAN_PARTITION_H

#include "graph/target.h"
#include "plan/steps.h"

/* The plan has one lane, and a step for each node. It gets its nodes in another order, and new
 * steps, which go in `kept`. */
besra_status besra_plan_partition(besra_region *scratch, besra_region *kept,
                                  const besra_target *target, besra_plan *plan, besra_error *error);

#endif
