/* What `bench`, `nms --bench` and `doctor` share. */
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include <besra/besra.h>
#include <stdint.h>

#include "cli/json.h"

typedef struct {
    double median_ms, p99_ms;
    size_t runs;
} cli_latency;

/* Sorts the times. */
cli_latency cli_latency_of(double *times_ms, size_t count);
double cli_images_per_second(uint32_t batch, double batch_ms);

/* BF16 or FP16, whichever the CPU has; or 0. */
besra_precision cli_half_precision(const besra_device_info *cpu);

/* An object with the keys that every timing has. NULL if memory ran out. */
json_t *cli_timing_json(cli_latency latency, double images_per_second, const char *device,
                        uint32_t batch);

#endif
