/* Which maps are stored in INT8: those that an INT8 convolution or a first layer writes, and that
 * only INT8 convolutions of one step read, directly or through concats, slices and pools. */
#include "graph/conv_shape.h"
#include "passes/passes.h"

enum { LEAST_CHANNELS = 16, DEEPEST_SUM = 1 << 16 }; /* Deeper sums could leave 32 bits. */
#define WANTS_REALS (-1.0f)
#define LAUNCH_MS 0.002

bool besra_suits_int8(const besra_node *node) {
    if (node->op != &besra_op_conv) return false;
    const int64_t *weights = node->inputs[BESRA_CONV_WEIGHTS]->shape.dims;
    return ((const besra_conv_attrs *)node->attrs)->groups == 1 && weights[1] >= LEAST_CHANNELS &&
           weights[1] * weights[2] * weights[3] <= DEEPEST_SUM &&
           !node->inputs[BESRA_CONV_INPUT]->constant;
}

bool besra_keeps_steps(const besra_node *node) {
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

/* A first layer's output is the largest map of all, so a GPU's kernels for it can write INT8. */
static bool can_write_steps(const besra_node *node, besra_type type) {
    if (node->op != &besra_op_conv) return besra_keeps_steps(node);
    return besra_is_int8_conv(node) ||
           (type == BESRA_F16 && ((const besra_conv_attrs *)node->attrs)->groups == 1 &&
            node->inputs[BESRA_CONV_INPUT]->shape.dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH);
}

/* 0 if either form will do. */
static float step_for(const besra_node *node, int input) {
    if (besra_is_int8_conv(node))
        return input == BESRA_CONV_INPUT ? ((const besra_conv_attrs *)node->attrs)->input_step : 0;
    return node->op != &besra_op_conv && node->output->step ? node->output->step : WANTS_REALS;
}

static void gather_wishes(besra_graph *graph, besra_type type) {
    for (besra_value *value = graph->values; value; value = value->next)
        value->earlier_twin = NULL, value->wanted_step = 0;
    for (int i = 0; i < graph->output_count; i++)
        graph->outputs[i].value->wanted_step = WANTS_REALS;
    for (besra_node *node = graph->last; node; node = node->previous) {
        if (node->output->wanted_step > 0 && can_write_steps(node, type))
            node->output->step = node->output->wanted_step;
        for (int i = 0; i < node->input_count; i++) {
            besra_value *value = node->inputs[i];
            float step = step_for(node, i);
            if (value && step)
                value->wanted_step =
                    !value->wanted_step || value->wanted_step == step ? step : WANTS_REALS;
        }
    }
}

/* With real inputs alone, it is less work to quantise its output. */
static bool is_too_early(const besra_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->step) return false;
    return node->op != &besra_op_conv && node->op != &besra_op_upsample;
}

/* A value's twin is its latest quantised form. */
static besra_status quantise_input(besra_graph *graph, besra_node *node, int input, float step,
                                   besra_error *error) {
    besra_value *value = node->inputs[input];
    if (!value->earlier_twin || value->earlier_twin->step != step) {
        besra_node_spec spec = {&besra_op_quantise, value->name, &step, &value, 1, node};
        BESRA_TRY(besra_graph_add_node(graph, spec, &value->earlier_twin, error));
        value->earlier_twin->step = step, value->earlier_twin->feeds_conv = true;
    }
    node->inputs[input] = value->earlier_twin;
    return BESRA_OK;
}

besra_status besra_pass_int8_maps(besra_graph *graph, besra_type type, besra_error *error) {
    gather_wishes(graph, type);
    BESRA_EACH_NODE (node, graph) {
        if (is_too_early(node)) node->output->step = 0;
        if (node->output->step) node->output->type = BESRA_I8;
        for (int i = 0; i < node->input_count; i++)
            if (step_for(node, i) > 0 && !node->inputs[i]->step)
                BESRA_TRY(quantise_input(graph, node, i, step_for(node, i), error));
    }
    return BESRA_OK;
}

static double count_of(const besra_value *value) {
    return (double)besra_shape_count(&value->shape);
}

/* Half of its floor in FP16. */
static double saved_ms(const besra_node *conv, double flops, double bytes) {
    double numbers = count_of(conv->inputs[BESRA_CONV_INPUT]) +
                     count_of(conv->inputs[BESRA_CONV_WEIGHTS]) + count_of(conv->output);
    return fmax((double)conv->op->flops(conv) / flops, 2 * numbers / bytes) / 2;
}

/* A stretch is a group of layers that pass INT8 maps on, or share a quantised input. */
void besra_pass_drop_slow_int8(besra_graph *graph, double flops, double bytes) {
    gather_wishes(graph, BESRA_F16);
    BESRA_EACH_NODE (node, graph) {
        if (is_too_early(node)) node->output->step = 0;
        if (besra_is_int8_conv(node)) node->output->gain_ms = (float)saved_ms(node, flops, bytes);
        for (int i = 0; i < node->input_count; i++) {
            besra_value *input = node->inputs[i];
            if (input && input->step) {
                besra_join_groups(input, node->output);
            } else if (step_for(node, i) > 0 && input->earlier_twin) {
                besra_join_groups(input->earlier_twin, node->output);
            } else if (step_for(node, i) > 0) {
                input->earlier_twin = node->output;
                node->output->gain_ms -= (float)(LAUNCH_MS + 3 * count_of(input) / bytes);
            }
        }
    }
    BESRA_EACH_NODE (node, graph)
        if (node->output->group_parent)
            besra_group_of(node->output)->gain_ms += node->output->gain_ms;
    BESRA_EACH_NODE (node, graph) {
        node->output->step = 0;
        if (besra_is_int8_conv(node) && besra_group_of(node->output)->gain_ms < 0)
            ((besra_conv_attrs *)node->attrs)->input_step = 0;
    }
}
