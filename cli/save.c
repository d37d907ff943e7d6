#include "cli/save.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/load.h"

static int by_text(const void *left, const void *right) { return strcmp(left, right); }

/* Takes over the path. False if it was taken already. */
static bool take(cli_saver *saver, char *path) {
    char **found = tsearch(path, &saver->taken, by_text);
    if (found && *found == path) return true;
    free(path);
    return false;
}

int cli_saver_open(cli_saver *saver, const char *directory, const cli_list *inputs) {
    CLI_TRY(cli_make_directory(directory));
    saver->directory = directory;
    for (size_t i = 0; i < inputs->count; i++) {
        char *real = realpath(inputs->items[i], NULL);
        if (real) take(saver, real);
    }
    besra_error error;
    saver->font = media_font_open(&error);
    return saver->font ? EXIT_DONE
                       : cli_say(EXIT_DONE, "warning: boxes are drawn without labels, because %s",
                                 error.message);
}

void cli_saver_close(cli_saver *saver) {
    media_font_close(saver->font);
    tdestroy(saver->taken, free);
}

static void draw_label(cli_saver *saver, const media_image *image, media_labels *labels,
                       const cli_classes *classes, const besra_detection *d) {
    char text[256];
    cli_label_room room;
    const char *label = cli_class_label(classes, d->class_id, &room);
    snprintf(text, sizeof text, "%.240s %.2f", label, d->score);
    if (media_draw_label(image, saver->font, labels, d, text)) return;
    snprintf(text, sizeof text, "class %d %.2f", d->class_id, d->score);
    media_draw_label(image, saver->font, labels, d, text);
    if (!saver->warned_of_glyphs)
        cli_say(EXIT_DONE,
                "warning: no font has the characters of `%s`, so its id is drawn; install one, "
                "such as fonts-noto-core or fonts-noto-cjk",
                label);
    saver->warned_of_glyphs = true;
}

/* NULL, with errno set, on failure. The saver owns the result. */
static const char *choose_path(cli_saver *saver, const char *source) {
    const char *slash = strrchr(source, '/'), *name = slash ? slash + 1 : source,
               *dot = strrchr(name, '.');
    bool keeps_extension =
        dot && (!strcasecmp(dot, ".png") || !strcasecmp(dot, ".jpg") || !strcasecmp(dot, ".jpeg"));
    int stem = (int)(keeps_extension ? (size_t)(dot - name) : strlen(name));
    char *directory = realpath(saver->directory, NULL), *path = NULL, suffix[16] = "";
    for (int copy = 2; directory; copy++) {
        if (asprintf(&path, "%s/%.*s%s%s", directory, stem, name, suffix,
                     keeps_extension ? dot : ".jpg") < 0)
            path = NULL;
        if (!path || take(saver, path)) break;
        snprintf(suffix, sizeof suffix, "-%d", copy);
    }
    free(directory);
    return path;
}

int cli_saver_write(cli_saver *saver, const media_image *image, const cli_classes *classes,
                    const cli_report *report) {
    /* The best boxes go over the others, and labels over all. */
    for (size_t i = report->count; i-- > 0;) media_draw_box(image, &report->detections[i]);
    media_labels labels = {0};
    for (size_t i = 0; saver->font && i < report->count; i++)
        draw_label(saver, image, &labels, classes, &report->detections[i]);
    const char *path = choose_path(saver, report->source);
    if (!path) return cli_say(EXIT_FAILED, "%s: %s", saver->directory, strerror(errno));
    besra_error error;
    if (!media_image_write(path, image, &error)) return cli_say(EXIT_FAILED, "%s", error.message);
    return cli_say(EXIT_DONE, "saved %s", path);
}
