/* The views of a graph from which a head's levels read their fields. */
#ifndef BESRA_HEADS_PLANES_H
#define BESRA_HEADS_PLANES_H

#include "graph/build.h"
#include "model/model.h"

/* Makes a value one of the graph's planes, and returns its number. */
int besra_add_plane(besra_builder *b, besra_value *view);
/* Makes a [B, cells, anchors, fields] value one of the level's planes. */
void besra_set_plane(besra_builder *b, besra_head_level *level, int plane, besra_value *view);
/* The same from a map, in which the first anchor's fields start at channel `first`, and each next
 * anchor's `step` later. */
void besra_set_plane_of_map(besra_builder *b, besra_head_level *level, int plane, besra_value *map,
                            int64_t first, int64_t step);
besra_value *besra_view_of_map(besra_builder *b, const besra_head_level *level, besra_value *map,
                               int64_t first, int64_t step, int64_t fields);
/* Gives the level the map's grid and all its planes, which lie there as in Darknet. */
void besra_set_packed_planes(besra_builder *b, besra_head_level *level, besra_value *map);

#endif
