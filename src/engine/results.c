#include "engine/results.h"

#include <stdlib.h>

enum { LEAST_CAPACITY = 16 << 10 };

void besra_results_clear(besra_results *results) {
    results->frame_count = 0;
    results->row_count = 0;
    results->milliseconds = 0;
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) results->columns[i].row.size = 0;
    results->columns[BESRA_COLUMN_DETECTIONS].row.size = sizeof(besra_detection);
}

void besra_results_release(besra_results *results) {
    free(results->frames);
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) free(results->columns[i].data);
    *results = (besra_results){0};
}

void besra_results_swap(besra_results *a, besra_results *b) {
    besra_results spare = *a;
    *a = *b;
    *b = spare;
}

/* The buffer with at least that size, or NULL with the old one intact. */
static void *grow(void *buffer, size_t *capacity, size_t size) {
    if (buffer && size <= *capacity) return buffer;
    size_t larger = BESRA_MAX(2 * size, LEAST_CAPACITY);
    void *moved = realloc(buffer, larger);
    if (moved) *capacity = larger;
    return moved;
}

besra_status besra_results_add_frame(besra_results *results, besra_frame_result frame,
                                     besra_error *error) {
    frame.first_row = results->row_count;
    if (frame.not_finite) frame.row_count = 0;
    if (frame.row_count == 0) frame.truncated = false;
    void *frames =
        grow(results->frames, &results->frames_capacity, (results->frame_count + 1) * sizeof frame);
    if (!frames) return BESRA_OUT_OF_MEMORY(error);
    results->frames = frames;
    size_t row_count = results->row_count + frame.row_count;
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) {
        besra_result_column *column = &results->columns[i];
        if (!column->row.size) continue;
        char *data = grow(column->data, &column->capacity, row_count * column->row.size);
        if (!data) return BESRA_OUT_OF_MEMORY(error);
        column->data = data;
    }
    results->frames[results->frame_count++] = frame;
    results->row_count = row_count;
    return BESRA_OK;
}

void *besra_results_rows(const besra_results *results, size_t frame, int column) {
    const besra_result_column *own = &results->columns[column];
    return own->data + results->frames[frame].first_row * own->row.size;
}

besra_status besra_results_take_frame(const besra_results *from, size_t frame, besra_results *to,
                                      besra_error *error) {
    besra_results_clear(to);
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) to->columns[i].row = from->columns[i].row;
    to->milliseconds = from->milliseconds;
    BESRA_TRY(besra_results_add_frame(to, from->frames[frame], error));
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) {
        size_t size = to->row_count * to->columns[i].row.size;
        if (size) memcpy(to->columns[i].data, besra_results_rows(from, frame, i), size);
    }
    return BESRA_OK;
}

besra_field_view besra_results_view(const besra_results *results, size_t frame, besra_field field) {
    const besra_row_format *row = &results->columns[field].row;
    if (!row->size) return (besra_field_view){0};
    size_t row_count = results->frames[frame].row_count;
    besra_field_view view = {.data = besra_results_rows(results, frame, field),
                             .size = row_count * row->size,
                             .type = row->type,
                             .memory = BESRA_MEMORY_HOST,
                             .per_detection = 1,
                             .rank = 1 + row->rank,
                             .dims = {(int64_t)row_count},
                             .to_source = {1, 0, 0, 0, 1, 0}};
    memcpy(view.dims + 1, row->dims, sizeof row->dims);
    return view;
}
