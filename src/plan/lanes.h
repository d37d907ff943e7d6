/* Which steps may run beside each other. */
#ifndef BESRA_PLAN_LANES_H
#define BESRA_PLAN_LANES_H

#include "plan/steps.h"

/* Sets the plan's count of lanes, and its order, which goes in `kept`. */
besra_status besra_plan_lanes(besra_region *scratch, besra_region *kept, besra_plan *plan,
                              besra_error *error);

#endif
