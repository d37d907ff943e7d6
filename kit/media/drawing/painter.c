/* Boxes, keypoints and labels, drawn on a picture. */
#include <stdio.h>
#include <stdlib.h>

#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "media/drawing/font.h"
#include "media/picture.h"
#include "media/results/record.h"

enum { LEAST_TEXT_SIZE = 12, GREATEST_TEXT_SIZE = 200, REMEMBERED_LABELS = 256 };
/* Below this score a model has not seen the keypoint, and only guesses its place. */
static const float VISIBLE_KEYPOINT = 0.5f;

struct besra_painter {
    besra_observer observer;
    media_font *font;
    bool has_sought_font, has_warned_of_glyphs;
};

typedef struct {
    uint8_t channels[MEDIA_RGB_BYTES];
} colour;

static const colour BLACK = {{0, 0, 0}};

typedef struct {
    int left, top, width, height;
} rectangle;

/* One picture, with the places of its latest labels, which the next one keeps clear of. */
typedef struct {
    const besra_picture *picture;
    int text_size; /* In pixels. Everything else is drawn in proportion. */
    rectangle labels[REMEMBERED_LABELS];
    size_t label_count;
} canvas;

/* Hues a golden angle apart, light enough for black text. */
static colour colour_of(int32_t index) {
    const double golden_angle = 2.39996;
    const double third_turn = 2.0944;
    colour result;
    for (int c = 0; c < MEDIA_RGB_BYTES; c++)
        result.channels[c] = (uint8_t)(175 + 80 * cos(index * golden_angle + (c - 1) * third_turn));
    return result;
}

/* Far enough outside any picture, and so is NaN; but sums of them cannot overflow. */
static int to_pixel(float coordinate) {
    return (int)lrintf(fminf(fmaxf(coordinate, -2.0f * MEDIA_MAX_SIDE), 2.0f * MEDIA_MAX_SIDE));
}

static void blend(const besra_picture *picture, int x, int y, colour paint, int coverage) {
    if (x < 0 || y < 0 || x >= (int)picture->width || y >= (int)picture->height) return;
    uint8_t *pixel = media_pixel(picture, (size_t)x, (size_t)y);
    for (int c = 0; c < MEDIA_RGB_BYTES; c++)
        pixel[c] = (uint8_t)((pixel[c] * (255 - coverage) + paint.channels[c] * coverage) / 255);
}

static void fill(const besra_picture *picture, rectangle area, colour paint) {
    int right = BESRA_MIN(area.left + area.width, (int)picture->width);
    int bottom = BESRA_MIN(area.top + area.height, (int)picture->height);
    for (int y = BESRA_MAX(area.top, 0); y < bottom; y++)
        for (int x = BESRA_MAX(area.left, 0); x < right; x++) blend(picture, x, y, paint, 255);
}

static void draw_box(const canvas *c, const besra_detection *detection) {
    int left = to_pixel(detection->x1);
    int top = to_pixel(detection->y1);
    int width = to_pixel(detection->x2) - left;
    int height = to_pixel(detection->y2) - top;
    int line = c->text_size / 6;
    colour paint = colour_of(detection->class_id);
    fill(c->picture, (rectangle){left, top, width, line}, paint);
    fill(c->picture, (rectangle){left, top + height - line, width, line}, paint);
    fill(c->picture, (rectangle){left, top, line, height}, paint);
    fill(c->picture, (rectangle){left + width - line, top, line, height}, paint);
}

static void draw_disc(const besra_picture *picture, float x, float y, float radius, colour paint) {
    for (int row = to_pixel(y - radius) - 1; row <= to_pixel(y + radius); row++) {
        for (int column = to_pixel(x - radius) - 1; column <= to_pixel(x + radius); column++) {
            float distance = hypotf((float)column + 0.5f - x, (float)row + 0.5f - y);
            float coverage = fminf(fmaxf(radius + 0.5f - distance, 0), 1);
            blend(picture, column, row, paint, (int)lrintf(coverage * 255));
        }
    }
}

/* Dots with a dark rim, in a colour for each keypoint. They shrink on a small object, so that they
 * do not hide it. */
static void draw_keypoints(const canvas *c, const besra_detection *detection, const float *points,
                           size_t count) {
    const float least_radius = 1.5f;
    float side = fmaxf(detection->x2 - detection->x1, detection->y2 - detection->y1);
    float radius = fmaxf(fminf((float)c->text_size / 4, side / 20), least_radius);
    for (size_t i = 0; i < count; i++, points += 3) {
        if (!(points[2] >= VISIBLE_KEYPOINT)) continue;
        draw_disc(c->picture, points[0], points[1], radius + 1, BLACK);
        draw_disc(c->picture, points[0], points[1], radius, colour_of((int32_t)i + 1));
    }
}

