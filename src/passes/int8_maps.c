/* Which maps are stored in INT8: those that an INT8 convolution or a first layer writes, and that
 * only INT8 convolutions of one scale read, directly or through concats, slices and pools. */
#include "graph/conv_shape.h"
#include "passes/passes.h"

enum { LEAST_CHANNELS = 16, WIDEST_SPAN = 256 };
/* Deeper sums could leave 32 bits. A zero point doubles the largest product. */
enum { DEEPEST_SUM = 1 << 16, DEEPEST_GENERAL_SUM = DEEPEST_SUM / 2 };
#define LAUNCH_MS 0.002

static const besra_quantisation wants_reals = {.scale = -1};

/* The CPU packs a window's whole span, with what it steps over. */
static bool is_compact(const besra_window_axis *axis) {
    return axis->stride <= WIDEST_SPAN && (int64_t)axis->size * axis->dilation <= WIDEST_SPAN;
}

bool besra_suits_int8(const besra_node *node, bool is_general) {
    if (node->op != &besra_op_conv || node->inputs[BESRA_CONV_INPUT]->constant) return false;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    int64_t depth = (int64_t)conv.group_channels * conv.taps;
    if (!is_general) return conv.groups == 1 && conv.in.c >= LEAST_CHANNELS && depth <= DEEPEST_SUM;
    return (conv.groups == 1 || besra_conv_is_depthwise(&conv)) && depth <= DEEPEST_GENERAL_SUM &&
           is_compact(&conv.window.y) && is_compact(&conv.window.x);
}

bool besra_keeps_scale(const besra_node *node) {
    if (node->output->shape.rank != 4 || !besra_type_is_real(node->output->type)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (!node->inputs[i] || node->inputs[i]->constant) return false;
    if (node->op == &besra_op_concat)
        return ((const besra_concat_attrs *)node->attrs)->axis == BESRA_AXIS_C;
    if (node->op == &besra_op_pool)
        return ((const besra_pool_attrs *)node->attrs)->kind == BESRA_POOL_MAX;
    const besra_slice_attrs *slice = node->op == &besra_op_slice ? node->attrs : NULL;
    return node->op == &besra_op_upsample ||
           (slice && slice->axis == BESRA_AXIS_C && slice->step == 1);
}

/* A first layer's output is the largest map of all, so some targets have it written in INT8. */
static bool can_write_int8(const besra_node *node, const besra_target *target) {
    if (node->op != &besra_op_conv) return besra_keeps_scale(node);
    return besra_is_int8_conv(node) ||
           (target->stem_writes_int8 && ((const besra_conv_attrs *)node->attrs)->groups == 1 &&
            node->inputs[BESRA_CONV_INPUT]->shape.dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH);
}

/* Its scale is 0 if either form will do. */
static besra_quantisation wanted_by(const besra_node *node, int input) {
    if (besra_is_int8_conv(node)) {
        const besra_conv_attrs *conv = node->attrs;
        if (input != BESRA_CONV_INPUT) return (besra_quantisation){0};
        return (besra_quantisation){.scale = conv->input_scale,
                                    .zero_point = conv->input_zero_point};
    }
    if (node->op == &besra_op_conv || !node->output->scale) return wants_reals;
    return besra_quantisation_of(node->output);
}

static void set_quantisation(besra_value *value, besra_quantisation quantisation) {
    value->scale = quantisation.scale;
    value->zero_point = quantisation.zero_point;
}

static void propagate_wanted_scales(besra_graph *graph, const besra_target *target) {
    for (besra_value *value = graph->values; value; value = value->next) {
        value->twin = NULL;
        value->wanted = (besra_quantisation){0};
    }
    for (int i = 0; i < graph->output_count; i++) graph->outputs[i].value->wanted = wants_reals;
    for (besra_node *node = graph->last; node; node = node->previous) {
        if (node->output->wanted.scale > 0 && can_write_int8(node, target))
            set_quantisation(node->output, node->output->wanted);
        for (int i = 0; i < node->input_count; i++) {
            besra_value *value = node->inputs[i];
            besra_quantisation wanted = wanted_by(node, i);
            if (!value || !wanted.scale) continue;
            bool agrees = !value->wanted.scale || besra_same_quantisation(value->wanted, wanted);
            value->wanted = agrees ? wanted : wants_reals;
        }
    }
}

/* With real inputs alone, it is less work to quantise its output. */
static bool has_only_real_inputs(const besra_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->scale) return false;
    return node->op != &besra_op_conv && node->op != &besra_op_upsample;
}

