/* Several element-wise ops as one. Only the pass that has checked the shapes makes it. */
#include <stdio.h>

#include "graph/expression.h"

static float instruction_value(const besra_instruction *instruction, const float *values,
                               const besra_view *in, const int64_t *at) {
    if (instruction->kind == BESRA_INSTRUCTION_INPUT)
        return (float)besra_view_get(&in[instruction->operands[0]], at);
    float a = values[instruction->operands[0]], b = values[instruction->operands[1]];
    switch (instruction->kind) {
    case BESRA_INSTRUCTION_NUMBER: return instruction->number;
    case BESRA_INSTRUCTION_COPY: return a;
    case BESRA_INSTRUCTION_SELECT: return a != 0 ? b : values[instruction->operands[2]];
    default: return besra_combine_reals(instruction->kind, a, b);
    }
}

static void expression_reference(const besra_node *node, const besra_view *in,
                                 const besra_view *out) {
    const besra_expression *expression = node->attrs;
    float values[BESRA_MOST_INSTRUCTIONS] = {0};
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        for (int i = 0; i < expression->instruction_count; i++) {
            const besra_instruction *instruction = &expression->instructions[i];
            values[i] = besra_activate(instruction->activation,
                                       instruction_value(instruction, values, in, at));
        }
        for (int i = 0; i <= node->more_output_count; i++)
            besra_view_set(&out[i], at, values[expression->results[i]]);
    } while (besra_index_next(&out->shape, at));
}

static besra_status expression_infer(const besra_node *node, besra_shape *shape,
                                     besra_error *error) {
    (void)error;
    *shape = ((const besra_expression *)node->attrs)->shape;
    return BESRA_OK;
}

static void expression_describe(const besra_node *node, char *text, size_t size) {
    snprintf(text, size, " of %d", ((const besra_expression *)node->attrs)->node_count);
}

const besra_op besra_op_expression = {
    .name = "expression",
    .min_inputs = 0,
    .max_inputs = BESRA_MAX_KERNEL_INPUTS,
    .attrs_size = sizeof(besra_expression),
    .infer = expression_infer,
    .type = besra_real_type,
    .reference = expression_reference,
    .describe = expression_describe,
    .takes_tensors = true,
};
