/* A model that picks its own boxes, with NMS or TopK. Where the kept rows are only moved from the
 * network's tensors, or decoded each by itself, the engine picks the same ones on the device.
 * Otherwise the tail runs. */
#ifndef BESRA_HEADS_SELECTION_H
#define BESRA_HEADS_SELECTION_H

#include "heads/decoded.h"

/* How the file picks, in the engine's terms. A limit of 0 is none. */
typedef struct {
    bool has_nms, is_agnostic;
    float score_threshold, iou_threshold;
    uint32_t top_k, max_per_class, max_detections;
} besra_selection_rule;

/* False if the tail cannot be followed. */
bool besra_sketch_tail(besra_builder *b, const besra_hints *hints, besra_sketch *sketch);
/* The tail's outputs as tables. Returns what kept it from being followed, or NULL. */
const char *besra_trace_tail(besra_formula *formula, const besra_hints *hints, besra_sketch *sketch,
                             besra_tables *tables);
/* Ultralytics' dynamic exports have an NMS for each image of their largest batch, and fill a
 * smaller one up with zeros. */
int64_t besra_count_picked_images(const besra_sketch *sketch, int64_t batch);
/* The network's tensors from which a table's rows are taken. Returns how many; 0 if the tail
 * computes any of its columns. `first_id` is that of the sketch's first value. */
int besra_find_candidates(const besra_table *table, int first_id, int64_t batch,
                          besra_value **tensors);
/* False if the tail does anything that the engine's own selection would not. */
bool besra_read_selection_rule(besra_formula *formula, const besra_sketch *sketch,
                               const besra_table *kept, const besra_decoded *candidates,
                               besra_selection_rule *rule);

/* The column of class numbers that the tail gives. */
typedef struct {
    besra_traced_column *column; /* NULL if there is none. */
    int64_t class_count;         /* 0 if it cannot be told. */
    bool starts_at_one;
} besra_labels;

besra_labels besra_find_labels(besra_formula *formula, const besra_sketch *sketch,
                               const besra_table *kept);
/* Where the host finds the boxes in the tail's outputs. Returns what is wrong, or NULL. */
const char *besra_locate_final_rows(const besra_sketch *sketch, const besra_decoded *kept,
                                    besra_labels labels, besra_final_rows *rows);

#endif
