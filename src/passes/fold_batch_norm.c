#include "passes/match.h"

static double element_or(const besra_value *value, int64_t index, double fallback) {
    return value ? ((const float *)value->constant)[index] : fallback;
}

/* The batch norm of (earlier_scale * x + earlier_bias), as one scale and one bias. */
static besra_status fold(besra_graph *graph, const besra_node *norm, besra_shape shape,
                         besra_value **scale, besra_value **bias, besra_error *error) {
    double epsilon = ((const besra_batch_norm_attrs *)norm->attrs)->epsilon;
    int64_t count = besra_shape_count(&shape);
    float *scales = BESRA_NEW(&graph->region, float, (size_t)count);
    float *biases = BESRA_NEW(&graph->region, float, (size_t)count);
    if (!scales || !biases) return BESRA_OUT_OF_MEMORY(error);
    for (int64_t c = 0; c < count; c++) {
        double factor =
            element_or(norm->inputs[1], c, 1) / sqrt(element_or(norm->inputs[4], c, 1) + epsilon);
        double centred = element_or(*bias, c, 0) - element_or(norm->inputs[3], c, 0);
        scales[c] = (float)(factor * element_or(*scale, c, 1));
        biases[c] = (float)(factor * centred + element_or(norm->inputs[2], c, 0));
    }
    BESRA_TRY(besra_graph_add_value(graph, "scale", shape, scales, scale, error));
    return besra_graph_add_value(graph, "bias", shape, biases, bias, error);
}

static besra_status spell_out(besra_graph *graph, besra_node *norm, besra_error *error) {
    besra_value *value = norm->inputs[0], *terms[2] = {0};
    besra_shape shape = value->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != BESRA_AXIS_C) shape.dims[axis] = 1;
    BESRA_TRY(fold(graph, norm, shape, &terms[0], &terms[1], error));
    for (int i = 0; i < 2; i++) {
        besra_binary_attrs attrs = {.kind = i == 0 ? BESRA_BINARY_MULTIPLY : BESRA_BINARY_ADD};
        besra_node_spec spec = {.op = &besra_op_binary,
                                .name = norm->output->name,
                                .attrs = &attrs,
                                .inputs = (besra_value *[]){value, terms[i]},
                                .input_count = 2,
                                .before = norm};
        BESRA_TRY(besra_graph_add_node(graph, spec, &value, error));
    }
    absorb(graph, value->producer, norm);
    return BESRA_OK;
}

besra_status besra_pass_fold_batch_norm(besra_graph *graph, besra_error *error) {
    besra_graph_count_readers(graph);
    BESRA_EACH_NODE (node, graph) {
        if (node->op != &besra_op_batch_norm) continue;
        if (!is_private_output(node->inputs[0], &besra_op_conv)) {
            BESRA_TRY(spell_out(graph, node, error));
            continue;
        }
        besra_node *conv = node->inputs[0]->producer;
        BESRA_TRY(fold(graph, node,
                       (besra_shape){.rank = 1, .dims = {node->output->shape.dims[BESRA_AXIS_C]}},
                       &conv->inputs[BESRA_CONV_SCALE], &conv->inputs[BESRA_CONV_BIAS], error));
        absorb(graph, conv, node);
    }
    return BESRA_OK;
}
