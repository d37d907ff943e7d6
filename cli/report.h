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
    bool is_video, is_live;
    double time;     /* Seconds from the video's first frame. */
    double received; /* When live: the Unix time at which it arrived. */
    size_t dropped;  /* When live: how many of its source's frames have been, so far. */
} cli_report;

void cli_print_report(int format, const cli_classes *classes, const cli_report *report);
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
