/* The class names of COCO and Pascal VOC. */
#ifndef BESRA_MODEL_DATASET_NAMES_H
#define BESRA_MODEL_DATASET_NAMES_H

#include <stdbool.h>

#include "base/error.h"
#include "base/region.h"

/* Whether it is "coco" or "voc". */
bool besra_is_dataset_name(const char *name);
/* One name for each class, NULL where the dataset has none. A count of 0 becomes the dataset's. */
besra_status besra_dataset_names(besra_region *region, const char *dataset, int *class_count,
                                 const char ***names, besra_error *error);

#endif
