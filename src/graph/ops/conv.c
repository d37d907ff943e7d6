#include <stdio.h>

#include "graph/ops.h"

static besra_status conv_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_conv_attrs *conv = node->attrs;
    const besra_shape *in = &node->inputs[BESRA_CONV_INPUT]->shape;
    const besra_shape *weights = &node->inputs[BESRA_CONV_WEIGHTS]->shape;
    BESRA_TRY(besra_infer_window(&conv->window, in, shape, error));
    if (weights->rank != 4 || conv->groups < 1 || weights->dims[0] % conv->groups != 0 ||
        weights->dims[1] * conv->groups != in->dims[BESRA_AXIS_C] ||
        weights->dims[2] != conv->window.y.size || weights->dims[3] != conv->window.x.size)
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED, "weights of %s in %d groups do not fit an input of %s",
            besra_shape_format(weights).text, conv->groups, besra_shape_format(in).text);
    shape->dims[BESRA_AXIS_C] = weights->dims[0];
    return BESRA_OK;
}

/* For an INT8 convolution, its level less the zero point. */
static double input_at(const besra_conv_attrs *conv, const besra_view *in, const int64_t *at) {
    double x = besra_view_get(in, at);
    if (conv->input_scale && in->type != BESRA_I8)
        x = besra_quantise((float)x, 1 / conv->input_scale, conv->input_zero_point);
    return x - conv->input_zero_point;
}

static double window_sum(const besra_conv_attrs *conv, const besra_view *in,
                         const besra_view *weights, const int64_t *at) {
    const besra_window *window = &conv->window;
    int64_t filter = at[BESRA_AXIS_C], channels = weights->shape.dims[1];
    int64_t first_channel = filter / (weights->shape.dims[0] / conv->groups) * channels;
    double sum = 0;
    for (int64_t ky = 0; ky < window->y.size; ky++) {
        for (int64_t kx = 0; kx < window->x.size; kx++) {
            int64_t y = besra_window_position(&window->y, at[BESRA_AXIS_H], ky);
            int64_t x = besra_window_position(&window->x, at[BESRA_AXIS_W], kx);
            if (y < 0 || y >= in->shape.dims[BESRA_AXIS_H] || x < 0 ||
                x >= in->shape.dims[BESRA_AXIS_W])
                continue;
            for (int64_t c = 0; c < channels; c++)
                sum += input_at(conv, in, (int64_t[]){at[BESRA_AXIS_N], first_channel + c, y, x}) *
                       besra_view_get(weights, (int64_t[]){filter, c, ky, kx});
        }
    }
    return sum;
}

static void conv_reference(const besra_node *node, const besra_view *in, const besra_view *out) {
    const besra_conv_attrs *conv = node->attrs;
    const besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        double sum = window_sum(conv, &in[BESRA_CONV_INPUT], &in[BESRA_CONV_WEIGHTS], at);
        double bias = in[BESRA_CONV_BIAS].data ? besra_view_get(&in[BESRA_CONV_BIAS], &at[1]) : 0;
        double scale =
            in[BESRA_CONV_SCALE].data ? besra_view_get(&in[BESRA_CONV_SCALE], &at[1]) : 1;
        sum = besra_activate(conv->activation, (float)(conv->input_scale ? (sum + bias) * scale
                                                                         : sum * scale + bias));
        if (residual && at[BESRA_AXIS_C] < residual->shape.dims[BESRA_AXIS_C])
            sum += (besra_view_get(&in[BESRA_CONV_RESIDUAL], at) - residual->zero_point) *
                   (residual->scale ? residual->scale : 1);
        float result = besra_activate(conv->after_residual, (float)sum);
        if (in[BESRA_CONV_SLOPES].data && result < 0)
            result *= (float)besra_view_get(&in[BESRA_CONV_SLOPES], &at[1]);
        const besra_value *output = node->output;
        if (output->scale) result = besra_quantise(result, 1 / output->scale, output->zero_point);
        besra_view_set(out, at, result);
    } while (besra_index_next(&out->shape, at));
}

static void conv_describe(const besra_node *node, char *text, size_t size) {
    const besra_conv_attrs *conv = node->attrs;
    char groups[24] = "";
    if (conv->groups > 1) snprintf(groups, sizeof groups, " g%d", conv->groups);
    snprintf(text, size, "%s %dx%d/%d from %lld%s%s%s%s%s", conv->input_scale ? " int8" : "",
             conv->window.y.size, conv->window.x.size, conv->window.y.stride,
             (long long)node->inputs[0]->shape.dims[BESRA_AXIS_C], groups,
             besra_activation_name(conv->activation),
             node->inputs[BESRA_CONV_RESIDUAL] ? " +residual" : "",
             besra_activation_name(conv->after_residual),
             node->inputs[BESRA_CONV_SLOPES] ? " prelu" : "");
}

static uint64_t conv_flops(const besra_node *node) {
    const besra_shape *weights = &node->inputs[BESRA_CONV_WEIGHTS]->shape;
    return 2 * (uint64_t)besra_shape_count(&node->output->shape) *
           (uint64_t)(besra_shape_count(weights) / weights->dims[0]);
}

const besra_op besra_op_conv = {
    .name = "conv",
    .min_inputs = 2,
    .max_inputs = BESRA_CONV_INPUT_COUNT,
    .attrs_size = sizeof(besra_conv_attrs),
    .infer = conv_infer,
    .reference = conv_reference,
    .describe = conv_describe,
    .flops = conv_flops,
};
