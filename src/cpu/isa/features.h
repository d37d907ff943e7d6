/* This processor: its features, the kernels that they allow, and its threads. */
#ifndef BESRA_CPU_ISA_FEATURES_H
#define BESRA_CPU_ISA_FEATURES_H

#include "cpu/kernel.h"

/* Each is detected, and can be taken away, by itself. */
typedef uint32_t besra_cpu_features;
enum {
    BESRA_CPU_AVX2 = 1 << 0,
    BESRA_CPU_FMA = 1 << 1,
    BESRA_CPU_AVX512F = 1 << 2,
    BESRA_CPU_NEON = 1 << 3
};

/* Kernels that were compiled for some features. A set need not have a kernel for every op. */
typedef struct {
    const char *name;
    besra_cpu_features needs;
    const besra_cpu_kernel *const *kernels; /* Ends with NULL. */
} besra_cpu_kernel_set;

/* Fastest first; ends with a NULL name. */
extern const besra_cpu_kernel_set besra_cpu_kernel_sets[];

typedef struct {
    besra_cpu_features features;
    const besra_cpu_kernel_set *sets;
    int threads;
} besra_cpu_device;

besra_cpu_features besra_cpu_detect_features(void);
static inline bool besra_cpu_allows(besra_cpu_features features, const besra_cpu_kernel_set *set) {
    return (set->needs & ~features) == 0;
}

/* With the features that BESRA_CPU_KERNELS leaves. For 0 threads it takes one for each core. */
besra_status besra_cpu_device_init(besra_cpu_device *device, int threads, besra_error *error);
/* Of the fastest set that the device may use. */
const char *besra_cpu_kernels_name(const besra_cpu_device *device);
/* The sets that this processor can run, slowest first, with spaces between them. */
void besra_cpu_list_kernels(char *text, size_t size);

/* The cheapest kernel of the fastest set that has one for the node, or else the op's reference. */
const besra_cpu_kernel *besra_cpu_choose_kernel(const besra_cpu_device *device,
                                                const besra_node *node);

#endif
