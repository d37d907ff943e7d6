#include "cuda/target.h"

/* The shares of the peaks that are reached. The clock sags under large matrix products. */
#define SUSTAINED_FLOPS 0.75
#define SUSTAINED_BYTES 0.9

/* For an SM in a cycle, from NVIDIA's architecture white papers. */
static double peak_flops(int architecture, besra_type type) {
    if (type == BESRA_F32 || architecture < 70)
        return architecture >= 70 && architecture <= 80 ? 128 : 256;
    if (architecture / 10 == 10) return 8192;
    if (architecture == 90) return 4096;
    if (architecture == 80 || architecture == 87) return 2048;
    return 1024;
}

besra_target besra_cuda_target(const besra_cuda_device *device, besra_type type) {
    double cycles_per_ms = SUSTAINED_FLOPS * device->clock_khz * device->processors;
    /* The memory moves data on both edges of its clock. */
    double bytes_per_ms =
        SUSTAINED_BYTES * 2 * device->memory_clock_khz * device->memory_bus_bits / 8;
    return (besra_target){
        .type = type,
        .joins_convs = type == BESRA_F16,
        .stem_writes_int8 = type == BESRA_F16,
        .fuses_gelu = type == BESRA_F16,
        .masks_attention = true,
        .runs_expressions = true,
        .has_lanes = !device->is_serial,
        .flops_per_ms = cycles_per_ms * peak_flops(device->architecture, type),
        .bytes_per_ms = bytes_per_ms,
    };
}
