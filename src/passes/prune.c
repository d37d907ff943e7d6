/* Removes what does nothing, and puts last what detecting does not need. */
#include "passes/passes.h"

static besra_value *skip_whole_slices(besra_value *value) {
    while (value && value->producer && value->producer->op == &besra_op_slice &&
           besra_shape_equal(&value->shape, &value->producer->inputs[0]->shape) &&
           ((const besra_slice_attrs *)value->producer->attrs)->step == 1)
        value = value->producer->inputs[0];
    return value;
}

/* How many of a concat's inputs, from `first` on, are all the pieces of one value in order; or 0.
 */
static int count_pieces(const besra_node *concat, int first) {
    int axis = ((const besra_concat_attrs *)concat->attrs)->axis;
    int64_t covered = 0;
    for (int i = first; i < concat->input_count; i++) {
        const besra_node *piece = concat->inputs[i]->producer;
        if (!piece || piece->op != &besra_op_slice) break;
        const besra_slice_attrs *slice = piece->attrs;
        if (piece->inputs[0] != concat->inputs[first]->producer->inputs[0] || slice->axis != axis ||
            slice->step != 1 || slice->start != covered)
            break;
        covered += slice->length;
        if (covered == piece->inputs[0]->shape.dims[axis]) return i + 1 - first;
    }
    return 0;
}

/* A whole value can be written straight into the concat's buffer; its pieces would be copied. */
static void rejoin_pieces(besra_node *concat) {
    int kept = 0;
    for (int i = 0, pieces; i < concat->input_count; i += BESRA_MAX(pieces, 1)) {
        pieces = count_pieces(concat, i);
        concat->inputs[kept++] =
            pieces ? concat->inputs[i]->producer->inputs[0] : concat->inputs[i];
    }
    concat->input_count = kept;
}

void besra_pass_prune(besra_graph *graph) {
    BESRA_EACH_NODE (node, graph)
        if (node->op == &besra_op_concat) rejoin_pieces(node);
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = skip_whole_slices(node->inputs[i]);
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i].value = skip_whole_slices(graph->outputs[i].value);

    besra_graph_count_readers(graph);
    for (besra_node *node = graph->last; node; node = node->previous) {
        if (node->output->readers > 0) continue;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) node->inputs[i]->readers--;
        besra_graph_remove_node(graph, node);
    }
}

void besra_pass_detection_first(besra_graph *graph) {
    if (graph->plane_count == 0) return;
    BESRA_EACH_NODE (node, graph) node->only_for_tensors = true;
    for (int i = graph->output_count - graph->plane_count; i < graph->output_count; i++)
        if (graph->outputs[i].value->producer)
            graph->outputs[i].value->producer->only_for_tensors = false;
    besra_node *first_moved = NULL;
    for (besra_node *node = graph->last, *previous; node; node = previous) {
        previous = node->previous;
        if (node->only_for_tensors) {
            besra_graph_move_node(graph, node, first_moved);
            first_moved = node;
            continue;
        }
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && node->inputs[i]->producer)
                node->inputs[i]->producer->only_for_tensors = false;
    }
}
