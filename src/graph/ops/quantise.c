#include "graph/ops.h"

static besra_type quantise_type(const besra_node *node) {
    (void)node;
    return BESRA_I8;
}

static void quantise_reference(const besra_node *node, const besra_view *in,
                               const besra_view *out) {
    float inverse_scale = 1 / node->output->scale;
    int32_t zero_point = node->output->zero_point;
    int64_t at[BESRA_MAX_RANK] = {0};
    do
        besra_view_set(out, at,
                       besra_quantise((float)besra_view_get(in, at), inverse_scale, zero_point));
    while (besra_index_next(&out->shape, at));
}

const besra_op besra_op_quantise = {
    .name = "quantise",
    .min_inputs = 1,
    .max_inputs = 1,
    .infer = besra_infer_same_shape,
    .type = quantise_type,
    .reference = quantise_reference,
};
