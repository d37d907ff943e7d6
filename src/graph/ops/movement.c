/* The ops that only move elements. They have no kernels: the layout pass makes views of them. */
#include <limits.h>

#include "graph/ops.h"

static besra_status concat_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    int axis = ((const besra_concat_attrs *)node->attrs)->axis;
    const besra_value *first = node->inputs[0];
    *shape = first->shape;
    if (axis < 0 || axis >= shape->rank)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s has no axis %d to join along",
                          besra_shape_format(shape).text, axis);
    for (int i = 1; i < node->input_count; i++) {
        const besra_value *part = node->inputs[i];
        besra_shape others = part->shape;
        others.dims[axis] = shape->dims[axis];
        if (!besra_shape_equal(&others, shape))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "cannot join %s (%s) with %s (%s); expected them to differ only "
                              "along axis %d",
                              first->name, besra_shape_format(&first->shape).text, part->name,
                              besra_shape_format(&part->shape).text, axis);
        shape->dims[axis] += part->shape.dims[axis];
    }
    return BESRA_OK;
}

const besra_op besra_op_concat = {
    .name = "concat",
    .min_inputs = 1,
    .max_inputs = INT_MAX,
    .attrs_size = sizeof(besra_concat_attrs),
    .infer = concat_infer,
};

static besra_status slice_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_slice_attrs *slice = node->attrs;
    *shape = node->inputs[0]->shape;
    int64_t last = slice->start + (slice->length - 1) * slice->step;
    if (slice->axis < 0 || slice->axis >= shape->rank || slice->length < 0 ||
        (slice->length && (BESRA_MIN(slice->start, last) < 0 ||
                           BESRA_MAX(slice->start, last) >= shape->dims[slice->axis])))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%lld elements from %lld along axis %d do not lie within %s",
                          (long long)slice->length, (long long)slice->start, slice->axis,
                          besra_shape_format(shape).text);
    shape->dims[slice->axis] = slice->length;
    return BESRA_OK;
}

const besra_op besra_op_slice = {
    .name = "slice",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_slice_attrs),
    .infer = slice_infer,
};

static besra_status reshape_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_shape *in = &node->inputs[0]->shape;
    *shape = *(const besra_shape *)node->attrs;
    if (besra_shape_count(shape) != besra_shape_count(in))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "cannot reshape %s to %s; expected as many elements",
                          besra_shape_format(in).text, besra_shape_format(shape).text);
    return BESRA_OK;
}

const besra_op besra_op_reshape = {
    .name = "reshape",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_shape),
    .infer = reshape_infer,
};

static besra_status transpose_infer(const besra_node *node, besra_shape *shape,
                                    besra_error *error) {
    const int32_t *from_axis = ((const besra_transpose_attrs *)node->attrs)->from_axis;
    const besra_shape *in = &node->inputs[0]->shape;
    unsigned taken = 0;
    shape->rank = in->rank;
    for (int axis = 0; axis < in->rank; axis++) {
        int from = from_axis[axis];
        if (from < 0 || from >= in->rank || (taken >> from & 1))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "cannot transpose %s with axis %d; expected each axis once",
                              besra_shape_format(in).text, from);
        taken |= 1u << from;
        shape->dims[axis] = in->dims[from];
    }
    return BESRA_OK;
}

const besra_op besra_op_transpose = {
    .name = "transpose",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_transpose_attrs),
    .infer = transpose_infer,
};

int64_t besra_movement_view(const besra_node *node, int64_t *strides) {
    int64_t given[BESRA_MAX_RANK];
    memcpy(given, strides, sizeof given);
    if (node->op == &besra_op_slice) {
        const besra_slice_attrs *slice = node->attrs;
        strides[slice->axis] *= slice->step;
        return slice->start * given[slice->axis];
    }
    for (int axis = 0; axis < node->output->shape.rank; axis++)
        strides[axis] = given[((const besra_transpose_attrs *)node->attrs)->from_axis[axis]];
    return 0;
}
