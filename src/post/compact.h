/* What compaction means, shared by the CPU and the GPU. */
#ifndef BESRA_POST_COMPACT_H
#define BESRA_POST_COMPACT_H

#include "post/nms.h"

typedef struct {
    const void *rows;
    void *kept;
    int32_t *counts, *indices, *truncated;
    uint32_t *marks; /* The workspace: a bit for each row, each image starting a new word. */
    int32_t is_half, row_count, column_count, first_tested, tested_count, capacity;
    besra_threshold threshold;
} besra_compact_job;

/* Whether any of the tested columns first, first + step, ... passes. */
BESRA_INLINE bool besra_compact_passes(const besra_compact_job *job, int image, int32_t row,
                                       int32_t first, int32_t step) {
    int64_t start = ((int64_t)image * job->row_count + row) * job->column_count + job->first_tested;
    bool passes = false;
    for (int32_t column = first; column < job->tested_count; column += step)
        passes |=
            besra_passes(job->threshold, besra_load_real(job->rows, job->is_half, start + column));
    return passes;
}

/* Fills the columns first, first + step, ... of an output row. A row of -1 is padding. */
BESRA_INLINE void besra_compact_place(const besra_compact_job *job, int image, int32_t place,
                                      int32_t row, int32_t first, int32_t step) {
    int64_t to = (int64_t)image * job->capacity + place,
            from = (int64_t)image * job->row_count + row;
    if (job->indices && first == 0) job->indices[to] = row;
    to *= job->column_count;
    from *= job->column_count;
    for (int32_t column = first; job->kept && column < job->column_count; column += step) {
        if (job->is_half)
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
