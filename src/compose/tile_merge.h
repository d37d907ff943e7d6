/* Finds which detections of a frame's views show the same object.
 *
 * Two views can only be compared where both see, so boxes are clipped to that part before their IoU
 * is taken. A box that touches an inner edge of its tile is cut, and other views complete it. */
#ifndef BESRA_COMPOSE_TILE_MERGE_H
#define BESRA_COMPOSE_TILE_MERGE_H

#include "base/region.h"
#include "compose/tile_grid.h"
#include "engine/results.h"

typedef struct {
    besra_tile_grid grid;
    float score_threshold;
    /* Only a box above this changes a better one. So a tracker can ask for weak boxes, and the
     * strong ones stay as they are. */
    float firm_score;
    bool is_agnostic;
    uint32_t max_detections; /* 0 for no limit. */
} besra_tile_rules;

/* One detection of one view. */
typedef struct besra_sighting {
    besra_detection detection;
    int32_t view, row;
    struct besra_sighting *next_part; /* Of the object whose shape it is a part of. */
} besra_sighting;

typedef struct besra_merged_object {
    besra_detection detection;
    besra_sighting *parts; /* Together they make its shape. */
    besra_box view;        /* Around the views of its parts. */
    int32_t first_view;
    struct besra_merged_object *next_in_view, *next_grown;
    bool has_grown;
} besra_merged_object;

/* The objects, by falling score, and their parts are allocated in the region. */
besra_status besra_merge_views(besra_region *region, const besra_results *views,
                               const besra_tile_rules *rules, besra_merged_object **objects,
                               size_t *count, besra_error *error);

#endif
