/* COCO's box metrics, step for step as pycocotools' COCOeval computes them. */
#ifndef KIT_EVAL_SCORE_H
#define KIT_EVAL_SCORE_H

#include <besra/kit/eval.h>

#include "formats/labels/dataset.h"

enum { KIT_RECALL_POINTS = 101 };
enum { KIT_FALSE_POSITIVE = -1, KIT_IGNORED = -2 };

typedef struct {
    besra_accuracy_info accuracy;
    double precision_50[KIT_RECALL_POINTS], precision_75[KIT_RECALL_POINTS];
} kit_figures;

/* Start from zeros, and free it whether scoring fails or not. */
typedef struct {
    besra_region memory;
    kit_figures overall, *categories;
    int64_t *matches; /* For each detection, at IoU 0.5: the object that it found, or the above. */
} kit_scores;

/* Leaves out the images that are marked so. */
besra_status kit_score(const kit_dataset *dataset, kit_scores *scores,
                       const besra_observer *observer, besra_error *error);

#endif
