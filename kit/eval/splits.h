/* What a split's own arrangement says of the pictures that a dataset has adopted. */
#ifndef KIT_EVAL_SPLITS_H
#define KIT_EVAL_SPLITS_H

#include "formats/labels/dataset.h"

/* Each folder at the top is a class. The categories are in the order of their names. */
besra_status kit_label_by_folders(kit_dataset *dataset, besra_error *error);
/* Keeps the images whose stems are on a list of Pascal VOC's. *missing gets the count of the stems
 * that have no picture. */
besra_status kit_keep_listed(kit_dataset *dataset, const char *list, size_t *missing,
                             const besra_observer *observer, besra_error *error);

#endif
