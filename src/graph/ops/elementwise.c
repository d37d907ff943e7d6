/* The ops in which an output element depends only on the input elements at its own index. */
#include <stdio.h>

#include "graph/ops.h"

const char *besra_activation_name(besra_activation activation) {
    static const char *const names[BESRA_ACT_COUNT] = {"",       " leaky",     " clamp", " sigmoid",
                                                       " swish", " mish",      " tanh",  " elu",
                                                       " gelu",  " hard_mish", " ramp"};
    return activation.kind == BESRA_ACT_LEAKY && activation.a == 0 ? " relu"
                                                                   : names[activation.kind];
}

static void map_elements(besra_activation f, const besra_view *in, const besra_view *out) {
    int64_t at[BESRA_MAX_RANK] = {0};
    do besra_view_set(out, at, besra_activate(f, (float)besra_view_get(in, at)));
    while (besra_index_next(&out->shape, at));
}

static void copy_reference(const besra_node *node, const besra_view *in, const besra_view *out) {
    (void)node;
    map_elements((besra_activation){.kind = BESRA_ACT_NONE}, in, out);
}

const besra_op besra_op_copy = {
    .name = "copy",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = besra_infer_same_shape,
    .reference = copy_reference,
};

static void activation_reference(const besra_node *node, const besra_view *in,
                                 const besra_view *out) {
    map_elements(*(const besra_activation *)node->attrs, in, out);
}

static void activation_describe(const besra_node *node, char *text, size_t size) {
    snprintf(text, size, "%s", besra_activation_name(*(const besra_activation *)node->attrs));
}

const besra_op besra_op_activation = {
    .name = "activation",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_activation),
    .infer = besra_infer_same_shape,
    .reference = activation_reference,
    .describe = activation_describe,
};

static besra_status binary_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_shape *a = &node->inputs[0]->shape, *b = &node->inputs[1]->shape;
    bool fits = a->rank == b->rank;
    *shape = *a;
    for (int axis = 0; fits && axis < a->rank; axis++) {
        fits = a->dims[axis] == b->dims[axis] || a->dims[axis] == 1 || b->dims[axis] == 1;
        shape->dims[axis] = BESRA_MAX(a->dims[axis], b->dims[axis]);
    }
    if (!fits)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "cannot combine %s with %s; expected each axis to be equal or 1",
                          besra_shape_format(a).text, besra_shape_format(b).text);
    return BESRA_OK;
}

static void binary_reference(const besra_node *node, const besra_view *in, const besra_view *out) {
    const besra_binary_attrs *binary = node->attrs;
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        double a = besra_view_get(&in[0], at), b = besra_view_get(&in[1], at);
        double result = binary->kind == BESRA_BINARY_ADD ? a + b : a * b;
        besra_view_set(out, at, besra_activate(binary->activation, (float)result));
    } while (besra_index_next(&out->shape, at));
}

static void binary_describe(const besra_node *node, char *text, size_t size) {
    const besra_binary_attrs *binary = node->attrs;
    snprintf(text, size, " %s%s", binary->kind == BESRA_BINARY_ADD ? "add" : "multiply",
             besra_activation_name(binary->activation));
}

const besra_op besra_op_binary = {
    .name = "binary",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(besra_binary_attrs),
    .infer = binary_infer,
    .reference = binary_reference,
    .describe = binary_describe,
};
