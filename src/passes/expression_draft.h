/* An expression while it grows, a node at a time. The nodes have been laid out. */
#ifndef BESRA_PASSES_EXPRESSION_DRAFT_H
#define BESRA_PASSES_EXPRESSION_DRAFT_H

#include "graph/expression.h"

enum { BESRA_MOST_EXPRESSION_NODES = 48 };

/* A value, with a stride for each axis of the expression's shape. */
typedef struct {
    besra_value *value;
    int64_t strides[BESRA_EXPRESSION_RANK];
    int instruction;
    int reads; /* Of an output, by the expression's own nodes. */
} besra_expression_view;

typedef struct {
    besra_expression expression;
    besra_node *nodes[BESRA_MOST_EXPRESSION_NODES];
    besra_expression_view written[BESRA_MOST_EXPRESSION_NODES]; /* By each of the nodes. */
    besra_expression_view inputs[BESRA_MOST_EXPRESSION_INPUTS];
    int input_count;
} besra_expression_draft;

bool besra_suits_expression(const besra_node *node);
/* The draft starts as zeros. False, with the draft unchanged, if the node does not fit: it must
 * have as many elements, and each may depend only on the same element of the earlier nodes. */
bool besra_draft_add(besra_expression_draft *draft, besra_node *node);
/* Puts the expression in the place of its last node, and removes them all. Both functions need the
 * readers of each buffer counted in its root. */
besra_status besra_draft_finish(besra_expression_draft *draft, besra_graph *graph,
                                besra_error *error);

#endif
