/* A layer norm over a map's channels takes over the activation after it, as a convolution does. It
 * then writes that one's map, which may be a part of a concat. */
#include "graph/norm.h"
#include "passes/passes.h"

static bool can_take(const besra_node *norm, const besra_node *activation) {
    besra_value *rows = norm->output, *in = activation->inputs[0], *out = activation->output;
    int64_t length = rows->shape.dims[rows->shape.rank - 1];
    bool reads_all_rows = besra_value_root(in) == rows && rows->readers == 1 &&
                          besra_shape_count(&in->shape) == besra_shape_count(&rows->shape);
    return reads_all_rows && besra_value_is_map(in) && besra_value_is_map(out) &&
           in->shape.dims[BESRA_AXIS_C] == length && in->strides[BESRA_AXIS_W] == length &&
           out->type == rows->type && !besra_node_reads(norm, out) &&
           norm->only_for_tensors == activation->only_for_tensors;
}

static besra_status take(besra_graph *graph, besra_node *norm, besra_node *activation,
                         besra_error *error) {
    besra_value *dense = norm->output, *map = activation->output, *rows;
    BESRA_TRY(besra_graph_add_value(graph, map->name, dense->shape, NULL, &rows, error));
    int last = rows->shape.rank - 1;
    for (int axis = 0; axis < last; axis++)
        rows->strides[axis] =
            dense->strides[axis] / dense->shape.dims[last] * map->strides[BESRA_AXIS_W];
    rows->strides[last] = 1;
    rows->type = map->type;
    besra_value_place(rows, map, 0);
    dense->producer = map->producer = NULL;
    rows->producer = norm;
    norm->output = rows;
    ((besra_norm_attrs *)norm->attrs)->activation = *(const besra_activation *)activation->attrs;
    besra_graph_remove_node(graph, activation);
    return BESRA_OK;
}

besra_status besra_pass_activate_norms(besra_graph *graph, besra_error *error) {
    besra_count_buffer_readers(graph);
    BESRA_EACH_NODE (node, graph) {
        besra_node *next = node->next;
        if (node->op == &besra_op_layer_norm && next && next->op == &besra_op_activation &&
            can_take(node, next))
            BESRA_TRY(take(graph, node, next, error));
    }
    return BESRA_OK;
}
