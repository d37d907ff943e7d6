/* The structs of post.h. */
#ifndef PYTHON_POST_FIELDS_H
#define PYTHON_POST_FIELDS_H

#include "fields.h"

extern const choice preset_choices[];
extern const field grid_anchor_fields[], prior_box_fields[], retina_anchor_fields[];
extern const field ssd_fields[], score_fields[], yolo_fields[], centernet_fields[];
extern const field compaction_fields[];
/* besra_nms_options is in two parts: what users set, and what the arrays decide. */
extern const field nms_option_fields[], nms_shape_fields[], nms_array_fields[];

#endif
