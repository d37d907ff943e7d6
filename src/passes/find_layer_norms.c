/* A layer norm in pieces squares its input, which overflows FP16. As one op it sums in FP32. */
#include "graph/norm.h"
#include "passes/match.h"

static besra_value *under_mean(const besra_value *value, int *axis) {
    const besra_node *mean = along_if(value, &besra_op_reduce, BESRA_REDUCE_MEAN, axis);
    return mean ? mean->inputs[0] : NULL;
}

static besra_value *under_square(const besra_value *value) {
    const besra_node *power = binary_if(value, BESRA_BINARY_POWER);
    const besra_node *product = binary_if(value, BESRA_BINARY_MULTIPLY);
    if (power && is_single(power->inputs[1]) && *(const float *)power->inputs[1]->constant == 2)
        return power->inputs[0];
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
}

/* (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) */
static void name_normalising(besra_builder *b, besra_node *node) {
    const besra_node *centring = binary_if(node->inputs[0], BESRA_BINARY_SUBTRACT);
    const besra_node *root = producer_if(node->inputs[1], &besra_op_activation);
    if (!centring || !root || ((const besra_activation *)root->attrs)->kind != BESRA_ACT_SQRT)
        return;
    const besra_node *padded = binary_if(root->inputs[0], BESRA_BINARY_ADD);
    int axis = -1, other_axis = -2;
    besra_value *x = centring->inputs[0];
    if (!padded || !is_single(padded->inputs[1]) || x->type != BESRA_F32 ||
        under_mean(centring->inputs[1], &axis) != x ||
        under_square(under_mean(padded->inputs[0], &other_axis)) != centring->output ||
        axis != other_axis)
        return;
    begin_rewrite(b, node);
    besra_along_attrs attrs = {
        .axis = axis, .kind = 0, .epsilon = *(const float *)padded->inputs[1]->constant};
    end_rewrite(node, BESRA_BUILD(b, normalise, &attrs, x));
}

/* The constant as a list, if it has one number for each entry of the axis; or NULL. */
static besra_value *list_along(besra_builder *b, besra_value *terms, const besra_value *x,
                               int axis) {
    int64_t length = x->shape.dims[axis];
    bool fits = terms->constant && terms->type == BESRA_F32 && terms->shape.dims[axis] == length &&
                besra_shape_count(&terms->shape) == length;
    return fits ? besra_build_reshape(b, terms, (besra_shape){.rank = 1, .dims = {length}}) : NULL;
}

/* Takes a constant factor or term off `*value`, if it is the only reader of what it applies to. */
static besra_value *peel(besra_value **value, int32_t kind) {
    const besra_node *node = binary_if(*value, kind);
    if (!node) return NULL;
    int side = node->inputs[0]->constant != NULL;
    if (!node->inputs[!side]->constant || node->inputs[side]->readers != 1) return NULL;
    *value = node->inputs[side];
    return node->inputs[!side];
}

static besra_value *filled(besra_builder *b, float number, int64_t length) {
    return besra_build_broadcast(b, besra_build_scalar(b, BESRA_F32, number),
                                 (besra_shape){.rank = 1, .dims = {length}});
}

static void join_affine(besra_builder *b, besra_node *node) {
    enum {
        LONGEST_ROW = 8192
    }; /* Longer ones are group norms, whose walk shares a row among more threads. */
    besra_value *value = node->output;
    besra_value *bias = peel(&value, BESRA_BINARY_ADD);
    besra_value *scale = peel(&value, BESRA_BINARY_MULTIPLY);
    const besra_node *normalising = producer_if(value, &besra_op_normalise);
    if (!normalising) return;
    const besra_along_attrs *along = normalising->attrs;
    int64_t length = value->shape.dims[along->axis];
    if (length > LONGEST_ROW) return;
    begin_rewrite(b, node);
    scale = scale ? list_along(b, scale, value, along->axis) : filled(b, 1, length);
    bias = bias ? list_along(b, bias, value, along->axis) : filled(b, 0, length);
    if (!scale || !bias) return;
    int last = value->shape.rank - 1;
    value = BESRA_BUILD(b, layer_norm, &(besra_norm_attrs){.epsilon = along->epsilon},
                        besra_build_move_axis(b, normalising->inputs[0], along->axis, last), scale,
                        bias);
    end_rewrite(node, besra_build_move_axis(b, value, last, along->axis));
}

void besra_pass_find_layer_norms(besra_builder *b) {
    BESRA_EACH_NODE (node, b->graph)
        if (is_binary(node, BESRA_BINARY_DIVIDE)) name_normalising(b, node);
    besra_pass_merge_repeats(b->graph);
    /* From the end, so that a norm takes its bias before it settles for its scale. */
    for (besra_node *node = b->graph->last; node; node = node->previous) join_affine(b, node);
    besra_pass_merge_repeats(b->graph);
}
