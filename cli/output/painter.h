/* Draws a picture's detections on it, with their labels. */
#ifndef CLI_OUTPUT_PAINTER_H
#define CLI_OUTPUT_PAINTER_H

#include "cli/report.h"
#include "media/draw.h"

/* Start from zeros. */
typedef struct {
    media_font *font;
    bool has_sought_font, warned_of_glyphs;
} cli_painter;

void cli_paint(cli_painter *painter, const media_image *image, const cli_classes *classes,
               const cli_report *report);
void cli_painter_free(cli_painter *painter);

#endif
