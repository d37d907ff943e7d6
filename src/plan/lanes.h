/* Which steps may run beside each other. */
#ifndef BESRA_PLAN_LANES_H
#define BESRA_PLAN_LANES_H

#include "plan/plan.h"

/* Sets the plan's turns and its count of lanes. */
besra_status besra_plan_lanes(besra_region *region, besra_plan *plan, besra_error *error);

#endif
