#include "int8/survey.h"

#include "passes/passes.h"

static besra_status find_groups(besra_survey *survey, besra_graph *graph, besra_int8_scheme scheme,
                                besra_error *error) {
    for (besra_value *value = graph->values; value; value = value->next) value->group_parent = NULL;
    BESRA_EACH_NODE (node, graph) {
        if (scheme == BESRA_SYMMETRIC && node->op == &besra_op_conv &&
            node->inputs[BESRA_CONV_RESIDUAL])
            besra_join_groups(node->output, node->inputs[BESRA_CONV_RESIDUAL]);
        for (int i = 0; i < node->input_count && besra_keeps_scale(node); i++)
            besra_join_groups(node->output, node->inputs[i]);
    }
    /* By the id of a group's value. */
    besra_surveyed_layer **latest =
        BESRA_NEW(&graph->region, besra_surveyed_layer *, (size_t)graph->value_count);
    if (!latest) return BESRA_OUT_OF_MEMORY(error);
    int count = 0;
    BESRA_EACH_NODE (node, graph) {
        if (!besra_is_calibrated(node)) continue;
        besra_surveyed_layer *layer = &survey->layers[count++];
        layer->suits[scheme] = besra_suits_int8(node, scheme == BESRA_GENERAL);
        if (!layer->suits[scheme]) continue;
        int group = besra_group_of(node->inputs[BESRA_CONV_INPUT])->id;
        if (latest[group]) latest[group]->next_in_group[scheme] = layer;
        latest[group] = layer;
    }
    return BESRA_OK;
}

/* Every channel, at an even grid of pixels. */
static besra_status add_sample(besra_graph *graph, besra_value *value, int64_t wanted,
                               besra_port *port, besra_error *error) {
    for (int axis = BESRA_AXIS_H; axis <= BESRA_AXIS_W; axis++) {
        double excess = (double)besra_shape_count(&value->shape) / (double)wanted;
        int64_t length = value->shape.dims[axis];
        if (axis == BESRA_AXIS_H) excess = sqrt(excess); /* The width takes the rest. */
        int64_t stride = BESRA_MIN((int64_t)excess, length);
        if (stride < 2) continue;
        besra_slice_attrs slice = {.axis = axis,
                                   .start = stride / 2,
                                   .length = besra_ceil_div(length - stride / 2, stride),
                                   .step = stride};
        besra_node_spec spec = {.op = &besra_op_slice,
                                .name = value->name,
                                .attrs = &slice,
                                .inputs = &value,
                                .input_count = 1};
        BESRA_TRY(besra_graph_add_node(graph, spec, &value, error));
    }
    *port =
        (besra_port){.name = value->name, .type = BESRA_F32, .value = value, .channels_last = true};
    return BESRA_OK;
}

besra_status besra_survey_attach(besra_survey *survey, besra_graph *graph, besra_error *error) {
    int count = 0;
    BESRA_EACH_NODE (node, graph) count += besra_is_calibrated(node);
    survey->layers = BESRA_NEW(&survey->region, besra_surveyed_layer, (size_t)count);
    besra_port *outputs =
        BESRA_NEW(&graph->region, besra_port, (size_t)(count + graph->plane_count));
    if (!survey->layers || !outputs) return BESRA_OUT_OF_MEMORY(error);
    for (besra_int8_scheme scheme = 0; scheme < BESRA_SCHEME_COUNT; scheme++)
        BESRA_TRY(find_groups(survey, graph, scheme, error));
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_conv) survey->flops += node->op->flops(node);
        if (!besra_is_calibrated(node)) continue;
        int index = survey->layer_count++;
        besra_surveyed_layer *layer = &survey->layers[index];
        if (!(layer->name = besra_region_format(&survey->region, "%s", node->name)))
            return BESRA_OUT_OF_MEMORY(error);
        layer->flops = node->op->flops(node);
        BESRA_TRY(add_sample(graph, node->inputs[BESRA_CONV_INPUT], survey->samples_per_picture,
                             &outputs[index], error));
    }
    memcpy(outputs + count, graph->outputs + graph->output_count - graph->plane_count,
           (size_t)graph->plane_count * sizeof *outputs);
    graph->outputs = outputs;
    graph->output_count = graph->output_capacity = count + graph->plane_count;
    return BESRA_OK;
}

static void choose_for_group(const besra_survey *survey, int first, besra_int8_scheme scheme,
                             besra_histogram *merged, besra_int8_layer *layers) {
    const besra_surveyed_layer *layer;
    memset(merged, 0, sizeof *merged);
    for (layer = &survey->layers[first]; layer; layer = layer->next_in_group[scheme])
        besra_histogram_merge(merged, &layer->input);
    besra_quantisation best = scheme == BESRA_GENERAL ? besra_histogram_best_range(merged)
                                                      : besra_histogram_best_symmetric(merged);
    for (layer = &survey->layers[first]; layer; layer = layer->next_in_group[scheme])
        layers[layer - survey->layers].input[scheme] = best;
}

besra_status besra_survey_choose_scales(const besra_survey *survey, besra_calibration *calibration,
                                        besra_error *error) {
    besra_histogram *merged = BESRA_NEW(&calibration->region, besra_histogram, 1);
    besra_int8_layer *layers =
        BESRA_NEW(&calibration->region, besra_int8_layer, (size_t)survey->layer_count);
    if (!merged || !layers) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < survey->layer_count; i++) {
        layers[i].name = survey->layers[i].name;
        for (besra_int8_scheme scheme = 0; scheme < BESRA_SCHEME_COUNT; scheme++)
            if (!layers[i].input[scheme].scale) choose_for_group(survey, i, scheme, merged, layers);
    }
    calibration->layers = layers;
    calibration->layer_count = survey->layer_count;
    return BESRA_OK;
}
