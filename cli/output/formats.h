/* One picture's or frame's results, in each format. */
#ifndef CLI_OUTPUT_FORMATS_H
#define CLI_OUTPUT_FORMATS_H

#include "cli/memory.h"
#include "cli/report.h"

typedef struct {
    int format;
    cli_classes classes;
    uint64_t entries; /* Written so far, in the formats that are one JSON array. */
    /* For COCO: this picture's id as JSON, and each class's category, or -1 to leave it out. */
    const char *image_id;
    const int64_t *categories;
} cli_formatter;

/* What comes before the first results, and after the last. */
const char *cli_format_opening(int format);
const char *cli_format_closing(int format);
void cli_format_report(cli_formatter *formatter, const cli_report *report, cli_text *text);
/* Only jsonl has a place for it. */
void cli_format_failure(int format, const char *source, const char *message, cli_text *text);
void cli_format_yolo_labels(const cli_report *report, cli_text *text);

/* x, y, width and height to a thousandth of a pixel, as COCO results hold them. */
void cli_coco_box(const besra_detection *detection, double box[4]);

#endif
