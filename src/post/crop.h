/* From a whole picture's job to that of a region of it, on the host or on the device. */
#ifndef BESRA_POST_CROP_H
#define BESRA_POST_CROP_H

#include "post/frame.h"

/* The job's data is at the picture's first pixel along this axis, and the axis has its strides and
 * sizes. Afterwards the data is at the region's first pixel inside the picture. */
BESRA_INLINE void besra_frame_start_at(besra_frame_job *job, besra_frame_axis *axis,
                                       int32_t region_start) {
    int32_t first = BESRA_MAX(region_start, 0);
    int32_t end = BESRA_MIN(region_start + axis->source_size, axis->picture_size);
    axis->region_start = region_start;
    axis->first_inside = first - region_start;
    axis->inside_count = end - first;
    job->passes_edge |= axis->inside_count < axis->source_size;
    job->data += (int64_t)first * axis->stride;
    if (job->format != BESRA_PIXELS_NV12) return;
    job->chroma += besra_chroma_offset(axis, first);
    axis->chroma_phase = (axis->chroma_phase + first) % 2;
}

/* As OpenCV resizes the source to `size`, of which the input shows what follows `skipped`. */
BESRA_INLINE void besra_frame_stretch(besra_frame_axis *axis, int32_t size, int32_t skipped) {
    axis->start = -skipped;
    axis->size = size;
    axis->ratio = (float)axis->source_size / (float)size;
    axis->origin = (axis->ratio - 1) / 2;
}

/* The box has whole pixels and inclusive corners, and meets the picture. It is stretched to a
 * square input. */
BESRA_INLINE besra_frame_job besra_frame_crop(const besra_frame_job *picture, besra_box box,
                                              int32_t side) {
    besra_frame_job job = *picture;
    job.x.source_size = (int32_t)(box.x2 - box.x1) + 1;
    job.y.source_size = (int32_t)(box.y2 - box.y1) + 1;
    besra_frame_start_at(&job, &job.x, (int32_t)box.x1);
    besra_frame_start_at(&job, &job.y, (int32_t)box.y1);
    besra_frame_stretch(&job.x, side, 0);
    besra_frame_stretch(&job.y, side, 0);
    return job;
}

/* The network then sees the source's rows as its columns. */
BESRA_INLINE void besra_frame_transpose(besra_frame_job *job) {
    besra_frame_axis across = job->x;
    job->x = job->y;
    job->y = across;
}

#endif
