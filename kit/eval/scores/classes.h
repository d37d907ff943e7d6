/* Scores a class for each picture, or for each pixel. */
#ifndef KIT_EVAL_SCORES_CLASSES_H
#define KIT_EVAL_SCORES_CLASSES_H

#include "eval/scores/scores.h"

besra_status kit_score_classes(const kit_dataset *dataset, kit_scores *scores, besra_error *error);

/* Pixels by their labelled category, and by the predicted one or none. Start from zeros, and free
 * the counts. */
typedef struct {
    uint64_t (*counts)[KIT_MAP_VALUES + 1];
    uint64_t ignored;
} kit_pixel_tally;

typedef struct {
    const uint8_t *values;
    uint32_t width, height;
    const int32_t *categories; /* Of each value. NULL if the values are the categories. */
} kit_class_map;

/* An image whose label map cannot be used is reported and left out. */
besra_status kit_tally_map(kit_pixel_tally *tally, kit_dataset *dataset, kit_dataset_image *image,
                           kit_class_map map, const besra_observer *observer, besra_error *error);
/* The same for each image's map_path. */
besra_status kit_tally_stored_maps(kit_pixel_tally *tally, kit_dataset *dataset,
                                   const besra_observer *observer, besra_error *error);
besra_status kit_score_maps(const kit_dataset *dataset, const kit_pixel_tally *tally,
                            kit_scores *scores, besra_error *error);

#endif