static bool is_taken(const canvas *c, rectangle area) {
    for (size_t i = 0; i < BESRA_MIN(c->label_count, REMEMBERED_LABELS); i++) {
        rectangle other = c->labels[i];
        if (abs(other.top - area.top) < area.height && other.left < area.left + area.width &&
            area.left < other.left + other.width)
            return true;
    }
    return false;
}

/* Above the box, or else the first free place inside it. False if there is none. */
static bool place_label(canvas *c, const besra_detection *detection, rectangle *area) {
    int last_left = (int)c->picture->width - area->width;
    int last_top = BESRA_MIN(to_pixel(detection->y2), (int)c->picture->height - area->height);
    area->left = BESRA_MAX(BESRA_MIN(to_pixel(detection->x1), last_left), 0);
    area->top = BESRA_MAX(to_pixel(detection->y1), 0);
    if (area->top >= area->height) area->top -= area->height;
    while (is_taken(c, *area))
        if (++area->top > last_top) return false;
    c->labels[c->label_count++ % REMEMBERED_LABELS] = *area;
    return true;
}

static void draw_glyph(const besra_picture *picture, const media_glyph *glyph, int pen,
                       int baseline) {
    for (int y = 0; y < glyph->height; y++)
        for (int x = 0; x < glyph->width; x++)
            blend(picture, pen + glyph->left + x, baseline - glyph->top + y, BLACK,
                  glyph->coverage[y * glyph->stride + x]);
}

/* False, with nothing drawn, if no font has one of the characters. */
static bool draw_text(canvas *c, media_font *font, const besra_detection *detection,
                      const char *text) {
    int margin = c->text_size / 4;
    rectangle area = {.width = 2 * margin, .height = c->text_size + 2 * margin};
    media_glyph glyph;
    for (const char *at = text; *at; area.width += glyph.advance)
        if (!media_font_next_glyph(font, &at, c->text_size, &glyph)) return false;
    if (!place_label(c, detection, &area)) return true;
    fill(c->picture, area, colour_of(detection->class_id));
    int pen = area.left + margin;
    int baseline = area.top + margin + c->text_size * 5 / 6;
    while (*text && media_font_next_glyph(font, &text, c->text_size, &glyph)) {
        draw_glyph(c->picture, &glyph, pen, baseline);
        pen += glyph.advance;
    }
    return true;
}

static void draw_label(besra_painter *painter, canvas *c, const besra_record *record,
                       const besra_detection *detection) {
    const char *name = besra_record_class_name(record, detection->class_id);
    char text[256];
    if (name)
        snprintf(text, sizeof text, "%.240s %.2f", name, detection->score);
    else
        snprintf(text, sizeof text, "%d %.2f", detection->class_id, detection->score);
    if (draw_text(c, painter->font, detection, text) || !name) return;
    snprintf(text, sizeof text, "class %d %.2f", detection->class_id, detection->score);
    draw_text(c, painter->font, detection, text);
    if (!painter->has_warned_of_glyphs)
        kit_notice(&painter->observer,
                   "warning: no font has the characters of `%s`, so its id is drawn; install one, "
                   "such as fonts-noto-core or fonts-noto-cjk",
                   name);
    painter->has_warned_of_glyphs = true;
}

besra_status besra_painter_create(const besra_observer *observer, besra_painter **out,
                                  besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    if (!*out) return BESRA_OUT_OF_MEMORY(error);
    if (observer) (*out)->observer = *observer;
    return BESRA_OK;
}

void besra_painter_destroy(besra_painter *painter) {
    if (painter) media_font_close(painter->font);
    free(painter);
}

static void seek_font(besra_painter *painter) {
    if (painter->has_sought_font) return;
    painter->has_sought_font = true;
    besra_error why;
    if (media_font_open(&painter->font, &why) != BESRA_OK)
        kit_notice(&painter->observer, "warning: boxes are drawn without labels, because %s",
                   why.message);
}

besra_status besra_painter_draw(besra_painter *painter, const besra_picture *picture,
                                const besra_record *record, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, painter);
    BESRA_TRY(media_picture_require(picture, error));
    besra_record ours;
    BESRA_TRY(media_record_read(record, &ours, error));
    int text_size = (int)(picture->width + picture->height) / 90;
    canvas c = {.picture = picture,
                .text_size = BESRA_MIN(BESRA_MAX(text_size, LEAST_TEXT_SIZE), GREATEST_TEXT_SIZE)};
    /* The best detection lies on top, and has the first choice of a place for its label. */
    for (size_t i = ours.count; i-- > 0;) draw_box(&c, &ours.detections[i]);
    seek_font(painter);
    locale_t callers = uselocale(besra_c_locale());
    for (size_t i = 0; painter->font && i < ours.count; i++)
        draw_label(painter, &c, &ours, &ours.detections[i]);
    uselocale(callers);
    for (size_t i = ours.count; ours.keypoints && i-- > 0;)
        draw_keypoints(&c, &ours.detections[i], ours.keypoints + i * ours.keypoint_count * 3,
                       ours.keypoint_count);
    return BESRA_OK;
}
