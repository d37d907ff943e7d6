/* Which of the CPU's layers can have their maps in 16 bits. */
#ifndef BESRA_CPU_HALVES_H
#define BESRA_CPU_HALVES_H

#include "graph/target.h"

/* Completes the target of a besra_cpu_device, if its precision is BF16 or FP16. */
void besra_cpu_allow_halves(besra_target *target);

#endif
