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

/* What an Expand or a Tile repeats along axes of length 1; or NULL. */
static besra_value *under_broadcast(const besra_value *value) {
    const besra_node *node = producer_if(value, &besra_op_convert);
    if (node) return node->inputs[0]->type == value->type ? node->inputs[0] : NULL;
    node = producer_if(value, &besra_op_gather);
    if (!node || !node->inputs[1]->constant) return NULL;
    const besra_value *positions = node->inputs[1];
    bool repeats = node->inputs[0]->shape.dims[((const besra_along_attrs *)node->attrs)->axis] == 1;
    for (int64_t i = 0; repeats && i < besra_shape_count(&positions->shape); i++)
        repeats = besra_get_integer(positions->constant, positions->type, i) == 0;
    return repeats ? node->inputs[0] : NULL;
}

/* PyTorch's gather wants a position for each element. Ours broadcasts them. */
static void shorten_positions(besra_node *gather) {
    besra_shape others = gather->inputs[0]->shape;
    others.dims[((const besra_along_attrs *)gather->attrs)->axis] = 1;
    for (besra_value *fewer; (fewer = under_broadcast(gather->inputs[1]));) {
        besra_shape shape = others;
        if (besra_broadcast(&shape, &fewer->shape, NULL) != BESRA_OK ||
            !besra_shape_equal(&shape, &gather->output->shape))
            break;
        gather->inputs[1] = fewer;
    }
}

/* What a select always chooses, as with the padding mask of a picture that has none; or NULL. */
static besra_value *only_choice(const besra_node *select) {
    const besra_value *condition = select->inputs[0];
    if (!condition->constant) return NULL;
    bool holds = besra_get_integer(condition->constant, condition->type, 0) != 0;
    for (int64_t i = 1, count = besra_shape_count(&condition->shape); i < count; i++)
        if ((besra_get_integer(condition->constant, condition->type, i) != 0) != holds) return NULL;
    besra_value *chosen = select->inputs[holds ? 1 : 2];
    bool is_whole = !chosen->constant && chosen->type == select->output->type &&
                    besra_shape_equal(&chosen->shape, &select->output->shape);
    return is_whole ? chosen : NULL;
}

static besra_value *find_twin(besra_node *node) {
    besra_value *chosen = node->op == &besra_op_select ? only_choice(node) : NULL;
    if (chosen) return chosen;
    if (node->op == &besra_op_gather) shorten_positions(node);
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
