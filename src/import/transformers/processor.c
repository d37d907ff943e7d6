#include "import/transformers/processor.h"

#include "import/config_values.h"

enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3, LONGEST_SIDE = 1 << 14 };
enum { CONVNEXT_WARPS_FROM = 384, MOST_ELONGATION = 4 };

static bool is_set(const besra_json *processor, const char *key, bool fallback) {
    return besra_config_number(processor, key, fallback) != 0;
}

static bool is_side(double length) { return length >= 1 && length <= LONGEST_SIDE; }

static void state_sampling(besra_model *model, bool is_bicubic) {
    besra_preprocess rule = {.sampling =
                                 is_bicubic ? BESRA_SAMPLE_BICUBIC : BESRA_SAMPLE_AS_PILLOW};
    besra_state_preprocess(&model->stated, &rule, BESRA_PREPROCESS_SAMPLING, NULL);
}

void besra_read_resample(const besra_configs *configs, besra_model *model) {
    double resample = besra_config_number(configs->processor, "resample", PILLOW_BILINEAR);
    state_sampling(model, resample == PILLOW_BICUBIC);
    if ((resample != PILLOW_BILINEAR && resample != PILLOW_BICUBIC) ||
        !is_set(configs->processor, "do_resize", true))
        besra_model_warn(model,
                         "%s asks for another resizing than bilinear or bicubic, which Besra "
                         "does; scores may differ",
                         configs->processor_path);
}

/* An open size is set, and a fixed one is kept. */
static void take_size(besra_model *model, double width, double height) {
    if (!model->has_open_size || model->settings.size.count) return;
    model->width = (int)width;
    model->height = (int)height;
    model->size_is_assumed = false;
}

/* The libraries resize the short side to an integer. */
static float fraction_of(double side, double share) { return (float)(side / floor(side / share)); }

/* ---- timm */

static void read_timm_size(const besra_json *config, besra_model *model) {
    enum { HEIGHT = 1, WIDTH };
    float size[3];
    if (besra_config_numbers(besra_json_get(config, "input_size"), size, 3) &&
        is_side(size[WIDTH]) && is_side(size[HEIGHT]))
        take_size(model, size[WIDTH], size[HEIGHT]);
}

static void read_timm(const besra_json *config, besra_model *model, const char *source) {
    besra_preprocess rule = {.resize = BESRA_RESIZE_CENTRE_CROP,
                             .channel_order = BESRA_CHANNELS_RGB};
    unsigned parts = BESRA_PREPROCESS_CHANNELS;
    if (besra_config_normalising(besra_json_get(config, "mean"), besra_json_get(config, "std"), 255,
                                 &rule))
        parts |= BESRA_PREPROCESS_NORMALISING;
    read_timm_size(config, model);
    const char *mode = besra_config_text(config, "crop_mode");
    const char *interpolation = besra_config_text(config, "interpolation");
    double share = besra_config_number(config, "crop_pct", 0);
    bool is_centred = (!*mode || strcmp(mode, "center") == 0) && share >= 0.1 && share <= 1;
    if (is_centred) rule.crop_fraction = fraction_of(model->width, share);
    if (!is_centred) rule.resize = BESRA_RESIZE_STRETCH;
    if ((is_centred || (strcmp(mode, "squash") == 0 && share == 1)) &&
        besra_text_choice(interpolation, "bilinear|bicubic") >= 0)
        parts |= BESRA_PREPROCESS_RESIZE;
    state_sampling(model, strcmp(interpolation, "bicubic") == 0);
    besra_state_preprocess(&model->stated, &rule, parts, source);
}

/* ---- transformers */

typedef struct {
    double width, height; /* 0 if only the short side is given. */
    double short_side;
} stated_size;

/* Old files have a plain number, which each processor reads in its own way. */
static stated_size size_of(const besra_json *size, bool is_short_side) {
    if (size && size->kind == BESRA_JSON_NUMBER)
        return is_short_side ? (stated_size){.short_side = size->number}
                             : (stated_size){.width = size->number, .height = size->number};
    return (stated_size){.width = besra_config_number(size, "width", 0),
                         .height = besra_config_number(size, "height", 0),
                         .short_side = besra_config_number(size, "shortest_edge", 0)};
}

static bool is_of_type(const besra_configs *configs, const char *types) {
    return besra_text_choice(besra_config_text(configs->model, "model_type"), types) >= 0;
}

/* ConvNeXt's processor, which ResNets and RegNets use too, has only a share for its crop. */
static bool read_shared_crop(const besra_json *processor, besra_model *model,
                             besra_preprocess *rule) {
    double share = besra_config_number(processor, "crop_pct", 0);
    double side = size_of(besra_json_get(processor, "size"), true).short_side;
    if (!is_side(side) || !(share >= 0.1 && share <= 1)) return false;
    take_size(model, side, side);
    if (side >= CONVNEXT_WARPS_FROM && !besra_json_get(processor, "crop_size")) return true;
    rule->resize = BESRA_RESIZE_CENTRE_CROP;
    rule->crop_fraction = fraction_of(side, share);
    return true;
}

