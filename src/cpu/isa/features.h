/* This processor: its features, the kernels that they allow, and its threads. */
#ifndef BESRA_CPU_ISA_FEATURES_H
#define BESRA_CPU_ISA_FEATURES_H

#include "cpu/isa/sets.h"

typedef struct {
    besra_cpu_features features;
    const besra_cpu_kernel_set *sets;
    int threads;
} besra_cpu_device;

/* With the features that BESRA_CPU_KERNELS leaves. For 0 threads it takes one for each core. */
besra_status besra_cpu_device_init(besra_cpu_device *device, int threads, besra_error *error);
/* The fastest set that the device may use in this precision, or NULL. */
const besra_cpu_kernel_set *besra_cpu_set_for(const besra_cpu_device *device,
                                              besra_precision precision);
/* Of the fastest set that runs one of the program's layers, or else of the fastest for FP32. */
const char *besra_cpu_kernels_name(const besra_cpu_device *device,
                                   const besra_cpu_program *program);
/* The sets that this processor can run, slowest first, with spaces between them. */
void besra_cpu_list_kernels(char *text, size_t size);

/* The cheapest kernel of the fastest set that has one for the node, or else the op's reference. */
const besra_cpu_kernel *besra_cpu_choose_kernel(const besra_cpu_device *device,
                                                const besra_node *node);

#endif
