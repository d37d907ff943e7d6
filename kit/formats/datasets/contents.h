/* What the formats' printers share. */
#ifndef KIT_FORMATS_DATASETS_CONTENTS_H
#define KIT_FORMATS_DATASETS_CONTENTS_H

#include "formats/datasets/layout.h"
#include "media/results/mask.h"

/* A detection, or all the pixels of one class in a class map. */
typedef struct {
    size_t index; /* In its picture. */
    besra_detection box;
    const char *label;
    besra_mask mask;       /* Its bits are NULL if it has none. */
    media_polygon outline; /* Of a detection's mask, or of its oriented box. */
    const float *keypoints, *oriented;
} kit_region;

typedef bool kit_region_visitor(kit_dataset_contents *contents, const kit_region *region,
                                void *context);
/* False if memory ran out, or a visit was false. */
bool kit_visit_regions(kit_dataset_contents *contents, kit_region_visitor *visit, void *context);

/* The length of the run of equal pixels that begins at *place, row by row in a rectangle of the
 * picture. It moves *place on, and gives 0 at the end. */
typedef struct {
    uint32_t x, y, width, height;
} kit_rectangle;
uint64_t kit_next_row_run(const besra_mask *mask, kit_rectangle within, uint64_t *place,
                          bool *is_set);

/* From 0 to 360. */
double kit_degrees_of(double radians);
/* COCO's name, or its number from 1, which is written to the buffer. */
const char *kit_keypoint_name(const kit_dataset_contents *contents, size_t index,
                              media_label_buffer *buffer);
int32_t kit_best_class(const besra_record *record);
/* The first class with the same label. Most formats know a class by its label alone. */
size_t kit_first_namesake(const kit_dataset_contents *contents, size_t class_id);

bool kit_copy_list(FILE *list, FILE *out);
/* The record's class map, as a PNG. */
bool kit_print_class_map(const besra_record *record, FILE *out);
kit_dataset_printer kit_print_own_class_map;

#endif
