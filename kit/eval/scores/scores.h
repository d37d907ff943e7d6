/* The figures of one measure. */
#ifndef KIT_EVAL_SCORES_SCORES_H
#define KIT_EVAL_SCORES_SCORES_H

#include <besra/kit/eval.h>

#include "formats/labels/dataset.h"

enum { KIT_MEASURES = BESRA_MEASURE_CLASS_MAPS + 1, KIT_CURVE_POINTS = 101 };
enum { KIT_FALSE_POSITIVE = -1, KIT_IGNORED = -2 };

/* What became of an object or a detection, at IoU 0.5 and the threshold with the best F1. */
typedef enum {
    KIT_NOT_COUNTED,
    KIT_FOUND,
    KIT_MISSED,
    KIT_MISPLACED,
    KIT_MISCLASSIFIED,
    KIT_FALSE,
    KIT_OUTCOMES
} kit_outcome;

/* Of one category, or of all. A figure is -1 where there is nothing to measure it by. */
typedef struct {
    besra_accuracy_info accuracy;
    double ar, ar_50, ar_75;
    double top_1, top_5;
    double iou, pixel_accuracy;
    double outcomes[KIT_OUTCOMES]; /* Counts, for all categories only. */
    double precision_50[KIT_CURVE_POINTS], precision_75[KIT_CURVE_POINTS]; /* By recall. */
} kit_figures;

/* A cell of the confusion matrix. KIT_NO_CATEGORY stands for the background, or for a class that
 * the labels lack. */
typedef struct {
    int32_t labelled, predicted;
    uint64_t count;
} kit_confusion;

typedef struct {
    besra_region memory;
    besra_measure measure;
    kit_figures overall, *categories;
    kit_confusion *confusion; /* The cells that are not 0, row by row. */
    size_t confusion_count;

    /* For objects: */
    int64_t *matches; /* For each detection, at IoU 0.5: the object that it found, or the above. */
    kit_outcome *object_outcomes, *detection_outcomes;
    double precision_by_score[KIT_CURVE_POINTS], recall_by_score[KIT_CURVE_POINTS];
    double f1_by_score[KIT_CURVE_POINTS];
} kit_scores;

static inline bool kit_measures_objects(besra_measure measure) {
    return measure <= BESRA_MEASURE_KEYPOINTS;
}

/* Start from zeros, and free the scores whether anything fails or not. */
besra_status kit_scores_begin(const kit_dataset *dataset, besra_measure measure, kit_scores *scores,
                              besra_error *error);
void kit_scores_free(kit_scores *scores);
/* Sets each overall figure that is a mean over the categories. */
void kit_average_categories(kit_scores *scores, size_t category_count);
besra_status kit_add_confusion(kit_scores *scores, int32_t labelled, int32_t predicted,
                               uint64_t count, besra_error *error);
/* Sorts the cells that were added, and adds up the equal ones. */
void kit_merge_confusion(kit_scores *scores);

typedef struct {
    const char *name; /* Its key in the JSON. */
    double value;
    bool is_count;
} kit_figure;

/* Gives each of the figures in turn. Start with *place at 0; false after the last. */
bool kit_next_figure(const kit_scores *scores, const kit_figures *figures, size_t *place,
                     kit_figure *figure);
/* -1 if there is none. */
double kit_figure_named(const kit_scores *scores, const kit_figures *figures, const char *name);

/* These come in this order, and leave out the images that are marked so. */
besra_status kit_score_objects(const kit_dataset *dataset, kit_scores *scores,
                               const besra_observer *observer, besra_error *error);
besra_status kit_sort_out_mistakes(const kit_dataset *dataset, kit_scores *scores,
                                   const besra_observer *observer, besra_error *error);

#endif
