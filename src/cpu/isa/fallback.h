/* The kernels for what no instruction set has its own for. */
#ifndef BESRA_CPU_ISA_FALLBACK_H
#define BESRA_CPU_ISA_FALLBACK_H

#include "cpu/kernel.h"

const besra_cpu_kernel *besra_cpu_fallback(const besra_node *node);
/* Does the whole of a copy's walk, on this thread. */
void besra_cpu_copy(const besra_walk *walk);

#endif
