/* What several ops share. */
#include "graph/ops.h"

enum { MAX_WINDOW_NUMBER = 1 << 16 };

besra_status besra_infer_same_shape(const besra_node *node, besra_shape *shape,
                                    besra_error *error) {
    (void)error;
    *shape = node->inputs[0]->shape;
    return BESRA_OK;
}

static bool within(int64_t value, int64_t least) {
    return value >= least && value <= MAX_WINDOW_NUMBER;
}

static besra_status infer_axis(const besra_window_axis *axis, int64_t in, int64_t *out,
                               besra_error *error) {
    int64_t span = (int64_t)(axis->size - 1) * axis->dilation + 1;
    if (!within(axis->size, 1) || !within(axis->stride, 1) || !within(axis->dilation, 1) ||
        !within(span, 1) || !within(axis->pad_before, 0) ||
        !within(axis->pad_after, -MAX_WINDOW_NUMBER))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has size %d, stride %d, dilation %d and padding %d; each, and the "
                          "window's span, must be within the limit of %d",
                          axis->size, axis->stride, axis->dilation, axis->pad_before,
                          MAX_WINDOW_NUMBER);
    int64_t padded = in + axis->pad_before + axis->pad_after;
    if (padded < span || padded > BESRA_MAX_ELEMENTS)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "a window of %lld does not fit a map side of %lld (%lld with padding); "
                          "is the input size too small?",
                          (long long)span, (long long)in, (long long)padded);
    *out = (padded - span) / axis->stride + 1;
    return BESRA_OK;
}

besra_status besra_infer_window(const besra_window *window, const besra_shape *in, besra_shape *out,
                                besra_error *error) {
    if (in->rank != 4)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "its input is %s; expected NxCxHxW",
                          besra_shape_format(in).text);
    *out = *in;
    BESRA_TRY(infer_axis(&window->y, in->dims[BESRA_AXIS_H], &out->dims[BESRA_AXIS_H], error));
    return infer_axis(&window->x, in->dims[BESRA_AXIS_W], &out->dims[BESRA_AXIS_W], error);
}

besra_type besra_real_type(const besra_node *node) {
    (void)node;
    return BESRA_F32;
}

static besra_view view_all(const besra_node *node, void *arena, besra_view *in) {
    for (int i = 0; i < node->input_count; i++) in[i] = besra_value_view(node->inputs[i], arena);
    return besra_value_view(node->output, arena);
}

void besra_node_walk(const besra_node *node, void *arena, besra_walk *walk) {
    besra_view in[BESRA_MAX_KERNEL_INPUTS], out = view_all(node, arena, in);
    node->op->walk(node, in, &out, walk);
}

void besra_node_run_reference(const besra_node *node, void *arena) {
    if (node->op->walk) {
        besra_walk walk;
        besra_node_walk(node, arena, &walk);
        besra_walk_run(&walk, 0, walk.item_count);
        return;
    }
    besra_view in[BESRA_MAX_KERNEL_INPUTS], out[BESRA_MOST_EXPRESSION_OUTPUTS];
    out[0] = view_all(node, arena, in);
    for (int i = 0; i < node->more_output_count; i++)
        out[1 + i] = besra_value_view(node->more_outputs[i], arena);
    node->op->reference(node, in, out);
}
