/* The ops that go through one axis of their input. */
#include "graph/ops.h"

static besra_status along_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    int axis = ((const besra_along_attrs *)node->attrs)->axis;
    *shape = node->inputs[0]->shape;
    if (axis < 0 || axis >= shape->rank)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s has no axis %d",
                          besra_shape_format(shape).text, axis);
    if (node->op == &besra_op_reduce || node->op == &besra_op_gather) shape->dims[axis] = 1;
    return node->op == &besra_op_gather ? besra_broadcast(shape, &node->inputs[1]->shape, error)
                                        : BESRA_OK;
}

static void along_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                       besra_walk *walk) {
    const besra_along_attrs *attrs = node->attrs;
    int32_t kind = BESRA_WALK_normalise;
    if (node->op == &besra_op_reduce) kind = BESRA_WALK_reduce;
    if (node->op == &besra_op_softmax) kind = BESRA_WALK_softmax;
    besra_walk_begin(walk, kind, &out->shape, out, in, 1);
    walk->variant = attrs->kind;
    walk->epsilon = attrs->epsilon;
    besra_walk_along(walk, attrs->axis, in->shape.dims[attrs->axis]);
    besra_walk_end(walk);
}

static besra_type reduce_type(const besra_node *node) {
    return ((const besra_along_attrs *)node->attrs)->kind > BESRA_REDUCE_MEAN
               ? BESRA_I64
               : node->inputs[0]->type;
}

#define ALONG(of_name, of_type)                                                                    \
    {                                                                                              \
        .name = (of_name), .min_inputs = 1, .max_inputs = 1,                                       \
        .attrs_size = sizeof(besra_along_attrs), .infer = along_infer, .type = (of_type),          \
        .walk = along_walk                                                                         \
    }
const besra_op besra_op_reduce = ALONG("reduce", reduce_type);
const besra_op besra_op_softmax = ALONG("softmax", besra_real_type);
const besra_op besra_op_normalise = ALONG("normalise", besra_real_type);

static void gather_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    int axis = ((const besra_along_attrs *)node->attrs)->axis;
    besra_walk_begin(walk, BESRA_WALK_gather, &out->shape, out, in, 2);
    walk->length = (int32_t)in->shape.dims[axis];
    walk->operands[1].inner_stride = walk->operands[1].strides[axis];
    walk->operands[1].strides[axis] = 0;
    besra_walk_end(walk);
}

const besra_op besra_op_gather = {
    .name = "gather",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(besra_along_attrs),
    .infer = along_infer,
    .walk = gather_walk,
};

static besra_status matmul_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    besra_shape other = node->inputs[1]->shape;
    *shape = node->inputs[0]->shape;
    int last = shape->rank - 1;
    if (last < 1 || other.rank != shape->rank || shape->dims[last] != other.dims[last - 1])
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "cannot multiply matrices of %s and %s; expected as many columns as rows",
                          besra_shape_format(shape).text, besra_shape_format(&other).text);
    shape->dims[last] = other.dims[last - 1] = 1;
    return besra_broadcast(shape, &other, error);
}

static void matmul_walk(const besra_node *node, const besra_view *in, const besra_view *out,
                        besra_walk *walk) {
    int last = out->shape.rank - 1;
    besra_walk_begin(walk, BESRA_WALK_dot, &out->shape, out, in, node->input_count);
    walk->length = (int32_t)in->shape.dims[last];
    for (int i = 0; i < 2; i++) {
        besra_operand *factor = &walk->operands[1 + i];
        factor->inner_stride = factor->strides[last - i];
        factor->strides[last - i] = 0;
    }
    besra_walk_end(walk);
}

static uint64_t matmul_flops(const besra_node *node) {
    const besra_shape *a = &node->inputs[0]->shape;
    return 2 * (uint64_t)besra_shape_count(&node->output->shape) * (uint64_t)a->dims[a->rank - 1];
}

const besra_op besra_op_matmul = {
    .name = "matmul",
    .min_inputs = 2,
    .max_inputs = 2,
    .infer = matmul_infer,
    .type = besra_real_type,
    .walk = matmul_walk,
    .flops = matmul_flops,
};
