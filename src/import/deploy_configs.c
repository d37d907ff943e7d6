/* The steps are read as PaddleDetection's deploy/python/preprocess.py and mmdeploy's SDK apply
 * them.
 */
#include "import/deploy_configs.h"

#include "base/portable.h"
#include "base/yaml.h"
#include "import/config_values.h"

enum { LONGEST_SIDE = 1 << 14, COARSEST_STRIDE = 32 };

typedef enum { HEIGHT_FIRST, WIDTH_FIRST, UNKNOWN_ORDER } side_order;

typedef struct {
    besra_preprocess rule;
    double size[2]; /* Height and width; or with a ratio kept and no padded size, its two limits. */
    double divisor; /* Of the padded sides, or 0. */
    bool is_normalised, is_padded, has_fixed_size, may_be_transposed;
    side_order order; /* Of a Resize's size. */
} steps_so_far;

static bool read_size(const besra_json *given, bool width_first, steps_so_far *steps) {
    float sides[2];
    if (!besra_config_numbers(given, sides, 2)) return false;
    for (int i = 0; i < 2; i++) {
        if (sides[i] < 1 || sides[i] > LONGEST_SIDE) return false;
        steps->size[i] = sides[i ^ width_first];
    }
    return true;
}

static bool read_resize(const besra_json *step, const besra_json *size, steps_so_far *steps) {
    bool keeps_ratio = besra_config_number(step, "keep_ratio", 0) != 0;
    steps->rule.resize = keeps_ratio ? BESRA_RESIZE_LETTERBOX_TOP_LEFT : BESRA_RESIZE_STRETCH;
    steps->has_fixed_size = !keeps_ratio;
    if (!read_size(size, steps->order == WIDTH_FIRST, steps)) return false;
    steps->may_be_transposed =
        steps->order == UNKNOWN_ORDER && !keeps_ratio && steps->size[0] != steps->size[1];
    return true;
}

/* Only the first padding of a pipeline has the picture's own edge. */
static bool read_padding(const besra_json *fill, float usual, steps_so_far *steps) {
    float colour[3] = {usual, usual, usual};
    if (steps->is_padded) return true;
    if (besra_json_get(fill, "img")) fill = besra_json_get(fill, "img");
    if (fill && !besra_config_numbers(fill, colour, 3)) return false;
    steps->is_padded = true;
    steps->rule.pad_value = steps->is_normalised ? BESRA_PAD_WITH_MEAN : colour[0];
    if (colour[0] != colour[1] || colour[0] != colour[2]) return false;
    return steps->is_normalised ? colour[0] == 0 : colour[0] >= 0 && colour[0] <= 255;
}

static bool read_padded_size(const besra_json *size, bool width_first, steps_so_far *steps) {
    steps->has_fixed_size |= size != NULL;
    return !size || read_size(size, width_first, steps);
}

static bool read_divisor(const besra_json *step, const char *key, steps_so_far *steps) {
    steps->divisor = besra_config_number(step, key, steps->divisor);
    return steps->divisor <= LONGEST_SIDE;
}

static bool read_normalising(const besra_json *step, double unit, steps_so_far *steps) {
    steps->is_normalised = true;
    return besra_config_normalising(besra_json_get(step, "mean"), besra_json_get(step, "std"), unit,
                                    &steps->rule);
}

/* These return false for a step that Besra cannot follow. */
static bool read_paddle_step(const besra_json *step, const char *type, steps_so_far *steps) {
    const float usual_fill = 114;
    if (strcmp(type, "Resize") == 0)
        return read_resize(step, besra_json_get(step, "target_size"), steps);
    if (strcmp(type, "Pad") == 0)
        return read_padding(besra_json_get(step, "fill_value"), usual_fill, steps) &&
               read_padded_size(besra_json_get(step, "size"), false, steps);
    if (strcmp(type, "PadStride") == 0)
        return read_padding(NULL, 0, steps) && read_divisor(step, "stride", steps);
    if (strcmp(type, "Permute") == 0) return besra_config_number(step, "to_bgr", 0) == 0;
    if (strcmp(type, "NormalizeImage") != 0) return false;
    double unit = besra_config_number(step, "is_scale", 1) != 0 ? 255 : 1;
    if (strcmp(besra_config_text(step, "norm_type"), "none") != 0)
        return read_normalising(step, unit, steps);
    for (int c = 0; c < 3; c++) steps->rule.std[c] = (float)unit;
    steps->is_normalised = true;
    return true;
}

static bool read_mmdeploy_step(const besra_json *step, const char *type, steps_so_far *steps) {
    const besra_json *size = besra_json_get(step, "size");
    const besra_json *fill = besra_json_get(step, "pad_val");
    if (strcmp(type, "Resize") == 0) return read_resize(step, size, steps);
    if (strcmp(type, "Pad") == 0) {
        steps->has_fixed_size |= besra_config_number(step, "pad_to_square", 0) != 0;
        return read_padding(fill, 0, steps) && read_padded_size(size, true, steps) &&
               read_divisor(step, "size_divisor", steps);
    }
    if (strcmp(type, "LetterResize") == 0) {
        steps->rule.resize = BESRA_RESIZE_LETTERBOX;
        return read_padding(fill, 0, steps) &&
               read_padded_size(besra_json_get(step, "scale"), true, steps);
    }
    if (strcmp(type, "Normalize") == 0) {
        if (besra_config_number(step, "to_rgb", 1) != 0)
            steps->rule.channel_order = BESRA_CHANNELS_RGB;
        return read_normalising(step, 1, steps);
    }
    return besra_text_choice(type, "LoadImageFromFile|DefaultFormatBundle|ImageToTensor|Collect") >=
           0;
}

