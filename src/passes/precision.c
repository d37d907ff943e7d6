/* Chooses which real values take the target's type, if that is narrower than FP32: the results of
 * convolutions, and the maps between them. Whatever may need more range or precision stays FP32,
 * and so does all that follows the last convolutions. */
#include "passes/passes.h"

#define HUGE_NUMBER 3e4f /* Under half of FP16's largest, so that a sum of two fits. */

/* Masks and padded anchors are made of numbers near FP32's largest. Many nodes may read one large
 * constant, such as a position embedding, which is scanned once. */
static bool is_huge_constant(const besra_value *value, const besra_value **last_small) {
    if (value == *last_small) return false;
    const float *numbers = value->type == BESRA_F32 ? value->constant : NULL;
    int64_t count = numbers ? besra_shape_count(&value->shape) : 0;
    int is_huge = 0; /* Without an early exit, the loop is vectorised. */
    for (int64_t i = 0; i < count; i++) is_huge |= !(fabsf(numbers[i]) < HUGE_NUMBER);
    if (numbers && !is_huge) *last_small = value;
    return is_huge;
}

static bool stays_in_range(const besra_node *node, const besra_value **last_small) {
    if (node->op == &besra_op_activation)
        return ((const besra_activation *)node->attrs)->kind < BESRA_ACT_EXP;
    if (node->op == &besra_op_convert) return node->inputs[0]->type == BESRA_F16;
    if (node->op == &besra_op_select)
        return !is_huge_constant(node->inputs[1], last_small) &&
               !is_huge_constant(node->inputs[2], last_small);
    if (node->op != &besra_op_binary)
        return node->op == &besra_op_resample || node->op == &besra_op_gather ||
               node->op == &besra_op_concat;
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    return kind != BESRA_BINARY_DIVIDE && kind != BESRA_BINARY_POWER &&
           node->inputs[0] != node->inputs[1] && !is_huge_constant(node->inputs[0], last_small) &&
           !is_huge_constant(node->inputs[1], last_small);
}

static bool can_be_narrow(const besra_node *node, const besra_value **last_small) {
    const besra_op *op = node->op;
    if (op == &besra_op_conv || node->output->readers == 0) return true;
    if (node->output->feeds_position) return false;
    /* Their sums are FP32, and their results no larger than their values or their scales. */
    if (op->takes_tensors) return node->output->feeds_conv;
    bool reads_narrow = true;
    for (int i = 0; i < node->input_count; i++)
        reads_narrow &=
            !node->inputs[i] || node->inputs[i]->constant || node->inputs[i]->type != BESRA_F32;
    if (op == &besra_op_concat && !node->output->feeds_conv) {
        for (int i = 0; i < node->input_count; i++) reads_narrow &= !node->inputs[i]->constant;
        return reads_narrow;
    }
    return reads_narrow && (op == &besra_op_pool || op == &besra_op_upsample ||
                            (node->output->feeds_conv && stays_in_range(node, last_small)));
}

/* FP16 cannot tell the cells of a large map apart finely enough. */
static bool reads_as_position(const besra_node *node, int input) {
    if (node->op == &besra_op_sample) return input == 1;
    if (node->op == &besra_op_deformable_attention) return input > 0 && input % 2 == 0;
    return node->output->feeds_position && node->op != &besra_op_conv &&
           node->output->type == BESRA_F32;
}

static bool reads_constant(const besra_node *node, int count) {
    for (int i = 0; i < count; i++)
        if (node->inputs[i] && node->inputs[i]->constant) return true;
    return false;
}

static besra_half_use half_use_of(const besra_node *node, const besra_target *target,
                                  const besra_value **last_small) {
    const besra_op *op = node->op;
    if (node->output->type != BESRA_F32) return BESRA_HALVES_NEVER;
    if (op == &besra_op_activation || op == &besra_op_binary)
        return stays_in_range(node, last_small) ? target->half_use(target, node)
                                                : BESRA_HALVES_NEVER;
    bool moves = besra_op_is_movement(op);
    if (reads_constant(node, moves || op->takes_tensors ? node->input_count : 1))
        return BESRA_HALVES_NEVER;
    return moves ? BESRA_HALVES_ALIKE : target->half_use(target, node);
}

static void join(besra_value *group, besra_value *value) {
    if (value && !value->constant) besra_join_groups(group, value);
}

/* For a target whose convolutions convert as they read and write. Values that must share a type
 * form a group, which is narrow unless the caller, or a node without a narrow kernel, touches it.
 * So nothing is ever copied just to convert it. */
static void narrow_groups(besra_graph *graph, const besra_target *target) {
    besra_value wide = {0};
    const besra_value *last_small = NULL;
    for (int i = 0; i < graph->input_count; i++) join(&wide, graph->inputs[i].value);
    for (int i = 0; i < graph->output_count; i++) join(&wide, graph->outputs[i].value);
    BESRA_EACH_NODE (node, graph) {
        besra_half_use use = half_use_of(node, target, &last_small);
        if (use == BESRA_HALVES_FREELY) continue;
        if (use == BESRA_HALVES_NEVER) join(&wide, node->output);
        for (int i = 0; i < node->input_count; i++) join(node->output, node->inputs[i]);
    }
    BESRA_EACH_NODE (node, graph)
        if (besra_group_of(node->output) != besra_group_of(&wide))
            node->output->type = target->half_type;
    for (besra_value *value = graph->values; value; value = value->next) value->group_parent = NULL;
}

void besra_pass_precision(besra_graph *graph, const besra_target *target) {
    besra_type type = target->type;
    /* Afterwards `readers` counts only those that are no convolution. */
    besra_graph_count_readers(graph);
    for (besra_node *node = graph->last; node; node = node->previous) {
        for (int i = 0; i < node->input_count; i++) {
            if (!node->inputs[i]) continue;
            node->inputs[i]->feeds_conv |= node->op == &besra_op_conv || node->output->feeds_conv;
            node->inputs[i]->feeds_position |= reads_as_position(node, i);
            node->inputs[i]->readers -= node->op == &besra_op_conv;
        }
    }
    if (target->half_use) narrow_groups(graph, target);
    if (type == BESRA_F32) return;
    for (int i = 0; i < graph->input_count; i++) {
        besra_value *input = graph->inputs[i].value;
        if (input->type == BESRA_F32 && input->shape.rank == 4 && input->feeds_conv)
            input->type = type;
    }
    const besra_value *last_small = NULL;
    BESRA_EACH_NODE (node, graph) {
        if (node->output->type != BESRA_F32) continue;
        if (besra_op_is_movement(node->op) && node->op != &besra_op_concat)
            node->output->type = node->inputs[0]->type;
        else if (can_be_narrow(node, &last_small))
            node->output->type = type;
    }
}
