/* What an Ultralytics dataset's YAML file says: https://docs.ultralytics.com/datasets/
 * Its `download` is never looked at. */
#ifndef KIT_FORMATS_LABELS_DATA_YAML_H
#define KIT_FORMATS_LABELS_DATA_YAML_H

#include "formats/labels/dataset.h"
#include "formats/labels/yaml_file.h"

typedef struct {
    const char **items;
    size_t count;
} kit_texts;

/* Empty if it has none. */
besra_status kit_yaml_class_names(kit_yaml *yaml, besra_region *region, kit_texts *names,
                                  besra_error *error);
/* Tells the dataset how its keypoints and label maps are to be read. */
besra_status kit_yaml_describe_labels(kit_yaml *yaml, kit_dataset *dataset, besra_error *error);
/* The same, and gives it its categories. */
besra_status kit_yaml_describe_dataset(kit_yaml *yaml, kit_dataset *dataset, besra_error *error);
/* The paths of a split's folders and list files, which all exist. */
besra_status kit_yaml_find_split(kit_yaml *yaml, const char *split, besra_region *region,
                                 kit_texts *paths, const besra_observer *observer,
                                 besra_error *error);

#endif
