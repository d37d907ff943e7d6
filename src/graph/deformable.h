/* The attributes of deformable attention: the arithmetic before it that it has taken over. Only
 * besra_pass_fold_sampling sets any. */
#ifndef BESRA_GRAPH_DEFORMABLE_H
#define BESRA_GRAPH_DEFORMABLE_H

#include "graph/ops.h"

/* With a formula, these are the last inputs. Each is over the points of all levels, and is
 * broadcast. One that is absent is 1. */
enum { BESRA_PLACE_FACTOR, BESRA_PLACE_OTHER_FACTOR, BESRA_PLACE_TERM, BESRA_PLACE_OPERANDS };

typedef struct {
    int32_t takes_logits; /* The weights are the softmax of the first input, over the points. */
    /* A place is gain * the level's input * both factors + term_gain * the term + shift. */
    int32_t has_formula;
    float gain, term_gain, shift;
} besra_deformable_attrs;

static inline int besra_sampled_level_count(const besra_node *node) {
    const besra_deformable_attrs *attrs = node->attrs;
    return (node->input_count - 1 - attrs->has_formula * BESRA_PLACE_OPERANDS) / 2;
}

#endif
