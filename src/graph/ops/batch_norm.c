
#include "graph/ops.h"

static besra_status batch_norm_infer(const besra_node *node, besra_shape *shape,
                                     besra_error *error) {
    *shape = node->inputs[0]->shape;
    for (int i = 1; i < node->input_count; i++)
        if (shape->rank < 2 || !node->inputs[i]->constant ||
            besra_shape_count(&node->inputs[i]->shape) != shape->dims[BESRA_AXIS_C])
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "batch norm of %s has a parameter of %s; expected a constant with "
                              "one value for each channel",
                              besra_shape_format(shape).text,
                              besra_shape_format(&node->inputs[i]->shape).text);
    return BESRA_OK;
}

static void batch_norm_reference(const besra_node *node, const besra_view *in,
                                 const besra_view *out) {
    double epsilon = ((const besra_batch_norm_attrs *)node->attrs)->epsilon;
    int64_t at[BESRA_MAX_RANK] = {0};
    const int64_t *channel = &at[BESRA_AXIS_C];
    do {
        double centred = besra_view_get(&in[0], at) - besra_view_get(&in[3], channel);
        double normal = centred / sqrt(besra_view_get(&in[4], channel) + epsilon);
        besra_view_set(out, at,
                       normal * besra_view_get(&in[1], channel) + besra_view_get(&in[2], channel));
    } while (besra_index_next(&out->shape, at));
}

const besra_op besra_op_batch_norm = {
    .name = "batch_norm",
    .min_inputs = 5,
    .max_inputs = 5,
    .attrs_size = sizeof(besra_batch_norm_attrs),
    .infer = batch_norm_infer,
    .reference = batch_norm_reference,
};
