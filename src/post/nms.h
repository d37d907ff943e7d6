/* What NMS means, shared by the CPU and the GPU.
 *
 * A candidate is a 64-bit key: its score's bits above the inverse of its pair number, which is
 * box * classes + class. Keys are unique, and falling keys are the order of the greedy walk, so
 * the order in which candidates are gathered cannot change the result. */
#ifndef BESRA_POST_NMS_H
#define BESRA_POST_NMS_H

#include "post/oriented.h"

typedef struct {
    float value;
    int32_t inclusive;
} besra_threshold;

BESRA_INLINE bool besra_passes(besra_threshold threshold, float score) {
    return threshold.inclusive ? score >= threshold.value : score > threshold.value;
}

typedef struct {
    uint64_t key;
    int32_t rank_in_class; /* Only where classes are counted. */
} besra_kept;

/* One for each image. */
typedef struct {
    uint32_t key_count;
    uint32_t not_finite; /* The network's output held an infinity or a NaN. */
    int32_t kept_count;
    uint32_t truncated; /* BESRA_TRUNCATED_ bits. */
} besra_nms_tally;

/* The walk's time is the candidates times the boxes kept. A job that may keep more than a few has
 * the memory for post/box_index.h, which makes it linear, and a limit, which bounds it. */
enum { BESRA_FEW_KEPT = 2048, BESRA_MOST_KEYS_FOR_MANY = 1 << 26 };

/* Every better candidate may suppress an oriented one, so their time is quadratic. The limit is
 * Ultralytics' max_nms. */
enum { BESRA_MOST_ORIENTED = 30000 };

typedef struct {
    uint64_t key;
    besra_gaussian gaussian;
    int32_t group;
} besra_oriented_candidate;

/* Arrays hold the images one after another. */
typedef struct {
    const void *boxes;        /* [box_count, 1 or class_count, 4] */
    const int32_t *class_ids; /* [box_count], or NULL when the class is part of the key. */
    uint64_t *keys;           /* [key_capacity] */
    besra_kept *kept;         /* [max_kept] */
    besra_nms_tally *tallies;
    int32_t *class_tallies;  /* [class_count], or NULL if classes are not counted. */
    uint64_t *class_cutoffs; /* [class_count], for top_k_per_class. */
    uint64_t *spare_keys;    /* [key_capacity], or NULL if few boxes are kept. */
    int32_t *index_heads;    /* Likewise. */
    /* For BESRA_OVERLAP_PROBIOU, whose top_k is at most key_capacity. Otherwise NULL. */
    const void *angles;                 /* [box_count] */
    besra_oriented_candidate *oriented; /* [top_k] */
    int32_t box_count, class_count, key_capacity, max_kept;
    int32_t top_k, top_k_per_class, max_per_class; /* INT32_MAX for no limit. */
    besra_type type;                               /* Of the boxes and the scores. */
    int32_t boxes_per_class, centre_boxes, sort_corners, agnostic, logits;
    besra_overlap_rule overlap;
    besra_soft_nms soft;
    float soft_sigma;
    besra_threshold soft_threshold;
} besra_nms_job;

BESRA_INLINE uint64_t besra_key(float score, uint32_t pair) {
    uint32_t bits = besra_float_bits(score + 0.0f); /* The sum makes -0 equal to 0. */
    return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | (uint32_t)~pair;
}

BESRA_INLINE float besra_key_score(uint64_t key) {
    uint32_t bits = (uint32_t)(key >> 32);
    return besra_bits_float(bits >> 31 ? bits & 0x7fffffffu : ~bits);
}

BESRA_INLINE uint32_t besra_key_pair(uint64_t key) { return ~(uint32_t)key; }

BESRA_INLINE int32_t besra_key_box(const besra_nms_job *job, uint64_t key) {
    return (int32_t)(besra_key_pair(key) / (uint32_t)job->class_count);
}

BESRA_INLINE int32_t besra_key_class(const besra_nms_job *job, int image, uint64_t key) {
    if (job->class_ids)
        return job->class_ids[(int64_t)image * job->box_count + besra_key_pair(key)];
    return (int32_t)(besra_key_pair(key) % (uint32_t)job->class_count);
}

/* Candidates suppress each other only within a group. */
BESRA_INLINE int32_t besra_key_group(const besra_nms_job *job, int image, uint64_t key) {
    return job->agnostic ? 0 : besra_key_class(job, image, key);
}

/* The box as it is reported: corners, in the order given. */
BESRA_INLINE besra_box besra_key_corners(const besra_nms_job *job, int image, uint64_t key) {
    int64_t at = (int64_t)image * job->box_count;
    at = job->boxes_per_class ? at * job->class_count + besra_key_pair(key)
                              : at + besra_key_box(job, key);
    besra_box box = besra_box_of(besra_load_real(job->boxes, job->type, at * 4),
                                 besra_load_real(job->boxes, job->type, at * 4 + 1),
                                 besra_load_real(job->boxes, job->type, at * 4 + 2),
                                 besra_load_real(job->boxes, job->type, at * 4 + 3));
    return job->centre_boxes ? besra_box_from_centre(box.x1, box.y1, box.x2, box.y2) : box;
}

/* The box as it is compared. */
BESRA_INLINE besra_box besra_key_shape(const besra_nms_job *job, int image, uint64_t key) {
    besra_box box = besra_key_corners(job, image, key);
    return job->sort_corners ? besra_box_sorted(box) : box;
}

BESRA_INLINE besra_oriented_candidate besra_key_oriented(const besra_nms_job *job, int image,
                                                         uint64_t key) {
    int64_t box = (int64_t)image * job->box_count + besra_key_box(job, key);
    float angle = besra_load_real(job->angles, job->type, box);
    besra_oriented_candidate candidate = {
        .key = key,
        .gaussian = besra_gaussian_of(besra_box_turned(besra_key_corners(job, image, key), angle)),
        .group = besra_key_group(job, image, key)};
    return candidate;
}

/* Soft-NMS scales probabilities, so it turns logits into those first. */
BESRA_INLINE uint64_t besra_soft_start(const besra_nms_job *job, uint64_t key) {
    return job->logits ? besra_key(besra_sigmoid(besra_key_score(key)), besra_key_pair(key)) : key;
}

/* A candidate's key after `kept` was taken; 0 if it drops out (Bodla et al., Soft-NMS, 2017). */
BESRA_INLINE uint64_t besra_soft_decay(const besra_nms_job *job, int image, uint64_t kept,
                                       uint64_t key) {
    if (key == kept) return 0;
    if (besra_key_group(job, image, key) != besra_key_group(job, image, kept)) return key;
    float iou = besra_iou(&job->overlap, besra_key_shape(job, image, kept),
                          besra_key_shape(job, image, key));
    float weight = besra_overlap_is_over(&job->overlap, iou) ? 1 - iou : 1;
    if (job->soft == BESRA_SOFT_GAUSSIAN) weight = besra_exp(-(iou * iou) / job->soft_sigma);
    if (weight == 1) return key;
    float score = besra_key_score(key) * weight;
    return besra_passes(job->soft_threshold, score) ? besra_key(score, besra_key_pair(key)) : 0;
}

BESRA_INLINE float besra_kept_score(const besra_nms_job *job, uint64_t key) {
    return job->logits && !job->soft ? besra_sigmoid(besra_key_score(key)) : besra_key_score(key);
}

#endif
