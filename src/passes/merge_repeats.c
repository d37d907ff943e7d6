/* Exporters compute the same view or sum once for each of its readers. */
#include "passes/match.h"

enum { MOST_COMPARED = 32 };

static besra_value *resolved(besra_value *value) {
    return value && value->twin ? value->twin : value;
}

/* Equal attributes with unequal padding between their fields only leave a repeat in place. */
static bool repeats(const besra_node *node, const besra_node *earlier) {
    return node->op == earlier->op && node->input_count == earlier->input_count &&
           memcmp(node->inputs, earlier->inputs,
                  (size_t)node->input_count * sizeof(besra_value *)) == 0 &&
           memcmp(node->attrs, earlier->attrs, node->op->attrs_size) == 0;
}

/* Lets a reshape or a transpose read past one of its own kind. True if it then changes nothing. */
static bool shorten_move(besra_node *node) {
    if (node->op != &besra_op_reshape && node->op != &besra_op_transpose) return false;
    const besra_node *earlier = producer_if(node->inputs[0], node->op);
    if (earlier) node->inputs[0] = earlier->inputs[0];
    if (node->op == &besra_op_reshape)
        return besra_shape_equal(&node->inputs[0]->shape, &node->output->shape);
    int32_t *from_axis = ((besra_transpose_attrs *)node->attrs)->from_axis;
    bool changes = false;
    for (int axis = 0; axis < node->output->shape.rank; axis++) {
        if (earlier)
            from_axis[axis] =
                ((const besra_transpose_attrs *)earlier->attrs)->from_axis[from_axis[axis]];
        changes |= from_axis[axis] != axis;
    }
    return !changes;
}

static besra_value *find_twin(besra_node *node) {
    if (shorten_move(node)) return node->inputs[0];
    besra_value *first = node->inputs[0];
    const besra_node *earlier = first->reader;
    for (int i = 0; earlier && i < MOST_COMPARED; i++, earlier = earlier->other_reader)
        if (repeats(node, earlier)) return earlier->output;
    node->other_reader = first->reader;
    first->reader = node;
    return NULL;
}

void besra_pass_merge_repeats(besra_graph *graph) {
    for (besra_value *value = graph->values; value; value = value->next) {
        value->twin = NULL;
        value->reader = NULL;
    }
    BESRA_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++) node->inputs[i] = resolved(node->inputs[i]);
        node->output->twin = find_twin(node);
    }
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i].value = resolved(graph->outputs[i].value);
    besra_pass_prune(graph);
}
