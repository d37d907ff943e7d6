/* The sum of two 1x1 convolutions is one, of both inputs side by side. So the widening shortcut of
 * a ResNet's block need not be written and read back. */
#include "graph/constants.h"
#include "graph/conv_shape.h"
#include "passes/match.h"

enum { ALIGNED_CHANNELS = BESRA_VIEW_ALIGNMENT / 2 };

static bool takes_single_cells(const besra_window_axis *axis, int32_t in, int32_t out) {
    return axis->size == 1 && axis->pad_before == 0 && out == besra_ceil_div(in, axis->stride);
}

static bool is_linear_1x1(const besra_node *node) {
    if (node->op != &besra_op_conv || besra_is_int8_conv(node)) return false;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return conv.groups == 1 && conv.activation.kind == BESRA_ACT_NONE &&
           conv.in.c % ALIGNED_CHANNELS == 0 && conv.in.c < conv.out.c &&
           takes_single_cells(&conv.window.y, conv.in.h, conv.out.h) &&
           takes_single_cells(&conv.window.x, conv.in.w, conv.out.w);
}

static besra_value *cells_read(besra_builder *b, const besra_node *conv) {
    const besra_window *window = &((const besra_conv_attrs *)conv->attrs)->window;
    besra_value *x = conv->inputs[BESRA_CONV_INPUT];
    for (int axis = BESRA_AXIS_H; axis <= BESRA_AXIS_W; axis++) {
        besra_slice_attrs cells = {.axis = axis,
                                   .length = conv->output->shape.dims[axis],
                                   .step =
                                       axis == BESRA_AXIS_H ? window->y.stride : window->x.stride};
        if (cells.step > 1) x = BESRA_BUILD(b, slice, &cells, x);
    }
    return x;
}

static void join(besra_builder *b, besra_node *last, const besra_node *shortcut) {
    besra_conv_shape parts[] = {besra_conv_shape_of(last, NULL),
                                besra_conv_shape_of(shortcut, NULL)};
    int64_t filters = parts[0].out.c, channels = (int64_t)parts[0].in.c + parts[1].in.c;
    float *weights, *bias;
    begin_rewrite(b, last);
    besra_value *inputs[] = {cells_read(b, last), cells_read(b, shortcut)};
    last->inputs[BESRA_CONV_INPUT] = besra_build_concat(b, inputs, 2, BESRA_AXIS_C);
    uint64_t key = besra_conv_constants_key(b->graph, (uintptr_t)join, last);
    key = besra_conv_constants_key(b->graph, key, shortcut);
    besra_shape shape = {.rank = 4, .dims = {filters, channels, 1, 1}};
    last->inputs[BESRA_CONV_WEIGHTS] = besra_build_derived(b, shape, key, &weights);
    last->inputs[BESRA_CONV_BIAS] =
        besra_build_blank(b, BESRA_F32, (besra_shape){.rank = 1, .dims = {filters}}, &bias);
    last->inputs[BESRA_CONV_SCALE] = last->inputs[BESRA_CONV_RESIDUAL] = NULL;
    for (int64_t filter = 0; filter < filters; filter++) {
        for (const besra_conv_shape *part = parts; part < parts + 2; part++) {
            bias[filter] += part->bias ? part->bias[filter] : 0;
            for (int64_t channel = 0; weights && channel < part->in.c; channel++)
                *weights++ = besra_conv_weight(part, filter, channel, 0);
        }
    }
    besra_conv_attrs *attrs = last->attrs;
    attrs->window.y = attrs->window.x = (besra_window_axis){.size = 1, .stride = 1, .dilation = 1};
    attrs->activation = attrs->after_residual;
    attrs->after_residual = (besra_activation){.kind = BESRA_ACT_NONE};
}

void besra_pass_join_shortcuts(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        besra_value *residual = is_linear_1x1(node) ? node->inputs[BESRA_CONV_RESIDUAL] : NULL;
        if (residual && is_private_output(residual, &besra_op_conv) &&
            is_bare_conv(residual->producer) && is_linear_1x1(residual->producer))
            join(b, node, residual->producer);
    }
    besra_pass_prune(b->graph);
}
