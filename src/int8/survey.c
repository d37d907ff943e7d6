#include "int8/survey.h"

#include "passes/passes.h"

static void find_groups(besra_graph *graph) {
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_conv && node->inputs[BESRA_CONV_RESIDUAL])
            besra_join_groups(node->output, node->inputs[BESRA_CONV_RESIDUAL]);
        for (int i = 0; i < node->input_count && besra_keeps_scale(node); i++)
            besra_join_groups(node->output, node->inputs[i]);
    }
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
    BESRA_EACH_NODE (node, graph) count += besra_suits_int8(node, false);
    survey->layers = BESRA_NEW(&survey->region, besra_surveyed_layer, (size_t)count);
    /* By the id of a group's value. */
    besra_surveyed_layer **latest =
        BESRA_NEW(&graph->region, besra_surveyed_layer *, (size_t)graph->value_count);
    besra_port *outputs =
        BESRA_NEW(&graph->region, besra_port, (size_t)(count + graph->plane_count));
    if (!survey->layers || !latest || !outputs) return BESRA_OUT_OF_MEMORY(error);
    find_groups(graph);
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_conv) survey->flops += node->op->flops(node);
        if (!besra_suits_int8(node, false)) continue;
        int index = survey->layer_count++;
        besra_surveyed_layer *layer = &survey->layers[index];
        if (!(layer->name = besra_region_format(&survey->region, "%s", node->name)))
            return BESRA_OUT_OF_MEMORY(error);
        layer->flops = node->op->flops(node);
        int group = besra_group_of(node->inputs[BESRA_CONV_INPUT])->id;
        if (latest[group]) latest[group]->next_in_group = layer;
        latest[group] = layer;
        BESRA_TRY(add_sample(graph, node->inputs[BESRA_CONV_INPUT], survey->samples_per_picture,
                             &outputs[index], error));
    }
    memcpy(outputs + count, graph->outputs + graph->output_count - graph->plane_count,
           (size_t)graph->plane_count * sizeof *outputs);
    graph->outputs = outputs;
    graph->output_count = graph->output_capacity = count + graph->plane_count;
    return BESRA_OK;
}

besra_status besra_survey_choose_scales(const besra_survey *survey, besra_calibration *calibration,
                                        besra_error *error) {
    besra_histogram *merged = BESRA_NEW(&calibration->region, besra_histogram, 1);
    besra_int8_layer *layers =
        BESRA_NEW(&calibration->region, besra_int8_layer, (size_t)survey->layer_count);
    if (!merged || !layers) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < survey->layer_count; i++) {
        if (layers[i].name) continue;
        memset(merged, 0, sizeof *merged);
        for (const besra_surveyed_layer *layer = &survey->layers[i]; layer;
             layer = layer->next_in_group)
            besra_histogram_merge(merged, &layer->input);
        float scale = besra_histogram_best_scale(merged);
        for (const besra_surveyed_layer *layer = &survey->layers[i]; layer;
             layer = layer->next_in_group)
            layers[layer - survey->layers] =
                (besra_int8_layer){.name = layer->name, .scale = scale, .is_int8 = true};
    }
    calibration->layers = layers;
    calibration->layer_count = survey->layer_count;
    return BESRA_OK;
}
