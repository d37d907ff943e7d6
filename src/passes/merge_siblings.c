/* Two convolutions in a row that read the same map and write side by side become one, so that the
 * map is read once. */
#include "graph/constants.h"
#include "passes/passes.h"

static bool same_attrs(const besra_conv_attrs *a, const besra_conv_attrs *b) {
    return memcmp(&a->window, &b->window, sizeof a->window) == 0 && a->groups == 1 &&
           b->groups == 1 && a->input_scale == b->input_scale &&
           a->input_zero_point == b->input_zero_point && a->activation.kind == b->activation.kind &&
           a->activation.a == b->activation.a && a->activation.b == b->activation.b;
}

bool besra_convs_are_alike(const besra_node *a, const besra_node *b) {
    return a->op == &besra_op_conv && b->op == &besra_op_conv &&
           a->only_for_tensors == b->only_for_tensors &&
           a->inputs[BESRA_CONV_INPUT] == b->inputs[BESRA_CONV_INPUT] &&
           !a->inputs[BESRA_CONV_RESIDUAL] && !b->inputs[BESRA_CONV_RESIDUAL] &&
           !a->inputs[BESRA_CONV_SLOPES] && !b->inputs[BESRA_CONV_SLOPES] &&
           same_attrs(a->attrs, b->attrs);
}

static bool lies_just_before(const besra_node *low, const besra_node *high) {
    const besra_value *a = low->output, *b = high->output;
    return besra_same_quantisation(besra_quantisation_of(a), besra_quantisation_of(b)) &&
           besra_value_root(low->output) == besra_value_root(high->output) &&
           a->offset + a->shape.dims[BESRA_AXIS_C] == b->offset;
}

besra_status besra_join_conv_constants(besra_graph *graph, besra_node *const *convs, int count,
                                       int input, besra_value **out, besra_error *error) {
    besra_shape shape =
        input == BESRA_CONV_WEIGHTS ? convs[0]->inputs[input]->shape : (besra_shape){.rank = 1};
    shape.dims[0] = 1;
    int64_t each = besra_shape_count(&shape);
    shape.dims[0] = 0;
    for (int i = 0; i < count; i++) shape.dims[0] += convs[i]->output->shape.dims[BESRA_AXIS_C];
    uint64_t key = (uintptr_t)besra_join_conv_constants + (uint64_t)input;
    for (int i = 0; i < count; i++) {
        key = besra_hash_word(key, (uint64_t)convs[i]->output->shape.dims[BESRA_AXIS_C]);
        key = besra_constants_key(graph, key, &convs[i]->inputs[input], 1);
    }
    bool is_filled;
    float *joined = besra_derived_constant(
        graph, key, (size_t)(shape.dims[0] * each) * sizeof(float), &is_filled);
    if (!joined) return BESRA_OUT_OF_MEMORY(error);
    float *next = joined;
    for (besra_node *const *conv = convs; !is_filled && conv < convs + count; conv++) {
        const besra_value *given = (*conv)->inputs[input];
        for (int64_t i = 0; i < (*conv)->output->shape.dims[BESRA_AXIS_C] * each; i++)
            *next++ =
                given ? ((const float *)given->constant)[i] : (float)(input == BESRA_CONV_SCALE);
    }
    return besra_graph_add_value(graph, "joined", shape, joined, out, error);
}

static besra_status merge(besra_graph *graph, besra_node *node, besra_node *const *pair,
                          besra_error *error) {
    besra_value *constants[BESRA_CONV_INPUT_COUNT] = {node->inputs[BESRA_CONV_INPUT]};
    besra_value *low = pair[0]->output;
    besra_value *both;
    for (int input = BESRA_CONV_WEIGHTS; input <= BESRA_CONV_SCALE; input++)
        BESRA_TRY(besra_join_conv_constants(graph, pair, 2, input, &constants[input], error));
    besra_shape shape = low->shape;
    shape.dims[BESRA_AXIS_C] = constants[BESRA_CONV_BIAS]->shape.dims[0];
    BESRA_TRY(besra_graph_add_value(graph, node->output->name, shape, NULL, &both, error));
    both->type = low->type;
    both->scale = low->scale;
    both->zero_point = low->zero_point;
    besra_value_place(both, low, 0);
    both->producer = node;
    memcpy(both->strides, low->strides, sizeof both->strides);
    memcpy(node->inputs, constants, sizeof constants);
    for (int side = 0; side < 2; side++) node->halves[side] = pair[side]->output;
    node->halves[0]->producer = node->halves[1]->producer = NULL;
    node->output = both;
    besra_graph_remove_node(graph, node->next);
    return BESRA_OK;
}

besra_status besra_pass_merge_siblings(besra_graph *graph, besra_error *error) {
    BESRA_EACH_NODE (node, graph) {
        if (!node->next || !besra_convs_are_alike(node, node->next)) continue;
        if (lies_just_before(node, node->next))
            BESRA_TRY(merge(graph, node, (besra_node *[]){node, node->next}, error));
        else if (lies_just_before(node->next, node))
            BESRA_TRY(merge(graph, node, (besra_node *[]){node->next, node}, error));
    }
    return BESRA_OK;
}
