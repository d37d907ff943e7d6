#include "graph/ops.h"

static besra_status upsample_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_upsample_attrs *factor = node->attrs;
    *shape = node->inputs[0]->shape;
    if (shape->rank != 4 || factor->y < 1 || factor->x < 1)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "cannot upsample %s by %dx%d; expected NxCxHxW and factors from 1",
                          besra_shape_format(shape).text, factor->y, factor->x);
    shape->dims[BESRA_AXIS_H] *= factor->y;
    shape->dims[BESRA_AXIS_W] *= factor->x;
    return BESRA_OK;
}

static void upsample_reference(const besra_node *node, const besra_view *in,
                               const besra_view *out) {
    const besra_upsample_attrs *factor = node->attrs;
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        int64_t from[] = {at[0], at[1], at[BESRA_AXIS_H] / factor->y, at[BESRA_AXIS_W] / factor->x};
        besra_view_set(out, at, besra_view_get(in, from));
    } while (besra_index_next(&out->shape, at));
}

const besra_op besra_op_upsample = {
    .name = "upsample",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_upsample_attrs),
    .infer = upsample_infer,
    .reference = upsample_reference,
};
