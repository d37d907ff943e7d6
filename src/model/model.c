#include "model/model.h"

#include <stdarg.h>
#include <stdio.h>

#include "import/foreign.h"
#include "import/names.h"

enum { MAX_WARNING_BYTES = 4096 };

static const besra_importer *const importers[] = {&besra_transformers_importer,
                                                  &besra_tensorflow_importer, &besra_onnx_importer,
                                                  &besra_darknet_importer};

void besra_model_warn(besra_model *model, const char *format, ...) {
    const char *earlier = model->warnings ? model->warnings : "";
    if (strlen(earlier) > MAX_WARNING_BYTES) return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *more = strlen(earlier) + strlen(line) >= MAX_WARNING_BYTES ? " (and so on)" : "";
    const char *all = besra_region_format(&model->region, "%s%s%s\n", earlier, line, more);
    if (all) model->warnings = all;
}

/* It rounds as the transformers library does, since a pixel more or less moves the scores. */
void besra_preprocess_size(const besra_preprocess *rule, int64_t source_width,
                           int64_t source_height, int *width, int *height) {
    double less = (double)BESRA_MIN(source_width, source_height),
           more = (double)BESRA_MAX(source_width, source_height);
    double side = more / less * rule->short_side > rule->long_side_limit
                      ? rule->long_side_limit * less / more
                      : rule->short_side;
    double short_side = nearbyint(side),
           long_side = short_side == less ? more : floor(side * more / less);
    *width = (int)fmax(source_width < source_height ? short_side : long_side, 1);
    *height = (int)fmax(source_width < source_height ? long_side : short_side, 1);
}

static void apply_settings(besra_model *model) {
    const besra_settings *settings = &model->settings;
    besra_preprocess *preprocess = &model->preprocess;
    if (settings->resize) preprocess->resize = settings->resize;
    if (settings->channel_order) preprocess->channel_order = settings->channel_order;
    if (settings->mean.count)
        memcpy(preprocess->mean, settings->mean.values, sizeof preprocess->mean);
    if (settings->std.count) memcpy(preprocess->std, settings->std.values, sizeof preprocess->std);
    if (settings->pad.count) preprocess->pad_value = settings->pad.values[0];
    if (settings->conf.count) model->head.score.value = settings->conf.values[0];
    if (settings->iou.count) model->head.overlap.threshold = settings->iou.values[0];
    if (settings->iou.count && model->head.from_tail)
        besra_model_warn(model, "%s has its NMS inside, so `iou` in %s has no effect", model->name,
                         settings->path);
    if (model->head.warning) besra_model_warn(model, "%s: %s", model->name, model->head.warning);
    if (preprocess->is_guessed && !settings->mean.count && !settings->std.count)
        besra_model_warn(model,
                         "%s does not say how it takes pixels; assuming --mean %g,%g,%g --std "
                         "%g,%g,%g. Give those, and --channels and --resize, as it was trained",
                         model->name, preprocess->mean[0], preprocess->mean[1], preprocess->mean[2],
                         preprocess->std[0], preprocess->std[1], preprocess->std[2]);
}

static besra_status refuse_unknown(const besra_model *model, besra_bytes file, besra_error *error) {
    const char *foreign = besra_foreign_model(model->name, file);
    if (foreign) return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: is %s", model->name, foreign);
    const char *impostor = besra_bytes_impostor(file);
    if (impostor)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: is %s; expected a model. Is the download complete?", model->name,
                          impostor);
    if (strcmp(besra_path_name(model->name), "config.json") == 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: has no weights; pass its folder, or the model.safetensors in it",
                          model->name);
    if (strcmp(model->name + besra_path_stem_length(model->name), ".weights") == 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: Darknet weights do not describe their network; pass the .cfg file "
                          "as the model",
                          model->name);
    if (strstr(besra_path_name(model->name), ".data-0"))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: is the weights of a TensorFlow checkpoint. Use the "
                          "frozen_inference_graph.pb that export_inference_graph.py writes",
                          model->name);
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: is not a model that Besra reads; expected an ONNX file, a Darknet .cfg, "
                      "a frozen TensorFlow graph or a model.safetensors",
                      model->name);
}

besra_status besra_model_import(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error) {
    model->name = besra_region_format(&model->region, "%s", path ? path : "model in memory");
    if (!model->name) return BESRA_OUT_OF_MEMORY(error);
    model->files.region = &model->region;
    if (path) BESRA_TRY(besra_file_list_add(&model->files, path, error));
    for (size_t i = 0; i < BESRA_COUNT(importers) && !besra_bytes_impostor(file); i++) {
        if (!importers[i]->recognises(file)) continue;
        model->importer = importers[i];
        BESRA_TRY(besra_settings_gather(&model->files, path, options, &model->settings, error));
        BESRA_TRY(model->importer->load(model, path, file, options, error));
        apply_settings(model);
        BESRA_TRY(besra_model_find_names(model, path, options, error));
        besra_file_list_sort(&model->files, path != NULL);
        return BESRA_OK;
    }
    return refuse_unknown(model, file, error);
}

void besra_model_release(besra_model *model) {
    besra_file_unload(&model->weights_file);
    besra_region_free(&model->region);
}

void besra_instance_release(besra_instance *instance) {
    if (instance->tail) besra_graph_free(&instance->tail->results);
    besra_graph_free(&instance->graph);
}
