/* One picture's or frame's results, in each format. */
#ifndef KIT_FORMATS_RECORDS_H
#define KIT_FORMATS_RECORDS_H

#include <besra/kit/formats.h>
#include <stdbool.h>
#include <stdio.h>

#include "formats/coco_ids.h"
#include "media/results/record.h"

typedef struct {
    besra_format format;
    uint64_t entries;   /* Written so far, in the formats that are one JSON array. */
    bool is_terminal;   /* CSV then keeps no line break inside a field. */
    kit_coco_ids *coco; /* For BESRA_FORMAT_COCO, with this record's image id taken. */
} kit_formatter;

/* What comes before the first record, and after the last. */
const char *kit_format_opening(besra_format format);
const char *kit_format_closing(besra_format format);

/* These print to memory, and are false if it ran out. */
bool kit_print_record(kit_formatter *formatter, const besra_record *record, FILE *out);
/* Only jsonl has a place for it. */
bool kit_print_failure(besra_format format, const besra_item *item, FILE *out);
bool kit_print_yolo_labels(const besra_record *record, FILE *out);

#endif
