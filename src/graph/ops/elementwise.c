/* The ops in which an output element depends only on the input elements at its own index. */
#include <stdio.h>

#include "graph/ops.h"

const char *besra_activation_name(besra_activation activation) {
    static const char *const names[BESRA_ACT_COUNT] = {
        "",          " leaky", " clamp",     " sigmoid",   " swish", " mish",         " hard_swish",
        " tanh",     " elu",   " gelu_tanh", " hard_mish", " ramp",  " hard_sigmoid", " gelu",
        " softplus", " erf",   " abs",       " sign",      " sin",   " cos",          " exp",
        " log",      " sqrt",  " floor",     " ceil",      " round"};
    return activation.kind == BESRA_ACT_LEAKY && activation.a == 0 ? " relu"
                                                                   : names[activation.kind];
}

static void copy_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                      besra_walk *walk) {
    besra_walk_of_copy(walk, in, out);
    if (node->op == &besra_op_activation) walk->activation = *(const besra_activation *)node->attrs;
}

const besra_op besra_op_copy = {
    .name = "copy",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = besra_infer_same_shape,
    .walk = copy_walk,
};

static void activation_describe(const besra_node *node, char *text, size_t size) {
    snprintf(text, size, "%s", besra_activation_name(*(const besra_activation *)node->attrs));
}

const besra_op besra_op_activation = {
    .name = "activation",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_activation),
    .infer = besra_infer_same_shape,
    .walk = copy_walk,
    .describe = activation_describe,
};

besra_status besra_broadcast(besra_shape *shape, const besra_shape *other, besra_error *error) {
    besra_shape both = *shape;
    bool fits = shape->rank == other->rank;
    for (int axis = 0; fits && axis < both.rank; axis++) {
        if (both.dims[axis] == 1) both.dims[axis] = other->dims[axis];
        fits = both.dims[axis] == other->dims[axis] || other->dims[axis] == 1;
    }
    if (!fits)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "cannot combine %s with %s; expected each axis to be equal or 1",
                          besra_shape_format(shape).text, besra_shape_format(other).text);
    *shape = both;
    return BESRA_OK;
}

static besra_status convert_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    *shape = node->inputs[0]->shape;
    return besra_broadcast(shape, &((const besra_convert_attrs *)node->attrs)->shape, error);
}

static besra_type convert_type(const besra_node *node) {
    return ((const besra_convert_attrs *)node->attrs)->type;
}

const besra_op besra_op_convert = {
    .name = "convert",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_convert_attrs),
    .infer = convert_infer,
    .type = convert_type,
    .walk = copy_walk,
};

static besra_status broadcast_infer(const besra_node *node, besra_shape *shape,
                                    besra_error *error) {
    *shape = node->inputs[0]->shape;
    for (int i = 1; i < node->input_count; i++)
        BESRA_TRY(besra_broadcast(shape, &node->inputs[i]->shape, error));
    return BESRA_OK;
}

static besra_type binary_type(const besra_node *node) {
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    if (kind >= BESRA_BINARY_EQUAL) return BESRA_BOOL;
    return node->inputs[kind != BESRA_BINARY_POWER && besra_type_is_real(node->inputs[1]->type)]
        ->type;
}

static void binary_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    const besra_binary_attrs *binary = node->attrs;
    besra_walk_begin(walk, BESRA_WALK_binary, &out->shape, out, in, 2);
    walk->variant = binary->kind;
    walk->activation = binary->activation;
    besra_walk_end(walk);
}

static void binary_describe(const besra_node *node, char *text, size_t size) {
    static const char *const names[BESRA_BINARY_COUNT] = {
        "add",       "multiply", "subtract", "divide", "power", "minimum", "maximum",
        "remainder", "modulo",   "slope",    "equal",  "less",  "at_most"};
    const besra_binary_attrs *binary = node->attrs;
    snprintf(text, size, " %s%s", names[binary->kind], besra_activation_name(binary->activation));
}

const besra_op besra_op_binary = {
    .name = "binary",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(besra_binary_attrs),
    .infer = broadcast_infer,
    .type = binary_type,
    .walk = binary_walk,
    .describe = binary_describe,
};

static besra_type select_type(const besra_node *node) { return node->inputs[1]->type; }

static void select_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    besra_walk_begin(walk, BESRA_WALK_select, &out->shape, out, in, node->input_count);
    besra_walk_end(walk);
}

const besra_op besra_op_select = {
    .name = "select",
    .min_inputs = 3,
    .max_inputs = 3,
    .infer = broadcast_infer,
    .type = select_type,
    .walk = select_walk,
};

static void unprior_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                         besra_walk *walk) {
    besra_walk_begin(walk, BESRA_WALK_unprior, &out->shape, out, in, 3);
    walk->variant = *(const besra_ssd_code *)node->attrs;
    besra_walk_along(walk, out->shape.rank - 1, 4);
    besra_walk_end(walk);
}

static besra_status unprior_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    BESRA_TRY(broadcast_infer(node, shape, error));
    if (shape->rank > 0 && shape->dims[shape->rank - 1] == 4) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "its boxes are %s; expected 4 numbers for each",
                      besra_shape_format(shape).text);
}

const besra_op besra_op_unprior = {
    .name = "decode_boxes",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs_size = sizeof(besra_ssd_code),
    .infer = unprior_infer,
    .type = besra_real_type,
    .walk = unprior_walk,
};