static void state_steps(besra_model *model, const char *path, steps_so_far steps) {
    bool takes_size = model->has_open_size && !model->settings.size.count && steps.size[0];
    if (takes_size && steps.may_be_transposed) {
        besra_model_warn(model,
                         "%s is not used: which side of its Resize is the width depends on the "
                         "version in deploy.json. Put that beside it, or give `size`",
                         path);
        model->head.preprocessings = NULL;
        return;
    }
    if (takes_size && steps.has_fixed_size) {
        model->height = (int)steps.size[0];
        model->width = (int)steps.size[1];
    } else if (takes_size) {
        steps.rule.resize = BESRA_RESIZE_LETTERBOX_TOP_LEFT;
        steps.rule.short_side = (int)fmin(steps.size[0], steps.size[1]);
        steps.rule.long_side_limit = (int)fmax(steps.size[0], steps.size[1]);
        /* Without one in the config, the network may still need its levels to line up. */
        steps.rule.padded_divisor = steps.divisor > 1 ? (int)steps.divisor : COARSEST_STRIDE;
    }
    unsigned parts = BESRA_PREPROCESS_ALL;
    if (!steps.rule.resize) parts &= ~(unsigned)BESRA_PREPROCESS_RESIZE;
    besra_state_preprocess(&model->stated, &steps.rule, parts, path);
}

static void read_steps(besra_model *model, const char *path, const besra_json *list,
                       besra_channel_order decoded_order, side_order order,
                       bool (*read_step)(const besra_json *, const char *, steps_so_far *)) {
    steps_so_far steps = {.rule = {.channel_order = decoded_order,
                                   .std = {1, 1, 1},
                                   .pad_value = BESRA_PAD_WITH_MEAN,
                                   .rounds_size = true},
                          .order = order};
    BESRA_EACH_JSON (step, list) {
        const char *type = besra_config_text(step, "type");
        if (read_step(step, type, &steps)) continue;
        /* The family's usual way is then known to be wrong. */
        besra_model_warn(model, "%s is not used: Besra cannot follow its step `%.40s`", path, type);
        model->head.preprocessings = NULL;
        return;
    }
    state_steps(model, path, steps);
}

/* *found is NULL if no such file is beside the model. */
static besra_status find_beside(besra_model *model, const char *path, const char *name,
                                const char **found, besra_error *error) {
    int folder = (int)(besra_path_name(path) - path);
    *found = besra_region_format(&model->region, "%.*s%s", folder, path, name);
    if (!*found) return BESRA_OUT_OF_MEMORY(error);
    if (besra_file_exists(*found)) return besra_file_list_add(&model->files, *found, error);
    *found = NULL;
    return BESRA_OK;
}

besra_status besra_read_paddle_config(besra_model *model, const char *path, besra_error *error) {
    const char *found;
    BESRA_TRY(find_beside(model, path, "infer_cfg.yml", &found, error));
    if (!found) BESRA_TRY(find_beside(model, path, "inference.yml", &found, error));
    if (!found) return BESRA_OK;
    char *text;
    const besra_json *config;
    BESRA_TRY(besra_text_read(&model->region, found, &text, error));
    besra_status status = besra_yaml_parse(&model->region, text, &config, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", found);
    BESRA_TRY(status);
    const besra_json *steps = besra_json_get(config, "Preprocess");
    if (steps) read_steps(model, found, steps, BESRA_CHANNELS_RGB, HEIGHT_FIRST, read_paddle_step);
    return besra_config_class_names(model, besra_json_get(config, "label_list"), found, error);
}

/* From version 1, mmdeploy writes the width of a Resize first, except for MMSegmentation. */
static besra_status read_side_order(besra_model *model, const char *path, side_order *order,
                                    besra_error *error) {
    const char *found;
    const besra_json *deploy;
    *order = UNKNOWN_ORDER;
    BESRA_TRY(find_beside(model, path, "deploy.json", &found, error));
    if (!found) return BESRA_OK;
    BESRA_TRY(besra_json_read(&model->region, found, &deploy, error));
    bool is_before_one = besra_config_text(deploy, "version")[0] == '0';
    bool segments = strcmp(besra_config_text(deploy, "task"), "Segmentor") == 0;
    *order = is_before_one || segments ? HEIGHT_FIRST : WIDTH_FIRST;
    return BESRA_OK;
}

besra_status besra_read_mmdeploy_pipeline(besra_model *model, const char *path,
                                          besra_error *error) {
    const char *found;
    const besra_json *config;
    BESRA_TRY(find_beside(model, path, "pipeline.json", &found, error));
    if (!found) return BESRA_OK;
    BESRA_TRY(besra_json_read(&model->region, found, &config, error));
    side_order order;
    BESRA_TRY(read_side_order(model, path, &order, error));
    const besra_json *tasks = besra_json_get(besra_json_get(config, "pipeline"), "tasks");
    BESRA_EACH_JSON (task, tasks) {
        const besra_json *steps = besra_json_get(task, "transforms");
        if (steps) read_steps(model, found, steps, BESRA_CHANNELS_BGR, order, read_mmdeploy_step);
    }
    return BESRA_OK;
}
