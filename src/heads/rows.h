/* A head that a model gives as tensors of [B, rows, fields]. Wherever those only rearrange the last
 * convolutions' maps, or decode them in a way that the engine has, levels read the maps instead. */
#ifndef BESRA_HEADS_ROWS_H
#define BESRA_HEADS_ROWS_H

#include "graph/build.h"
#include "model/model.h"

typedef struct {
    besra_value *tensors[BESRA_PLANE_COUNT]; /* Objectness may be NULL. */
    besra_level_form form;                   /* Its box, bins and point_shift. */
    /* Scores are logits unless a sigmoid is seen. Otherwise, only those that come straight from a
     * convolution are; or with as_given, none. */
    bool expects_logits, as_given;
    /* For a box that needs a grid: the finest stride, which doubles until the rows run out. */
    int64_t first_stride;
    besra_value *fields[BESRA_HEAD_MAX_FIELDS]; /* One for each of the head's. */
} besra_rows;

/* Appends to the head's levels. */
void besra_add_rows(besra_builder *b, const besra_hints *hints, besra_rows rows, besra_head *head);
besra_head_level *besra_new_level(besra_builder *b, besra_head *head);
/* The cells of a grid of this stride over the input. */
int64_t besra_cells_at(const besra_hints *hints, int64_t stride);
/* Whether decoded boxes are in pixels and not in 0..1, or `fallback` if that cannot be seen. */
bool besra_boxes_are_pixels(besra_value *boxes, bool fallback);

#endif
