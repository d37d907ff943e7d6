#include "cli/output/save.h"

#include <errno.h>

#include "cli/input/text_file.h"
#include "cli/output/formats.h"
#include "cli/paths.h"
#include "cli/stop.h"
#include "media/video.h"

enum { MOST_ANNOUNCED = 20, MOST_LABEL_BYTES = 100 };
/* A crop's name is claimed once for all the classes' folders, under a path that holds no file. */
#define ANY_CLASS_FOLDER "/dev/null"

/* A video's labels and crops go in a folder of its name, with files named for the frames. */
struct cli_saved_input {
    size_t input;
    char *picture, *labels, *crop_stem;
    media_film *film;
};

static int open_folder(const char *given, char **real) {
    if (!given) return EXIT_DONE;
    CLI_TRY(cli_make_directory(given));
    *real = realpath(given, NULL);
    return *real ? EXIT_DONE : cli_say(EXIT_FAILED, "%s: %s", given, strerror(errno));
}

int cli_saver_open(cli_saver *saver, cli_guard *guard, cli_classes classes) {
    *saver = (cli_saver){guard, classes};
    CLI_TRY(open_folder(guard->options->save, &saver->pictures));
    CLI_TRY(open_folder(guard->options->save_labels, &saver->labels));
    return open_folder(guard->options->save_crops, &saver->crops);
}

static cli_saved_input claim(cli_saver *saver, const char *name, bool is_video) {
    const char *extension = cli_extension(name);
    size_t whole = strlen(name), stem = (size_t)(extension - name);
    bool keeps_extension = cli_has_extension(name, is_video ? ".mp4" : ".png.jpg.jpeg");
    cli_saved_input paths = {0};
    if (saver->pictures)
        paths.picture =
            cli_claim_path(saver->guard, saver->pictures, name, keeps_extension ? stem : whole,
                           keeps_extension ? extension
                           : is_video      ? ".mp4"
                                           : ".jpg");
    if (saver->labels)
        paths.labels = cli_claim_path(saver->guard, saver->labels, name, is_video ? whole : stem,
                                      is_video ? ".frames" : ".txt");
    if (saver->crops)
        paths.crop_stem =
            cli_claim_path(saver->guard, ANY_CLASS_FOLDER, name, is_video ? whole : stem, "");
    return paths;
}

static void fail(cli_saver *saver, const char *message, bool is_final) {
    saver->has_failed = true;
    cli_say(EXIT_FAILED, "%s", message);
    if (is_final) cli_stop();
}

static void check_written(cli_saver *saver, bool is_written, const besra_error *error) {
    if (!is_written)
        fail(saver, error->message,
             errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EROFS);
}

static bool has_folder(cli_saver *saver, const char *path) {
    if (cli_make_directory_for(path) == EXIT_DONE) return true;
    if (errno == ENOSPC || errno == EDQUOT) cli_stop();
    saver->has_failed = true;
    return false;
}

static void announce(const cli_saver *saver, const char *path) {
    if (saver->guard->inputs->count <= MOST_ANNOUNCED && !saver->guard->options->quiet)
        cli_say(EXIT_DONE, "saved %s", path);
}

static void fail_film(cli_saver *saver, const cli_saved_input *paths, const besra_error *error) {
    char *message = cli_format("%s: %s", paths->picture, error->message);
    fail(saver, message, true);
    free(message);
}

static void release(cli_saver *saver, cli_saved_input *paths) {
    besra_error error;
    if (!media_film_close(paths->film, &error))
        fail_film(saver, paths, &error);
    else if (paths->film)
        announce(saver, paths->picture);
    free(paths->picture), free(paths->labels), free(paths->crop_stem);
}

void cli_saver_skip(cli_saver *saver, const char *name, bool is_video) {
    cli_saved_input paths = claim(saver, name, is_video);
    release(saver, &paths);
}

static cli_saved_input *find_open(cli_saver *saver, const cli_item *item) {
    for (size_t i = 0; i < saver->open_count; i++)
        if (saver->open[i].input == item->input) return &saver->open[i];
    return NULL;
}

/* Darknet keeps the labels that people made beside their pictures. */
static bool would_replace_truth(const cli_item *item, const char *path, const cli_text *labels) {
    const char *source = item->report.source;
    char *beside = cli_format("%.*s.txt", (int)(cli_extension(source) - source), source);
    uint64_t key = cli_file_key(path);
    cli_text old = {0};
    bool would =
        key && key == cli_file_key(beside) &&
        !(cli_text_read(path, &old, &(besra_error){""}) && strcmp(old.data, labels->data) == 0);
    free(beside), free(old.data);
    return would;
}

