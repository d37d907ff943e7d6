#include "import/darknet/builder.h"

#define MAX_FLOATS ((int64_t)1 << 30)

static besra_status pass_through(besra_darknet_builder *builder) {
    (void)builder;
    return BESRA_OK;
}

static const besra_darknet_layer layers[] = {
    {"convolutional", "conv", besra_darknet_convolutional,
     "filters size stride stride_x stride_y groups dilation pad padding batch_normalize cbn "
     "activation flipped",
     "xnor binary bin_output antialiasing coordconv share_index dontload dontloadscales"},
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

besra_status besra_darknet_add(besra_darknet_builder *builder, const besra_op *op,
                               const void *attrs, besra_value *const *inputs, int input_count,
                               besra_value **out) {
    const char *name =
        besra_region_format(&builder->graph->region, "layer%d.%s", builder->layer, op->name);
    besra_node_spec spec = {op, name, attrs, inputs, input_count, NULL};
    return besra_graph_add_node(builder->graph, spec, out, builder->error);
}

besra_status besra_darknet_apply(besra_darknet_builder *builder, const besra_op *op,
                                 const void *attrs) {
    return besra_darknet_add(builder, op, attrs, (besra_value *[]){builder->value}, 1,
                             &builder->value);
}

besra_status besra_darknet_combine(besra_darknet_builder *builder, int kind, besra_value *a,
                                   besra_value *b, besra_value **out) {
    return besra_darknet_add(builder, &besra_op_binary, &(besra_binary_attrs){.kind = kind},
                             (besra_value *[]){a, b}, 2, out);
}

besra_status besra_darknet_constant(besra_darknet_builder *builder, besra_shape shape, float fill,
                                    besra_value **out) {
    int64_t count = besra_shape_count(&shape);
    /* The survey reads no constant, and must not allocate much for a cfg that asks for much. */
    if (builder->survey) count = 1;
    float *values = BESRA_NEW(&builder->graph->region, float, (size_t)count);
    if (!values) return BESRA_OUT_OF_MEMORY(builder->error);
    for (int64_t i = 0; i < count; i++) values[i] = fill;
    return besra_graph_add_value(builder->graph, "constant", shape, values, out, builder->error);
}

besra_status besra_darknet_multiply_by(besra_darknet_builder *builder, float factor) {
    besra_value *constant;
    if (factor == 1) return BESRA_OK;
    BESRA_TRY(besra_darknet_constant(builder, (besra_shape){4, {1, 1, 1, 1}}, factor, &constant));
    return besra_darknet_combine(builder, BESRA_BINARY_MULTIPLY, builder->value, constant,
                                 &builder->value);
}

besra_status besra_darknet_take(besra_darknet_builder *builder, besra_part_role role,
                                besra_shape shape, besra_value **out) {
    int64_t count = besra_shape_count(&shape), first = builder->floats_taken;
    if (count > MAX_FLOATS - first)
        return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                          "its weights of %s take the model over the limit of %lld parameters",
                          besra_shape_format(&shape).text, (long long)MAX_FLOATS);
    builder->floats_taken += count;
    if (!builder->survey)
        return besra_graph_add_value(builder->graph, "weights", shape,
                                     builder->darknet->floats + first, out, builder->error);
    besra_weight_part *part = BESRA_NEW(&builder->survey->region, besra_weight_part, 1);
    if (!part) return BESRA_OUT_OF_MEMORY(builder->error);
    *part = (besra_weight_part){role, builder->layer, count, shape.dims[0], NULL};
    *builder->next_part = part;
    builder->next_part = &part->next;
    return besra_darknet_constant(builder, shape, 0, out);
}

besra_status besra_darknet_activate(besra_darknet_builder *builder, const char *fallback) {
    static const struct {
        const char *name;
        besra_activation function;
    } known[] = {
        {"leaky", {BESRA_ACT_LEAKY, 0.1f, 0}},   {"revleaky", {BESRA_ACT_LEAKY, 0.1f, 0}},
        {"relu", {BESRA_ACT_LEAKY, 0, 0}},       {"relie", {BESRA_ACT_LEAKY, 0.01f, 0}},
        {"relu6", {BESRA_ACT_CLAMP, 0, 6}},      {"hardtan", {BESRA_ACT_CLAMP, -1, 1}},
        {"logistic", {BESRA_ACT_SIGMOID, 0, 0}}, {"swish", {BESRA_ACT_SWISH, 0, 0}},
        {"mish", {BESRA_ACT_MISH, 0, 0}},        {"hard_mish", {BESRA_ACT_HARD_MISH, 0, 0}},
        {"tanh", {BESRA_ACT_TANH, 1, 0}},        {"loggy", {BESRA_ACT_TANH, 0.5f, 0}},
        {"elu", {BESRA_ACT_ELU, 1, 1}},          {"selu", {BESRA_ACT_ELU, 1.6732f, 1.0507f}},
        {"gelu", {BESRA_ACT_GELU_TANH, 0, 0}},   {"ramp", {BESRA_ACT_RAMP, 0.1f, 0}},
    };
    const char *name = besra_cfg_string(builder->section, "activation", fallback);
    if (strcmp(name, "linear") == 0) return BESRA_OK;
    for (size_t i = 0; i < BESRA_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return besra_darknet_apply(builder, &besra_op_activation, &known[i].function);
    return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                      "activation=%.40s on line %d; expected linear, leaky, revleaky, relu, relie, "
                      "relu6, hardtan, logistic, swish, mish, hard_mish, tanh, loggy, elu, selu, "
                      "gelu or ramp. (Darknet trains a name that it does not know as relu.)",
                      name, besra_cfg_find(builder->section, "activation")->line);
}

static besra_status refuse_head_as_input(besra_darknet_builder *builder, int layer) {
    return BESRA_FAIL(builder->error, BESRA_ERR_UNSUPPORTED,
                      "reads layer %d, a detection head; expected a [route] to a layer before it",
                      layer);
}

besra_status besra_darknet_sources(besra_darknet_builder *builder, const char *key,
                                   besra_value ***sources, int *count) {
    besra_region *region = &builder->graph->region;
    double *numbers;
    BESRA_TRY(besra_cfg_list(builder->section, key, region, &numbers, count, builder->error));
    if (*count == 0)
        return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                          "has no %s; expected the numbers of earlier layers", key);
    *sources = BESRA_NEW(region, besra_value *, (size_t)*count);
    if (!*sources) return BESRA_OUT_OF_MEMORY(builder->error);
    for (int i = 0; i < *count; i++) {
        int written = (int)numbers[i], layer = written < 0 ? builder->layer + written : written;
        if (layer < 0 || layer >= builder->layer)
            return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                              "%s=%d on line %d means layer %d%s; expected an earlier layer, from "
                              "0 to the limit of %d",
                              key, written, besra_cfg_find(builder->section, key)->line, layer,
                              layer == builder->layer ? ", itself" : "", builder->layer - 1);
        (*sources)[i] = builder->layer_outputs[layer];
        if (!(*sources)[i]) return refuse_head_as_input(builder, layer);
    }
    return BESRA_OK;
}

static besra_status build_layer(besra_darknet_builder *builder) {
    const besra_darknet_layer *layer = besra_darknet_layer_for(builder->section->name);
    if (!builder->value && layer->build != besra_darknet_route)
        return refuse_head_as_input(builder, builder->layer - 1);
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
        return status;
    }
    if (graph->output_count == 0)
        graph->outputs[graph->output_count++] =
            (besra_port){builder->value->name, BESRA_F32, builder->value};
    return BESRA_OK;
}
