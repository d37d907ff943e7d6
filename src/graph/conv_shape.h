/* A convolution node as kernels see it. */
#ifndef BESRA_GRAPH_CONV_SHAPE_H
#define BESRA_GRAPH_CONV_SHAPE_H

#include "graph/ops.h"

typedef struct {
    besra_map in, out, residual; /* The residual's data is NULL if there is none. */
    besra_window window;
    besra_activation activation, after_residual;
    int32_t groups, group_channels, group_filters, taps;
    int32_t pixels;                      /* Of the output, over the whole batch. */
    const float *weights, *bias, *scale; /* With an input scale, the first two are integers. */
    const float *slopes;
    float in_scale, out_scale, residual_scale; /* 0 for real numbers. */
    int32_t in_zero_point;
} besra_conv_shape;

/* A value as a map in an arena. With a NULL arena, only its sizes mean anything. */
static inline besra_map besra_value_map(const besra_value *value, void *arena) {
    if (!value) return (besra_map){0};
    const int64_t *dims = value->shape.dims;
    void *data = (void *)value->constant;
    if (!data && arena) data = (char *)arena + value->arena_offset;
    return (besra_map){.data = data,
                       .n = (int32_t)dims[BESRA_AXIS_N],
                       .h = (int32_t)dims[BESRA_AXIS_H],
                       .w = (int32_t)dims[BESRA_AXIS_W],
                       .c = (int32_t)dims[BESRA_AXIS_C],
                       .pitch = (int32_t)value->strides[BESRA_AXIS_W]};
}

static inline const float *besra_value_floats(const besra_value *value) {
    return value ? value->constant : NULL;
}

static inline besra_conv_shape besra_conv_shape_of(const besra_node *node, void *arena) {
    const besra_conv_attrs *attrs = node->attrs;
    besra_conv_shape conv = {
        .in = besra_value_map(node->inputs[BESRA_CONV_INPUT], arena),
        .out = besra_value_map(node->output, arena),
        .residual = besra_value_map(node->inputs[BESRA_CONV_RESIDUAL], arena),
        .window = attrs->window,
        .activation = attrs->activation,
        .after_residual = attrs->after_residual,
        .in_scale = attrs->input_scale,
        .in_zero_point = attrs->input_zero_point,
        .out_scale = node->output->scale,
        .residual_scale =
            node->inputs[BESRA_CONV_RESIDUAL] ? node->inputs[BESRA_CONV_RESIDUAL]->scale : 0,
        .groups = attrs->groups,
        .taps = attrs->window.y.size * attrs->window.x.size,
        .weights = besra_value_floats(node->inputs[BESRA_CONV_WEIGHTS]),
        .bias = besra_value_floats(node->inputs[BESRA_CONV_BIAS]),
        .scale = besra_value_floats(node->inputs[BESRA_CONV_SCALE]),
        .slopes = besra_value_floats(node->inputs[BESRA_CONV_SLOPES]),
    };
    conv.group_channels = conv.in.c / conv.groups;
    conv.group_filters = conv.out.c / conv.groups;
    conv.pixels = conv.out.n * conv.out.h * conv.out.w;
    return conv;
}

static inline bool besra_is_int8_conv(const besra_node *node) {
    return node->op == &besra_op_conv && ((const besra_conv_attrs *)node->attrs)->input_scale > 0;
}

/* Whether it rounds to INT8 what may be an infinity or a NaN. Integer sums are neither. */
static inline bool besra_quantises_reals(const besra_node *node) {
    if (node->op != &besra_op_conv) return node->op == &besra_op_quantise;
    const besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    if (besra_is_int8_conv(node) && !node->inputs[BESRA_CONV_INPUT]->scale) return true;
    return node->output->scale && (!besra_is_int8_conv(node) || (residual && !residual->scale));
}

static inline bool besra_conv_is_depthwise(const besra_conv_shape *conv) {
    return conv->group_channels == 1 && conv->group_filters == 1;
}

/* Output pixel i reads input pixel i alone. */
static inline bool besra_conv_is_pointwise(const besra_conv_shape *conv) {
    const besra_window *window = &conv->window;
    return conv->taps == 1 && window->y.stride == 1 && window->x.stride == 1 &&
           conv->in.h == conv->out.h && conv->in.w == conv->out.w && window->y.pad_before == 0 &&
           window->x.pad_before == 0;
}

/* With its scale. `channel` counts within the filter's group. */
static inline float besra_conv_weight(const besra_conv_shape *conv, int64_t filter, int64_t channel,
                                      int64_t tap) {
    float weight = conv->weights[(filter * conv->group_channels + channel) * conv->taps + tap];
    return conv->scale ? weight * conv->scale[filter] : weight;
}

#endif
