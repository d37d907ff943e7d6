/* Results on standard output. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <stdbool.h>

#include "cli/classes.h"

typedef struct {
    const char *source;
    size_t frame;
    uint32_t width, height; /* 0 where there is no picture; each box's index is then given. */
    bool truncated;
    const besra_detection *detections;
    size_t count;
} cli_report;

void cli_print_report(int format, const cli_classes *classes, const cli_report *report);
/* The message goes to standard error in every format. */
void cli_print_failure(int format, const char *source, const char *message);
void cli_print_json_string(const char *text);

typedef struct {
    double median, p99;
} cli_spread;

/* Sorts the times. */
cli_spread cli_spread_of(double *times, size_t count);
/* Opens a JSON object with the keys that every timing has. */
void cli_print_timing(cli_spread spread, double images_per_s, const char *device, uint32_t batch,
                      size_t runs);

#endif