/* A value's twin is its latest quantised form. */
static besra_status quantise_input(besra_graph *graph, besra_node *node, int input,
                                   besra_error *error) {
    besra_value *value = node->inputs[input];
    besra_quantisation wanted = wanted_by(node, input);
    if (!value->twin || !besra_same_quantisation(besra_quantisation_of(value->twin), wanted)) {
        besra_node_spec spec = {.op = &besra_op_quantise,
                                .name = value->name,
                                .inputs = &value,
                                .input_count = 1,
                                .before = node};
        BESRA_TRY(besra_graph_add_node(graph, spec, &value->twin, error));
        set_quantisation(value->twin, wanted);
        value->twin->feeds_conv = true;
    }
    node->inputs[input] = value->twin;
    return BESRA_OK;
}

besra_status besra_pass_int8_maps(besra_graph *graph, const besra_target *target,
                                  besra_error *error) {
    propagate_wanted_scales(graph, target);
    BESRA_EACH_NODE (node, graph) {
        if (has_only_real_inputs(node)) set_quantisation(node->output, (besra_quantisation){0});
        if (node->output->scale) node->output->type = BESRA_I8;
        if (node->op == &besra_op_conv && target->has_general_int8) continue;
        for (int i = 0; i < node->input_count; i++)
            if (wanted_by(node, i).scale > 0 && !node->inputs[i]->scale)
                BESRA_TRY(quantise_input(graph, node, i, error));
    }
    return BESRA_OK;
}

static double count_of(const besra_value *value) {
    return (double)besra_shape_count(&value->shape);
}

/* INT8 halves both its arithmetic's time and its bytes. */
static double saved_ms(const besra_node *conv, const besra_target *target) {
    double numbers = count_of(conv->inputs[BESRA_CONV_INPUT]) +
                     count_of(conv->inputs[BESRA_CONV_WEIGHTS]) + count_of(conv->output);
    double bytes = numbers * (double)besra_type_size(target->type);
    return fmax((double)conv->op->flops(conv) / target->flops_per_ms,
                bytes / target->bytes_per_ms) /
           2;
}

static double quantising_ms(const besra_value *input, const besra_target *target) {
    double bytes = count_of(input) * (double)(besra_type_size(target->type) + sizeof(int8_t));
    return LAUNCH_MS + bytes / target->bytes_per_ms;
}

/* A region is a group of layers that pass INT8 maps on, or share a quantised input. */
void besra_pass_keep_fast_int8(besra_graph *graph, const besra_target *target) {
    if (target->bytes_per_ms <= 0) return;
    propagate_wanted_scales(graph, target);
    BESRA_EACH_NODE (node, graph) {
        if (has_only_real_inputs(node)) node->output->scale = 0;
        if (besra_is_int8_conv(node)) node->output->gain_ms = (float)saved_ms(node, target);
        for (int i = 0; i < node->input_count; i++) {
            besra_value *input = node->inputs[i];
            if (input && input->scale) {
                besra_join_groups(input, node->output);
            } else if (wanted_by(node, i).scale > 0 && input->twin) {
                besra_join_groups(input->twin, node->output);
            } else if (wanted_by(node, i).scale > 0) {
                input->twin = node->output;
                node->output->gain_ms -= (float)quantising_ms(input, target);
            }
        }
    }
    BESRA_EACH_NODE (node, graph)
        if (node->output->group_parent)
            besra_group_of(node->output)->gain_ms += node->output->gain_ms;
    BESRA_EACH_NODE (node, graph) {
        node->output->scale = 0;
        if (besra_is_int8_conv(node) && besra_group_of(node->output)->gain_ms < 0)
            ((besra_conv_attrs *)node->attrs)->input_scale = 0;
    }
}