static void save_labels(cli_saver *saver, const cli_item *item, const char *claimed) {
    char *path = item->report.is_video ? cli_format("%s/%06zu.txt", claimed, item->report.frame)
                                       : cli_format("%s", claimed);
    cli_text labels = {0};
    besra_error error;
    cli_text_add(&labels, "");
    cli_format_yolo_labels(&item->report, &labels);
    if (would_replace_truth(item, path, &labels)) {
        snprintf(error.message, sizeof error.message,
                 "%s: was left as it is, since it holds other labels for the "
                 "picture beside it; give --save-labels another folder",
                 path);
        fail(saver, error.message, false);
    } else if (has_folder(saver, path)) {
        check_written(saver,
                      media_file_write(
                          path, (media_bytes){(const uint8_t *)labels.data, labels.size}, &error),
                      &error);
    }
    free(labels.data), free(path);
}

static char *crop_path(cli_saver *saver, const cli_item *item, const char *stem, size_t index) {
    cli_label_room room;
    const char *label =
        cli_class_label(&saver->classes, item->report.detections[index].class_id, &room);
    cli_text path = {0};
    cli_text_printf(&path, "%s/", saver->crops);
    for (const char *at = label; *at && (at - label < MOST_LABEL_BYTES || (*at & 0xc0) == 0x80);
         at++)
        cli_text_append(&path, *at == '/' || (at == label && *at == '.') ? "_" : at, 1);
    cli_text_add(&path, stem + strlen(ANY_CLASS_FOLDER));
    if (item->report.is_video) cli_text_printf(&path, ".frames/%06zu", item->report.frame);
    size_t numbered = path.size;
    cli_text_printf(&path, "_%zu.jpg", index);
    for (size_t copy = 2; cli_may_be_input(saver->guard, path.data); copy++) {
        path.size = numbered;
        cli_text_printf(&path, "_%zu-%zu.jpg", index, copy);
    }
    return path.data;
}

static void save_crops(cli_saver *saver, const cli_item *item, const char *stem) {
    for (size_t i = 0; i < item->report.count && !cli_should_stop(); i++) {
        char *path = crop_path(saver, item, stem, i);
        media_image crop = {0};
        besra_error error;
        if (has_folder(saver, path))
            check_written(
                saver,
                media_image_crop(&item->image, &item->report.detections[i], &crop, &error) &&
                    media_image_write(path, &crop, &error),
                &error);
        media_image_free(&crop);
        free(path);
    }
}

/* Tools pair labels with pictures by name, so a name that had to change must be told. */
static void warn_if_renamed(cli_saver *saver, const cli_item *item, const char *labels) {
    size_t stem = (size_t)(cli_extension(item->name) - item->name);
    if (item->report.is_video ||
        strlen(labels) == strlen(saver->labels) + 1 + stem + strlen(".txt"))
        return;
    cli_say(EXIT_DONE, "warning: the labels of %s are in %s, because its own name is taken",
            item->report.source, labels);
}

void cli_save_before_painting(cli_saver *saver, const cli_item *item) {
    if (item->is_first && *item->name && (saver->pictures || saver->labels || saver->crops)) {
        CLI_PUSH(saver->open, saver->open_count, claim(saver, item->name, item->report.is_video));
        saver->open[saver->open_count - 1].input = item->input;
    }
    const cli_saved_input *paths = find_open(saver, item);
    if (!paths || !cli_item_has_results(item)) return;
    if (paths->labels)
        warn_if_renamed(saver, item, paths->labels), save_labels(saver, item, paths->labels);
    if (paths->crop_stem) save_crops(saver, item, paths->crop_stem);
}

static void save_frame(cli_saver *saver, const cli_item *item, cli_saved_input *paths) {
    besra_error error;
    if (!paths->film && !has_folder(saver, paths->picture)) {
        cli_stop();
        return;
    }
    if (!paths->film)
        paths->film =
            media_film_create(paths->picture, &item->image, item->rate, item->pixel_aspect, &error);
    if (paths->film && media_film_add(paths->film, &item->image, item->report.time, &error)) return;
    fail_film(saver, paths, &error);
    media_film_close(paths->film, &error);
    paths->film = NULL;
}

static void save_picture(cli_saver *saver, const cli_item *item, const char *path) {
    besra_error error;
    if (!has_folder(saver, path)) return;
    bool is_written = media_image_write(path, &item->image, &error);
    check_written(saver, is_written, &error);
    if (is_written) announce(saver, path);
}

void cli_save_after_painting(cli_saver *saver, const cli_item *item) {
    cli_saved_input *paths = find_open(saver, item);
    if (!paths) return;
    if (paths->picture && cli_item_has_results(item)) {
        if (item->report.is_video)
            save_frame(saver, item, paths);
        else
            save_picture(saver, item, paths->picture);
    }
    if (!item->is_last) return;
    release(saver, paths);
    *paths = saver->open[--saver->open_count];
}

bool cli_saver_close(cli_saver *saver) {
    for (size_t i = 0; i < saver->open_count; i++) release(saver, &saver->open[i]);
    free(saver->open), free(saver->pictures), free(saver->labels), free(saver->crops);
    return !saver->has_failed;
}
