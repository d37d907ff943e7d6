/* The CPU, as the passes and the planner see it. */
#ifndef BESRA_CPU_TARGET_H
#define BESRA_CPU_TARGET_H

#include "cpu/isa/features.h"

/* The device must outlive it. */
besra_target besra_cpu_target(const besra_cpu_device *device);

#endif
