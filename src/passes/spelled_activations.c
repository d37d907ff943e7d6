#include "passes/spelled_activations.h"

#include "passes/match.h"

/* The input of an activation of this kind, or NULL. An FP16 file rounds its parameters. */
static besra_value *activation_input(const besra_value *value, besra_activation f) {
    const besra_node *node = producer_if(value, &besra_op_activation);
    if (!node) return NULL;
    const besra_activation *found = node->attrs;
    bool matches =
        found->kind == f.kind && fabsf(found->a - f.a) < 1e-4f && fabsf(found->b - f.b) < 1e-4f;
    return matches ? node->inputs[0] : NULL;
}

static bool is_number(const besra_value *value, float number) {
    return value->constant && value->type == BESRA_F32 && besra_shape_count(&value->shape) == 1 &&
           fabsf(*(const float *)value->constant - number) <= 5e-4f * number;
}

/* The other input of a binary op with this number, or NULL. */
static besra_value *other_operand(const besra_value *value, int32_t kind, float number) {
    const besra_node *node = producer_if(value, &besra_op_binary);
    if (!is_binary(node, kind)) return NULL;
    if (is_number(node->inputs[1], number)) return node->inputs[0];
    return kind != BESRA_BINARY_DIVIDE && is_number(node->inputs[0], number) ? node->inputs[1]
                                                                             : NULL;
}

static besra_value *sixth_of(const besra_value *value) {
    besra_value *x = other_operand(value, BESRA_BINARY_DIVIDE, 6);
    return x ? x : other_operand(value, BESRA_BINARY_MULTIPLY, 1.0f / 6);
}

static besra_value *shifted_relu6_input(const besra_value *value) {
    return other_operand(
        activation_input(value, (besra_activation){.kind = BESRA_ACT_CLAMP, .a = 0, .b = 6}),
        BESRA_BINARY_ADD, 3);
}

/* The x of 1 + erf(x / sqrt(2)), or NULL. */
static besra_value *erf_gate_input(const besra_value *value) {
    besra_value *scaled = activation_input(other_operand(value, BESRA_BINARY_ADD, 1),
                                           (besra_activation){.kind = BESRA_ACT_ERF});
    besra_value *x = other_operand(scaled, BESRA_BINARY_DIVIDE, 1.4142135f);
    return x ? x : other_operand(scaled, BESRA_BINARY_MULTIPLY, 0.70710678f);
}

/* Exporters multiply x, its gate and a half in every order. */
static besra_value *gelu_input(const besra_value *value) {
    const besra_value *doubled = other_operand(value, BESRA_BINARY_MULTIPLY, 0.5f);
    const besra_node *product = (doubled ? doubled : value)->producer;
    for (int side = 0; side < 2 && is_binary(product, BESRA_BINARY_MULTIPLY); side++) {
        besra_value *x = product->inputs[side], *gate = product->inputs[1 - side];
        besra_value *input = doubled ? x : other_operand(x, BESRA_BINARY_MULTIPLY, 0.5f);
        if (input && erf_gate_input(gate) == input) return input;
        if (!doubled && erf_gate_input(other_operand(gate, BESRA_BINARY_MULTIPLY, 0.5f)) == x)
            return x;
    }
    return NULL;
}

static const besra_activation hard_sigmoid = {
    .kind = BESRA_ACT_HARD_SIGMOID, .a = 1.0f / 6, .b = 0.5f};

besra_value *besra_find_activation(const besra_value *value, besra_activation *f) {
    besra_value *x = activation_input(
        other_operand(activation_input(value, (besra_activation){.kind = BESRA_ACT_LOG}),
                      BESRA_BINARY_ADD, 1),
        (besra_activation){.kind = BESRA_ACT_EXP});
    *f = (besra_activation){.kind = BESRA_ACT_SOFTPLUS};
    if (x) return x;
    f->kind = BESRA_ACT_GELU;
    if ((x = gelu_input(value))) return x;
    *f = hard_sigmoid;
    if ((x = shifted_relu6_input(sixth_of(value)))) return x;
    const besra_node *product = value->producer;
    const besra_node *inner = producer_if(sixth_of(value), &besra_op_binary);
    for (int side = 0; side < 2; side++) {
        *f = (besra_activation){.kind = BESRA_ACT_HARD_SWISH};
        if (is_binary(inner, BESRA_BINARY_MULTIPLY) &&
            shifted_relu6_input(inner->inputs[1 - side]) == inner->inputs[side])
            return inner->inputs[side];
        if (!is_binary(product, BESRA_BINARY_MULTIPLY)) continue;
        const besra_value *gate = product->inputs[1 - side];
        x = product->inputs[side];
        if (activation_input(gate, hard_sigmoid) == x) return x;
        f->kind = BESRA_ACT_SWISH;
        if (activation_input(gate, (besra_activation){.kind = BESRA_ACT_SIGMOID}) == x) return x;
        f->kind = BESRA_ACT_MISH;
        if (activation_input(
                activation_input(gate, (besra_activation){.kind = BESRA_ACT_TANH, .a = 1}),
                (besra_activation){.kind = BESRA_ACT_SOFTPLUS}) == x)
            return x;
    }
    return NULL;
}
