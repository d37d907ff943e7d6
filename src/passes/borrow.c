/* A concat's buffer lives from its first part on. Until a later part is written, a short-lived map
 * of the same shape can stay in that part's place. */
#include <limits.h>

#include "passes/passes.h"

enum { FURTHEST = 256 }; /* Nodes that are searched for such a map. */

/* When a buffer is used, in positions among the nodes. */
typedef struct {
    besra_node *opener; /* The first node that reads or writes it. */
    int last;
} usage;

static void note_use(usage *usages, besra_value *value, besra_node *node, int position) {
    usage *use = &usages[besra_value_root(value)->id];
    if (!use->opener) use->opener = node;
    use->last = position;
}

static void trace_usages(const besra_graph *graph, usage *usages) {
    int position = 0;
    BESRA_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) note_use(usages, node->inputs[i], node, position);
        note_use(usages, node->output, node, position++);
    }
    for (int i = 0; i < graph->output_count; i++)
        usages[graph->outputs[i].value->id].last = INT_MAX;
}

static bool could_lie_in(const besra_value *guest, const besra_value *part) {
    return !guest->base && !guest->has_views && besra_value_is_map(guest) &&
           guest->type == part->type && besra_shape_equal(&guest->shape, &part->shape);
}

/* The node before the one that opens the buffer is tried first, since the two may then merge. */
static void lend_place(usage *usages, const besra_node *writer, int position) {
    besra_value *part = writer->output;
    usage *buffer = &usages[part->base->id];
    besra_node *opener = buffer->opener;
    if (opener == writer) return;
    besra_node *node = opener->previous ? opener->previous : opener;
    for (int seen = 0; node != writer && seen < FURTHEST; seen++, node = node->next) {
        besra_value *guest = node->output;
        if (node->op != &besra_op_conv || !could_lie_in(guest, part) ||
            usages[guest->id].last >= position)
            continue;
        if (node->next == opener) {
            if (node->inputs[0] != opener->inputs[0]) continue;
            buffer->opener = node;
        }
        besra_value_place(guest, part, 0);
        memcpy(guest->strides, part->strides, sizeof guest->strides);
        return;
    }
}

besra_status besra_pass_borrow_concat_parts(besra_graph *graph, besra_error *error) {
    usage *usages = BESRA_NEW(&graph->region, usage, (size_t)graph->value_count);
    if (!usages) return BESRA_OUT_OF_MEMORY(error);
    trace_usages(graph, usages);
    int position = 0;
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_conv && node->output->base && besra_value_is_map(node->output))
            lend_place(usages, node, position);
        position++;
    }
    return BESRA_OK;
}
