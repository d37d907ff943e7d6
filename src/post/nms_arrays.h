/* The two ends of besra_nms: from a tensor of scores to keys, and from kept keys to arrays. */
#ifndef BESRA_POST_NMS_ARRAYS_H
#define BESRA_POST_NMS_ARRAYS_H

#include "post/nms.h"

typedef struct {
    const void *scores;
    const int32_t *box_counts;
    besra_threshold threshold; /* On the scores as given, so on logits if that is what they are. */
    int32_t by_class, best_class, background_class, skip_outside;
} besra_nms_source;

/* Any of the pointers may be NULL. */
typedef struct {
    int32_t *counts, *truncated, *indices;
    void *boxes, *scores, *classes, *ssd_rows;
    int64_t *onnx_rows;
    int32_t clip, padding_class;
    besra_type class_type;
} besra_nms_sink;

/* A whole call of besra_nms, checked. */
typedef struct {
    besra_nms_job job;
    besra_nms_source source;
    besra_nms_sink sink;
    int32_t batch;
} besra_nms_call;

BESRA_INLINE int32_t besra_source_boxes(const besra_nms_job *job, const besra_nms_source *source,
                                        int image) {
    return source->box_counts ? BESRA_MIN(source->box_counts[image], job->box_count)
                              : job->box_count;
}

/* The key of an element of one image's scores; 0 if it is no candidate. */
BESRA_INLINE uint64_t besra_source_key(const besra_nms_job *job, const besra_nms_source *source,
                                       int image, uint32_t element, float score) {
    if (!besra_passes(source->threshold, score)) return 0;
    uint32_t inner = (uint32_t)(source->by_class ? job->box_count : job->class_count);
    uint32_t box = source->by_class ? element % inner : element / inner;
    uint32_t column = source->by_class ? element / inner : element % inner;
    uint64_t key = besra_key(score, box * (uint32_t)job->class_count + column);
    if ((int32_t)box >= besra_source_boxes(job, source, image)) return 0;
    if (source->skip_outside && !besra_box_is_in_view(besra_key_corners(job, image, key))) return 0;
    bool is_background = source->background_class >= 0 &&
                         besra_key_class(job, image, key) == source->background_class;
    return is_background ? 0 : key;
}

/* The best key among the classes first, first + stride, ... of a box; 0 if there is none. */
BESRA_INLINE uint64_t besra_source_best_key(const besra_nms_job *job,
                                            const besra_nms_source *source, int image, int32_t box,
                                            int32_t first, int32_t stride) {
    int64_t start = (int64_t)image * job->box_count * job->class_count;
    uint64_t best = 0;
    for (int32_t column = first; column < job->class_count; column += stride) {
        int32_t element =
            source->by_class ? column * job->box_count + box : box * job->class_count + column;
        float score = besra_load_real(source->scores, job->type, start + element);
        uint64_t key = besra_source_key(job, source, image, (uint32_t)element, score);
        best = BESRA_MAX(best, key);
    }
    return best;
}

BESRA_INLINE void besra_store_box(void *data, besra_type type, int64_t at, besra_box box) {
    besra_store_real(data, type, at, box.x1);
    besra_store_real(data, type, at + 1, box.y1);
    besra_store_real(data, type, at + 2, box.x2);
    besra_store_real(data, type, at + 3, box.y2);
}

/* Writes one of an image's K output rows, which is padding from kept_count on. */
BESRA_INLINE void besra_sink_row(const besra_nms_job *job, const besra_nms_sink *sink, int image,
                                 int32_t row, int32_t kept_count) {
    int64_t at = (int64_t)image * job->max_kept + row;
    besra_box box = besra_box_of(0, 0, 0, 0);
    float score = 0;
    int32_t class_id = sink->padding_class;
    int32_t index = -1;
    if (row < kept_count) {
        uint64_t key = job->kept[at].key;
        box = besra_key_corners(job, image, key);
        if (sink->clip) box = besra_box_clipped(box, 1, 1);
        score = besra_kept_score(job, key);
        class_id = besra_key_class(job, image, key);
        index = besra_key_box(job, key);
    }
    if (sink->boxes) besra_store_box(sink->boxes, job->type, at * 4, box);
    if (sink->scores) besra_store_real(sink->scores, job->type, at, score);
    if (sink->indices) sink->indices[at] = index;
    if (sink->classes && sink->class_type == BESRA_I32) ((int32_t *)sink->classes)[at] = class_id;
    if (sink->classes && sink->class_type != BESRA_I32)
        besra_store_real(sink->classes, sink->class_type, at, (float)class_id);
    if (!sink->ssd_rows) return;
    besra_store_real(sink->ssd_rows, job->type, at * 7, (float)image);
    besra_store_real(sink->ssd_rows, job->type, at * 7 + 1, (float)class_id);
    besra_store_real(sink->ssd_rows, job->type, at * 7 + 2, score);
    besra_store_box(sink->ssd_rows, job->type, at * 7 + 3, box);
}

/* Where an image's ONNX rows go: its real ones, and its share of the padding after all those. */
typedef struct {
    int64_t first_real, first_padding;
} besra_onnx_place;

/* Also turns the image's class tallies into each class's first row. */
BESRA_INLINE besra_onnx_place besra_sink_onnx_place(const besra_nms_job *job, int batch,
                                                    int image) {
    int64_t before = 0, total = 0;
    for (int other = 0; other < batch; other++) {
        if (other == image) before = total;
        total += job->tallies[other].kept_count;
    }
    int32_t *tallies = job->class_tallies + (int64_t)image * job->class_count;
    for (int32_t class_id = 0, start = 0; class_id < job->class_count; class_id++) {
        int32_t count = tallies[class_id];
        tallies[class_id] = start;
        start += count;
    }
    besra_onnx_place place = {.first_real = before,
                              .first_padding = total + (int64_t)image * job->max_kept - before};
    return place;
}

BESRA_INLINE void besra_sink_onnx_row(const besra_nms_job *job, const besra_nms_sink *sink,
                                      int image, int32_t row, besra_onnx_place place) {
    int32_t kept_count = job->tallies[image].kept_count;
    if (row >= kept_count) {
        int64_t *padding = sink->onnx_rows + 3 * (place.first_padding + row - kept_count);
        padding[0] = padding[1] = padding[2] = -1;
        return;
    }
    besra_kept kept = job->kept[(int64_t)image * job->max_kept + row];
    int32_t class_id = besra_key_class(job, image, kept.key);
    int32_t class_start = job->class_tallies[(int64_t)image * job->class_count + class_id];
    int64_t *out = sink->onnx_rows + 3 * (place.first_real + class_start + kept.rank_in_class);
    out[0] = image;
    out[1] = class_id;
    out[2] = besra_key_box(job, kept.key);
}

#endif
