/* This processor: its features, the kernels that they allow, and its threads. */
#ifndef BESRA_CPU_ISA_FEATURES_H
#define BESRA_CPU_ISA_FEATURES_H

#include "cpu/isa/sets.h"

typedef struct {
    besra_cpu_features features;
    const besra_cpu_kernel_set *sets;
    int threads;
    besra_precision precision; /* The sets for BF16 and FP16 are used only on request. */
} besra_cpu_device;

static inline bool besra_precision_is_half(besra_precision precision) {
    return precision == BESRA_PRECISION_BF16 || precision == BESRA_PRECISION_FP16;
}

/* With the features that BESRA_CPU_KERNELS leaves. For 0 threads it takes one for each core. */
besra_status besra_cpu_device_init(besra_cpu_device *device, int threads, besra_error *error);
/* As in besra_device_info. */
uint64_t besra_cpu_fast_precisions(const besra_cpu_device *device);
/* Of the fastest set that runs one of the program's layers, or else of the fastest for FP32. */
const char *besra_cpu_kernels_name(const besra_cpu_device *device,
                                   const besra_cpu_program *program);
/* The sets that this processor can run, slowest first, with spaces between them. */
void besra_cpu_list_kernels(char *text, size_t size);

/* The cheapest kernel of the fastest set that has one for the node, or else the op's reference. */
const besra_cpu_kernel *besra_cpu_choose_kernel(const besra_cpu_device *device,
                                                const besra_node *node);

#endif
