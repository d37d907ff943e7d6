#include "import/darknet/builder.h"

#define MAX_FLOATS ((int64_t)1 << 30)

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

besra_status besra_darknet_refuse_head_as_input(besra_darknet_builder *builder, int layer) {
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
        if (!(*sources)[i]) return besra_darknet_refuse_head_as_input(builder, layer);
    }
    return BESRA_OK;
}