/* A stretch that is then cropped cannot be followed. */
static bool read_crop(const besra_configs *configs, besra_model *model, besra_preprocess *rule) {
    const double levit_margin = 256.0 / 224;
    stated_size crop = size_of(besra_json_get(configs->processor, "crop_size"), false);
    stated_size size = size_of(besra_json_get(configs->processor, "size"),
                               !is_of_type(configs, "deit|beit|data2vec-vision|efficientnet"));
    if (!is_side(crop.width) || !is_side(crop.height)) return false;
    take_size(model, crop.width, crop.height);
    if (!size.short_side) return size.width == crop.width && size.height == crop.height;
    if (is_of_type(configs, "levit")) size.short_side = floor(size.short_side * levit_margin);
    if (crop.width != crop.height || !is_side(size.short_side) || size.short_side < crop.width)
        return false;
    rule->resize = BESRA_RESIZE_CENTRE_CROP;
    rule->crop_fraction = (float)(crop.width / size.short_side);
    return true;
}

/* DPT's processor may keep the picture's proportions, if the network's size is open. */
static bool read_stretch(const besra_json *processor, besra_model *model, besra_preprocess *rule) {
    stated_size size = size_of(besra_json_get(processor, "size"), false);
    double multiple = besra_config_number(processor, "ensure_multiple_of", 1);
    if (!is_side(size.width) || !is_side(size.height) || !is_side(multiple)) return false;
    take_size(model, size.width, size.height);
    if (!is_set(processor, "keep_aspect_ratio", false)) return true;
    rule->scales_least = true;
    rule->short_side = (int)size.width;
    rule->long_side_limit = MOST_ELONGATION * rule->short_side;
    rule->size_divisor = (int)multiple;
    return size.width == size.height;
}

static bool read_resize(const besra_configs *configs, besra_model *model, besra_preprocess *rule) {
    const besra_json *processor = configs->processor;
    rule->resize = BESRA_RESIZE_STRETCH;
    if (!is_set(processor, "do_resize", true) || is_set(processor, "do_pad", false)) return false;
    if (besra_json_get(processor, "crop_pct")) return read_shared_crop(processor, model, rule);
    if (is_set(processor, "do_center_crop", false)) return read_crop(configs, model, rule);
    return read_stretch(processor, model, rule);
}

/* EfficientNet's processor has two further steps, which Besra does not follow. MobileViT's
 * saves a mean that it does not use. */
static bool read_normalising(const besra_json *processor, besra_preprocess *rule) {
    const besra_json *mean = besra_json_get(processor, "image_mean");
    double scale = 1;
    if (is_set(processor, "do_rescale", true))
        scale = besra_config_number(processor, "rescale_factor", 1.0 / 255);
    if (!(scale > 1e-9 && scale < 1e9) || is_set(processor, "rescale_offset", false) ||
        is_set(processor, "include_top", false))
        return false;
    bool is_of_mobilevit = besra_json_get(processor, "do_flip_channel_order");
    if (is_set(processor, "do_normalize", mean && !is_of_mobilevit))
        return besra_config_normalising(mean, besra_json_get(processor, "image_std"), 1 / scale,
                                        rule);
    for (int c = 0; c < 3; c++) rule->std[c] = (float)(1 / scale);
    return true;
}

void besra_read_map_size(const besra_configs *configs, besra_model *model) {
    besra_preprocess unused = {0};
    if (besra_configs_of_timm(configs))
        read_timm_size(besra_configs_of_timm(configs), model);
    else if (configs->processor)
        read_resize(configs, model, &unused);
}

void besra_read_map_processor(const besra_configs *configs, besra_model *model) {
    const besra_json *processor = configs->processor;
    if (besra_configs_of_timm(configs)) {
        read_timm(besra_configs_of_timm(configs), model, configs->model_path);
        return;
    }
    if (!processor) return;
    bool flips = is_set(processor, "do_flip_channel_order", false) ||
                 is_set(processor, "do_flip_channels", false);
    besra_preprocess rule = {.channel_order = flips ? BESRA_CHANNELS_BGR : BESRA_CHANNELS_RGB,
                             .floors_crop = true};
    unsigned parts = BESRA_PREPROCESS_CHANNELS;
    if (read_resize(configs, model, &rule))
        parts |= BESRA_PREPROCESS_RESIZE | BESRA_PREPROCESS_SIZE_RULE;
    if (read_normalising(processor, &rule)) parts |= BESRA_PREPROCESS_NORMALISING;
    besra_state_preprocess(&model->stated, &rule, parts, configs->processor_path);
    besra_read_resample(configs, model);
}
