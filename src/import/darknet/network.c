#include "import/darknet/network.h"

#include "import/input_size.h"

static besra_status pass_through(besra_darknet_builder *builder) {
    (void)builder;
    return BESRA_OK;
}

static const besra_darknet_layer layers[] = {
    {"convolutional", "conv", besra_darknet_convolutional,
     "filters size stride stride_x stride_y groups dilation pad padding batch_normalize cbn "
     "activation flipped",
     "xnor binary bin_output antialiasing coordconv share_index dontload dontloadscales"},
    {"connected", "conn", besra_darknet_connected, "output batch_normalize activation",
     "dontload dontloadscales"},
    {"crop", NULL, besra_darknet_crop, "crop_width crop_height noadjust flip shift", ""},
    {"batchnorm", NULL, besra_darknet_batchnorm, "", "dontload"},
    {"route", NULL, besra_darknet_route, "layers groups group_id", ""},
    {"shortcut", NULL, besra_darknet_shortcut, "from activation weights_type weights_normalization",
     "dontload"},
    {"scale_channels", NULL, besra_darknet_scale_channels, "from activation scale_wh", ""},
    {"sam", NULL, besra_darknet_sam, "from activation", ""},
    {"maxpool", "max", besra_darknet_maxpool,
     "size stride stride_x stride_y padding maxpool_depth out_channels", "antialiasing"},
    {"local_avgpool", "local_avg", besra_darknet_local_avgpool,
     "size stride stride_x stride_y padding", ""},
    {"avgpool", "avg", besra_darknet_avgpool, "", ""},
    {"upsample", NULL, besra_darknet_upsample, "stride scale", ""},
    {"reorg", NULL, besra_darknet_reorg, "stride", "reverse flatten extra"},
    {"reorg3d", NULL, besra_darknet_reorg3d, "stride", "reverse"},
    {"softmax", "soft", besra_darknet_softmax, "groups temperature", "tree spatial"},
    {"dropout", NULL, pass_through, "", ""},
    {"cost", NULL, pass_through, "type", ""},
    {"yolo", NULL, besra_darknet_yolo,
     "classes num mask anchors scale_x_y new_coords nms_kind beta_nms", ""},
    {"Gaussian_yolo", NULL, besra_darknet_gaussian_yolo,
     "classes num mask anchors scale_x_y yolo_point nms_kind beta_nms", ""},
    {"region", NULL, besra_darknet_region, "classes num anchors coords softmax", "tree background"},
};

const besra_darknet_layer *besra_darknet_layer_for(const char *section_name) {
    for (size_t i = 0; i < BESRA_COUNT(layers); i++)
        if (strcmp(section_name, layers[i].name) == 0 ||
            (layers[i].alias && strcmp(section_name, layers[i].alias) == 0))
            return &layers[i];
    return NULL;
}

static besra_status build_layer(besra_darknet_builder *builder) {
    const besra_darknet_layer *layer = besra_darknet_layer_for(builder->section->name);
    if (!builder->value && layer->build != besra_darknet_route)
        return besra_darknet_refuse_head_as_input(builder, builder->layer - 1);
    const besra_node *last_before = builder->graph->last;
    BESRA_TRY(layer->build(builder));
    if (!builder->value) return BESRA_OK;
    /* A layer that computes nothing still gets a value of its own, to be asked for by name. */
    if (builder->graph->last == last_before) {
        besra_slice_attrs all = {BESRA_AXIS_C, 0, builder->value->shape.dims[BESRA_AXIS_C], 1};
        BESRA_TRY(besra_darknet_apply(builder, &besra_op_slice, &all));
    }
    builder->value->name = besra_region_format(&builder->graph->region, "layer%d", builder->layer);
    builder->layer_outputs[builder->layer] = builder->value;
    return builder->value->name ? BESRA_OK : BESRA_OUT_OF_MEMORY(builder->error);
}

besra_status besra_darknet_build(const besra_model *model, besra_darknet_builder *builder,
                                 besra_binding binding) {
    besra_graph *graph = builder->graph;
    size_t count = (size_t)model->layer_count;
    builder->layer_outputs = BESRA_NEW(&graph->region, besra_value *, count);
    graph->inputs = BESRA_NEW(&graph->region, besra_port, 1);
    graph->outputs = BESRA_NEW(&graph->region, besra_port, count);
    if (!builder->layer_outputs || !graph->inputs || !graph->outputs)
        return BESRA_OUT_OF_MEMORY(builder->error);

    besra_shape shape = {4, {binding.batch, model->channels, binding.height, binding.width}};
    besra_status status =
        besra_graph_add_value(graph, "input", shape, NULL, &builder->value, builder->error);
    if (status != BESRA_OK) {
        besra_error_prefix(builder->error, "%s, input", model->name);
        return status;
    }
    graph->inputs[graph->input_count++] = (besra_port){"input", BESRA_F32, builder->value};

    for (builder->layer = 0; builder->layer < model->layer_count; builder->layer++) {
        builder->section = &builder->darknet->cfg.sections[builder->layer + 1];
        status = build_layer(builder);
        if (status == BESRA_OK) continue;
        besra_error_prefix(builder->error, "%s line %d, layer %d [%s]", model->name,
                           builder->section->line, builder->layer, builder->section->name);
        if (builder->joins_unequal_maps) besra_blame_input_size(graph, builder->error);
        return status;
    }
    if (graph->output_count == 0)
        graph->outputs[graph->output_count++] =
            (besra_port){builder->value->name, BESRA_F32, builder->value};
    return BESRA_OK;
}
