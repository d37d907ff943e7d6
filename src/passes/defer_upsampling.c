/* A 1x1 convolution mixes channels and upsampling mixes pixels, so they may swap places. The
 * convolution then works on the small map. In a feature pyramid, where it reads a concat of an
 * upsampled map and another, it becomes two, of which the first is the second's residual. */
#include "graph/constants.h"
#include "graph/conv_shape.h"
#include "passes/match.h"

enum {
    LEAST_GROWTH = 2,   /* Of the pixels. */
    LEAST_CHANNELS = 16 /* With fewer, a further pass over the output costs more than is saved. */
};
#define UNIT_TOLERANCE 1e-6f

static int64_t channels_of(const besra_value *map) { return map->shape.dims[BESRA_AXIS_C]; }

/* Whether each output is a weighted mean, so that a bias passes through unchanged. */
static bool takes_means(const besra_value *table) {
    const besra_tap *tap = table->constant;
    for (int64_t output = 0; output < table->shape.dims[0]; output++) {
        float sum = 0;
        for (int64_t i = 0; i < table->shape.dims[1]; i++, tap++) sum += tap->weight;
        if (!(fabsf(sum - 1) <= UNIT_TOLERANCE)) return false;
    }
    return true;
}

static bool is_worth_deferring(const besra_value *large, const besra_node *conv) {
    const besra_node *node = large->producer;
    bool resamples = is_private_output(large, &besra_op_resample) && takes_means(node->inputs[1]) &&
                     takes_means(node->inputs[2]);
    return (resamples || is_private_output(large, &besra_op_upsample)) &&
           besra_shape_count(&large->shape) >=
               LEAST_GROWTH * besra_shape_count(&node->inputs[0]->shape) &&
           channels_of(large) >= BESRA_MAX(LEAST_CHANNELS, channels_of(conv->output));
}

/* The weights for some of the convolution's input channels, with their scale. */
static besra_value *weights_of(besra_builder *b, const besra_node *node, int64_t first,
                               int64_t count) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    uint64_t key = besra_hash_word((uintptr_t)weights_of, (uint64_t)first);
    key = besra_conv_constants_key(b->graph, besra_hash_word(key, (uint64_t)count), node);
    float *next;
    besra_value *weights = besra_build_derived(
        b, (besra_shape){.rank = 4, .dims = {conv.out.c, count, 1, 1}}, key, &next);
    for (int64_t filter = 0; next && filter < conv.out.c; filter++)
        for (int64_t c = first; c < first + count; c++)
            *next++ = besra_conv_weight(&conv, filter, c, 0);
    return weights;
}

/* `constants` are the weights, bias and scale. */
static besra_value *convolve_then_upsample(besra_builder *b, const besra_node *conv,
                                           const besra_node *upsampling,
                                           besra_value *const *constants) {
    besra_conv_attrs bare = {.window = ((const besra_conv_attrs *)conv->attrs)->window,
                             .groups = 1};
    besra_value *small = BESRA_BUILD(b, conv, &bare, upsampling->inputs[0], constants[0],
                                     constants[1], constants[2]);
    if (upsampling->op == &besra_op_upsample)
        return BESRA_BUILD(b, upsample, upsampling->attrs, small);
    return BESRA_BUILD(b, resample, upsampling->attrs, small, upsampling->inputs[1],
                       upsampling->inputs[2]);
}

static void swap(besra_builder *b, besra_node *node) {
    const besra_conv_attrs *attrs = node->attrs;
    besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    begin_rewrite(b, node);
    besra_value *y = convolve_then_upsample(b, node, node->inputs[BESRA_CONV_INPUT]->producer,
                                            node->inputs + BESRA_CONV_WEIGHTS);
    if (attrs->activation.kind != BESRA_ACT_NONE) y = besra_build_activate(b, y, attrs->activation);
    if (residual) {
        besra_binary_attrs add = {.kind = BESRA_BINARY_ADD, .activation = attrs->after_residual};
        y = BESRA_BUILD(b, binary, &add, y, residual);
    }
    /* The last new node takes the convolution's output. */
    y->producer->output = node->output;
    node->output->producer = y->producer;
    besra_graph_remove_node(b->graph, node);
}

static void split(besra_builder *b, besra_node *node, const besra_node *concat, int side) {
    besra_value *large = concat->inputs[side], *other = concat->inputs[1 - side];
    begin_rewrite(b, node);
    besra_value *constants[] = {
        weights_of(b, node, side ? channels_of(other) : 0, channels_of(large)), NULL, NULL};
    besra_value *rest = weights_of(b, node, side ? 0 : channels_of(large), channels_of(other));
    node->inputs[BESRA_CONV_RESIDUAL] = convolve_then_upsample(b, node, large->producer, constants);
    node->inputs[BESRA_CONV_INPUT] = other;
    node->inputs[BESRA_CONV_WEIGHTS] = rest;
    node->inputs[BESRA_CONV_SCALE] = NULL;
    besra_conv_attrs *attrs = node->attrs;
    attrs->after_residual = attrs->activation;
    attrs->activation = (besra_activation){.kind = BESRA_ACT_NONE};
}

static void defer(besra_builder *b, besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    if (conv.groups != 1 || !besra_conv_is_pointwise(&conv)) return;
    const besra_value *input = node->inputs[BESRA_CONV_INPUT];
    if (is_worth_deferring(input, node)) {
        swap(b, node);
        return;
    }
    const besra_node *concat = input->producer;
    if (!is_private_output(input, &besra_op_concat) || concat->input_count != 2 ||
        ((const besra_concat_attrs *)concat->attrs)->axis != BESRA_AXIS_C ||
        node->inputs[BESRA_CONV_RESIDUAL])
        return;
    for (int side = 0; side < 2; side++) {
        if (!is_worth_deferring(concat->inputs[side], node)) continue;
        split(b, node, concat, side);
        return;
    }
}

void besra_pass_defer_upsampling(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    for (besra_node *node = b->graph->first, *next; node; node = next) {
        next = node->next;
        if (node->op == &besra_op_conv) defer(b, node);
    }
    besra_pass_prune(b->graph);
}
