#include "engine/results.h"

#include <stdlib.h>

#include "post/mask.h"

enum { LEAST_CAPACITY = 16 << 10, ARRAY_ALIGNMENT = 16 };

const besra_row_format besra_mask_window_format = {
    .size = sizeof(besra_mask_window),
    .type = BESRA_I64,
    .rank = 1,
    .dims = {sizeof(besra_mask_window) / sizeof(int64_t)}};

void besra_results_clear(besra_results *results) {
    results->frame_count = 0;
    results->row_count = 0;
    results->arrays_size = 0;
    results->milliseconds = 0;
    results->second_model = NULL;
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) results->columns[i].row.size = 0;
    results->columns[BESRA_COLUMN_DETECTIONS].row.size = sizeof(besra_detection);
}

void besra_results_release(besra_results *results) {
    if (results->second) besra_results_release(results->second);
    free(results->second);
    free(results->frames);
    free(results->arrays);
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

static besra_status place_array(besra_results *results, besra_frame_array *array,
                                besra_error *error) {
    if (!array->rank) return BESRA_OK;
    array->offset = (size_t)besra_round_up((int64_t)results->arrays_size, ARRAY_ALIGNMENT);
    char *arrays = grow(results->arrays, &results->arrays_capacity, array->offset + array->size);
    if (!arrays) return BESRA_OUT_OF_MEMORY(error);
    results->arrays = arrays;
    results->arrays_size = array->offset + array->size;
    return BESRA_OK;
}

besra_status besra_results_add_frame(besra_results *results, besra_frame_result frame,
                                     besra_error *error) {
    frame.first_row = results->row_count;
    if (frame.not_finite) {
        frame.row_count = 0;
        frame.array = (besra_frame_array){0};
    }
    if (frame.row_count == 0) frame.truncated = false;
    BESRA_TRY(place_array(results, &frame.array, error));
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

void *besra_results_array(const besra_results *results, size_t frame) {
    return results->arrays + results->frames[frame].array.offset;
}

besra_status besra_results_add_column(besra_results *results, int index, besra_row_format row,
                                      besra_error *error) {
    besra_result_column *column = &results->columns[index];
    char *data = grow(column->data, &column->capacity, results->row_count * row.size);
    if (!data) return BESRA_OUT_OF_MEMORY(error);
    memset(data, 0, results->row_count * row.size);
    column->data = data;
    column->row = row;
    return BESRA_OK;
}

static void move_row(besra_results *results, size_t frame, size_t from, size_t to) {
    for (int i = 0; i < BESRA_COLUMN_COUNT && from != to; i++) {
        size_t size = results->columns[i].row.size;
        if (!size) continue;
        char *rows = besra_results_rows(results, frame, i);
        memcpy(rows + to * size, rows + from * size, size);
    }
}

void besra_results_keep_rows(besra_results *results, size_t frame, const bool *is_kept) {
    size_t kept_count = 0;
    for (size_t row = 0; row < results->frames[frame].row_count; row++)
        if (is_kept[row]) move_row(results, frame, row, kept_count++);
    results->frames[frame].row_count = kept_count;
}

static bool has_any_bit(const char *bytes, int64_t size) {
    for (int64_t i = 0; i < size; i++)
        if (bytes[i]) return true;
    return false;
}

void besra_results_drop_empty_masks(besra_results *results, size_t frame) {
    const besra_mask_window *windows = besra_results_rows(results, frame, BESRA_FIELD_MASK_WINDOWS);
    const char *bits = besra_results_array(results, frame);
    size_t kept_count = 0;
    for (size_t row = 0; row < results->frames[frame].row_count; row++)
        if (has_any_bit(bits + windows[row].offset, besra_mask_size(windows[row])))
            move_row(results, frame, row, kept_count++);
    results->frames[frame].row_count = kept_count;
}

static besra_status clear_second(besra_results *results, const besra_model *model,
                                 besra_error *error) {
    if (!results->second) results->second = calloc(1, sizeof *results->second);
    if (!results->second) return BESRA_OUT_OF_MEMORY(error);
    besra_results_clear(results->second);
    results->second_model = model;
    return BESRA_OK;
}

besra_status besra_results_start_second(besra_results *results, const besra_model *model,
                                        besra_error *error) {
    besra_row_format row = {.size = sizeof(int64_t)};
    BESRA_TRY(besra_results_add_column(results, BESRA_COLUMN_SECOND, row, error));
    memset(results->columns[BESRA_COLUMN_SECOND].data, -1, results->row_count * row.size);
    return clear_second(results, model, error);
}

static besra_status append_frame(const besra_results *from, size_t frame, besra_results *to,
                                 besra_error *error) {
    const besra_frame_result *own = &from->frames[frame];
    size_t added = to->frame_count;
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) to->columns[i].row = from->columns[i].row;
    BESRA_TRY(besra_results_add_frame(to, *own, error));
    for (int i = 0; i < BESRA_COLUMN_COUNT; i++) {
        size_t size = own->row_count * to->columns[i].row.size;
        if (size)
            memcpy(besra_results_rows(to, added, i), besra_results_rows(from, frame, i), size);
    }
    if (own->array.size)
        memcpy(besra_results_array(to, added), besra_results_array(from, frame), own->array.size);
    return BESRA_OK;
}

besra_status besra_results_take_frame(const besra_results *from, size_t frame, besra_results *to,
                                      besra_error *error) {
    besra_results_clear(to);
    to->milliseconds = from->milliseconds;
    BESRA_TRY(append_frame(from, frame, to, error));
    if (!from->second_model) return BESRA_OK;
    BESRA_TRY(clear_second(to, from->second_model, error));
    int64_t *places = besra_results_rows(to, 0, BESRA_COLUMN_SECOND);
    for (size_t row = 0; row < to->row_count; row++) {
        if (places[row] < 0) continue;
        BESRA_TRY(append_frame(from->second, (size_t)places[row], to->second, error));
        places[row] = (int64_t)to->second->frame_count - 1;
    }
    return BESRA_OK;
}

static besra_field_view view_array(const besra_results *results, size_t frame, besra_field field) {
    const besra_frame_array *array = &results->frames[frame].array;
    if (!array->rank || array->field != field) return (besra_field_view){0};
    return (besra_field_view){.data = besra_results_array(results, frame),
                              .size = array->size,
                              .type = array->type,
                              .memory = BESRA_MEMORY_HOST,
                              .rank = array->rank,
                              .dims = {array->dims[0], array->dims[1]},
                              .to_source = {1, 0, (float)array->x, 0, 1, (float)array->y}};
}

besra_field_view besra_results_view(const besra_results *results, size_t frame, besra_field field) {
    if (field >= BESRA_COLUMN_DETECTIONS) return view_array(results, frame, field);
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
