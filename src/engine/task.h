/* What a network's results are: an optional selector, which keeps some of the head's rows as
 * detections, and a list of fields. */
#ifndef BESRA_ENGINE_TASK_H
#define BESRA_ENGINE_TASK_H

#include "engine/network.h"
#include "engine/results.h"
#include "post/stages.h"

typedef struct {
    besra_field id;
    besra_row_format row; /* In the results. */
    besra_gather_job job; /* Without its pointers. */
} besra_task_field;

typedef struct {
    bool has_selector;         /* Not where the model's own last nodes select, on the host. */
    besra_select_job selector; /* Without its pointers. */
    besra_task_field fields[BESRA_HEAD_MAX_FIELDS];
    int field_count;
} besra_task_plan;

/* For a network that can detect, and options with their defaults filled in. Their thresholds do not
 * matter, since those go with each frame. */
besra_status besra_task_plan_for(const besra_network *network, const besra_detect_options *options,
                                 besra_task_plan *task, besra_error *error);
/* These fill an array with an item for each level, whose planes lie in the arena. */
void besra_task_levels(const besra_network *network, const char *arena, besra_level *levels);
void besra_task_field_planes(const besra_network *network, const char *arena, int field,
                             besra_plane *planes);

#endif
