#include "model/settings.h"

#include <stdio.h>
#include <strings.h>

#include "base/portable.h"
#include "base/text.h"
#include "model/dataset_names.h"
#include "model/task.h"

/* Version 2 added task, camera, interpolation, crop_fraction and the centre crop. */
enum { VERSION = 2, MAX_NUMBERS = 1024, OTHER_KEYS = 8 };
/* As in `lists`. */
enum {
    SIZE,
    MEAN,
    STD,
    PAD,
    CONF,
    IOU,
    VARIANCES,
    ANCHORS,
    CROP_FRACTION,
    CAMERA,
    MIN_FACE,
    LIST_COUNT
};
enum { CAMERA_NUMBERS = 12, FOCAL_X = 0, FOCAL_Y = 5 };

static const struct {
    const char *key;
    size_t offset;
    int64_t count; /* 0 for any even count. */
    float least, most;
    const char *expected;
} lists[] = {
    {"size", offsetof(besra_settings, size), 2, 1, 1 << 20, "a size such as 640x384"},
    {"mean", offsetof(besra_settings, mean), 3, -1e30f, 1e30f,
     "three numbers, such as 123.7, 116.3, 103.5"},
    {"std", offsetof(besra_settings, std), 3, 2e-38f, 1e30f,
     "three numbers above 0, such as 58.4, 57.1, 57.4"},
    {"pad", offsetof(besra_settings, pad), 1, 0, 255, "a number from 0 to 255"},
    {"conf", offsetof(besra_settings, conf), 1, 0, 1, "a number from 0 to 1, such as 0.25"},
    {"iou", offsetof(besra_settings, iou), 1, 0, 1, "a number from 0 to 1, such as 0.45"},
    {"variances", offsetof(besra_settings, variances), 4, 1e-30f, 1e30f,
     "four numbers above 0, such as 0.1, 0.1, 0.2, 0.2"},
    {"anchors", offsetof(besra_settings, anchors), 0, 1e-30f, 1e30f,
     "pairs of width and height, such as 12, 16, 19, 36"},
    {"crop_fraction", offsetof(besra_settings, crop_fraction), 1, 0.1f, 1,
     "a number from 0.1 to 1, such as 0.875"},
    {"camera", offsetof(besra_settings, camera), CAMERA_NUMBERS, -1e30f, 1e30f,
     "the 12 numbers of a 3x4 projection matrix, row by row, with focal lengths above 0"},
    {"min_face", offsetof(besra_settings, min_face), 1, 6, 1e6f, "a side in pixels, from 6"},
};

static besra_numbers *list_in(besra_settings *settings, size_t index) {
    return (besra_numbers *)((char *)settings + lists[index].offset);
}

static bool list_is_valid(besra_numbers list, size_t index) {
    bool is_valid = lists[index].count ? list.count == lists[index].count
                                       : list.count > 0 && list.count % 2 == 0;
    for (int64_t i = 0; is_valid && i < list.count; i++)
        is_valid = list.values[i] >= lists[index].least && list.values[i] <= lists[index].most;
    if (is_valid && index == CAMERA) return list.values[FOCAL_X] > 0 && list.values[FOCAL_Y] > 0;
    return is_valid;
}

static besra_status read_list(besra_region *region, const char *text, size_t index,
                              besra_numbers *list, besra_error *error) {
    float values[MAX_NUMBERS];
    const char *rest = text;
    *list = (besra_numbers){values, 0};
    const char *separators = index == SIZE ? "xX, \t" : ", \t[]()";
    while (rest && list->count < MAX_NUMBERS) {
        rest += strspn(rest, separators);
        if (!*rest) break;
        double value;
        rest = besra_text_number(rest, &value);
        if (rest) values[list->count++] = (float)fmax(fmin(value, 1e38), -1e38);
    }
    bool is_valid = rest && !rest[strspn(rest, separators)] && list_is_valid(*list, index);
    list->values = besra_region_copy(region, values, (size_t)list->count * sizeof(float));
    if (!list->values) return BESRA_OUT_OF_MEMORY(error);
    return is_valid ? BESRA_OK
                    : BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s is `%.80s`; expected %s",
                                 lists[index].key, text, lists[index].expected);
}

static char *lowered(char *text) {
    for (char *at = text; *at; at++)
        if (*at >= 'A' && *at <= 'Z') *at += 'a' - 'A';
    return text;
}

static besra_status read_choice(const char *key, const char *value, const char *choices,
                                int32_t *out, besra_error *error) {
    *out = besra_text_choice(value, choices) + 1;
    return *out ? BESRA_OK
                : BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s is `%.80s`; expected %s", key, value,
                             choices);
}

