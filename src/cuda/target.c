#include "cuda/target.h"

#include "cuda/chains/partition.h"
#include "cuda/rates.h"

/* The shares of the peaks that are reached. The clock sags under large matrix products. */
#define SUSTAINED_FLOPS 0.75
#define SUSTAINED_BYTES 0.9

besra_target besra_cuda_target(const besra_cuda_device *device, besra_type type) {
    double cycles_per_ms = SUSTAINED_FLOPS * device->clock_khz * device->processors;
    double bytes_per_ms = SUSTAINED_BYTES * besra_cuda_peak_bytes_per_ms(device);
    bool has_rates = cycles_per_ms > 0 && bytes_per_ms > 0;
    bool runs_chains = has_rates && type == BESRA_F16 && device->family >= BESRA_FAMILY_MMA;
    return (besra_target){
        .type = type,
        .joins_convs = type == BESRA_F16,
        .stem_writes_int8 = type == BESRA_F16,
        .fuses_gelu = type == BESRA_F16,
        .masks_attention = true,
        .runs_expressions = true,
        .has_lanes = !device->is_serial,
        .flops_per_ms = cycles_per_ms * besra_cuda_peak_flops(device->architecture, type),
        .bytes_per_ms = bytes_per_ms,
        .partition = runs_chains ? besra_cuda_partition : NULL,
        .device = device,
    };
}
