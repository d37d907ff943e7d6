/* The printer of each format. They print to memory, and are false if it ran out. */
#ifndef KIT_FORMATS_PRINTERS_H
#define KIT_FORMATS_PRINTERS_H

#include <besra/kit/formats.h>
#include <stdbool.h>
#include <stdio.h>

#include "formats/coco_ids.h"
#include "media/results/record.h"

/* What all the records of a job hold, which settles the columns of CSV. */
typedef struct {
    besra_task task;
    besra_task second_task; /* BESRA_TASK_NONE without a second model. */
    size_t keypoint_count, second_keypoint_count;
    bool has_tracks, has_places;
} kit_contents;

typedef struct {
    besra_format format;
    kit_contents contents;
    uint64_t entries;   /* Written so far, in the formats that are one JSON array. */
    bool is_terminal;   /* CSV then keeps no line break inside a field. */
    kit_coco_ids *coco; /* For BESRA_FORMAT_COCO, with this record's image id taken. */
} kit_formatter;

/* The thread must be in the C locale. */
typedef bool kit_printer(kit_formatter *formatter, const besra_record *record, FILE *out);
kit_printer kit_print_text, kit_print_csv, kit_print_mot;
kit_printer kit_print_jsonl, kit_print_coco, kit_print_darknet;

void kit_print_csv_heading(const kit_contents *contents, FILE *out);
/* Only jsonl has a place for it. */
bool kit_print_failure(besra_format format, const besra_item *item, FILE *out);
/* A label file in Ultralytics' form for the record's task, in any locale. */
bool kit_print_yolo_labels(const besra_record *record, FILE *out);
/* With control characters escaped. */
bool kit_print_on_one_line(const char *text, FILE *out);

/* As fractions of the picture, with x and y at the centre. */
typedef struct {
    double x, y, width, height;
} kit_relative_box;

static inline kit_relative_box kit_relative(const besra_record *record, const besra_detection *d) {
    return (kit_relative_box){.x = ((double)d->x1 + d->x2) / 2 / record->width,
                              .y = ((double)d->y1 + d->y2) / 2 / record->height,
                              .width = ((double)d->x2 - d->x1) / record->width,
                              .height = ((double)d->y2 - d->y1) / record->height};
}
/* How many numbers a keypoint has in a label file: 2, or 3 with its visibility. NULL is allowed. */
size_t kit_keypoint_label_values(const besra_model *model);

#endif
