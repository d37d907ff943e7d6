/* The weights of INT8 convolutions become integers, with a scale for each filter. */
#include <float.h>

#include "graph/conv_shape.h"
#include "passes/passes.h"

/* With the deepest sum that is allowed, this still fits 32 bits. */
#define LARGEST_BIAS 1e9f
#define GRID_TOLERANCE 1e-3f
#define LEAST_SCALE 1e-18f /* For a filter of zeros. */

/* By their bits, in which order a NaN is largest of all. */
static float largest_size(const float *numbers, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t size = (int32_t)(besra_float_bits(numbers[i]) & INT32_MAX);
        largest = BESRA_MAX(largest, size);
    }
    return besra_bits_float((uint32_t)largest);
}

/* How many steps a filter's largest weight is. A quantised file's weights lie on a grid already,
 * which is coarser than this filter needs if all filters share it. It is kept, so that they are not
 * rounded twice. */
static int find_grid(const float *weights, int64_t count, float largest) {
    for (int steps = INT8_MAX; steps > 0 && largest > 0; steps--) {
        float inverse_step = (float)steps / largest;
        int64_t i = 0;
        for (; i < count; i++) {
            float level = weights[i] * inverse_step;
            if (fabsf(level - (level + BESRA_ROUNDER - BESRA_ROUNDER)) > GRID_TOLERANCE) break;
        }
        if (i == count) return steps;
    }
    return INT8_MAX;
}

static besra_status replace_input(besra_graph *graph, besra_node *node, int input, besra_type type,
                                  besra_shape shape, const void *data, besra_error *error) {
    BESRA_TRY(besra_graph_add_value(graph, node->name, shape, data, &node->inputs[input], error));
    node->inputs[input]->type = type;
    return BESRA_OK;
}

static besra_status quantise_conv(besra_graph *graph, besra_node *node, besra_error *error) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    int64_t filters = conv.out.c, depth = (int64_t)conv.group_channels * conv.taps;
    int8_t *restrict weights = BESRA_NEW(&graph->region, int8_t, (size_t)(filters * depth));
    int32_t *biases = BESRA_NEW(&graph->region, int32_t, (size_t)filters);
    float *scales = BESRA_NEW(&graph->region, float, (size_t)filters);
    if (!weights || !biases || !scales) return BESRA_OUT_OF_MEMORY(error);
    for (int64_t f = 0; f < filters; f++) {
        const float *given = conv.weights + f * depth;
        float gain = conv.scale ? conv.scale[f] : 1, bias = conv.bias ? conv.bias[f] : 0;
        float largest = largest_size(given, depth);
        int steps = node->stated_input.scale ? find_grid(given, depth, largest) : INT8_MAX;
        float weight_scale = largest * fabsf(gain) / (float)steps;
        if (!besra_is_finite(weight_scale) || !besra_is_finite(bias))
            return BESRA_FAIL(error, BESRA_ERR_NUMERIC,
                              "%s has an infinity or a NaN among its weights; check that they "
                              "belong to this model",
                              node->name);
        weight_scale = fmaxf(weight_scale, fabsf(bias) / LARGEST_BIAS / conv.in_scale);
        weight_scale = fmaxf(weight_scale, LEAST_SCALE);
        for (int64_t i = 0; i < depth; i++)
            weights[f * depth + i] = besra_quantise(given[i], gain / weight_scale, 0);
        scales[f] = fmaxf(weight_scale * conv.in_scale, FLT_MIN);
        /* So no kernel need look for an infinity among the scaled sums. */
        if (!besra_is_finite(scales[f] * (float)INT32_MAX))
            return BESRA_FAIL(error, BESRA_ERR_NUMERIC,
                              "%s has weights so large that it could give an infinity, which INT8 "
                              "would hide; check that they belong to this model",
                              node->name);
        biases[f] = (int32_t)lrintf(bias / scales[f]);
    }
    besra_shape each = {.rank = 1, .dims = {filters}};
    BESRA_TRY(replace_input(graph, node, BESRA_CONV_WEIGHTS, BESRA_I8,
                            node->inputs[BESRA_CONV_WEIGHTS]->shape, weights, error));
    BESRA_TRY(replace_input(graph, node, BESRA_CONV_BIAS, BESRA_I32, each, biases, error));
    return replace_input(graph, node, BESRA_CONV_SCALE, BESRA_F32, each, scales, error);
}

besra_status besra_pass_int8_weights(besra_graph *graph, besra_error *error) {
    BESRA_EACH_NODE (node, graph)
        if (besra_is_int8_conv(node)) BESRA_TRY(quantise_conv(graph, node, error));
    return BESRA_OK;
}
