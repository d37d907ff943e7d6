/* What a network's results are: an optional selector, which keeps some of the head's rows as
 * detections; fields that are gathered for those; and masks or a map, which fill a frame's array.
 */
#ifndef BESRA_ENGINE_TASK_H
#define BESRA_ENGINE_TASK_H

#include "engine/network.h"
#include "engine/results.h"
#include "post/gather.h"
#include "post/mask.h"

typedef struct {
    int head_field;       /* Whose planes it reads. */
    besra_row_format row; /* In the results. */
    bool is_hidden;       /* It is gathered for its effect on the box, and is not in the results. */
    besra_gather_job job;
} besra_task_field;

enum { BESRA_TASK_MAX_FIELDS = BESRA_HEAD_MAX_FIELDS + 1 }; /* A 3D box gives two. */

/* The jobs are without their pointers. */
typedef struct {
    bool has_selector; /* Not for a map, nor where the model's own last nodes select. */
    besra_select_job selector;
    int angle_field; /* Of the head, if its NMS needs the angles. */
    besra_task_field fields[BESRA_TASK_MAX_FIELDS];
    int field_count;
    bool has_masks, has_map;
    int mask_field; /* Of the head. */
    besra_mask_job masks;
    besra_map_job map;
} besra_task_plan;

/* For a network that can detect, and options with their defaults filled in. Their thresholds do not
 * matter, since those go with each frame. */
besra_status besra_task_plan_for(const besra_network *network, const besra_detect_options *options,
                                 besra_task_plan *task, besra_error *error);
/* These fill an array with an item for each level, whose planes lie in the arena. */
void besra_task_levels(const besra_network *network, const char *arena, besra_level *levels);
void besra_task_field_planes(const besra_network *network, const char *arena, int field,
                             besra_plane *planes);
besra_plane besra_task_map_plane(const besra_network *network, const char *arena);

#endif
