/* Bounds that a value is known to keep, whatever the network's input. */
#ifndef BESRA_PASSES_BOUNDS_H
#define BESRA_PASSES_BOUNDS_H

#include "passes/passes.h"

/* Finite: FLT_MAX stands for no bound. */
typedef struct {
    float least, most;
} besra_bounds;

extern const besra_bounds besra_no_bounds;

/* Of a node's output. `known` has those of its computed inputs, by their ids. */
besra_bounds besra_bounds_of(const besra_node *node, const besra_bounds *known);

/* The input of a swish, a mish, a hard swish or a GELU, by name or spelled out; or NULL. */
const besra_value *besra_gated_input(const besra_node *node, besra_activation *f);

/* Whether each number of its output is one of its inputs', a mean of them, or padding. */
bool besra_only_moves_numbers(const besra_node *node);
/* How many of its first inputs such a node takes its numbers from. */
static inline int besra_moved_inputs(const besra_node *node) {
    return node->op == &besra_op_concat ? node->input_count : 1;
}

#endif
