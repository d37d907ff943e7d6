/* COCO's box metrics, step for step as pycocotools computes them. */
#ifndef CLI_EVAL_SCORE_H
#define CLI_EVAL_SCORE_H

#include "cli/eval/dataset.h"

enum { EVAL_METRICS = 12, EVAL_RECALL_STEPS = 101 };
extern const char *const eval_metric_names[EVAL_METRICS];

/* At IoU 0.5, with the detections that score above the threshold which gives the best F1. */
typedef struct {
    double precision, recall, f1, threshold;
} eval_working_point;

typedef struct {
    size_t objects;               /* Without crowds. */
    double metrics[EVAL_METRICS]; /* -1 where there is no object to measure by. */
    double precision_50[EVAL_RECALL_STEPS], precision_75[EVAL_RECALL_STEPS];
    eval_working_point best;
} eval_figures;

enum { EVAL_FALSE = -1, EVAL_IGNORED = -2 };

typedef struct {
    eval_figures overall, *categories;
    size_t images;
    int64_t *matches; /* For each detection, at IoU 0.5: the object that it found, or the above. */
} eval_scores;

/* Leaves out the images that are marked so. */
void eval_score(const eval_dataset *dataset, eval_scores *scores);
void eval_scores_free(eval_scores *scores);

#endif
