#include "cli/timing.h"

#include <math.h>
#include <stdlib.h>

#define SHORTEST_MS 1e-6

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

cli_latency cli_latency_of(double *times_ms, size_t count) {
    qsort(times_ms, count, sizeof *times_ms, by_value);
    size_t p99_rank = (count * 99 + 99) / 100; /* The nearest-rank method. */
    return (cli_latency){.median_ms = (times_ms[(count - 1) / 2] + times_ms[count / 2]) / 2,
                         .p99_ms = times_ms[p99_rank - 1],
                         .runs = count};
}

double cli_images_per_second(uint32_t batch, double batch_ms) {
    return batch * 1e3 / fmax(batch_ms, SHORTEST_MS);
}

json_t *cli_timing_json(cli_latency latency, double images_per_second, const char *device,
                        uint32_t batch) {
    return json_pack("{s:f, s:f, s:f, s:s, s:I, s:I}", "median_ms", latency.median_ms, "p99_ms",
                     latency.p99_ms, "images_per_s", images_per_second, "device", device, "batch",
                     (json_int_t)batch, "runs", (json_int_t)latency.runs);
}

besra_precision cli_half_precision(const besra_device_info *cpu) {
    if (cpu->fast_precisions >> BESRA_PRECISION_BF16 & 1) return BESRA_PRECISION_BF16;
    return cpu->fast_precisions >> BESRA_PRECISION_FP16 & 1 ? BESRA_PRECISION_FP16 : 0;
}
