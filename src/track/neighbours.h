/* Finds the boxes that are most like a given one. Boxes are points of four coordinates in a k-d
 * tree (Bentley, 1975), so a frame's work grows with its boxes and not with their square. */
#ifndef BESRA_TRACK_NEIGHBOURS_H
#define BESRA_TRACK_NEIGHBOURS_H

#include "post/box.h"

enum { BESRA_MAX_NEIGHBOURS = 8 };

typedef struct {
    float corners[4];
    int32_t index; /* The caller's. */
    int32_t axis;  /* That its node splits. */
} besra_tree_node;

besra_tree_node besra_tree_node_of(besra_box box, int32_t index);
/* Puts the nodes in a tree's order. */
void besra_tree_build(besra_tree_node *nodes, size_t count);
/* Gives the indices of the nearest boxes within reach, and returns how many. */
int besra_tree_find(const besra_tree_node *nodes, size_t count, besra_box box, float reach,
                    int32_t indices[BESRA_MAX_NEIGHBOURS]);

#endif
