/* What an importer gives beside the graph: all that the file says about the end of its network. */
#ifndef BESRA_MODEL_HINTS_H
#define BESRA_MODEL_HINTS_H

#include "graph/graph.h"
#include "model/head.h"
#include "model/tail.h"

enum { BESRA_MAX_LEVELS = 16 };

typedef struct {
    const char *name, *outputs[4];
    besra_value *boxes, *scores; /* [B,N,1 or C,4] and [B,N,C] */
    besra_nms_options options;
    bool in_pixels; /* As far as its attributes say. */
    bool gives_ssd_rows;
} besra_nms_plugin;

typedef struct {
    besra_value *map;
    float stride;
    besra_level_form form;
} besra_yolo_plugin;

/* An SSD's head as a file states it, at any size. */
typedef struct {
    int64_t row_count, column_count; /* Of its scores, at the model's own size. */
    besra_score_function function;
    bool has_background; /* In the first column. */
    besra_prior_rule rule;
    besra_head head; /* Its descriptions, thresholds and limits. */
} besra_ssd_head;

typedef struct {
    const besra_ssd_head *stated;  /* NULL if the file states none. */
    besra_value *offsets, *scores; /* [B,N,4] and [B,N,columns] */
    besra_value *priors;           /* [N,4] corners, x first. NULL if the offsets are decoded. */
} besra_ssd_hint;

/* The thresholds inside a tail. */
typedef struct {
    float iou;
    float least_score;    /* Lower scores are dropped, whatever the caller asks for. */
    bool can_be_replaced; /* Its NMS follows besra_tail.thresholds. */
} besra_own_thresholds;

typedef struct {
    /* For the passes that run before the head is looked for. */
    bool needs_simplifying; /* An exporter spelled its layers out. */
    int64_t batch;          /* Not 0: the graph has the file's batch, and this one is wanted. */

    int64_t width, height;
    /* With a tail, their values have only the shapes that it gives when all that it reads is zero.
     */
    const besra_port *outputs;
    int output_count;
    const besra_port *boundary; /* What the tail reads. */
    int boundary_count;
    const besra_tail *tail; /* NULL for none. */
    bool tail_has_nms, takes_scale_factor;
    besra_own_thresholds tail_thresholds;
    /* For a tail that classifies regions: the width of its softmax. Otherwise 0. */
    int second_stage_classes;
    bool takes_mask; /* Of the pixels that are no padding. */

    /* A head that the file states needs no recognising. Darknet's has a level for each output. */
    const besra_head *darknet;
    besra_ssd_hint ssd;
    const char *named_head; /* The family that the model's config names, or NULL. */
    const char *problem;    /* Why the graph has no head, if the importer knows. */

    besra_nms_plugin nms;
    besra_yolo_plugin yolo[BESRA_MAX_LEVELS];
    int nms_count, yolo_count;

    bool y_first;          /* Its layers have the names of a framework that puts y before x. */
    const char *task;      /* As Ultralytics' metadata has it, or NULL. */
    besra_task named_task; /* The task that the model's config names, if any. */
    bool
        is_multi_label; /* A classifier's config says that its classes do not exclude each other. */
    int keypoint_width; /* The numbers of each keypoint, if the metadata says. */
    int name_count;     /* The classes that the metadata names, or that timm's config counts. */
    bool has_labels;    /* The file holds a list of class names. */
    int layer_count;    /* For a format whose layers are counted as they are built; otherwise 0. */
} besra_hints;

#endif
