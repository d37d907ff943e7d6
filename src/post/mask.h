/* The stage that makes instance masks, shared by the CPU and the GPU.
 *
 * A cell's logit is the sum of the map's channels times a detection's coefficients. A pixel of the
 * picture is set if it lies inside the detection's box, and the logits' bilinear sample there is
 * above 0. That is Ultralytics' retina_masks. Only those pixels are computed and stored. */
#ifndef BESRA_POST_MASK_H
#define BESRA_POST_MASK_H

#include "post/dense_map.h"
#include "post/stages.h"

/* A row of BESRA_FIELD_MASK_WINDOWS. */
typedef struct {
    int64_t x, y, width, height, offset;
} besra_mask_window;

enum { BESRA_MASK_WORD_BITS = 32, BESRA_MOST_COEFFICIENTS = 512, BESRA_MOST_MASK_COLUMNS = 2048 };

/* The windows are placed one after another in the frame's array. If they do not fit in it, no bits
 * are written, and the engine runs the batch again with a larger one. */
typedef struct {
    besra_select_job selected;
    besra_dense_map map;
    const besra_plane *planes;  /* Of the coefficients, one for each level. */
    int32_t coefficient_count;  /* With 0, a row's logits are the channel of its number. */
    besra_mask_window *windows; /* [batch, max_kept], scratch on the device. */
    besra_mask_window *rows;    /* The same for the results, perhaps in host memory. */
    int64_t *sizes;             /* [batch], in host memory: the bytes that the masks need. */
} besra_mask_job;

/* The bytes of one row of a window. */
BESRA_INLINE int64_t besra_mask_stride(int64_t width) {
    return (width + BESRA_MASK_WORD_BITS - 1) / BESRA_MASK_WORD_BITS * (int64_t)sizeof(uint32_t);
}

BESRA_INLINE int64_t besra_mask_size(besra_mask_window window) {
    return besra_mask_stride(window.width) * window.height;
}

/* The pixels with x1 <= x < x2 and y1 <= y < y2. The offset is left at 0. */
BESRA_INLINE besra_mask_window besra_mask_window_of(const besra_mask_job *job,
                                                    besra_kept_row kept) {
    besra_detection box = besra_frame_place(&job->selected.frames[kept.row.image], kept.box);
    besra_mask_window window = {.x = 0};
    if (!(box.x1 < box.x2 && box.y1 < box.y2)) return window;
    window.x = (int64_t)ceilf(box.x1);
    window.y = (int64_t)ceilf(box.y1);
    window.width = (int64_t)ceilf(box.x2) - window.x;
    window.height = (int64_t)ceilf(box.y2) - window.y;
    return window;
}

BESRA_INLINE float besra_mask_coefficient(const besra_mask_job *job, besra_level_row row,
                                          int32_t index) {
    return besra_plane_read(&job->planes[row.level - job->selected.levels], row, index);
}

#endif
