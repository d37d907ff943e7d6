/* The dense decoders of post.h, one item at a time, shared by the CPU and the GPU. */
#ifndef BESRA_POST_DECODE_H
#define BESRA_POST_DECODE_H

#include "post/level.h"
#include "post/nms_arrays.h"

/* An item is a box. */
typedef struct {
    const void *offsets;
    const float *priors, *variances;
    float *boxes;
    float variance[4];
    besra_type type;
    int32_t prior_count, boxes_per_prior, priors_per_image, centre_priors, clip;
    besra_ssd_code code;
} besra_ssd_job;

BESRA_INLINE void besra_ssd_item(const besra_ssd_job *job, int64_t item) {
    int64_t prior = item / job->boxes_per_prior;
    if (!job->priors_per_image) prior %= job->prior_count;
    const float *p = job->priors + prior * 4;
    besra_box corners = besra_box_of(p[0], p[1], p[2], p[3]);
    float x = job->centre_priors ? p[0] : (p[0] + p[2]) * 0.5f;
    float y = job->centre_priors ? p[1] : (p[1] + p[3]) * 0.5f;
    float w = job->centre_priors ? p[2] : p[2] - p[0];
    float h = job->centre_priors ? p[3] : p[3] - p[1];
    if (job->centre_priors) corners = besra_box_from_centre(x, y, w, h);
    float d[4];
    for (int i = 0; i < 4; i++) {
        int field = job->code == BESRA_SSD_TF_CENTRE ? i ^ 1 : i;
        d[i] = besra_load_real(job->offsets, job->type, item * 4 + field) *
               (job->variances ? job->variances[prior * 4 + i] : job->variance[i]);
    }
    besra_box box;
    if (job->code == BESRA_SSD_CORNER || job->code == BESRA_SSD_CORNER_SIZE) {
        if (job->code == BESRA_SSD_CORNER) w = h = 1;
        box = besra_box_of(corners.x1 + d[0] * w, corners.y1 + d[1] * h, corners.x2 + d[2] * w,
                           corners.y2 + d[3] * h);
    } else {
        box = besra_box_from_prior(x, y, w, h, d);
    }
    besra_store_box(job->boxes, BESRA_F32, item * 4,
                    job->clip ? besra_box_clipped(box, 1, 1) : box);
}

/* An item is a row for the softmax, otherwise an element. */
typedef struct {
    const void *logits;
    float *scores;
    besra_type type;
    int32_t class_count;
    besra_score_function function;
} besra_scores_job;

BESRA_INLINE void besra_scores_item(const besra_scores_job *job, int64_t item) {
    if (job->function != BESRA_SCORES_SOFTMAX) {
        float value = besra_load_real(job->logits, job->type, item);
        job->scores[item] = job->function == BESRA_SCORES_SIGMOID ? besra_sigmoid(value) : value;
        return;
    }
    int64_t first = item * job->class_count;
    int64_t end = first + job->class_count;
    besra_softmax_terms terms =
        besra_softmax_over(job->logits, job->type, first, 1, job->class_count);
    for (int64_t at = first; at < end; at++)
        job->scores[at] = besra_softmax(terms, besra_load_real(job->logits, job->type, at));
}

/* An item is one of `lanes` shares of a row's classes. */
typedef struct {
    besra_level level;
    float *boxes, *scores;
    int32_t row_count, lanes;
} besra_yolo_job;

BESRA_INLINE void besra_yolo_item(const besra_yolo_job *job, int64_t item) {
    const besra_level_form *form = &job->level.form;
    int32_t rows = besra_level_row_count(&job->level);
    int32_t lane = (int32_t)(item % job->lanes);
    int32_t image = (int32_t)(item / job->lanes / rows);
    int32_t own = (int32_t)(item / job->lanes % rows);
    besra_level_row row = {.level = &job->level,
                           .image = image,
                           .cell = own / form->anchor_count,
                           .anchor = own % form->anchor_count};
    int64_t at = (int64_t)image * job->row_count + besra_level_row_number(row);
    if (lane == 0) besra_store_box(job->boxes, BESRA_F32, at * 4, besra_level_corners(row));
    besra_level_scorer scorer = besra_level_scorer_for(row, besra_level_objectness(row));
    for (int32_t class_id = lane; class_id < form->class_count; class_id += job->lanes)
        job->scores[at * form->class_count + class_id] = besra_level_score(row, scorer, class_id);
}

/* An item is an element of the heat map. */
typedef struct {
    const void *heat, *sizes, *offsets;
    float *boxes, *scores;
    besra_type type;
    int32_t class_count, width, height, activated;
    float stride;
} besra_centernet_job;

BESRA_INLINE void besra_centernet_item(const besra_centernet_job *job, int64_t item) {
    int64_t cells = (int64_t)job->width * job->height;
    int64_t cell = item % cells;
    int64_t image = item / cells / job->class_count;
    int64_t class_id = item / cells % job->class_count;
    int32_t x = (int32_t)(cell % job->width);
    int32_t y = (int32_t)(cell / job->width);
    float heat = besra_load_real(job->heat, job->type, item);
    bool is_peak = true;
    for (int32_t row = BESRA_MAX(y - 1, 0); row <= BESRA_MIN(y + 1, job->height - 1); row++)
        for (int32_t column = BESRA_MAX(x - 1, 0); column <= BESRA_MIN(x + 1, job->width - 1);
             column++)
            is_peak &= !(besra_load_real(job->heat, job->type,
                                         item - cell + (int64_t)row * job->width + column) > heat);
    float score = 0;
    if (is_peak) score = job->activated ? heat : besra_sigmoid(heat);
    job->scores[(image * cells + cell) * job->class_count + class_id] = score;
    if (class_id != 0) return;
    int64_t at = image * 2 * cells + cell;
    float dx = job->offsets ? besra_load_real(job->offsets, job->type, at) : 0.5f;
    float dy = job->offsets ? besra_load_real(job->offsets, job->type, at + cells) : 0.5f;
    besra_store_box(
        job->boxes, BESRA_F32, (image * cells + cell) * 4,
        besra_box_from_centre(((float)x + dx) * job->stride, ((float)y + dy) * job->stride,
                              besra_load_real(job->sizes, job->type, at) * job->stride,
                              besra_load_real(job->sizes, job->type, at + cells) * job->stride));
}

enum { BESRA_DECODE_SSD, BESRA_DECODE_SCORES, BESRA_DECODE_YOLO, BESRA_DECODE_CENTERNET };

typedef struct {
    int32_t kind;
    int64_t item_count;
    union {
        besra_ssd_job ssd;
        besra_scores_job scores;
        besra_yolo_job yolo;
        besra_centernet_job centernet;
    };
} besra_decode_job;

BESRA_INLINE void besra_decode_item(const besra_decode_job *job, int64_t item) {
    switch (job->kind) {
    case BESRA_DECODE_SSD: besra_ssd_item(&job->ssd, item); break;
    case BESRA_DECODE_SCORES: besra_scores_item(&job->scores, item); break;
    case BESRA_DECODE_YOLO: besra_yolo_item(&job->yolo, item); break;
    default: besra_centernet_item(&job->centernet, item);
    }
}

#endif
