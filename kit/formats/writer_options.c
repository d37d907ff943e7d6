/* What follows from a writer's options alone. */
#include "formats/writer_options.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/files.h"
#include "base/portable.h"
#include "base/sized.h"
#include "formats/names.h"

void besra_writer_options_init(besra_writer_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_writer_options){0}, sizeof *options);
}

static besra_format format_of(const char *output) {
    if (kit_has_extension(output, ".jsonl.ndjson")) return BESRA_FORMAT_JSONL;
    return kit_has_extension(output, ".csv") ? BESRA_FORMAT_CSV : BESRA_FORMAT_TEXT;
}

besra_status kit_writer_options_read(const besra_writer_options *given,
                                     besra_writer_options *options, besra_error *error) {
    besra_writer_options_init(options, sizeof *options);
    if (given)
        BESRA_TRY(besra_sized_read(options, sizeof *options, given, "besra_writer_options", error));
    const char *paths[] = {options->output,     options->save,      options->save_labels,
                           options->save_crops, options->save_maps, options->save_dataset};
    for (size_t i = 0; i < BESRA_COUNT(paths); i++) {
        BESRA_REQUIRE(error, !paths[i] || *paths[i], "an output's path is empty");
        BESRA_TRY(besra_refuse_address(paths[i], error));
    }
    BESRA_REQUIRE(error, options->settings || !options->setting_count,
                  "besra_writer_options: settings is NULL");
    BESRA_REQUIRE(error, options->format >= 0 && options->format <= BESRA_FORMAT_MOT,
                  "besra_writer_options: format is %d; expected a besra_format", options->format);
    const char *output = options->output ? options->output : "-";
    BESRA_REQUIRE(error, options->format || !kit_has_extension(output, ".json"),
                  "%s could be in several formats; add `format=coco`, darknet or jsonl", output);
    if (!options->format) options->format = format_of(output);
    bool is_stream = strcmp(output, "-") == 0 || besra_path_is_stream(output);
    struct stat found;
    bool is_folder = !is_stream && stat(output, &found) == 0 && S_ISDIR(found.st_mode);
    BESRA_REQUIRE(error, !is_folder && !kit_has_extension(output, ".jpg.jpeg.png.mp4"),
                  "%s: expected a file for the results as text; for pictures and videos, use "
                  "`save=DIR`",
                  output);
    BESRA_REQUIRE(error, !options->labels || options->format == BESRA_FORMAT_COCO,
                  "to take ids from %s, add `format=coco`; to write label files, use "
                  "`save_labels=DIR`",
                  options->labels);
    BESRA_REQUIRE(error, !options->resume || !is_stream, "`resume` needs `output=FILE`");
    BESRA_REQUIRE(
        error,
        !options->blur || options->save_dataset || options->save || options->save_crops ||
            options->preview,
        "blurring changes only what is saved or shown; add `save=DIR`, `save_crops=DIR` or "
        "`preview=PORT`");
    return BESRA_OK;
}

besra_status besra_writer_options_check(const besra_writer_options *options, besra_error *error) {
    besra_writer_options whole;
    return kit_writer_options_read(options, &whole, error);
}

/* ---- Keeping earlier outputs out of the sources ---------------------------------------------- */

enum { PICTURE_FOLDERS = 4 };

typedef struct {
    char saved[PICTURE_FOLDERS]
              [PATH_MAX]; /* The real paths of the folders for pictures, or empty. */
    char last[PATH_MAX];  /* The last folder that was asked about, */
    bool last_is_saved;   /* and whether it lies in one of those. */
} output_filter;

/* What follows the folder in a path that begins with it, or NULL. Both are real paths. */
static const char *below(const char *folder, const char *path) {
    size_t length = strlen(folder);
    if (!length || strncmp(path, folder, length) != 0) return NULL;
    return path[length] == '/' || !path[length] ? path + length : NULL;
}

static int is_earlier_output(void *context, const char *path) {
    output_filter *filter = context;
    char folder[PATH_MAX], real[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(besra_path_name(path) - path), path);
    if (strcmp(folder, filter->last) != 0) {
        memcpy(filter->last, folder, sizeof folder);
        filter->last_is_saved = false;
        bool exists = realpath(folder, real) != NULL;
        for (int i = 0; exists && i < PICTURE_FOLDERS; i++)
            if (below(filter->saved[i], real)) filter->last_is_saved = true;
    }
    return filter->last_is_saved && besra_file_is_own(path);
}

besra_status besra_writer_list_sources(const besra_writer_options *options,
                                       const char *const *paths, size_t count, besra_sources **out,
                                       besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    besra_writer_options whole;
    BESRA_TRY(kit_writer_options_read(options, &whole, error));
    output_filter filter = {0};
    char only_source[PATH_MAX];
    if (count != 1 || !paths || !paths[0] || !realpath(paths[0], only_source)) *only_source = '\0';
    besra_sources_options listing;
    besra_sources_options_init(&listing, sizeof listing);
    listing.context = &filter;
    listing.observer = whole.observer;
    const char *folders[PICTURE_FOLDERS] = {whole.save, whole.save_crops, whole.save_maps,
                                            whole.save_dataset};
    for (size_t i = 0; i < BESRA_COUNT(folders); i++) {
        if (!folders[i] || !realpath(folders[i], filter.saved[i])) *filter.saved[i] = '\0';
        /* Detecting in out/crops and saving to out: those crops are the job's inputs. */
        const char *rest = below(filter.saved[i], only_source);
        if (rest && *rest) *filter.saved[i] = '\0';
        if (*filter.saved[i]) listing.leave_out = is_earlier_output;
    }
    BESRA_TRY(besra_sources_create(&listing, out, error));
    besra_status status = besra_sources_add(*out, paths, count, error);
    if (status == BESRA_OK) return BESRA_OK;
    besra_sources_destroy(*out);
    *out = NULL;
    return status;
}
