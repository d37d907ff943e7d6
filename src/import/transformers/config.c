#include "import/transformers/config.h"

#include "import/config_values.h"
#include "import/transformers/processor.h"

enum { LONGEST_SIDE = 1 << 14, YOLOS_PATCH = 16 };

static besra_status read_if_there(besra_model *model, const char *path, const besra_json **out,
                                  besra_error *error) {
    if (!path) return BESRA_OUT_OF_MEMORY(error);
    if (!besra_file_exists(path)) return BESRA_OK;
    BESRA_TRY(besra_file_list_add(&model->files, path, error));
    return besra_json_read(&model->region, path, out, error);
}

besra_status besra_configs_read(besra_model *model, const char *path, besra_configs *configs,
                                besra_error *error) {
    besra_region *region = &model->region;
    int folder = (int)(besra_path_name(path) - path);
    const char *own = besra_region_format(region, "%.*sconfig.json", folder, path);
    if (!own) return BESRA_OUT_OF_MEMORY(error);
    if (!besra_file_exists(own) && folder >= 5 && strncmp(path + folder - 5, "onnx/", 5) == 0 &&
        (folder == 5 || path[folder - 6] == '/'))
        folder -= 5;
    *configs =
        (besra_configs){.model_path = besra_region_format(region, "%.*sconfig.json", folder, path),
                        .processor_path = besra_region_format(
                            region, "%.*spreprocessor_config.json", folder, path)};
    BESRA_TRY(read_if_there(model, configs->model_path, &configs->model, error));
    return read_if_there(model, configs->processor_path, &configs->processor, error);
}

/* `values` has the defaults, in 0..1. */
static besra_status read_colours(const besra_json *processor, const char *key, double scale,
                                 float *values, besra_error *error) {
    const besra_json *given = besra_json_get(processor, key);
    if (given && !besra_config_numbers(given, values, 3))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "`%s` is no list of three numbers", key);
    for (int c = 0; c < 3; c++) values[c] = (float)(values[c] / scale);
    return BESRA_OK;
}

static besra_status read_normalising(const besra_json *processor, besra_preprocess *rule,
                                     besra_error *error) {
    double scale = besra_config_number(processor, "do_rescale", 1) != 0
                       ? besra_config_number(processor, "rescale_factor", 1.0 / 255)
                       : 1;
    if (!(scale > 1e-9 && scale < 1e9))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "`rescale_factor` is %g; expected about 0.0039", scale);
    bool normalises = besra_config_number(processor, "do_normalize", rule->mean[0] != 0) != 0;
    static const float imagenet[2][3] = {{0.485f, 0.456f, 0.406f}, {0.229f, 0.224f, 0.225f}};
    for (int c = 0; c < 3; c++)
        rule->mean[c] = normalises ? imagenet[0][c] : 0,
        rule->std[c] = normalises ? imagenet[1][c] : 1;
    BESRA_TRY(read_colours(normalises ? processor : NULL, "image_mean", scale, rule->mean, error));
    BESRA_TRY(read_colours(normalises ? processor : NULL, "image_std", scale, rule->std, error));
    if (!(rule->std[0] > 0 && rule->std[1] > 0 && rule->std[2] > 0))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "`image_std` must be above 0");

    return BESRA_OK;
}

static bool is_yolos(const besra_configs *configs) {
    return strcmp(besra_config_text(configs->model, "model_type"), "yolos") == 0 ||
           strstr(besra_config_text(configs->processor, "image_processor_type"), "Yolos") ||
           strstr(besra_config_text(configs->processor, "feature_extractor_type"), "Yolos");
}

