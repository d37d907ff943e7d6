/* Views whose axes need more than one stride each, as CuTe's nested layouts do. An export that
 * merges images and heads into one axis makes such a view, and later takes it apart again. */
#ifndef BESRA_PASSES_FACTORS_H
#define BESRA_PASSES_FACTORS_H

#include "graph/ops.h"

typedef struct {
    int axis; /* That it is a part of. */
    int64_t length, stride;
} besra_factor;

/* Outermost first. An axis of length 1 has none. */
typedef struct {
    besra_factor at[BESRA_MAX_RANK];
    int count;
    int64_t offset; /* From the first element of the view that was factored. */
} besra_factors;

/* The elements of `view`, in their order, as the axes of `shape`. False if no factors give that. */
bool besra_factors_of(const besra_value *view, const besra_shape *shape, besra_factors *out);
/* Turns the factors of a movement's input into its output's. False if a slice cuts across them. */
bool besra_move_factors(const besra_node *node, besra_factors *factors);

/* For a map's factors: the pitch with which its pixels lie evenly in some order, with their
 * channels together. 0 if they do not. */
int64_t besra_factors_pitch(const besra_factors *map);
/* Whether two such maps have their pixels in the same order. */
bool besra_factors_match(const besra_factors *a, const besra_factors *b);

#endif
