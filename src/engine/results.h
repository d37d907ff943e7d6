/* The results of one batch: a table with a row for each detection, stored by column, and for each
 * frame one array of its own, such as a map. */
#ifndef BESRA_ENGINE_RESULTS_H
#define BESRA_ENGINE_RESULTS_H

#include "base/error.h"
#include "base/portable.h"

/* A field's column has the field's number, and the engine's own come after those. The later fields
 * belong to a frame. */
enum {
    BESRA_COLUMN_DETECTIONS = BESRA_FIELD_MASK_WINDOWS + 1,
    BESRA_COLUMN_SECOND, /* int64_t: the row's frame in the second results, or -1. */
    BESRA_COLUMN_COUNT
};

typedef struct {
    size_t size; /* In bytes; 0 if the results have no such column. */
    besra_type type;
    uint32_t rank;
    int64_t dims[BESRA_MAX_RANK - 1];
} besra_row_format;

extern const besra_row_format besra_mask_window_format;

typedef struct {
    besra_row_format row;
    char *data;
    size_t capacity; /* In bytes. */
} besra_result_column;

/* No task has more than one. */
typedef struct {
    besra_field field;
    besra_type type;
    uint32_t rank; /* 0 if the frame has none. */
    int64_t dims[2];
    int32_t x, y;        /* Of a map's first pixel, in the picture. */
    size_t offset, size; /* In bytes, among the results' arrays. */
} besra_frame_array;

typedef struct {
    size_t first_row, row_count;
    bool truncated, not_finite;
    besra_frame_array array;
} besra_frame_result;

/* A zeroed one is empty. */
struct besra_results {
    besra_frame_result *frames;
    size_t frame_count, frames_capacity; /* The capacity is in bytes. */
    besra_result_column columns[BESRA_COLUMN_COUNT];
    size_t row_count;
    char *arrays;
    size_t arrays_size, arrays_capacity;
    double milliseconds;
    const besra_model *second_model; /* Or NULL. */
    struct besra_results *second;    /* It owns them. NULL until they are first needed. */
};

/* Leaves no frames and no fields, but keeps the memory. */
void besra_results_clear(besra_results *results);
void besra_results_release(besra_results *results);
void besra_results_swap(besra_results *a, besra_results *b);
/* Adds a frame, whose rows and array the caller then fills. One that is not finite has neither. */
besra_status besra_results_add_frame(besra_results *results, besra_frame_result frame,
                                     besra_error *error);
void *besra_results_rows(const besra_results *results, size_t frame, int column);
void *besra_results_array(const besra_results *results, size_t frame);
/* Gives every row a further field, of zeros. */
besra_status besra_results_add_column(besra_results *results, int index, besra_row_format row,
                                      besra_error *error);
/* Drops each of a frame's rows whose flag is false. The others keep their order. */
void besra_results_keep_rows(besra_results *results, size_t frame, const bool *is_kept);
/* As Ultralytics does. */
void besra_results_drop_empty_masks(besra_results *results, size_t frame);
/* Gives every row a place in the second results, at first -1. Those are empty. */
besra_status besra_results_start_second(besra_results *results, const besra_model *model,
                                        besra_error *error);
besra_status besra_results_take_frame(const besra_results *from, size_t frame, besra_results *to,
                                      besra_error *error);
/* Zeroed if the results have no such field. */
besra_field_view besra_results_view(const besra_results *results, size_t frame, besra_field field);

#endif
