/* Which picture on disk each of a dataset's images is. `pictures` is what `folder` holds. */
#ifndef KIT_EVAL_IMAGES_H
#define KIT_EVAL_IMAGES_H

#include <besra/kit/pipeline.h>

#include "formats/labels/dataset.h"

/* For labels that list no images: every picture becomes one. Its file is its name in its folder;
 * or if that is NULL, its path. */
besra_status kit_adopt_pictures(kit_dataset *dataset, besra_sources *pictures, const char *folder,
                                besra_error *error);
/* For COCO annotations: sets the path of each image that is found. */
besra_status kit_locate_images(kit_dataset *dataset, const char *folder, besra_sources *pictures,
                               const besra_observer *observer, besra_error *error);

#endif
