/* A head that a model gives as tensors of [B, rows, fields]. Wherever those only rearrange the last
 * convolutions' maps, or decode them in a way that the engine has, levels read the maps instead. */
#ifndef BESRA_HEADS_ROWS_H
#define BESRA_HEADS_ROWS_H

#include "heads/columns.h"
#include "model/model.h"

typedef struct {
    besra_value *boxes, *objectness, *classes; /* The objectness may be NULL. */
    besra_value *extras;                       /* For the head's field, if it has one. */
    besra_level_form form;                     /* Of the box. The rest is filled in. */
    bool are_logits;                           /* The objectness and the classes need a sigmoid. */
    /* A box that is not decoded needs them. Without any, they are traced from the classes. */
    const besra_level_grid *grids;
    int grid_count;
} besra_rows;

static inline void besra_score_by_objectness(besra_rows *rows) {
    rows->classes = rows->objectness;
    rows->objectness = NULL;
}

/* Appends to the head's levels. */
void besra_add_rows(besra_formula *formula, besra_rows rows, besra_head *head);
besra_head_level *besra_new_level(besra_builder *b, besra_head *head);

#endif
