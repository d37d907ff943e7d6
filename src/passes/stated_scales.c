/* A quantised file's scales become those of its INT8 convolutions.
 *
 * Such a file gives each input of a concat a range of its own, and a runtime then requantises them
 * all. Here maps that meet in a concat share one range that covers theirs, if that is not much
 * coarser, and are written in place. */
#include "graph/conv_shape.h"
#include "passes/match.h"

#define MOST_COARSENING 2.0f       /* One bit. */
#define REQUANTISING_MULTIPLIES 18 /* In FP32, that take as long; measured on x86. */
#define LEAST_SCALE 1e-18f
#define MOST_SCALE 1e18f

static besra_quantisation without_zero_point(besra_quantisation q) {
    if (!q.zero_point) return q;
    float largest = fmaxf(-besra_dequantise(INT8_MIN, q), besra_dequantise(INT8_MAX, q));
    return (besra_quantisation){.scale = largest / INT8_MAX};
}

static besra_quantisation covering(besra_quantisation a, besra_quantisation b) {
    if (!a.scale || besra_same_quantisation(a, b)) return b;
    if (!b.scale) return a;
    if (a.zero_point == b.zero_point) return a.scale > b.scale ? a : b;
    return besra_quantisation_for(
        fminf(besra_dequantise(INT8_MIN, a), besra_dequantise(INT8_MIN, b)),
        fmaxf(besra_dequantise(INT8_MAX, a), besra_dequantise(INT8_MAX, b)));
}

/* Of two scales, either of which may be 0 for none. */
static float finer(float a, float b) { return a && b ? fminf(a, b) : a + b; }

/* A group's `wanted` covers its convolutions' ranges, and its `stated` has the finest scale. */
static void join_if_close(besra_value *a, besra_value *b) {
    a = besra_group_of(a);
    b = besra_group_of(b);
    besra_quantisation both = covering(a->wanted, b->wanted);
    float finest = finer(a->stated.scale, b->stated.scale);
    if (both.scale > MOST_COARSENING * finest) return;
    besra_join_groups(a, b);
    a->wanted = both;
    a->stated.scale = finest;
}

static bool has_stated_scale(const besra_node *node, const besra_target *target) {
    float scale = node->stated_input.scale;
    return scale >= LEAST_SCALE && scale <= MOST_SCALE &&
           besra_suits_int8(node, target->has_general_int8);
}

static void form_groups(besra_graph *graph, const besra_target *target) {
    for (besra_value *value = graph->values; value; value = value->next)
        value->wanted = value->stated = (besra_quantisation){0};
    BESRA_EACH_NODE (node, graph) {
        if (!has_stated_scale(node, target)) continue;
        besra_quantisation own = node->stated_input;
        if (!target->has_general_int8) own = without_zero_point(own);
        besra_value *input = node->inputs[BESRA_CONV_INPUT];
        input->wanted = covering(input->wanted, own);
        input->stated.scale = finer(input->stated.scale, own.scale);
    }
    BESRA_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count && besra_keeps_scale(node); i++)
            join_if_close(node->output, node->inputs[i]);
}

/* Requantising costs more than thin and depthwise layers save. It is all or nothing, since a mixed
 * network loses the FP32 kernels' fusions. */
static bool gains_from_int8(const besra_graph *graph, const besra_target *target) {
    if (!target->int8_rate) return true;
    double saved = 0;
    BESRA_EACH_NODE (node, graph) {
        if (!has_stated_scale(node, target)) continue;
        besra_conv_shape conv = besra_conv_shape_of(node, NULL);
        double depth = conv.groups == 1 ? (double)conv.taps * conv.in.c : 0;
        double each = depth - depth / target->int8_rate - REQUANTISING_MULTIPLIES;
        saved += each * conv.pixels * conv.out.c;
    }
    return saved > 0;
}

/* A clamp before a convolution that saturates no later is needless. */
static void skip_clamp(besra_node *conv) {
    const besra_conv_attrs *attrs = conv->attrs;
    besra_quantisation input = {.scale = attrs->input_scale, .zero_point = attrs->input_zero_point};
    const besra_node *clamp = producer_if(conv->inputs[BESRA_CONV_INPUT], &besra_op_activation);
    const besra_activation *f = clamp ? clamp->attrs : NULL;
    if (!f || f->kind != BESRA_ACT_CLAMP) return;
    if (besra_quantise(f->a, 1 / input.scale, input.zero_point) == INT8_MIN &&
        besra_quantise(f->b, 1 / input.scale, input.zero_point) == INT8_MAX)
        conv->inputs[BESRA_CONV_INPUT] = clamp->inputs[0];
}

bool besra_pass_use_stated_scales(besra_graph *graph, const besra_target *target) {
    form_groups(graph, target);
    bool gains = gains_from_int8(graph, target);
    bool has_any = false;
    BESRA_EACH_NODE (node, graph) {
        has_any |= node->stated_input.scale > 0;
        if (!gains || !has_stated_scale(node, target)) continue;
        besra_quantisation shared = besra_group_of(node->inputs[BESRA_CONV_INPUT])->wanted;
        besra_conv_attrs *conv = node->attrs;
        conv->input_scale = shared.scale;
        conv->input_zero_point = shared.zero_point;
    }
    for (besra_value *value = graph->values; value; value = value->next) value->group_parent = NULL;
    besra_pass_keep_fast_int8(graph, target);
    BESRA_EACH_NODE (node, graph)
        if (besra_is_int8_conv(node)) skip_clamp(node);
    besra_pass_prune(graph);
    return has_any;
}
