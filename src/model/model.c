#include "model/model.h"

#include <stdarg.h>
#include <stdio.h>

#include "model/task.h"

enum { MAX_WARNING_BYTES = 4096 };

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

besra_status besra_settle_preprocessing(besra_model *model, besra_error *error) {
    enum { COMMON_WIDTH = 640, COMMON_HEIGHT = 480 };
    const besra_settings *settings = &model->settings;
    const char *variants = model->head.preprocessings;
    unsigned unknown = besra_resolve_preprocess(settings, variants, &model->stated);
    besra_preprocess *rule = &model->preprocess;
    *rule = model->stated.rule;
    besra_resize sized_resize =
        rule->padded_divisor ? BESRA_RESIZE_LETTERBOX_TOP_LEFT : BESRA_RESIZE_STRETCH;
    if (!model->has_open_size || settings->size.count || rule->resize != sized_resize)
        rule->short_side = rule->long_side_limit = rule->padded_divisor = 0;
    if (!model->has_open_size || settings->size.count || rule->resize != BESRA_RESIZE_LETTERBOX)
        rule->rectangle_stride = 0;
    /* It is inspected and timed at the size of the commonest photos. */
    if (rule->short_side)
        besra_preprocess_size(rule, COMMON_WIDTH, COMMON_HEIGHT, &model->width, &model->height);
    if (!unknown && settings->crop_fraction.count && rule->resize != BESRA_RESIZE_CENTRE_CROP)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "%s: its pictures are not cropped; give `resize=centre-crop`, or leave "
                          "out `crop_fraction`",
                          model->name);
    if (!unknown && model->size_is_assumed && model->head.map_task == BESRA_TASK_CLASSIFY) {
        model->preprocess_problem = "it takes any size, and a classifier is right only at the one "
                                    "that it was trained for; give `width` and `height`";
        return BESRA_OK;
    }
    if (!unknown) model->preprocess_source = model->stated.source;
    if (!unknown || !model->head.kind) return BESRA_OK;
    model->preprocess_problem =
        besra_preprocess_advice(&model->region, variants, besra_head_task(&model->head), unknown);
    return model->preprocess_problem ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_model_release(besra_model *model) {
    besra_file_unload(&model->weights_file);
    besra_region_free(&model->region);
}

void besra_instance_release(besra_instance *instance) {
    if (instance->tail) besra_graph_free(&instance->tail->results);
    besra_graph_free(&instance->graph);
}
