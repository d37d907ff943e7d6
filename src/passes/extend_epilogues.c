/* What only some targets' convolutions take in: a PReLU after them, and the zeros that pad their
 * residual's channels, as in BlazeFace's blocks. */
#include "passes/match.h"

/* Whether it is a constant with one number for each channel of the map, or one for all. */
static bool is_per_channel(const besra_value *value, const besra_value *map) {
    int64_t count = besra_shape_count(&value->shape);
    return value->constant && value->type == BESRA_F32 && value->shape.rank == map->shape.rank &&
           count == value->shape.dims[BESRA_AXIS_C] && count <= map->shape.dims[BESRA_AXIS_C];
}

static void fuse_slopes(besra_builder *b, besra_node *node) {
    besra_value *map = node->inputs[0], *slopes = node->inputs[1];
    if (!is_private_output(map, &besra_op_conv) || map->producer->inputs[BESRA_CONV_SLOPES] ||
        !is_per_channel(slopes, map))
        return;
    begin_rewrite(b, node);
    besra_shape each = {.rank = 1, .dims = {map->shape.dims[BESRA_AXIS_C]}};
    const float *given = slopes->constant;
    float *filled;
    map->producer->inputs[BESRA_CONV_SLOPES] = besra_build_blank(b, BESRA_F32, each, &filled);
    for (int64_t c = 0; c < each.dims[0]; c++) filled[c] = given[is_single(slopes) ? 0 : c];
    absorb(b->graph, map->producer, node);
}

static bool is_zeros(const besra_value *value) {
    const float *numbers = value->type == BESRA_F32 ? value->constant : NULL;
    for (int64_t i = 0; numbers && i < besra_shape_count(&value->shape); i++)
        if (numbers[i] != 0) return false;
    return numbers != NULL;
}

static void drop_padding(besra_node *conv) {
    const besra_node *concat = producer_if(conv->inputs[BESRA_CONV_RESIDUAL], &besra_op_concat);
    if (concat && ((const besra_concat_attrs *)concat->attrs)->axis == BESRA_AXIS_C &&
        concat->input_count == 2 && is_zeros(concat->inputs[1]))
        conv->inputs[BESRA_CONV_RESIDUAL] = concat->inputs[0];
}

void besra_pass_extend_epilogues(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        if (is_binary(node, BESRA_BINARY_SLOPE)) fuse_slopes(b, node);
        if (node->op == &besra_op_conv) drop_padding(node);
    }
    besra_pass_prune(b->graph);
}