/* Paths count from the settings file's folder. */
static const char *path_of(besra_region *region, const besra_settings *settings,
                           const char *value) {
    int folder = *value == '/' ? 0 : (int)(besra_path_name(settings->path) - settings->path);
    return besra_region_format(region, "%.*s%s", folder, settings->path, value);
}

static besra_status read_setting(besra_file_list *files, const char *key, char *value,
                                 besra_settings *settings, besra_error *error) {
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        if (strcmp(key, lists[i].key) == 0)
            return read_list(files->region, value, i, list_in(settings, i), error);
    if (strcmp(key, "resize") == 0)
        return read_choice(key, lowered(value), "stretch|letterbox|letterbox-top-left|centre-crop",
                           &settings->resize, error);
    if (strcmp(key, "channels") == 0)
        return read_choice(key, lowered(value), "rgb|bgr", &settings->channel_order, error);
    if (strcmp(key, "interpolation") == 0)
        return read_choice(key, lowered(value), BESRA_INTERPOLATIONS, &settings->interpolation,
                           error);
    if (strcmp(key, "task") == 0)
        return read_choice(key, lowered(value), BESRA_TASKS, &settings->task, error);
    const char *path = path_of(files->region, settings, value);
    if (!path) return BESRA_OUT_OF_MEMORY(error);
    if (strcmp(key, "priors") == 0) return besra_priors_read(files, path, &settings->priors, error);
    if (strcmp(key, "names") == 0)
        settings->names_path =
            besra_is_dataset_name(value) && !besra_file_exists(path) ? value : path;
    else if (strcmp(key, "head") == 0)
        settings->head = lowered(value);
    else
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has the key `%.40s`; expected version, task, head, size, resize, "
                          "crop_fraction, interpolation, channels, mean, std, pad, conf, iou, "
                          "priors, variances, anchors, camera, min_face or names",
                          key);
    return BESRA_OK;
}

static char *unquoted(char *text) {
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text) return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* Splits "key = value # comment". The key is empty for a blank line, and the value NULL without a
 * =. */
static char *split_line(char *line, char **value) {
    for (char *mark = strchr(line, '#'); mark; mark = strchr(mark + 1, '#')) {
        if (mark != line && mark[-1] != ' ' && mark[-1] != '\t') continue;
        *mark = '\0';
        break;
    }
    char *equals = strchr(line, '=');
    *value = NULL;
    if (equals) {
        *equals = '\0';
        *value = unquoted(besra_text_trim(equals + 1));
    }
    return lowered(besra_text_trim(line));
}

static besra_status read_line(besra_file_list *files, const char *key, char *value,
                              const char **seen, besra_settings *settings, besra_error *error) {
    if (!value)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "is `%.80s`; expected key = value", key);
    if (!seen[0] && strcmp(key, "version") != 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has `%.40s` first; expected `version = %d` before it", key, VERSION);
    for (; *seen; seen++)
        if (strcmp(*seen, key) == 0)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "has `%s` again; expected each key once",
                              key);
    *seen = key;
    if (strcmp(key, "version") != 0) return read_setting(files, key, value, settings, error);
    double version;
    const char *rest = besra_text_number(value, &version);
    if (rest && !*rest && (version == 1 || version == VERSION)) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "has version `%.20s`; this Besra reads up to version %d. Is the file from a later one?",
        value, VERSION);
}

besra_status besra_settings_parse(besra_file_list *files, char *text, besra_settings *settings,
                                  besra_error *error) {
    char *line, *value;
    const char *seen[LIST_COUNT + OTHER_KEYS + 2] = {0};

    for (int number = 1; (line = besra_text_next_line(&text)); number++) {
        const char *key = split_line(line, &value);
        besra_status status =
            *key || value ? read_line(files, key, value, seen, settings, error) : BESRA_OK;
        if (status != BESRA_OK) besra_error_prefix(error, "%s line %d", settings->path, number);
        BESRA_TRY(status);
    }
    if (seen[0]) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: holds no settings; expected at least `version = %d`, or no such file",
                      settings->path, VERSION);
}

