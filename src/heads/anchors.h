/* The anchors of a YOLO that was exported without its decode, which the user gives. */
#ifndef BESRA_HEADS_ANCHORS_H
#define BESRA_HEADS_ANCHORS_H

#include "heads/family.h"

/* Fails with a request for them, unless there are so many for each level. */
void besra_require_anchors(const besra_reading *r, int64_t per_level);
/* The width and height of one. Smaller anchors go to finer grids, whatever the outputs' order. */
const float *besra_given_anchor(const besra_reading *r, const besra_level_grid *grid,
                                int64_t anchor);
/* Adds rows of a table, or rows with each cell's anchors side by side in them, as in a map. */
void besra_add_anchored_rows(const besra_reading *r, const besra_table *table, besra_rows rows);

/* A matcher for the fields of Darknet: the box, the objectness and the classes from one layer. */
void besra_match_darknet_fields(const besra_reading *r, besra_blocks *blocks, besra_parts *parts);
/* The parts, if the outputs can be read so; otherwise NULL. */
const besra_parts *besra_match_darknet_levels(const besra_reading *r);
void besra_read_darknet_levels(const besra_reading *r, besra_level_form form);

#endif
