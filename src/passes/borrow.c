/* A concat's buffer lives from its first part on. Until a later part is written, a short-lived map
 * of the same shape can stay in that part's place. */
#include "passes/passes.h"

static bool touches(const besra_node *node, const besra_value *root) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && besra_value_root(node->inputs[i], NULL) == root) return true;
    return besra_value_root(node->output, NULL) == root;
}

/* Whether it has a buffer to itself, and nothing needs it from `end` on. */
static bool can_move(const besra_graph *graph, const besra_value *value, const besra_node *end) {
    if (value->base || !besra_value_is_map(value)) return false;
    for (const besra_value *other = graph->values; other; other = other->next)
        if (other->base == value) return false;
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].value == value) return false;
    for (const besra_node *node = end; node; node = node->next)
        if (touches(node, value)) return false;
    return true;
}

/* The node beside the one that opens the buffer is tried first, since the two may then merge. */
static void lend_place(const besra_graph *graph, const besra_node *writer) {
    besra_value *part = writer->output, *root = besra_value_root(part, NULL);
    besra_node *opener = graph->first;
    while (!touches(opener, root)) opener = opener->next;
    if (opener == writer) return;
    for (besra_node *node = opener->previous ? opener->previous : opener; node != writer;
         node = node->next) {
        besra_value *guest = node->output;
        if (node->op != &besra_op_conv || guest->type != part->type ||
            !besra_shape_equal(&guest->shape, &part->shape) || !can_move(graph, guest, writer))
            continue;
        if (node->next == opener && node->inputs[0] != opener->inputs[0]) continue;
        guest->base = part;
        memcpy(guest->strides, part->strides, sizeof guest->strides);
        return;
    }
}

void besra_pass_borrow_concat_parts(besra_graph *graph) {
    BESRA_EACH_NODE (node, graph) {
        const besra_value *part = node->output;
        if (node->op == &besra_op_conv && part->base && besra_value_is_map(part))
            lend_place(graph, node);
    }
}
