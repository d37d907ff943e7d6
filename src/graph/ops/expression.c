/* Several element-wise ops as one. Only the pass that has checked the shapes makes it. */
#include <stdio.h>

#include "graph/expression.h"

typedef struct {
    const besra_expression *expression;
    const besra_view *in;
    int last_axis;
    int64_t length; /* Of that axis. */
    /* Of each layer norm, for the row at hand. */
    double means[BESRA_MOST_INSTRUCTIONS], deviations[BESRA_MOST_INSTRUCTIONS];
    float values[BESRA_MOST_INSTRUCTIONS];
} evaluation;

static float instruction_value(const evaluation *e, int index, const int64_t *at) {
    const besra_instruction *instruction = &e->expression->instructions[index];
    if (instruction->kind == BESRA_INSTRUCTION_INPUT)
        return (float)besra_view_get(&e->in[instruction->operands[0]], at);
    float a = e->values[instruction->operands[0]];
    float b = e->values[instruction->operands[1]];
    float c = e->values[instruction->operands[2]];
    switch (instruction->kind) {
    case BESRA_INSTRUCTION_NUMBER: return instruction->number;
    case BESRA_INSTRUCTION_COPY: return a;
    case BESRA_INSTRUCTION_SELECT: return a != 0 ? b : c;
    case BESRA_INSTRUCTION_LAYER_NORM:
        return (float)((a - e->means[index]) / e->deviations[index] * b + c);
    default: return besra_combine_reals(instruction->kind, a, b);
    }
}

static void evaluate(evaluation *e, int instruction_count, const int64_t *at) {
    for (int i = 0; i < instruction_count; i++)
        e->values[i] =
            besra_activate(e->expression->instructions[i].activation, instruction_value(e, i, at));
}

static void measure_row(evaluation *e, int norm, int64_t *at) {
    const besra_instruction *instruction = &e->expression->instructions[norm];
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < e->length; i++) {
        at[e->last_axis] = i;
        evaluate(e, norm, at);
        double x = e->values[instruction->operands[0]];
        sum += x;
        squares += x * x;
    }
    at[e->last_axis] = 0;
    e->means[norm] = sum / (double)e->length;
    double variance = fmax(squares / (double)e->length - e->means[norm] * e->means[norm], 0);
    e->deviations[norm] = sqrt(variance + instruction->number);
}

static void expression_reference(const besra_node *node, const besra_view *in,
                                 const besra_view *out) {
    const besra_expression *expression = node->attrs;
    int last_axis = out->shape.rank - 1;
    evaluation e = {.expression = expression,
                    .in = in,
                    .last_axis = last_axis,
                    .length = out->shape.dims[last_axis]};
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        for (int i = 0; at[last_axis] == 0 && i < expression->instruction_count; i++)
            if (expression->instructions[i].kind == BESRA_INSTRUCTION_LAYER_NORM)
                measure_row(&e, i, at);
        evaluate(&e, expression->instruction_count, at);
        for (int i = 0; i <= node->more_output_count; i++)
            besra_view_set(&out[i], at, e.values[expression->results[i]]);
    } while (besra_index_next(&out->shape, at));
}

static besra_status expression_infer(const besra_node *node, besra_shape *shape,
                                     besra_error *error) {
    (void)error;
    *shape = ((const besra_expression *)node->attrs)->shape;
    return BESRA_OK;
}

bool besra_expression_normalises(const besra_expression *expression) {
    for (int i = 0; i < expression->instruction_count; i++)
        if (expression->instructions[i].kind == BESRA_INSTRUCTION_LAYER_NORM) return true;
    return false;
}

static void expression_describe(const besra_node *node, char *text, size_t size) {
    const besra_expression *expression = node->attrs;
    snprintf(text, size, " of %d%s", expression->node_count,
             besra_expression_normalises(expression) ? " with layer_norm" : "");
}

bool besra_has_runs(const besra_value *view, int lanes) {
    int last = view->shape.rank - 1;
    if (lanes == 1 || view->shape.dims[last] == 1) return true;
    bool has = besra_type_is_real(view->type) && view->strides[last] == 1 &&
               view->shape.dims[last] % lanes == 0 && view->offset % lanes == 0;
    for (int axis = 0; axis < last; axis++)
        has &= view->shape.dims[axis] == 1 || view->strides[axis] % lanes == 0;
    return has;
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
