#include "passes/bounds.h"

#include <float.h>

#include "passes/match.h"
#include "passes/spelled_activations.h"

const besra_bounds besra_no_bounds = {.least = -FLT_MAX, .most = FLT_MAX};

bool besra_only_moves_numbers(const besra_node *node) {
    if (node->op == &besra_op_resample)
        return ((const besra_resample_attrs *)node->attrs)->only_pads;
    return besra_op_is_movement(node->op) || node->op == &besra_op_pool ||
           node->op == &besra_op_upsample || node->op == &besra_op_copy ||
           node->op == &besra_op_gather;
}

static void include(besra_bounds *bounds, float number) {
    bounds->least = fmaxf(fminf(bounds->least, number), -FLT_MAX);
    bounds->most = fminf(fmaxf(bounds->most, number), FLT_MAX);
}

static const besra_bounds no_numbers = {.least = FLT_MAX, .most = -FLT_MAX};

static besra_bounds input_bounds(const besra_value *value, const besra_bounds *known) {
    if (!value->constant) return known[value->id];
    if (!is_single(value)) return besra_no_bounds;
    besra_bounds bounds = no_numbers;
    include(&bounds, *(const float *)value->constant);
    return bounds;
}

static bool is_monotonic(besra_activation f) {
    switch (f.kind) {
    case BESRA_ACT_LEAKY:
    case BESRA_ACT_CLAMP:
    case BESRA_ACT_SIGMOID:
    case BESRA_ACT_HARD_SIGMOID:
    case BESRA_ACT_TANH:
    case BESRA_ACT_ERF:
    case BESRA_ACT_SOFTPLUS:
    case BESRA_ACT_EXP: return true;
    default: return false;
    }
}

/* Where a gated activation is least. It is 0 for any other. */
static float dip_of(besra_activation f) {
    switch (f.kind) {
    case BESRA_ACT_SWISH: return -1.2785f;
    case BESRA_ACT_MISH: return -1.1924f;
    case BESRA_ACT_HARD_SWISH: return -1.5f;
    case BESRA_ACT_GELU: return -0.7518f;
    default: return 0;
    }
}

const besra_value *besra_gated_input(const besra_node *node, besra_activation *f) {
    const besra_value *x = besra_find_activation(node->output, f);
    if (node->op == &besra_op_activation) {
        *f = *(const besra_activation *)node->attrs;
        x = node->inputs[0];
    }
    return x && dip_of(*f) != 0 ? x : NULL;
}

static besra_bounds bounds_of_gated(besra_activation f, besra_bounds input) {
    besra_bounds bounds = no_numbers;
    include(&bounds, besra_activate(f, input.least));
    include(&bounds, besra_activate(f, input.most));
    include(&bounds, besra_activate(f, fminf(fmaxf(dip_of(f), input.least), input.most)));
    return bounds;
}

static besra_bounds bounds_of_binary(const besra_node *node, const besra_bounds *known) {
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    besra_bounds a = input_bounds(node->inputs[0], known);
    besra_bounds b = input_bounds(node->inputs[1], known);
    bool may_divide_by_zero = kind == BESRA_BINARY_DIVIDE && b.least <= 0 && b.most >= 0;
    if (kind > BESRA_BINARY_DIVIDE || !is_binary(node, kind) || may_divide_by_zero)
        return besra_no_bounds;
    besra_bounds bounds = no_numbers;
    include(&bounds, besra_combine_reals(kind, a.least, b.least));
    include(&bounds, besra_combine_reals(kind, a.least, b.most));
    include(&bounds, besra_combine_reals(kind, a.most, b.least));
    include(&bounds, besra_combine_reals(kind, a.most, b.most));
    return bounds;
}

besra_bounds besra_bounds_of(const besra_node *node, const besra_bounds *known) {
    int axis;
    if (along_if(node->output, &besra_op_softmax, 0, &axis)) return (besra_bounds){.most = 1};
    besra_activation f;
    const besra_value *gated = besra_gated_input(node, &f);
    if (gated) return bounds_of_gated(f, input_bounds(gated, known));
    if (node->op == &besra_op_binary) return bounds_of_binary(node, known);
    f = (besra_activation){.kind = BESRA_ACT_NONE};
    if (node->op == &besra_op_activation) f = *(const besra_activation *)node->attrs;
    if (!is_monotonic(f) && !besra_only_moves_numbers(node)) return besra_no_bounds;
    besra_bounds bounds = node->op == &besra_op_resample ? (besra_bounds){0} : no_numbers;
    for (int i = 0; i < besra_moved_inputs(node); i++) {
        besra_bounds input = input_bounds(node->inputs[i], known);
        include(&bounds, besra_activate(f, input.least));
        include(&bounds, besra_activate(f, input.most));
    }
    return bounds;
}
