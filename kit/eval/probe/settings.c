/* Writes the format that docs/settings.md describes. */
#include "eval/probe/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { CAMERA_NUMBERS = 12 };

static void put_numbers(FILE *to, const char *key, const float *values, size_t count) {
    if (!values) return;
    fprintf(to, "%s = ", key);
    for (size_t i = 0; i < count; i++)
        fprintf(to, "%s%s", besra_text_of_float(values[i]).text, i + 1 < count ? ", " : "\n");
}

/* Paths count from the settings' folder, so one that lies elsewhere is written in full. A word that
 * names no file, as `coco` does, stays as it is. */
static besra_status put_path(FILE *to, const char *key, const char *path, const char *settings_path,
                             besra_error *error) {
    if (!path) return BESRA_OK;
    char *full = realpath(path, NULL);
    const char *slash = strrchr(settings_path, '/');
    char *given_folder = slash ? strndup(settings_path, (size_t)(slash - settings_path) + 1) : NULL;
    char *folder = realpath(given_folder ? given_folder : ".", NULL);
    const char *shown = full ? full : path;
    if (full && folder && strncmp(full, folder, strlen(folder)) == 0 && full[strlen(folder)] == '/')
        shown += strlen(folder) + 1;
    bool is_plain = !strpbrk(shown, "\r\n\t") && !strstr(shown, " #") && *shown != '#' &&
                    besra_utf8_valid_length(shown, strlen(shown)) == strlen(shown);
    fprintf(to, "%s = %s\n", key, shown);
    free(folder);
    free(given_folder);
    free(full);
    BESRA_REQUIRE(error, is_plain, "%s: a settings file cannot hold this path; rename it", path);
    return BESRA_OK;
}

static besra_status put_options(FILE *to, const besra_model_options *options, const char *path,
                                besra_error *error) {
    static const char *const resizes[] = {[BESRA_RESIZE_STRETCH] = "stretch",
                                          [BESRA_RESIZE_LETTERBOX] = "letterbox",
                                          [BESRA_RESIZE_LETTERBOX_TOP_LEFT] = "letterbox-top-left",
                                          [BESRA_RESIZE_CENTRE_CROP] = "centre-crop"};
    fprintf(to, "version = 2\nresize = %s\nchannels = %s\n", resizes[options->resize],
            options->channel_order == BESRA_CHANNELS_BGR ? "bgr" : "rgb");
    put_numbers(to, "mean", options->mean, 3);
    put_numbers(to, "std", options->std, 3);
    put_numbers(to, "pad", options->pad_value, 1);
    if (options->width) fprintf(to, "size = %ux%u\n", options->width, options->height);
    put_numbers(to, "crop_fraction", options->crop_fraction, 1);
    if (options->interpolation) fprintf(to, "interpolation = %s\n", options->interpolation);
    if (options->task) fprintf(to, "task = %s\n", options->task);
    put_numbers(to, "camera", options->camera, CAMERA_NUMBERS);
    put_numbers(to, "min_face", options->min_face, 1);
    if (options->head) fprintf(to, "head = %s\n", options->head);
    put_numbers(to, "variances", options->variances, 4);
    put_numbers(to, "anchors", options->anchors, 2 * (size_t)options->anchor_count);
    BESRA_TRY(put_path(to, "priors", options->priors_path, path, error));
    return put_path(to, "names", options->names_path, path, error);
}

static bool has_key_of(const char *text, const char *line) {
    size_t length = strcspn(line, " \t=");
    for (; *text; text = strchr(text, '\n') + 1)
        if (strncasecmp(text, line, length) == 0 && text[length] == ' ') return true;
    return false;
}

/* *text is the stream's buffer. */
static besra_status keep_other_lines(FILE *to, char *const *text, const char *path,
                                     besra_error *error) {
    besra_region memory = {0};
    char *rest = NULL;
    besra_status status = besra_text_read(&memory, path, &rest, error);
    for (char *line; status == BESRA_OK && (line = besra_text_next_line(&rest));) {
        line = besra_text_trim(line);
        if (*line && fflush(to) == 0 && !has_key_of(*text, line)) fprintf(to, "%s\n", line);
    }
    besra_region_free(&memory);
    return status;
}

besra_status kit_settings_text(const besra_model_options *options, const char *path, int was_read,
                               char **text, besra_error *error) {
    size_t size;
    FILE *to = open_memstream(text, &size);
    if (!to) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = put_options(to, options, path, error);
    if (status == BESRA_OK && was_read) status = keep_other_lines(to, text, path, error);
    if (fclose(to) != 0 && status == BESRA_OK) status = BESRA_OUT_OF_MEMORY(error);
    return status;
}
