/* Text on a picture: labels that keep clear of each other and of small objects, and legends. */
#include <stdio.h>

#include "media/drawing/drawing.h"

/* A label may lie on an object of this many squares of the text's size: about six labels. */
enum { LEAST_SQUARES_UNDER_LABEL = 50 };
enum { LEGEND_COVERAGE = 190, BAR_COVERAGE = 130 };

static int margin_of(const media_drawing *d) { return d->text_size / 4; }
static int line_height(const media_drawing *d) { return d->text_size + d->text_size / 3; }

/* Characters that no font has take no space. */
static int measure(const media_drawing *d, const char *text, bool *is_whole) {
    int width = 0;
    media_glyph glyph;
    while (*text) {
        if (media_font_next_glyph(d->font, &text, d->text_size, &glyph))
            width += glyph.advance;
        else if (is_whole)
            *is_whole = false;
    }
    return width;
}

static void draw_glyph(const besra_picture *picture, const media_glyph *glyph, int pen,
                       int baseline, media_colour ink) {
    media_rectangle whole = {pen + glyph->left, baseline - glyph->top, glyph->width, glyph->height};
    media_rectangle area = media_clip(picture, whole);
    for (int y = area.top; y < area.top + area.height; y++)
        for (int x = area.left; x < area.left + area.width; x++)
            media_blend(media_pixel(picture, (size_t)x, (size_t)y), ink.channels,
                        glyph->coverage[(y - whole.top) * glyph->stride + x - whole.left]);
}

static void write_line(const media_drawing *d, int pen, int top, const char *text,
                       media_colour ink) {
    media_glyph glyph;
    while (*text) {
        if (!media_font_next_glyph(d->font, &text, d->text_size, &glyph)) continue;
        draw_glyph(d->picture, &glyph, pen, top + d->text_size, ink);
        pen += glyph.advance;
    }
}

const char *media_class_text(media_drawing *d, const besra_record *record, int32_t class_id,
                             media_label_buffer *buffer) {
    const char *name = media_record_label(record, class_id, buffer);
    bool is_whole = true;
    if (d->font) measure(d, name, &is_whole);
    if (is_whole) return name;
    d->unwritable = besra_record_class_name(record, class_id);
    return media_record_label(&(besra_record){0}, class_id, buffer);
}

bool media_is_small(const media_drawing *d, media_rectangle object) {
    int64_t square = (int64_t)d->text_size * d->text_size;
    return (int64_t)object.width * object.height < LEAST_SQUARES_UNDER_LABEL * square;
}

static media_rectangle moved_inside(const besra_picture *picture, media_rectangle area) {
    area.left = BESRA_MAX(BESRA_MIN(area.left, (int)picture->width - area.width), 0);
    area.top = BESRA_MAX(BESRA_MIN(area.top, (int)picture->height - area.height), 0);
    return area;
}

static bool is_clear(const media_drawing *d, media_rectangle area) {
    return media_bitmap_is_clear(&d->taken, media_clip(d->picture, area));
}

static media_rectangle size_of_label(const media_drawing *d, const char *text) {
    return (media_rectangle){.width = measure(d, text, NULL) + 2 * margin_of(d),
                             .height = line_height(d)};
}

static void put_label(media_drawing *d, media_rectangle area, const char *text,
                      media_colour paper) {
    media_bitmap_set(&d->taken, media_clip(d->picture, area));
    if (d->is_trial) return;
    media_fill(d->picture, area, paper, MEDIA_OPAQUE);
    write_line(d, area.left + margin_of(d), area.top, text, media_ink_on(paper));
}

bool media_draw_label(media_drawing *d, media_rectangle object, const char *text,
                      media_colour paper) {
    if (!d->font) return true;
    media_rectangle area = size_of_label(d, text);
    int left = object.left, right = left + object.width;
    int top = object.top, bottom = top + object.height;
    /* Above, inside, below and beside, each touching the object. */
    const int places[][2] = {
        {left, top - area.height},
        {left, top},
        {right - area.width, top - area.height},
        {left, bottom},
        {right - area.width, bottom},
        {left, bottom - area.height},
        {left, BESRA_MIN(top + area.height, bottom)},
        {right, top},
        {left - area.width, top},
    };
    for (size_t i = 0; i < BESRA_COUNT(places); i++) {
        area.left = places[i][0];
        area.top = places[i][1];
        area = moved_inside(d->picture, area);
        if (!is_clear(d, area)) continue;
        put_label(d, area, text, paper);
        return true;
    }
    return false;
}

