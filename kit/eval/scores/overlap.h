/* How well a detection fits an object, from 0 to 1, by each measure. */
#ifndef KIT_EVAL_SCORES_OVERLAP_H
#define KIT_EVAL_SCORES_OVERLAP_H

#include "formats/labels/dataset.h"

double kit_overlap(const kit_dataset *dataset, besra_measure measure,
                   const kit_labelled_box *detection, const kit_labelled_box *object);
/* False for one that need not be found: a crowd, or a person with no labelled keypoint. */
bool kit_object_counts(besra_measure measure, const kit_labelled_box *object);

#endif
