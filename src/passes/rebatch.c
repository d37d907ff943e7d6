/* Gives a graph that was exported for one batch size another. */
#include "passes/passes.h"

static bool mixes_images(const besra_node *node) {
    const besra_op *op = node->op;
    if (op == &besra_op_concat) return ((const besra_concat_attrs *)node->attrs)->axis == 0;
    if (op == &besra_op_slice) return ((const besra_slice_attrs *)node->attrs)->axis == 0;
    if (op == &besra_op_transpose)
        return ((const besra_transpose_attrs *)node->attrs)->from_axis[0] != 0;
    if (op == &besra_op_matmul) return node->output->shape.rank == 2 && !node->inputs[1]->constant;
    if (op->takes_tensors) return node->output->shape.rank == 1;
    bool goes_along = op == &besra_op_reduce || op == &besra_op_softmax ||
                      op == &besra_op_normalise || op == &besra_op_gather;
    return goes_along && ((const besra_along_attrs *)node->attrs)->axis == 0;
}

static bool has_batch(const besra_value *value, int64_t batch) {
    return value->shape.rank > 0 && value->shape.dims[0] == batch;
}

bool besra_keeps_images_apart(const besra_node *node, int64_t batch) {
    if (!has_batch(node->output, batch) || mixes_images(node)) return false;
    bool broadcasts = node->op == &besra_op_binary || node->op == &besra_op_select ||
                      node->op == &besra_op_unprior || node->op == &besra_op_gather;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || !node->inputs[i]->constant) continue;
        if (node->op == &besra_op_concat || node->op == &besra_op_sample ||
            node->op == &besra_op_deform || (broadcasts && !has_batch(node->inputs[i], 1)))
            return false;
        if (node->op == &besra_op_matmul && (i == 0 || node->output->shape.rank > 2) &&
            !has_batch(node->inputs[i], 1))
            return false;
    }
    return true;
}

const besra_value *besra_pass_find_fixed_batch(const besra_graph *graph) {
    int64_t batch = graph->inputs[0].value->shape.dims[0];
    for (int i = 1; i < graph->input_count; i++)
        if (!has_batch(graph->inputs[i].value, batch)) return graph->inputs[i].value;
    BESRA_EACH_NODE (node, graph)
        if (!besra_keeps_images_apart(node, batch)) return node->output;
    return NULL;
}

static besra_status set_batch(besra_value *value, int64_t batch, besra_error *error) {
    value->shape.dims[0] = batch;
    if (besra_shape_count(&value->shape) <= BESRA_MAX_ELEMENTS) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "`%s`, of %s, is over the limit of %d elements; use a smaller batch",
                      value->name, besra_shape_format(&value->shape).text, BESRA_MAX_ELEMENTS);
}

besra_status besra_pass_rebatch(besra_graph *graph, int64_t batch, besra_error *error) {
    for (int i = 0; i < graph->input_count; i++)
        BESRA_TRY(set_batch(graph->inputs[i].value, batch, error));
    BESRA_EACH_NODE (node, graph) {
        BESRA_TRY(set_batch(node->output, batch, error));
        if (node->op == &besra_op_reshape) *(besra_shape *)node->attrs = node->output->shape;
        if (node->op == &besra_op_convert)
            ((besra_convert_attrs *)node->attrs)->shape = node->output->shape;
    }
    return BESRA_OK;
}
