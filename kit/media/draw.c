#include "media/draw.h"

#include <math.h>
#include <stdlib.h>

#include "media/utf8.h"

typedef struct {
    uint8_t channels[3];
} colour;

static int clamp(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

/* Hues a golden angle apart, light enough for black text. */
static colour colour_of(int32_t class_id) {
    colour result;
    for (int c = 0; c < 3; c++)
        result.channels[c] = (uint8_t)(175 + 80 * cos(class_id * 2.39996 + (c - 1) * 2.0944));
    return result;
}

static int text_size(const media_image *image) {
    return clamp((int)((image->width + image->height) / 90), 12, 200);
}

static void blend(const media_image *image, int x, int y, colour paint, int coverage) {
    if (x < 0 || y < 0 || x >= (int)image->width || y >= (int)image->height) return;
    uint8_t *pixel = image->pixels + ((size_t)y * image->width + (size_t)x) * 3;
    for (int c = 0; c < 3; c++)
        pixel[c] = (uint8_t)((pixel[c] * (255 - coverage) + paint.channels[c] * coverage) / 255);
}

static void fill(const media_image *image, int left, int top, int width, int height, colour paint) {
    for (int y = top; y < top + height; y++)
        for (int x = left; x < left + width; x++) blend(image, x, y, paint, 255);
}

void media_draw_box(const media_image *image, const besra_detection *detection) {
    int left = (int)lrintf(detection->x1), top = (int)lrintf(detection->y1),
        line = text_size(image) / 6;
    int width = (int)lrintf(detection->x2) - left, height = (int)lrintf(detection->y2) - top;
    colour paint = colour_of(detection->class_id);
    fill(image, left, top, width, line, paint);
    fill(image, left, top + height - line, width, line, paint);
    fill(image, left, top, line, height, paint);
    fill(image, left + width - line, top, line, height, paint);
}

enum { REMEMBERED = sizeof((media_labels){0}.places) / sizeof((media_labels){0}.places[0]) };

static bool is_taken(const media_labels *labels, int left, int top, int width, int height) {
    for (size_t i = 0; i < labels->count && i < REMEMBERED; i++)
        if (abs(labels->places[i].top - top) < height && labels->places[i].left < left + width &&
            left < labels->places[i].left + labels->places[i].width)
            return true;
    return false;
}

static bool draw_text(const media_image *image, media_font *font, media_labels *labels,
                      const besra_detection *detection, const char *text) {
    int size = text_size(image), margin = size / 4, width = 2 * margin, height = size + 2 * margin;
    media_glyph glyph;
    for (const char *at = text; *at; width += glyph.advance)
        if (!media_font_glyph(font, media_utf8_next(&at), size, &glyph)) return false;
    int left = (int)lrintf(fmaxf(fminf(detection->x1, (float)((int)image->width - width)), 0));
    int top = (int)lrintf(detection->y1);
    if (top >= height) top -= height;
    while (is_taken(labels, left, top, width, height))
        if ((float)++top > detection->y2 || top + height > (int)image->height) return true;
    size_t slot = labels->count++ % REMEMBERED;
    labels->places[slot].left = left, labels->places[slot].top = top,
    labels->places[slot].width = width;
    fill(image, left, top, width, height, colour_of(detection->class_id));
    int pen = left + margin, baseline = top + margin + size * 5 / 6;
    for (const char *at = text; *at && media_font_glyph(font, media_utf8_next(&at), size, &glyph);
         pen += glyph.advance)
        for (int y = 0; y < glyph.height; y++)
            for (int x = 0; x < glyph.width; x++)
                blend(image, pen + glyph.left + x, baseline - glyph.top + y, (colour){{0}},
                      glyph.coverage[y * glyph.stride + x]);
    return true;
}

bool media_draw_label(const media_image *image, media_font *font, media_labels *labels,
                      const besra_detection *detection, const char *name) {
    char text[256];
    snprintf(text, sizeof text, "%.240s %.2f", name, detection->score);
    if (draw_text(image, font, labels, detection, text)) return true;
    snprintf(text, sizeof text, "class %d %.2f", detection->class_id, detection->score);
    draw_text(image, font, labels, detection, text);
    return false;
}
