/* Loads a detector as the transformers library saves it: model.safetensors and two configs. */

#include "import/transformers/network.h"

typedef struct {
    besra_configs configs;
    besra_safetensors weights;
} saved_model;

typedef struct {
    const besra_model *model;
    besra_binding binding;
    besra_hints *hints;
} job;

static void check_all_used(const network *n) {
    for (int i = 0; i < n->weights->count; i++)
        if (!n->is_used[i])
            BESRA_BUILD_FAIL(n->b, BESRA_ERR_UNSUPPORTED,
                             "has the tensor `%.200s`, which the detector in %s has no place for. "
                             "Is that its own config? For other networks, use an ONNX export",
                             n->weights->tensors[i].name, n->configs->model_path);
}

static besra_value *add_input(besra_builder *b, const job *j) {
    enum { SMALL_SIDE = 64 };
    besra_binding binding = j->binding;
    if (binding.only_shapes) binding.width = binding.height = SMALL_SIDE;
    besra_shape shape = {4,
                         {binding.batch ? binding.batch : 1, 3,
                          binding.height ? binding.height : j->model->height,
                          binding.width ? binding.width : j->model->width}};
    for (int axis = 0; binding.shape_count && binding.shapes->rank == 4 && axis < 4; axis++)
        if (axis != BESRA_AXIS_C) shape.dims[axis] = binding.shapes->dims[axis];
    b->name = "pixel_values";
    b->graph->inputs = BESRA_BUILD_NEW(b, besra_port, b->graph->input_count = 1);
    *b->graph->inputs =
        (besra_port){b->name, BESRA_F32, besra_build_value(b, BESRA_F32, shape, NULL)};
    return b->graph->inputs->value;
}

static void build_network(besra_builder *b, void *context) {
    job *j = context;
    const saved_model *saved = j->model->source;
    network n = {b, &saved->configs, &saved->weights,
                 BESRA_BUILD_NEW(b, bool, saved->weights.count)};
    network_choice(&n, saved->configs.model, "model_type", "detr");
    besra_value *pixels = add_input(b, j), *outputs[2];
    network_detr(&n, pixels, outputs);
    check_all_used(&n);
    j->hints->layer_count = n.layer_count;
    j->hints->named_head = "detr";
    besra_build_output(b, (besra_port){"logits", BESRA_F32, outputs[0]});
    besra_build_output(b, (besra_port){"pred_boxes", BESRA_F32, outputs[1]});
}

static besra_status transformers_build(const besra_model *model, besra_binding binding,
                                       besra_instance *instance, besra_hints *hints,
                                       besra_error *error) {
    int64_t limit = (256 << 20) + 16 * (int64_t)model->parameter_count +
                    64 * BESRA_MIN(binding.width * binding.height, INT32_MAX);
    besra_builder b = {&instance->graph, error, "", limit, 16 * limit};
    besra_status status = besra_build_run(&b, build_network, &(job){model, binding, hints});
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    return status;
}

static besra_status transformers_load(besra_model *model, const char *path, besra_bytes file,
                                      const besra_model_options *options, besra_error *error) {
    enum { USUAL_SIDE = 800 };
    if (!path || options->weights || options->weights_path)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "%s: safetensors are loaded by their path, with config.json beside them "
                          "and no other weights",
                          model->name);
    saved_model *saved = BESRA_NEW(&model->region, saved_model, 1);
    if (!saved) return BESRA_OUT_OF_MEMORY(error);
    model->source = saved;
    BESRA_TRY(besra_configs_read(model, path, &saved->configs, error));
    if (!saved->configs.model)
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "%s: holds only weights, and %s, which describes their network, is not "
                          "there; download it too",
                          model->name, saved->configs.model_path);
    besra_status status = besra_safetensors_read(&model->region, file, &saved->weights, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    BESRA_TRY(status);
    const besra_numbers *size = &model->settings.size;
    model->channels = 3, model->parameter_count = saved->weights.parameter_count;
    model->width = size->count ? (int)size->values[0] : USUAL_SIDE;
    model->height = size->count ? (int)size->values[1] : USUAL_SIDE;
    model->has_open_size = true;
    return BESRA_OK;
}

static besra_status transformers_describe(besra_model *model, const char *path,
                                          besra_error *error) {
    (void)path;
    return besra_configs_apply(&((const saved_model *)model->source)->configs, model, error);
}

const besra_importer besra_transformers_importer = {
    .format = "transformers",
    .recognises = besra_safetensors_recognises,
    .load = transformers_load,
    .build = transformers_build,
    .describe = transformers_describe,
    .keeps_file = true,
};
