/* Labels that come as a file for each picture. */
#ifndef KIT_FORMATS_LABELS_LABEL_FILES_H
#define KIT_FORMATS_LABELS_LABEL_FILES_H

#include "formats/labels/dataset.h"

typedef struct {
    kit_label_format format;
    /* They are all in this folder; or if it is NULL, where Ultralytics has them: at the picture's
     * path, with `mirror` in the place of the last folder that is called "images". */
    const char *folder, *mirror;
} kit_label_place;

/* Whether any of the dataset's images has one. */
bool kit_has_label_files(const kit_dataset *dataset, kit_label_place place);
/* Sets the format, and each image's label_path. */
besra_status kit_pair_label_files(kit_dataset *dataset, kit_label_place place,
                                  const besra_observer *observer, besra_error *error);
/* Then counts those that no image has, among the labels for a folder of pictures. */
besra_status kit_count_orphans(kit_dataset *dataset, kit_label_place place, const char *pictures,
                               besra_error *error);

#endif
