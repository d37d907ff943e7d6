/* A contact sheet: the first pictures in a grid, with their boxes. */
#ifndef KIT_EVAL_PROBE_SHEET_H
#define KIT_EVAL_PROBE_SHEET_H

#include <besra/kit/picture.h>

typedef struct {
    size_t index; /* One past the grid is left out. */
    const besra_picture *picture;
    const besra_model *model; /* For the names of the classes. */
    const besra_detection *detections;
    size_t count;
} kit_sheet_cell;

besra_status kit_sheet_create(size_t picture_count, besra_picture *sheet, besra_error *error);
besra_status kit_sheet_fill(const besra_picture *sheet, const kit_sheet_cell *cell,
                            besra_painter *painter, besra_error *error);

#endif
