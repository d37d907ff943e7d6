/* What compaction means, shared by the CPU and the GPU. */
#ifndef BESRA_POST_COMPACT_H
#define BESRA_POST_COMPACT_H

#include "post/nms.h"

typedef struct {
    const void *rows;
    void *kept;
    int32_t *counts, *indices, *truncated;
    uint32_t *marks; /* The workspace: a bit for each row, each image starting a new word. */
    besra_type type;
    int32_t row_count, column_count, first_tested, tested_count, capacity;
    besra_threshold threshold;
} besra_compact_job;

/* Whether any of the tested columns first, first + stride, ... passes. */
BESRA_INLINE bool besra_compact_passes(const besra_compact_job *job, int image, int32_t row,
                                       int32_t first, int32_t stride) {
    int64_t start = ((int64_t)image * job->row_count + row) * job->column_count + job->first_tested;
    bool passes = false;
    for (int32_t column = first; column < job->tested_count; column += stride)
        passes |=
            besra_passes(job->threshold, besra_load_real(job->rows, job->type, start + column));
    return passes;
}

/* Fills the columns first, first + stride, ... of an output row. A row of -1 is padding. */
BESRA_INLINE void besra_compact_place(const besra_compact_job *job, int image, int32_t place,
                                      int32_t row, int32_t first, int32_t stride) {
    int64_t to = (int64_t)image * job->capacity + place;
    int64_t from = (int64_t)image * job->row_count + row;
    if (job->indices && first == 0) job->indices[to] = row;
    to *= job->column_count;
    from *= job->column_count;
    for (int32_t column = first; job->kept && column < job->column_count; column += stride) {
        if (job->type == BESRA_F16)
            ((uint16_t *)job->kept)[to + column] =
                row < 0 ? 0 : ((const uint16_t *)job->rows)[from + column];
        else
            ((float *)job->kept)[to + column] =
                row < 0 ? 0 : ((const float *)job->rows)[from + column];
    }
}

BESRA_INLINE void besra_compact_report(const besra_compact_job *job, int image, int32_t passed) {
    job->counts[image] = BESRA_MIN(passed, job->capacity);
    if (job->truncated) job->truncated[image] = passed > job->capacity ? BESRA_TRUNCATED_OUTPUT : 0;
}

#endif
