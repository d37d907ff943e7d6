/* Makes one frame of results from a frame's views: boxes, masks, keypoints and oriented boxes. */
#ifndef BESRA_COMPOSE_TILE_FIELDS_H
#define BESRA_COMPOSE_TILE_FIELDS_H

#include "compose/tile_merge.h"

/* `views` has a frame for each view of the rules' grid. */
besra_status besra_add_merged_frame(const besra_results *views, const besra_tile_rules *rules,
                                    besra_results *results, besra_error *error);

#endif
