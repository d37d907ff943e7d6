/* The kernel sets that this build has. */
#ifndef BESRA_CPU_ISA_SETS_H
#define BESRA_CPU_ISA_SETS_H

#include "cpu/isa/detect.h"
#include "cpu/kernel.h"

/* Kernels that were compiled for some features. A set need not have a kernel for every op. */
typedef struct {
    const char *name;
    besra_cpu_features needs;
    besra_precision precision;              /* That it is for. */
    const besra_cpu_kernel *const *kernels; /* Ends with NULL. */
} besra_cpu_kernel_set;

/* Fastest first; ends with a NULL name. */
extern const besra_cpu_kernel_set besra_cpu_kernel_sets[];

static inline bool besra_cpu_allows(besra_cpu_features features, const besra_cpu_kernel_set *set) {
    return (set->needs & ~features) == 0;
}

#endif