void media_draw_sign(media_drawing *d, media_point centre, const char *text, media_colour paper) {
    if (!d->font) return;
    media_rectangle area = size_of_label(d, text);
    area.left = media_to_pixel(centre.x) - area.width / 2;
    area.top = media_to_pixel(centre.y) - area.height / 2;
    put_label(d, moved_inside(d->picture, area), text, paper);
}

media_legend_row media_legend_row_of(media_drawing *d, const besra_record *record, int32_t class_id,
                                     media_colour colour) {
    media_legend_row row = {.colour = colour, .bar = MEDIA_NO_BAR};
    media_label_buffer buffer;
    snprintf(row.name, sizeof row.name, "%s", media_class_text(d, record, class_id, &buffer));
    return row;
}

static bool place_legend(const media_drawing *d, media_rectangle *area) {
    int gap = 2 * margin_of(d);
    int right = (int)d->picture->width - area->width - gap;
    int bottom = (int)d->picture->height - area->height - gap;
    const int corners[][2] = {{gap, gap}, {right, gap}, {gap, bottom}, {right, bottom}, {gap, gap}};
    for (size_t i = 0; i < BESRA_COUNT(corners); i++) {
        area->left = corners[i][0];
        area->top = corners[i][1];
        *area = moved_inside(d->picture, *area);
        if (is_clear(d, *area)) return true;
    }
    return false;
}

/* A bar, or else a swatch; the name; and the value on the right. */
static void draw_legend_row(const media_drawing *d, const media_legend_row *row,
                            media_rectangle area) {
    int margin = margin_of(d);
    int pen = area.left + margin;
    if (row->bar >= 0) {
        media_rectangle bar = area;
        bar.width = media_to_pixel(fminf(row->bar, 1) * (float)area.width);
        media_fill(d->picture, bar, row->colour, BAR_COVERAGE);
    } else {
        int side = area.height - margin;
        media_rectangle swatch = {pen, area.top + margin / 2, side, side};
        media_fill(d->picture, swatch, row->colour, MEDIA_OPAQUE);
        media_draw_frame(d->picture, swatch, 1, MEDIA_WHITE);
        pen += side + 2 * margin;
    }
    write_line(d, pen, area.top, row->name, MEDIA_WHITE);
    int value_left = area.left + area.width - margin - measure(d, row->value, NULL);
    write_line(d, value_left, area.top, row->value, MEDIA_WHITE);
}

bool media_draw_legend(media_drawing *d, const media_legend_row *rows, size_t count, bool insists) {
    if (!d->font || !count) return false;
    int margin = margin_of(d), pitch = line_height(d) + margin / 2;
    int fitting = BESRA_MAX((int)d->picture->height * 2 / 3 / pitch, 1);
    int shown = BESRA_MIN((int)count, fitting);
    int widest = 0;
    for (int i = 0; i < shown; i++) {
        int width = measure(d, rows[i].name, NULL) + measure(d, rows[i].value, NULL);
        if (rows[i].bar < 0) width += line_height(d) + margin;
        widest = BESRA_MAX(widest, width + d->text_size + 2 * margin);
    }
    media_rectangle area = {.width = widest + 2 * margin,
                            .height = shown * pitch - margin / 2 + 2 * margin};
    if (!place_legend(d, &area) && !insists) return false;
    media_bitmap_set(&d->taken, media_clip(d->picture, area));
    media_fill(d->picture, area, MEDIA_BLACK, LEGEND_COVERAGE);
    for (int i = 0; i < shown; i++) {
        media_rectangle line = {area.left + margin, area.top + margin + i * pitch, widest,
                                line_height(d)};
        draw_legend_row(d, &rows[i], line);
    }
    return true;
}
