/* The sum of a convolution and a 1x1 convolution of the same map is one convolution. RepVGG's
 * blocks are trained so, and not every export joins them. */
#include "graph/constants.h"
#include "graph/conv_shape.h"
#include "passes/match.h"

static const besra_conv_attrs *attrs_of(const besra_node *conv) { return conv->attrs; }

static bool reads_centre(const besra_window_axis *point, const besra_window_axis *wide) {
    return point->size == 1 && point->pad_before == 0 && point->stride == wide->stride &&
           wide->size % 2 == 1 && wide->pad_before == wide->size / 2 * wide->dilation;
}

static bool is_branch(const besra_value *value) {
    return is_private_output(value, &besra_op_conv) && is_bare_conv(value->producer) &&
           attrs_of(value->producer)->groups == 1;
}

static void fold(besra_builder *b, besra_node *wide, const besra_node *point) {
    besra_conv_shape big = besra_conv_shape_of(wide, NULL);
    besra_conv_shape small = besra_conv_shape_of(point, NULL);
    float *weights, *bias;
    uint64_t key = besra_conv_constants_key(b->graph, (uintptr_t)fold, wide);
    key = besra_conv_constants_key(b->graph, key, point);
    wide->inputs[BESRA_CONV_WEIGHTS] =
        besra_build_derived(b, wide->inputs[BESRA_CONV_WEIGHTS]->shape, key, &weights);
    wide->inputs[BESRA_CONV_BIAS] =
        besra_build_blank(b, BESRA_F32, (besra_shape){.rank = 1, .dims = {big.out.c}}, &bias);
    wide->inputs[BESRA_CONV_SCALE] = NULL;
    for (int64_t filter = 0; filter < big.out.c; filter++) {
        bias[filter] = (big.bias ? big.bias[filter] : 0) + (small.bias ? small.bias[filter] : 0);
        for (int64_t channel = 0; weights && channel < big.in.c; channel++, weights += big.taps) {
            for (int64_t tap = 0; tap < big.taps; tap++)
                weights[tap] = besra_conv_weight(&big, filter, channel, tap);
            weights[big.taps / 2] += besra_conv_weight(&small, filter, channel, 0);
        }
    }
}

void besra_pass_fold_branches(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        if (!is_binary(node, BESRA_BINARY_ADD) || !is_branch(node->inputs[0]) ||
            !is_branch(node->inputs[1]))
            continue;
        int side = attrs_of(node->inputs[0]->producer)->window.x.size == 1;
        besra_node *wide = node->inputs[side]->producer, *point = node->inputs[!side]->producer;
        const besra_window *big = &attrs_of(wide)->window, *small = &attrs_of(point)->window;
        if (wide->inputs[0] != point->inputs[0] ||
            !besra_shape_equal(&wide->output->shape, &point->output->shape) ||
            !reads_centre(&small->y, &big->y) || !reads_centre(&small->x, &big->x))
            continue;
        fold(b, wide, point);
        absorb(b->graph, wide, node);
    }
    besra_pass_prune(b->graph);
}
