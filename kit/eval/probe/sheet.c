#include "eval/probe/sheet.h"

#include "base/portable.h"
#include "base/region.h"
#include "media/picture.h"

enum { COLUMNS = 4, MAX_CELLS = 12, CELL_WIDTH = 400, CELL_HEIGHT = 320, GAP = 8, BACKGROUND = 48 };

besra_status kit_sheet_create(size_t picture_count, besra_picture *sheet, besra_error *error) {
    uint32_t cells = (uint32_t)BESRA_MIN(picture_count, MAX_CELLS);
    uint32_t rows = (uint32_t)besra_ceil_div(cells, COLUMNS);
    BESRA_TRY(media_picture_allocate(sheet, BESRA_MIN(cells, COLUMNS) * CELL_WIDTH,
                                     rows * CELL_HEIGHT, error));
    memset(sheet->pixels, BACKGROUND, (size_t)sheet->width * sheet->height * MEDIA_RGB_BYTES);
    return BESRA_OK;
}

static besra_status draw_boxes(const kit_sheet_cell *cell, float scale, besra_painter *painter,
                               const besra_picture *small, besra_region *memory,
                               besra_error *error) {
    besra_detection *boxes = BESRA_NEW(memory, besra_detection, cell->count + 1);
    if (!boxes) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < cell->count; i++) {
        boxes[i] = cell->detections[i];
        boxes[i].x1 *= scale;
        boxes[i].y1 *= scale;
        boxes[i].x2 *= scale;
        boxes[i].y2 *= scale;
    }
    besra_record record = {.struct_size = sizeof record,
                           .detections = boxes,
                           .count = cell->count,
                           .model = cell->model};
    return besra_painter_draw(painter, small, &record, error);
}

besra_status kit_sheet_fill(const besra_picture *sheet, const kit_sheet_cell *cell,
                            besra_painter *painter, besra_error *error) {
    if (cell->index >= MAX_CELLS) return BESRA_OK;
    float width = (float)cell->picture->width;
    float height = (float)cell->picture->height;
    float scale = fminf((CELL_WIDTH - GAP) / width, (CELL_HEIGHT - GAP) / height);
    besra_picture small = {0};
    BESRA_TRY(besra_picture_scale(cell->picture, (uint32_t)ceilf(width * scale),
                                  (uint32_t)ceilf(height * scale), &small, error));
    besra_region memory = {0};
    besra_status status = draw_boxes(cell, scale, painter, &small, &memory, error);
    besra_region_free(&memory);
    size_t left = cell->index % COLUMNS * CELL_WIDTH + (CELL_WIDTH - small.width) / 2;
    size_t top = cell->index / COLUMNS * CELL_HEIGHT + (CELL_HEIGHT - small.height) / 2;
    for (size_t y = 0; y < small.height; y++)
        memcpy(media_pixel(sheet, left, top + y), media_pixel(&small, 0, y),
               (size_t)small.width * MEDIA_RGB_BYTES);
    besra_picture_free(&small);
    return status;
}
