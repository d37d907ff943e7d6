/* The names that a folder of labels gives its classes. */
#ifndef KIT_FORMATS_LABELS_CLASS_NAMES_H
#define KIT_FORMATS_LABELS_CLASS_NAMES_H

#include "formats/labels/dataset.h"

/* Makes them the dataset's categories. It looks in the labels' folder and in the two above it, and
 * then takes `names_path`, unless that is NULL. */
besra_status kit_find_class_names(kit_dataset *dataset, const char *folder, const char *names_path,
                                  const besra_observer *observer, besra_error *error);

#endif
