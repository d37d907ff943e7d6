#include "heads/probability_bound.h"

#include "graph/trace.h"
#include "graph/walk.h"

enum { MOST_VISITS = 256 };

static bool only_moves(const besra_value *value) {
    return besra_made_by(value, &besra_op_reshape) || besra_made_by(value, &besra_op_transpose) ||
           besra_made_by(value, &besra_op_slice) || besra_made_by(value, &besra_op_convert) ||
           besra_made_by(value, &besra_op_copy);
}

static const besra_value *before_moves(const besra_value *value) {
    while (only_moves(value)) value = value->producer->inputs[0];
    return value;
}

static bool is_along(const besra_value *value, const besra_op *op, int32_t kind) {
    if (!besra_made_by(value, op)) return false;
    const besra_along_attrs *along = value->producer->attrs;
    return along->kind == kind;
}

static const besra_value *operand_of(const besra_value *value, int input) {
    return before_moves(value->producer->inputs[input]);
}

static bool is_probability(const besra_value *value) {
    enum { PLAIN, LOGARITHM };
    if (besra_is_activation(value, BESRA_ACT_EXP))
        return is_along(operand_of(value, 0), &besra_op_softmax, LOGARITHM);
    if (!besra_is_binary(value, BESRA_BINARY_DIVIDE))
        return is_along(value, &besra_op_softmax, PLAIN) ||
               besra_is_activation(value, BESRA_ACT_SIGMOID);
    const besra_value *sum = operand_of(value, 1);
    return besra_is_activation(operand_of(value, 0), BESRA_ACT_EXP) &&
           is_along(sum, &besra_op_reduce, BESRA_BINARY_ADD) &&
           besra_is_activation(operand_of(sum, 0), BESRA_ACT_EXP);
}

static float larger_or_nan(float a, float b) { return isnan(a) || a > b ? a : b; }

static float bound_of(const besra_value *value, int *visits);

static float bound_of_binary(const besra_node *node, int *visits) {
    const besra_binary_attrs *attrs = node->attrs;
    if (attrs->activation.kind) return NAN;
    float a = bound_of(node->inputs[0], visits);
    float b = bound_of(node->inputs[1], visits);
    switch (attrs->kind) {
    case BESRA_BINARY_ADD: return a + b;
    case BESRA_BINARY_MULTIPLY: return a * b;
    case BESRA_BINARY_MAXIMUM: return larger_or_nan(a, b);
    case BESRA_BINARY_DIVIDE: return node->inputs[1]->constant ? a / b : NAN;
    case BESRA_BINARY_SUBTRACT: return node->inputs[0]->constant && b <= a ? a : NAN;
    default: return NAN;
    }
}

static float bound_of(const besra_value *value, int *visits) {
    value = before_moves(value);
    if (value->constant) {
        bool is_number = value->type == BESRA_F32 && besra_shape_count(&value->shape) == 1;
        float number = is_number ? *(const float *)value->constant : NAN;
        return number >= 0 ? number : NAN;
    }
    const besra_node *node = value->producer;
    if (!node || ++*visits > MOST_VISITS) return NAN;
    if (is_probability(value)) return 1;
    if (node->op == &besra_op_binary) return bound_of_binary(node, visits);
    if (is_along(value, &besra_op_reduce, BESRA_BINARY_ADD)) {
        const besra_along_attrs *along = node->attrs;
        return bound_of(node->inputs[0], visits) * (float)node->inputs[0]->shape.dims[along->axis];
    }
    if (node->op == &besra_op_concat) {
        float bound = 0;
        for (int i = 0; i < node->input_count; i++)
            bound = larger_or_nan(bound, bound_of(node->inputs[i], visits));
        return bound;
    }
    bool keeps_range = node->op == &besra_op_pool || node->op == &besra_op_resample ||
                       node->op == &besra_op_upsample ||
                       besra_is_activation(value, BESRA_ACT_CLAMP) ||
                       is_along(value, &besra_op_reduce, BESRA_REDUCE_MEAN) ||
                       is_along(value, &besra_op_reduce, BESRA_BINARY_MAXIMUM);
    return keeps_range ? bound_of(node->inputs[0], visits) : NAN;
}

float besra_probability_bound(const besra_value *value) {
    int visits = 0;
    return bound_of(value, &visits);
}