static besra_status take_list(besra_region *region, const float *values, size_t count,
                              besra_numbers *list, besra_error *error) {
    if (!values) return BESRA_OK;
    *list = (besra_numbers){
        count <= INT32_MAX ? besra_region_copy(region, values, count * sizeof *values) : NULL,
        (int64_t)count};
    return list->values ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status take_options(besra_file_list *files, const besra_model_options *o,
                                 besra_settings *s, besra_error *error) {
    besra_region *region = files->region;
    if (o->resize) s->resize = o->resize;
    if (o->channel_order) s->channel_order = o->channel_order;
    if (o->task && read_choice("task", o->task, BESRA_TASKS, &s->task, error) != BESRA_OK)
        return BESRA_ERR_ARGUMENT;
    if (o->interpolation && read_choice("interpolation", o->interpolation, BESRA_INTERPOLATIONS,
                                        &s->interpolation, error) != BESRA_OK)
        return BESRA_ERR_ARGUMENT;
    if (o->names_path) s->names_path = o->names_path;
    s->has_names = s->names_path || o->names;
    if (o->head && !(s->head = besra_region_format(region, "%s", o->head)))
        return BESRA_OUT_OF_MEMORY(error);
    if (o->priors_path) BESRA_TRY(besra_priors_read(files, o->priors_path, &s->priors, error));
    const float size[] = {(float)o->width, (float)o->height};
    const besra_numbers given[LIST_COUNT] = {
        [SIZE] = {o->width || o->height ? size : NULL, 2},
        [MEAN] = {o->mean, 3},
        [STD] = {o->std, 3},
        [PAD] = {o->pad_value, 1},
        [VARIANCES] = {o->variances, 4},
        [ANCHORS] = {o->anchors, 2 * (int64_t)o->anchor_count},
        [CROP_FRACTION] = {o->crop_fraction, 1},
        [CAMERA] = {o->camera, CAMERA_NUMBERS},
        [MIN_FACE] = {o->min_face, 1},
    };
    for (size_t i = 0; i < BESRA_COUNT(lists); i++) {
        if (given[i].values && !list_is_valid(given[i], i))
            return BESRA_FAIL(error, BESRA_ERR_ARGUMENT, "%s is out of range; expected %s",
                              lists[i].key, lists[i].expected);
        BESRA_TRY(take_list(region, given[i].values, (size_t)given[i].count, list_in(s, i), error));
    }
    if (o->priors)
        BESRA_TRY(
            besra_priors_check((besra_numbers){o->priors, 4 * (int64_t)o->prior_count}, error));
    return take_list(region, o->priors, 4 * (size_t)o->prior_count, &s->priors, error);
}

static bool are_fractions(besra_numbers list) {
    for (int64_t i = 0; i < list.count; i++)
        if (!(list.values[i] > 0 && list.values[i] < 1)) return false;
    return list.count > 0;
}

static void write_in_pixels(const char *name, besra_numbers list, char *text, size_t size) {
    /* DeepStream and OpenCV multiply by a scale factor, such as 0.0039 or 0.017. */
    const float largest_factor = 0.02f;
    float values[3];
    if (!list.count) return;
    for (int c = 0; c < 3; c++) {
        float value = list.values[c];
        if (value <= 1) value = value > 0 && value < largest_factor ? 1 / value : 255 * value;
        values[c] = roundf(value * 1000) / 1000;
    }
    snprintf(text, size, " `%s=%s,%s,%s`", name, besra_text_of_float(values[0]).text,
             besra_text_of_float(values[1]).text, besra_text_of_float(values[2]).text);
}

/* PyTorch's are for pixels from 0 to 1. */
static besra_status check_pixel_units(const besra_settings *settings, besra_error *error) {
    if (!are_fractions(settings->mean) && !are_fractions(settings->std)) return BESRA_OK;
    char mean[128] = "";
    char std[128] = "";
    write_in_pixels("mean", settings->mean, mean, sizeof mean);
    write_in_pixels("std", settings->std, std, sizeof std);
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                      "the mean and std are for pixels from 0 to 255, as (pixel - mean) / std, and "
                      "these look like another program's; give%s%s",
                      mean, std);
}

besra_status besra_settings_gather(besra_file_list *files, const char *model_path,
                                   const besra_model_options *options, besra_settings *settings,
                                   besra_error *error) {
    besra_region *region = files->region;
    *settings = (besra_settings){0};
    if (options->settings_path ? *options->settings_path : model_path != NULL) {
        settings->path =
            options->settings_path
                ? besra_region_format(region, "%s", options->settings_path)
                : besra_region_format(region, "%.*s.besra", (int)besra_path_stem_length(model_path),
                                      model_path);
        if (!settings->path) return BESRA_OUT_OF_MEMORY(error);
        if (!options->settings_path && !besra_file_exists(settings->path)) settings->path = NULL;
    }
    if (settings->path) {
        char *text;
        BESRA_TRY(besra_text_read(region, settings->path, &text, error));
        BESRA_TRY(besra_settings_parse(files, text, settings, error));
        BESRA_TRY(besra_file_list_add(files, settings->path, error));
    }
    BESRA_TRY(take_options(files, options, settings, error));
    return check_pixel_units(settings, error);
}
