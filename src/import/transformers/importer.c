/* Loads a detector as the transformers library saves it: model.safetensors and two configs. */
#include "heads/evidence.h"
#include "heads/planes.h"
#include "import/transformers/network.h"
#include "passes/passes.h"

typedef struct {
    besra_configs configs;
    besra_safetensors weights;
} saved_model;

typedef struct {
    const besra_model *model;
    besra_binding binding;
    besra_instance *instance;
    besra_preprocess preprocess;
    int layer_count;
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
    besra_binding binding = j->binding;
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
    j->layer_count = n.layer_count;
    besra_add_output(b, (besra_port){"logits", BESRA_F32, outputs[0]});
    besra_add_output(b, (besra_port){"pred_boxes", BESRA_F32, outputs[1]});
    if (j->binding.output_count) {
        BESRA_BUILD_CHECK(b, besra_pass_choose_outputs(b->graph, j->binding.outputs,
                                                       j->binding.output_count, b->error));
        return;
    }
    besra_evidence evidence = {pixels->shape.dims[BESRA_AXIS_W], pixels->shape.dims[BESRA_AXIS_H],
                               b->graph->outputs, 2};
    besra_settings settings = j->model->settings;
    if (!settings.head) settings.head = "detr";
    b->name = "head";
    besra_recognise_head(b, &evidence, &settings, &j->instance->head, &j->preprocess);
}

static besra_status run_job(job *j, besra_error *error) {
    const saved_model *saved = j->model->source;
    int64_t limit = (256 << 20) + 16 * (int64_t)saved->weights.parameter_count +
                    64 * BESRA_MIN(j->binding.width * j->binding.height, INT32_MAX);
    besra_builder b = {&j->instance->graph, error, "", limit, 16 * limit};
    besra_status status = besra_build_run(&b, build_network, j);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", j->model->name);
    return status;
}

static besra_status transformers_build(const besra_model *model, besra_binding binding,
                                       besra_instance *instance, besra_error *error) {
    return run_job(&(job){model, binding, instance}, error);
}

static besra_status survey(besra_model *model, besra_error *error) {
    enum { SMALL_SIDE = 64 };
    besra_instance instance = {0};
    job j = {model, {.width = SMALL_SIDE, .height = SMALL_SIDE}, &instance};
    besra_status status = run_job(&j, error);
    model->head = instance.head, model->head.levels = NULL;
    model->preprocess = j.preprocess, model->layer_count = j.layer_count;
    besra_instance_release(&instance);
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
    if (!saved->configs.processor)
        besra_model_warn(model, "%s is not there; assuming DETR's usual preprocessing",
                         saved->configs.processor_path);
    besra_status status = besra_safetensors_read(&model->region, file, &saved->weights, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    BESRA_TRY(status);
    const besra_numbers *size = &model->settings.size;
    model->channels = 3, model->parameter_count = saved->weights.parameter_count;
    model->width = size->count ? (int)size->values[0] : USUAL_SIDE;
    model->height = size->count ? (int)size->values[1] : USUAL_SIDE;
    BESRA_TRY(survey(model, error));
    return besra_configs_apply(&saved->configs, model, true, error);
}

const besra_importer besra_transformers_importer = {"transformers", besra_safetensors_recognises,
                                                    transformers_load, transformers_build,
                                                    .keeps_file = true};