/* Old files have `size` and `max_size` as plain numbers. */
static besra_status read_size(const besra_configs *configs, besra_model *model,
                              besra_error *error) {
    const besra_json *processor = configs->processor;
    const besra_json *size = besra_json_get(processor, "size");
    if (!size) return BESRA_OK;
    bool is_fixed = besra_json_get(size, "height");
    double first = size->kind == BESRA_JSON_NUMBER
                       ? size->number
                       : besra_config_number(size, is_fixed ? "width" : "shortest_edge", 0);
    double second = besra_config_number(size, is_fixed ? "height" : "longest_edge",
                                        besra_config_number(processor, "max_size", 1333));
    if (!(first >= 1 && second >= 1 && first <= LONGEST_SIDE && second <= LONGEST_SIDE))
        return BESRA_FAIL(
            error, BESRA_ERR_UNSUPPORTED,
            "its `size` is not one that Besra reads; expected `shortest_edge` and `longest_edge`, "
            "or `width` and `height`, each from 1 to %d; or give `width` and `height`",
            LONGEST_SIDE);
    besra_preprocess rule = {.short_side = is_fixed ? 0 : (int)first,
                             .long_side_limit = is_fixed ? 0 : (int)second};
    if (is_yolos(configs)) rule.size_divisor = YOLOS_PATCH;
    besra_state_preprocess(&model->stated, &rule, BESRA_PREPROCESS_SIZE_RULE, NULL);
    if (is_fixed) model->width = (int)first, model->height = (int)second;
    return BESRA_OK;
}

static besra_status apply_processor(const besra_configs *configs, besra_model *model,
                                    besra_error *error) {
    const besra_json *processor = configs->processor;
    if (model->has_open_size && !model->settings.size.count)
        BESRA_TRY(read_size(configs, model, error));
    besra_read_resample(configs, model);
    if (besra_json_get(processor, "pad_size") && besra_config_number(processor, "do_pad", 1) != 0 &&
        !model->settings.resize)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "has a `pad_size`, which Besra does not follow; say how pictures fit "
                          "with `resize`, and give `width` and `height`");
    /* What the file leaves out is as in its family's processor. */
    const besra_known_preprocess *usual = besra_known_preprocess_named(model->head.preprocessings);
    besra_preprocess rule = (usual ? usual : besra_known_preprocess_named("detr"))->rule;
    BESRA_TRY(read_normalising(processor, &rule, error));
    besra_state_preprocess(&model->stated, &rule, BESRA_PREPROCESS_NEEDED, configs->processor_path);
    return BESRA_OK;
}

besra_status besra_configs_apply(const besra_configs *configs, besra_model *model,
                                 besra_error *error) {
    besra_status status = BESRA_OK;
    if (model->head.map_task)
        besra_read_map_processor(configs, model);
    else if (configs->processor)
        status = apply_processor(configs, model, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", configs->processor_path);
    BESRA_TRY(status);
    if (model->head.map_task && !model->head.class_count) return BESRA_OK;
    const besra_json *labels = besra_json_get(configs->model, "id2label");
    if (!labels) labels = besra_json_get(configs->model, "label_names");
    return besra_config_class_names(model, labels, configs->model_path, error);
}

static besra_task task_of(const besra_configs *configs) {
    const besra_json *classes = besra_json_get(configs->model, "architectures");
    const char *name = classes && classes->first ? classes->first->text : "";
    if (strstr(name, "ForImageClassification")) return BESRA_TASK_CLASSIFY;
    if (strstr(name, "ForSemanticSegmentation")) return BESRA_TASK_SEMANTIC;
    if (strstr(name, "ForDepthEstimation")) return BESRA_TASK_DEPTH;
    /* The library has no other head for these. */
    const char *type = besra_config_text(configs->model, "model_type");
    if (besra_text_choice(type, "depth_anything|zoedepth") >= 0) return BESRA_TASK_DEPTH;
    return BESRA_TASK_NONE;
}

void besra_configs_take_map_size(const besra_configs *configs, besra_model *model) {
    if (task_of(configs) || besra_configs_of_timm(configs)) besra_read_map_size(configs, model);
}

void besra_configs_give_hints(const besra_configs *configs, besra_hints *hints) {
    const char *type = besra_config_text(configs->model, "model_type");
    if (besra_text_choice(type, "conditional_detr|dab-detr|deformable_detr") >= 0)
        hints->named_head = "conditional-detr";
    hints->named_task = task_of(configs);
    double classes = besra_config_number(configs->model, "num_classes", 0);
    if (besra_configs_of_timm(configs) && classes >= 1 && classes <= INT32_MAX)
        hints->name_count = (int)classes;
    const char *problem_type = besra_config_text(configs->model, "problem_type");
    hints->is_multi_label = strcmp(problem_type, "multi_label_classification") == 0;
    if (strcmp(problem_type, "regression") == 0)
        hints->problem = "its config's `problem_type` is `regression`, so its outputs are no "
                         "scores of classes";
}
