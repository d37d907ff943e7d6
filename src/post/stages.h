/* What each stage around the network is given, shared by the CPU and the GPU. The engine fills
 * these in, with pointers into the device's memory, and a backend has a kernel for each. The later
 * stages are in gather.h, mask.h and dense_map.h. */
#ifndef BESRA_POST_STAGES_H
#define BESRA_POST_STAGES_H

#include "post/frame.h"
#include "post/level.h"

/* From the frames' pixels to the network's first input. */
typedef struct {
    const besra_frame_job *frames;
    besra_normaliser normaliser;
    besra_nms_tally *tallies; /* Or NULL. Cleared here, which saves selecting a kernel. */
} besra_resize_job;

/* From a head's levels to the rows that are kept: decode, threshold and NMS. */
typedef struct {
    besra_nms_job nms; /* Without its overlap's threshold, which each frame has. */
    const besra_frame_job *frames;
    const besra_level *levels;
    const besra_plane *angle_planes; /* One for each level, if nms has angles. */
    int32_t level_count, cell_count; /* The cells are those of all levels. */
    const uint8_t *class_wanted;     /* One for each class; NULL for all. */
    int32_t best_class;              /* Only a row's best class is a candidate. */
    int32_t score_inclusive;
    besra_nms_tally *reports;    /* [batch], in host memory. */
    besra_detection *detections; /* [batch, max_kept] */
} besra_select_job;

BESRA_INLINE besra_threshold besra_select_threshold(const besra_select_job *job,
                                                    besra_frame_thresholds frame) {
    besra_threshold threshold = {.value = frame.score, .inclusive = job->score_inclusive};
    return threshold;
}

BESRA_INLINE bool besra_select_wants(const besra_select_job *job, int32_t class_id) {
    return !job->class_wanted || job->class_wanted[class_id];
}

/* Without objectness, a class whose value is under this cannot pass. */
BESRA_INLINE float besra_select_floor(const besra_level_form *form, besra_frame_thresholds frame) {
    if (form->class_function == BESRA_SCORES_SOFTMAX) return -INFINITY;
    return form->class_function == BESRA_SCORES_RAW ? frame.score : frame.least_logit;
}

/* Stores the box of a row that has a candidate, for NMS. */
BESRA_INLINE void besra_select_store_box(const besra_select_job *job, besra_level_row row,
                                         besra_box box) {
    int64_t at = (int64_t)row.image * job->nms.box_count + besra_level_row_number(row);
    box = besra_level_turn(row, box);
    ((besra_box *)job->nms.boxes)[at] = besra_frame_candidate(&job->frames[row.image], box);
    if (job->nms.angles)
        ((float *)job->nms.angles)[at] =
            besra_plane_read(&job->angle_planes[row.level - job->levels], row, 0);
}

/* One of an image's detections, as the stages after the selection see it. */
typedef struct {
    besra_level_row row;
    besra_box box; /* As NMS compared it. */
    int64_t place; /* Among the detections of the whole batch. */
} besra_kept_row;

BESRA_INLINE besra_kept_row besra_select_kept_row(const besra_select_job *job, int image,
                                                  int64_t detection) {
    int64_t place = (int64_t)image * job->nms.max_kept + detection;
    uint64_t key = job->nms.kept[place].key;
    besra_kept_row kept = {
        .row = besra_level_find_row(job->levels, image, besra_key_box(&job->nms, key)),
        .box = besra_key_corners(&job->nms, image, key),
        .place = place};
    return kept;
}

#endif
