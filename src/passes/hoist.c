/* A linear layer is a convolution between two views. Its bias, scale, activation and residual are
 * moved inside the second view, to where the convolution can absorb them. */
#include "passes/match.h"

enum { LONGEST_VIEW = 6 };

/* The reshapes and transposes from a convolution's map, or from what was moved onto one. */
typedef struct {
    const besra_node *moves[LONGEST_VIEW]; /* Last first. */
    int count;
    besra_value *map;
} view;

/* Values that this pass has made have no readers counted. */
static bool is_private(const besra_value *value) { return value->producer && value->readers <= 1; }

static bool follows_conv(const besra_value *map) {
    for (int steps = 0; steps < LONGEST_VIEW && is_private(map);
         steps++, map = map->producer->inputs[0]) {
        const besra_op *op = map->producer->op;
        if (op == &besra_op_conv) return true;
        if ((op != &besra_op_binary && op != &besra_op_activation) ||
            !besra_shape_equal(&map->shape, &map->producer->inputs[0]->shape))
            break;
    }
    return false;
}

static bool find_view(besra_value *value, view *found) {
    *found = (view){0};
    for (; is_private(value) && found->count < LONGEST_VIEW; value = value->producer->inputs[0]) {
        if (value->producer->op != &besra_op_reshape && value->producer->op != &besra_op_transpose)
            break;
        found->moves[found->count++] = value->producer;
    }
    found->map = value;
    return found->count > 0 && follows_conv(value);
}

static besra_value *through(besra_builder *b, const view *v, besra_value *x) {
    for (int i = v->count - 1; i >= 0; i--)
        x = besra_build_node(b, v->moves[i]->op, v->moves[i]->attrs, &x, 1);
    return x;
}

static besra_value *back_through(besra_builder *b, const view *v, besra_value *x) {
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

/* The strides that the view will have, if it needs no copy. */
static bool strides_of(const view *v, int64_t *strides) {
    const int64_t *dims = v->map->shape.dims, channels = dims[BESRA_AXIS_C];
    int64_t given[BESRA_MAX_RANK] = {channels * dims[2] * dims[3], 1, channels * dims[3], channels};
    for (int i = v->count - 1; i >= 0; i--) {
        const besra_node *move = v->moves[i];
        if (move->op == &besra_op_transpose)
            besra_movement_view(move, memcpy(strides, given, sizeof given));
        else if (!besra_reshaped_strides(&move->inputs[0]->shape, given, &move->output->shape,
                                         strides))
            return false;
        memcpy(given, strides, sizeof given);
    }
    return true;
}

/* The other operand as the map would need it, if the convolution could then absorb the op. */
static besra_value *operand_for_map(besra_builder *b, const view *v, const besra_node *node,
                                    besra_value *other) {
    const besra_shape *shape = &node->output->shape;
    int64_t channels = v->map->shape.dims[BESRA_AXIS_C];
    int64_t count = besra_shape_count(&other->shape);
    int64_t strides[BESRA_MAX_RANK];
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    if (other->type != BESRA_F32 || kind > BESRA_BINARY_DIVIDE || !strides_of(v, strides) ||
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
    view v;
    if (!find_view(node->inputs[side], &v)) return NULL;
    begin_rewrite(b, node);
    besra_value *inputs[] = {v.map, NULL};
    if (node->op == &besra_op_binary) {
        if (!(inputs[1] = operand_for_map(b, &v, node, node->inputs[!side]))) return NULL;
    } else if (((const besra_activation *)node->attrs)->kind >= BESRA_ACT_EXP) {
        return NULL;
    }
    return through(b, &v, besra_build_node(b, node->op, node->attrs, inputs, node->input_count));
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
