#include "passes/match.h"

/* Where the producer of `value` can take `function`, or NULL. */
static besra_activation *activation_slot(const besra_value *value, besra_activation function,
                                         bool takes_gelu) {
    besra_activation *slot = NULL;
    if (is_private_output(value, &besra_op_binary) && value->type == BESRA_F32 &&
        function.kind < BESRA_ACT_EXP) {
        slot = &((besra_binary_attrs *)value->producer->attrs)->activation;
    } else if (is_private_output(value, &besra_op_conv)) {
        besra_conv_attrs *conv = value->producer->attrs;
        bool is_gelu = function.kind == BESRA_ACT_GELU || function.kind == BESRA_ACT_GELU_TANH;
        bool is_known = besra_activation_is_common(function) || (takes_gelu && is_gelu);
        if (!value->producer->inputs[BESRA_CONV_RESIDUAL])
            slot = is_known ? &conv->activation : NULL;
        else if (besra_activation_is_piecewise_linear(function))
            slot = &conv->after_residual;
    }
    return slot && slot->kind == BESRA_ACT_NONE ? slot : NULL;
}

static void fuse_activation(besra_graph *graph, besra_node *node, bool takes_gelu) {
    besra_activation function = *(const besra_activation *)node->attrs;
    besra_activation *slot = activation_slot(node->inputs[0], function, takes_gelu);
    if (!slot) return;
    *slot = function;
    absorb(graph, node->inputs[0]->producer, node);
}

static void fuse_residual(besra_graph *graph, besra_node *node) {
    if (!is_binary(node, BESRA_BINARY_ADD)) return;
    for (int side = 0; side < 2; side++) {
        besra_value *branch = node->inputs[side], *residual = node->inputs[1 - side];
        if (!is_private_output(branch, &besra_op_conv) || residual->constant ||
            residual->type != BESRA_F32 || branch->producer->inputs[BESRA_CONV_RESIDUAL] ||
            !besra_shape_equal(&branch->shape, &residual->shape))
            continue;
        branch->producer->inputs[BESRA_CONV_RESIDUAL] = residual;
        absorb(graph, branch->producer, node);
        return;
    }
}

static void fuse(besra_graph *graph, bool takes_gelu) {
    besra_graph_count_readers(graph);
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_activation) fuse_activation(graph, node, takes_gelu);
        if (node->op == &besra_op_binary) fuse_residual(graph, node);
    }
}

void besra_pass_fuse(besra_graph *graph) { fuse(graph, false); }
void besra_pass_fuse_gelu(besra_graph *graph) { fuse(graph, true); }
