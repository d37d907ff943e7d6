#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sized.h"

#include "engine/load.h"
#include "import/onnx/operators.h"
#include "model/task.h"

void besra_model_options_init(besra_model_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_model_options){0}, sizeof *options);
}

static besra_status read_options(const besra_model_options *given, besra_model_options *options,
                                 besra_error *error) {
    *options = (besra_model_options){0};
    if (given) BESRA_TRY(besra_sized_read(options, sizeof *options, given, "options", error));
    BESRA_REQUIRE(error, options->resize >= 0 && options->resize <= BESRA_RESIZE_CENTRE_CROP,
                  "options.resize is %d; expected a BESRA_RESIZE_ value", options->resize);
    BESRA_REQUIRE(
        error, options->channel_order >= 0 && options->channel_order <= BESRA_CHANNELS_BGR,
        "options.channel_order is %d; expected a BESRA_CHANNELS_ value", options->channel_order);
    BESRA_REQUIRE(error,
                  !!options->weights + !!options->weights_path + !!options->random_weights <= 1,
                  "weights were given twice; expected a file, memory or random weights");
    BESRA_REQUIRE(error, !options->names || !options->names_path,
                  "options has both names and names_path; expected one");
    BESRA_REQUIRE(error, !options->priors || !options->priors_path,
                  "options has both priors and priors_path; expected one");
    return BESRA_OK;
}

static besra_status load(const char *path, besra_bytes file, const besra_model_options *given,
                         besra_model **out, besra_error *error) {
    besra_model_options options;
    BESRA_TRY(read_options(given, &options, error));
    besra_model *model = calloc(1, sizeof *model);
    if (!model) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = besra_model_import(model, path, file, &options, error);
    if (status == BESRA_OK)
        *out = model;
    else
        besra_model_destroy(model);
    return status;
}

/* A folder stands for the model in it. */
static const char *find_in_folder(const char *path, char *inside, size_t size) {
    static const char *const names[] = {"model.safetensors", "frozen_inference_graph.pb",
                                        "tflite_graph.pb",   "model.onnx",
                                        "onnx/model.onnx",   "saved_model.pb"};
    const char *slash = *path && path[strlen(path) - 1] != '/' ? "/" : "";
    for (size_t i = 0; *path && i < BESRA_COUNT(names); i++)
        if ((size_t)snprintf(inside, size, "%s%s%s", path, slash, names[i]) < size &&
            besra_file_exists(inside))
            return inside;
    /* TensorFlow names a checkpoint by what its files start with. Its importer explains it. */
    bool is_checkpoint = !besra_file_exists(path) &&
                         (size_t)snprintf(inside, size, "%s.meta", path) < size &&
                         besra_file_exists(inside);
    return is_checkpoint ? inside : path;
}

besra_status besra_model_load(const char *path, const besra_model_options *options,
                              besra_model **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, path);
    char inside[PATH_MAX];
    path = find_in_folder(path, inside, sizeof inside);
    besra_bytes file;
    BESRA_TRY(besra_file_load(path, &file, error));
    besra_status status = load(path, file, options, out, error);
    if (status == BESRA_OK && (*out)->importer->keeps_file)
        (*out)->weights_file = file;
    else
        besra_file_unload(&file);
    return status;
}

besra_status besra_model_load_memory(const void *data, size_t size,
                                     const besra_model_options *options, besra_model **out,
                                     besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, data);
    return load(NULL, (besra_bytes){data, size}, options, out, error);
}

void besra_model_destroy(besra_model *model) {
    if (!model) return;
    besra_model_release(model);
    free(model);
}

static uint32_t keypoint_count(const besra_head *head) {
    const besra_head_field *field = besra_head_find_field(head, BESRA_HEAD_KEYPOINTS);
    return field ? (uint32_t)field->count : 0;
}

static bool scores_keypoints(const besra_head *head) {
    enum { PLACE_VALUES = 2 };
    const besra_head_field *field = besra_head_find_field(head, BESRA_HEAD_KEYPOINTS);
    return field && field->width > PLACE_VALUES;
}

const char *besra_task_name(besra_task task) { return besra_name_of_task(task); }

void besra_model_get_info(const besra_model *model, besra_model_info *info, size_t size) {
    besra_model_info ours = {0};
    if (model) {
        ours = (besra_model_info){
            .format = model->importer->format,
            .head = model->head.description,
            .nms = model->head.nms_description,
            .names_source = model->names_source,
            .warnings = model->warnings,
            .parameter_count = model->parameter_count,
            .layer_count = (uint32_t)model->layer_count,
            .class_count = (uint32_t)model->head.class_count,
            .width = (uint32_t)model->width,
            .height = (uint32_t)model->height,
            .channels = (uint32_t)model->channels,
            .resize = model->preprocess.resize,
            .channel_order = model->preprocess.channel_order,
            .score_threshold = model->head.score.value,
            .iou_threshold = model->head.overlap.threshold,
            .pad_value = model->preprocess.pad_value,
            .head_problem = model->head.problem,
            .preprocessing_source = model->preprocess_source,
            .preprocessing_problem = model->preprocess_problem,
            .settings_path = model->settings.path,
            .short_side = (uint32_t)model->preprocess.short_side,
            .head_columns = model->head.columns,
            .interpolation = besra_sampling_name(model->preprocess.sampling),
            .crop_fraction = model->preprocess.crop_fraction ? model->preprocess.crop_fraction : 1,
            .task = besra_head_task(&model->head),
            .keypoint_count = keypoint_count(&model->head),
            .scores_keypoints = scores_keypoints(&model->head),
            .long_side_limit = (uint32_t)model->preprocess.long_side_limit,
        };
        memcpy(ours.mean, model->preprocess.mean, sizeof ours.mean);
        memcpy(ours.std, model->preprocess.std, sizeof ours.std);
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}

const char *besra_model_class_name(const besra_model *model, int32_t class_id) {
    if (!model || !model->class_names || class_id < 0 || class_id >= model->head.class_count)
        return NULL;
    return model->class_names[class_id];
}

const char *besra_model_file(const besra_model *model, size_t index) {
    return model && index < model->files.count ? model->files.paths[index] : NULL;
}

const char *besra_onnx_operator(size_t index, const char **limits) {
    return onnx_operator_name(index, limits);
}
