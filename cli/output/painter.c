#include "cli/output/painter.h"

#include "cli/options.h"

static void draw_label(cli_painter *painter, const media_image *image, media_labels *labels,
                       const cli_classes *classes, const besra_detection *d) {
    cli_label_room room;
    const char *label = cli_class_label(classes, d->class_id, &room);
    if (media_draw_label(image, painter->font, labels, d, label)) return;
    if (!painter->warned_of_glyphs)
        cli_say(EXIT_DONE,
                "warning: no font has the characters of `%s`, so its id is drawn; install one, "
                "such as fonts-noto-core or fonts-noto-cjk",
                label);
    painter->warned_of_glyphs = true;
}

void cli_paint(cli_painter *painter, const media_image *image, const cli_classes *classes,
               const cli_report *report) {
    besra_error error;
    if (!painter->has_sought_font && !(painter->font = media_font_open(&error)))
        cli_say(EXIT_DONE, "warning: boxes are drawn without labels, because %s", error.message);
    painter->has_sought_font = true;
    /* The best boxes go over the others, and labels over all. */
    for (size_t i = report->count; i-- > 0;) media_draw_box(image, &report->detections[i]);
    media_labels labels = {0};
    for (size_t i = 0; painter->font && i < report->count; i++)
        draw_label(painter, image, &labels, classes, &report->detections[i]);
}

void cli_painter_free(cli_painter *painter) { media_font_close(painter->font); }
