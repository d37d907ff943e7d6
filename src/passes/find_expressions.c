/* Gathers element-wise nodes into expressions. A decoder's box arithmetic is dozens of such nodes
 * on a few thousand numbers, and on a GPU each would cost a launch. They need not follow each
 * other: what lies between them and depends on them is moved after them. */
#include "passes/expression_draft.h"
#include "passes/passes.h"

enum {
    FURTHEST = 64, /* Nodes that are searched after an expression's first. */
    /* Larger nodes keep the device busy alone, so they join only for a result that they read. */
    MOST_UNRELATED_ELEMENTS = 1 << 17
};

static bool touches_outputs(const besra_node *node, const besra_node *writer) {
    for (int i = 0; i <= writer->more_output_count; i++) {
        const besra_value *written = besra_node_output(writer, i);
        if (besra_node_reads(node, written)) return true;
        for (int j = 0; j <= node->more_output_count; j++)
            if (besra_values_meet(besra_node_output(node, j), written)) return true;
    }
    return false;
}

/* The latest first, since a node most often reads the one before it. */
static bool must_follow(const besra_node *node, besra_node *const *earlier, int count) {
    for (int i = count - 1; i >= 0; i--)
        if (touches_outputs(node, earlier[i]) || touches_outputs(earlier[i], node)) return true;
    return false;
}

static void gather_nodes(besra_graph *graph, besra_expression_draft *draft) {
    besra_node *deferred[FURTHEST];
    int deferred_count = 0;
    const besra_node *first = draft->nodes[0];
    bool is_small = besra_shape_count(&first->output->shape) <= MOST_UNRELATED_ELEMENTS;
    besra_node *node = first->next, *next;
    for (int seen = 0; node && node->only_for_tensors == first->only_for_tensors && seen < FURTHEST;
         seen++, node = next) {
        next = node->next;
        if (must_follow(node, deferred, deferred_count)) {
            deferred[deferred_count++] = node;
            continue;
        }
        bool is_related = must_follow(node, draft->nodes, draft->expression.node_count);
        if ((is_related || is_small) && besra_suits_expression(node) &&
            besra_draft_add(draft, node)) {
            for (int i = 0; i < deferred_count; i++)
                besra_graph_move_node(graph, deferred[i], next);
        } else if (is_related) {
            deferred[deferred_count++] = node;
        }
    }
}

besra_status besra_pass_find_expressions(besra_graph *graph, besra_error *error) {
    besra_count_buffer_readers(graph);
    for (besra_node *node = graph->first; node;) {
        besra_node *previous = node->previous;
        besra_expression_draft draft;
        draft.expression.node_count = 0;
        if (besra_suits_expression(node)) {
            draft = (besra_expression_draft){0};
            if (besra_draft_add(&draft, node)) gather_nodes(graph, &draft);
        }
        if (draft.expression.node_count < 2) {
            node = node->next;
            continue;
        }
        BESRA_TRY(besra_draft_finish(&draft, graph, error));
        node = previous ? previous->next : graph->first;
    }
    return BESRA_OK;
}
