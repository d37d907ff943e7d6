/* What an object or a detection may have beside its box: a mask, keypoints, an oriented box. */
#ifndef KIT_FORMATS_LABELS_SHAPES_H
#define KIT_FORMATS_LABELS_SHAPES_H

#include "formats/labels/dataset.h"
#include "formats/labels/json_records.h"

enum { KIT_KEYPOINT_NUMBERS = 3, KIT_ORIENTED_NUMBERS = 5, KIT_CORNER_NUMBERS = 8 };

/* For a field of the type KIT_JSON_MASK. */
extern const kit_json_record kit_rle_record;

/* These keep copies in the dataset, and leave the box alone if they are given nothing. */

/* Polygons are filled in the image, and are passed over if that is NULL or has no size. */
besra_status kit_set_json_mask(kit_dataset *dataset, const kit_json_value *value,
                               const kit_dataset_image *image, kit_labelled_box *box,
                               besra_error *error);
besra_status kit_set_polygon_mask(kit_dataset *dataset, kit_polygons polygons,
                                  const kit_dataset_image *image, kit_labelled_box *box,
                                  besra_error *error);
besra_status kit_set_model_mask(kit_dataset *dataset, const besra_mask *mask,
                                const kit_dataset_image *image, kit_labelled_box *box,
                                besra_error *error);
/* `count` is of the numbers. */
besra_status kit_set_keypoints(kit_dataset *dataset, const double *numbers, size_t count,
                               kit_labelled_box *box, besra_error *error);
besra_status kit_set_oriented_box(kit_dataset *dataset, const float *numbers, kit_labelled_box *box,
                                  besra_error *error);
/* The smallest rectangle around four corners, as Ultralytics takes it from cv2.minAreaRect. */
besra_status kit_set_corners(kit_dataset *dataset, const double *corners, kit_labelled_box *box,
                             besra_error *error);

/* x, y, width and height around points that are `stride` numbers apart. `count` is of the numbers.
 */
void kit_box_around(const double *numbers, size_t count, size_t stride, double box[4]);

#endif
