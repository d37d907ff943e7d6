/* A linear layer is a convolution between two views. Its bias, scale, activation and residual are
 * moved inside the second view, to where the convolution can absorb them. */
#include "passes/match.h"

/* Values that this pass has made have no readers counted. */
static bool is_private(const besra_value *value) { return value->producer && value->readers <= 1; }

static bool follows_conv(const besra_value *map) {
    for (int steps = 0; steps < BESRA_LONGEST_VIEW && is_private(map);
         steps++, map = map->producer->inputs[0]) {
        const besra_op *op = map->producer->op;
        if (op == &besra_op_conv) return true;
        if ((op != &besra_op_binary && op != &besra_op_activation) ||
            !besra_shape_equal(&map->shape, &map->producer->inputs[0]->shape))
            break;
    }
    return false;
}

/* From a convolution's map, or from what was moved onto one. */
static bool find_view(besra_value *value, besra_view_chain *found) {
    besra_trace_view(value, found);
    return is_private(value) && found->count > 0 && follows_conv(found->map);
}

static besra_value *back_through(besra_builder *b, const besra_view_chain *v, besra_value *x) {
    for (int i = 0; i < v->count; i++) {
        const besra_node *move = v->moves[i];
        besra_transpose_attrs back = {.from_axis = {0}};
        for (int axis = 0; move->op == &besra_op_transpose && axis < x->shape.rank; axis++)
            back.from_axis[((const besra_transpose_attrs *)move->attrs)->from_axis[axis]] = axis;
        x = move->op == &besra_op_reshape ? besra_build_reshape(b, x, move->inputs[0]->shape)
                                          : besra_build_transpose(b, x, back);
    }
    return x;
}

/* The other operand as the map would need it, if the convolution could then absorb the op. */
static besra_value *operand_for_map(besra_builder *b, const besra_view_chain *v,
                                    const besra_node *node, besra_value *other) {
    const besra_shape *shape = &node->output->shape;
    int64_t channels = v->map->shape.dims[BESRA_AXIS_C];
    int64_t count = besra_shape_count(&other->shape);
    int64_t strides[BESRA_MAX_RANK];
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    if (other->type != BESRA_F32 || kind > BESRA_BINARY_DIVIDE || !besra_view_strides(v, strides) ||
        strides[shape->rank - 1] != 1 || !besra_shape_equal(shape, &v->moves[0]->output->shape))
        return NULL;
    if (!other->constant)
        return kind == BESRA_BINARY_ADD && besra_shape_equal(shape, &other->shape) &&
                       shape->dims[shape->rank - 1] == channels
                   ? back_through(b, v, other)
                   : NULL;
    bool is_for_channels = count == channels && other->shape.dims[shape->rank - 1] == channels;
    return count == 1 || is_for_channels
               ? besra_build_reshape(b, other, (besra_shape){.rank = 4, .dims = {1, count, 1, 1}})
               : NULL;
}

static besra_value *hoisted(besra_builder *b, besra_node *node, int side) {
    besra_view_chain v;
    if (!find_view(node->inputs[side], &v)) return NULL;
    begin_rewrite(b, node);
    besra_value *inputs[] = {v.map, NULL};
    if (node->op == &besra_op_binary) {
        if (!(inputs[1] = operand_for_map(b, &v, node, node->inputs[!side]))) return NULL;
    } else if (((const besra_activation *)node->attrs)->kind >= BESRA_ACT_EXP) {
        return NULL;
    }
    return besra_repeat_view(b, &v,
                             besra_build_node(b, node->op, node->attrs, inputs, node->input_count));
}

void besra_pass_hoist(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        if (node->op != &besra_op_binary && node->op != &besra_op_activation) continue;
        /* A sigmoid at the end belongs to boxes or scores, which need it in FP32. */
        if (node->op == &besra_op_activation &&
            ((const besra_activation *)node->attrs)->kind == BESRA_ACT_SIGMOID)
            continue;
        bool commutes = is_binary(node, BESRA_BINARY_ADD) || is_binary(node, BESRA_BINARY_MULTIPLY);
        besra_value *value = commutes ? hoisted(b, node, 1) : NULL;
        if (!value) value = hoisted(b, node, 0);
        if (!value) continue;
        absorb(b->graph, value->producer, node);
    }
    besra_pass_merge_repeats(b->graph);
}
