/* The class names in the Object Detection API's label_map.pbtxt. */
#ifndef BESRA_IMPORT_TENSORFLOW_LABEL_MAP_H
#define BESRA_IMPORT_TENSORFLOW_LABEL_MAP_H

#include "base/file.h"
#include "base/region.h"

bool tf_is_label_map(besra_bytes file);
/* The item with id 1 names class 0. A class without an item has NULL. If *class_count is 0, the
 * largest id sets it. */
besra_status tf_label_map_read(besra_region *region, const char *text, int *class_count,
                               const char ***names, besra_error *error);

#endif
