/* What each stage around the network is given, shared by the CPU and the GPU. The engine fills
 * these in, with pointers into the device's memory, and a backend has a kernel for each. */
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

enum { BESRA_KEYPOINT_VALUES = 3 }; /* x, y and score */

/* How a plane holds keypoints. */
typedef struct {
    int32_t is_decoded;   /* In the boxes' units. */
    float cells_per_unit; /* Otherwise they are offsets from the corner of the row's cell. */
    int32_t has_logits;   /* In place of probabilities. */
} besra_keypoint_code;

/* From the planes of one field to its rows, for the kept detections only. An item is a keypoint. */
typedef struct {
    besra_select_job selected;
    const besra_plane *planes; /* One for each level. */
    int32_t item_count;        /* In a row. */
    int32_t item_width;        /* An item's values in the plane. */
    besra_keypoint_code code;
    float *rows; /* [batch, max_kept, item_count, BESRA_KEYPOINT_VALUES] */
} besra_gather_job;

BESRA_INLINE void besra_decode_keypoint(const besra_gather_job *job, besra_level_row row,
                                        int32_t first, float *keypoint) {
    const besra_level *level = row.level;
    const besra_plane *plane = &job->planes[level - job->selected.levels];
    const besra_frame_job *frame = &job->selected.frames[row.image];
    float x = besra_plane_read(plane, row, first);
    float y = besra_plane_read(plane, row, first + 1);
    if (!job->code.is_decoded) {
        int32_t grid_column = row.cell % level->columns;
        int32_t grid_row = row.cell / level->columns;
        x = (x * job->code.cells_per_unit + (float)grid_column) * level->cell_width;
        y = (y * job->code.cells_per_unit + (float)grid_row) * level->cell_height;
    }
    keypoint[0] = besra_frame_in_picture(&frame->x, besra_frame_fraction(&frame->x, x));
    keypoint[1] = besra_frame_in_picture(&frame->y, besra_frame_fraction(&frame->y, y));
    keypoint[2] = job->item_width > 2 ? besra_plane_read(plane, row, first + 2) : 1;
    if (job->code.has_logits) keypoint[2] = besra_sigmoid(keypoint[2]);
}

/* Gathers the items first, first + stride, ... of an image's kept rows. */
BESRA_INLINE void besra_gather_items(const besra_gather_job *job, int image, int64_t first,
                                     int64_t stride) {
    const besra_select_job *selected = &job->selected;
    const besra_nms_job *nms = &selected->nms;
    int64_t first_row = (int64_t)image * nms->max_kept;
    int64_t count = (int64_t)nms->tallies[image].kept_count * job->item_count;
    for (int64_t item = first; item < count; item += stride) {
        uint64_t key = nms->kept[first_row + item / job->item_count].key;
        besra_level_row row =
            besra_level_find_row(selected->levels, image, besra_key_box(nms, key));
        float values[BESRA_KEYPOINT_VALUES];
        besra_decode_keypoint(job, row, (int32_t)(item % job->item_count) * job->item_width,
                              values);
        float *to = job->rows + (first_row * job->item_count + item) * BESRA_KEYPOINT_VALUES;
        for (int i = 0; i < BESRA_KEYPOINT_VALUES; i++) {
            to[i] = values[i];
            if (!besra_is_finite(values[i])) selected->reports[image].not_finite = 1;
        }
    }
}

#endif
