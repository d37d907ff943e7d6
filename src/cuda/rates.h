/* What a GPU can do at best. */
#ifndef BESRA_CUDA_RATES_H
#define BESRA_CUDA_RATES_H

#include "cuda/device.h"

/* For an SM in a cycle, from NVIDIA's architecture white papers. */
static inline double besra_cuda_peak_flops(int architecture, besra_type type) {
    if (type == BESRA_F32 || architecture < 70)
        return architecture >= 70 && architecture <= 80 ? 128 : 256;
    if (architecture / 10 == 10) return 8192;
    if (architecture == 90) return 4096;
    if (architecture == 80 || architecture == 87) return 2048;
    return 1024;
}

/* The memory moves data on both edges of its clock. */
static inline double besra_cuda_peak_bytes_per_ms(const besra_cuda_device *device) {
    return 2.0 * device->memory_clock_khz * device->memory_bus_bits / 8;
}

#endif
