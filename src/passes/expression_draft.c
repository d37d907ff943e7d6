#include "passes/expression_draft.h"

#include "passes/match.h"

bool besra_suits_expression(const besra_node *node) {
    const besra_op *op = node->op;
    bool suits = op == &besra_op_copy || op == &besra_op_convert || op == &besra_op_activation ||
                 op == &besra_op_binary || op == &besra_op_select;
    suits &= besra_type_is_real(node->output->type) && besra_shape_count(&node->output->shape) > 1;
    for (int i = 0; suits && i < node->input_count; i++) {
        besra_type type = node->inputs[i]->type;
        suits = op == &besra_op_select && i == 0 ? type == BESRA_BOOL : besra_type_is_real(type);
    }
    return suits;
}

/* The output's axes that are longer than 1, as they lie in memory, outermost first. */
static besra_shape order_axes(const besra_value *out, int *axes) {
    besra_shape shape = {0};
    for (int axis = 0; axis < out->shape.rank; axis++) {
        if (out->shape.dims[axis] == 1) continue;
        int at = shape.rank++;
        for (; at > 0 && out->strides[axes[at - 1]] < out->strides[axis]; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = out->shape.dims[axes[i]];
    return shape;
}

/* One of a node's operands. */
static bool view_in(const besra_shape *shape, const besra_node *node, besra_value *value,
                    besra_expression_view *view) {
    int axes[BESRA_MAX_RANK] = {0};
    int64_t strides[BESRA_MAX_RANK] = {0};
    besra_shape own = order_axes(node->output, axes);
    for (int i = 0; i < own.rank; i++)
        if (value->shape.dims[axes[i]] > 1) strides[i] = value->strides[axes[i]];
    *view = (besra_expression_view){.value = value};
    return besra_reshaped_strides(&own, strides, shape, view->strides);
}

static besra_value as_value(const besra_expression_draft *draft,
                            const besra_expression_view *view) {
    besra_value value = {
        .type = view->value->type, .shape = draft->expression.shape, .offset = view->value->offset};
    for (int axis = 0; axis < value.shape.rank; axis++) {
        value.strides[axis] = view->strides[axis];
        if (view->strides[axis] == 0) value.shape.dims[axis] = 1;
    }
    return value;
}

static bool are_same(const besra_expression_view *a, const besra_expression_view *b) {
    return besra_value_root(a->value) == besra_value_root(b->value) &&
           a->value->offset == b->value->offset &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

/* The first and the last of a view's places, modulo the period. False if they wrap around. */
static bool span_within(const besra_value *view, int64_t period, int64_t span[2]) {
    span[0] = span[1] = view->offset % period;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->strides[axis] < 0) return false;
        span[1] += (view->shape.dims[axis] - 1) * (view->strides[axis] % period);
    }
    return span[1] < period;
}

/* Parts of a concat interleave, but each keeps to its own span of every stride. */
static bool are_apart(const besra_value *a, const besra_value *b) {
    if (!besra_values_meet(a, b)) return true;
    for (int axis = 0; axis <= a->shape.rank; axis++) {
        int64_t period = axis < a->shape.rank ? a->strides[axis] : INT64_MAX, x[2], y[2];
        if (period > 1 && span_within(a, period, x) && span_within(b, period, y) &&
            (x[1] < y[0] || y[1] < x[0]))
            return true;
    }
    return false;
}

/* These return the instruction, or -1 if the expression cannot take it. */
static int add_instruction(besra_expression *expression, besra_instruction instruction) {
    if (expression->instruction_count == BESRA_MOST_INSTRUCTIONS) return -1;
    expression->instructions[expression->instruction_count] = instruction;
    return expression->instruction_count++;
}

static int add_number(besra_expression *expression, float number) {
    for (int i = 0; i < expression->instruction_count; i++)
        if (expression->instructions[i].kind == BESRA_INSTRUCTION_NUMBER &&
            besra_float_bits(expression->instructions[i].number) == besra_float_bits(number))
            return i;
    return add_instruction(expression,
                           (besra_instruction){.kind = BESRA_INSTRUCTION_NUMBER, .number = number});
}

static int add_operand(besra_expression_draft *draft, const besra_node *node, besra_value *value) {
    besra_expression *expression = &draft->expression;
    besra_expression_view view;
    if (is_single(value)) return add_number(expression, *(const float *)value->constant);
    if (!view_in(&expression->shape, node, value, &view)) return -1;
    for (int i = 0; i < expression->node_count; i++) {
        besra_expression_view *written = &draft->written[i];
        if (are_same(written, &view)) {
            written->reads++;
            return written->instruction;
        }
        if (!are_apart(written->value, value)) return -1;
    }
    for (int i = 0; i < draft->input_count; i++)
        if (are_same(&draft->inputs[i], &view)) return draft->inputs[i].instruction;
    if (draft->input_count == BESRA_MOST_EXPRESSION_INPUTS) return -1;
    view.instruction =
        add_instruction(expression, (besra_instruction){.kind = BESRA_INSTRUCTION_INPUT,
                                                        .operands = {(uint8_t)draft->input_count}});
    draft->inputs[draft->input_count++] = view;
    return view.instruction;
}

static int add_operation(besra_expression_draft *draft, const besra_node *node) {
    besra_instruction instruction = {.kind = BESRA_INSTRUCTION_COPY};
    for (int i = 0; i < node->input_count; i++) {
        int operand = add_operand(draft, node, node->inputs[i]);
        if (operand < 0) return -1;
        instruction.operands[i] = (uint8_t)operand;
    }
    if (node->op == &besra_op_activation) {
        instruction.activation = *(const besra_activation *)node->attrs;
    } else if (node->op == &besra_op_binary) {
        const besra_binary_attrs *binary = node->attrs;
        instruction.kind = (uint8_t)binary->kind;
        instruction.activation = binary->activation;
    } else if (node->op == &besra_op_select) {
        instruction.kind = BESRA_INSTRUCTION_SELECT;
    } else {
        return instruction.operands[0];
    }
    return add_instruction(&draft->expression, instruction);
}

/* Whether anything but the expression reads the buffer that a node writes. */
static bool is_needed(const besra_expression_draft *draft, int node) {
    const besra_value *root = besra_value_root(draft->written[node].value);
    int own_reads = 0;
    for (int i = 0; i < draft->expression.node_count; i++)
        if (besra_value_root(draft->written[i].value) == root) own_reads += draft->written[i].reads;
    return own_reads == 0 || root->readers > own_reads;
}

static bool extend(besra_expression_draft *draft, besra_node *node) {
    besra_expression *expression = &draft->expression;
    besra_expression_view *written = &draft->written[expression->node_count];
    if (!view_in(&expression->shape, node, node->output, written)) return false;
    written->instruction = add_operation(draft, node);
    if (written->instruction < 0) return false;
    /* A map that has borrowed a concat's part is overwritten with that part. */
    for (int i = 0; i < draft->input_count; i++)
        if (!are_apart(node->output, draft->inputs[i].value)) return false;
    draft->nodes[expression->node_count++] = node;
    int outputs = 0;
    for (int i = 0; i < expression->node_count; i++) outputs += is_needed(draft, i);
    return outputs <= BESRA_MOST_EXPRESSION_OUTPUTS;
}

bool besra_draft_add(besra_expression_draft *draft, besra_node *node) {
    int axes[BESRA_MAX_RANK];
    besra_shape shape =
        draft->expression.node_count ? draft->expression.shape : order_axes(node->output, axes);
    if (shape.rank > BESRA_EXPRESSION_RANK ||
        draft->expression.node_count == BESRA_MOST_EXPRESSION_NODES ||
        besra_shape_count(&shape) != besra_shape_count(&node->output->shape))
        return false;
    besra_expression_draft trial = *draft;
    trial.expression.shape = shape;
    if (!extend(&trial, node)) return false;
    *draft = trial;
    return true;
}

static besra_status add_view(const besra_expression_draft *draft, const besra_expression_view *view,
                             besra_graph *graph, besra_value **out, besra_error *error) {
    besra_value *given = view->value, arranged = as_value(draft, view);
    BESRA_TRY(
        besra_graph_add_value(graph, given->name, arranged.shape, given->constant, out, error));
    (*out)->type = given->type;
    memcpy((*out)->strides, arranged.strides, sizeof arranged.strides);
    if (!given->constant) besra_value_place(*out, given, 0);
    return BESRA_OK;
}

besra_status besra_draft_finish(besra_expression_draft *draft, besra_graph *graph,
                                besra_error *error) {
    besra_expression *expression = &draft->expression;
    besra_value *inputs[BESRA_MOST_EXPRESSION_INPUTS], *first;
    besra_value **outputs = BESRA_NEW(&graph->region, besra_value *, BESRA_MOST_EXPRESSION_OUTPUTS);
    int output_count = 0;
    if (!outputs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < draft->input_count; i++)
        BESRA_TRY(add_view(draft, &draft->inputs[i], graph, &inputs[i], error));
    for (int i = 0; i < expression->node_count; i++) {
        if (!is_needed(draft, i)) continue;
        expression->results[output_count] = (uint8_t)draft->written[i].instruction;
        BESRA_TRY(add_view(draft, &draft->written[i], graph, &outputs[output_count++], error));
    }
    besra_node *last = draft->nodes[expression->node_count - 1];
    besra_node_spec spec = {.op = &besra_op_expression,
                            .name = last->name,
                            .attrs = expression,
                            .inputs = inputs,
                            .input_count = draft->input_count,
                            .before = last};
    BESRA_TRY(besra_graph_add_node(graph, spec, &first, error));
    besra_node *node = first->producer;
    node->output = outputs[0];
    node->more_outputs = outputs + 1;
    node->more_output_count = output_count - 1;
    for (int i = 0; i < output_count; i++) outputs[i]->producer = node;
    for (int i = 0; i < expression->node_count; i++) {
        draft->nodes[i]->output->producer = NULL;
        besra_graph_remove_node(graph, draft->nodes[i]);
    }
    return BESRA_OK;
}
