/* Keeps the fonts, the options and each video's scene, and draws a record's parts in order. */
#include <stdlib.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/sized.h"
#include "base/text.h"
#include "media/drawing/drawing.h"

enum { LEAST_TEXT_SIZE = 12, GREATEST_TEXT_SIZE = 200, GREATEST_LINE_WIDTH = 100 };
/* By default, text grows by a pixel for so many of the picture's width and height together. */
enum { BASE_TEXT_SIZE = 8, PIXELS_FOR_EACH_MORE = 210, LINES_IN_TEXT = 6 };
/* Of more videos at once than this, the one that has waited longest is forgotten. */
enum { MOST_VIDEOS = 1024 };

typedef struct {
    uint64_t tag, frame;
    uint64_t last_use;
    uint32_t width, height;
    media_scene scene;
} video;

struct besra_painter {
    besra_observer observer;
    besra_painter_options options;
    media_font *font;
    bool has_sought_font, has_warned_of_glyphs;
    besra_picture background; /* As given; a colour is one pixel. */
    besra_picture fitted;     /* That, at the size of the latest matte. */
    video *videos;
    size_t video_count;
    uint64_t uses;
};

void besra_painter_options_init(besra_painter_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_painter_options){0}, sizeof *options);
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
    if (!painter) return;
    media_font_close(painter->font);
    besra_picture_free(&painter->background);
    besra_picture_free(&painter->fitted);
    for (size_t i = 0; i < painter->video_count; i++) free(painter->videos[i].scene.trails);
    free(painter->videos);
    free(painter);
}

/* ---- Backgrounds ----------------------------------------------------------------------------- */

static besra_status read_background(const char *given, besra_picture *background,
                                    besra_error *error) {
    media_colour colour;
    if (media_colour_parse(given, &colour)) {
        BESRA_TRY(media_picture_allocate(background, 1, 1, error));
        memcpy(background->pixels, colour.channels, sizeof colour.channels);
        return BESRA_OK;
    }
    BESRA_REQUIRE(error, besra_file_exists(given),
                  "the background %s is no file; expected a picture, a colour as in "
                  "#00b140, or white, black, grey, red, green or blue",
                  given);
    return besra_picture_read(given, NULL, background, error);
}

/* It covers the picture and keeps its shape, so two of its sides may be cut. */
static besra_status fit_background(besra_painter *painter, const besra_picture *picture,
                                   besra_error *error) {
    besra_picture *whole = &painter->background, *fitted = &painter->fitted;
    if (fitted->width == picture->width && fitted->height == picture->height) return BESRA_OK;
    if (!whole->pixels) BESRA_TRY(read_background("green", whole, error));
    float width = (float)whole->width, height = (float)whole->height;
    float scale = fminf(width / (float)picture->width, height / (float)picture->height);
    float dx = (width - (float)picture->width * scale) / 2;
    float dy = (height - (float)picture->height * scale) / 2;
    besra_detection middle = {.x1 = dx, .y1 = dy, .x2 = width - dx, .y2 = height - dy};
    besra_picture crop = {0};
    BESRA_TRY(besra_picture_crop(whole, &middle, &crop, error));
    besra_status status =
        besra_picture_scale(&crop, picture->width, picture->height, fitted, error);
    besra_picture_free(&crop);
    return status;
}

besra_status besra_painter_set_options(besra_painter *painter, const besra_painter_options *options,
                                       besra_error *error) {
    BESRA_REQUIRE_POINTER(error, painter);
    besra_painter_options whole = {0};
    if (options)
        BESRA_TRY(besra_sized_read(&whole, sizeof whole, options, "besra_painter_options", error));
    BESRA_REQUIRE(error, whole.line_width <= GREATEST_LINE_WIDTH,
                  "`line_width` is %u; expected at most %d", whole.line_width, GREATEST_LINE_WIDTH);
    BESRA_REQUIRE(error, whole.labels >= BESRA_LABELS_FULL && whole.labels <= BESRA_LABELS_NONE,
                  "besra_painter_options: labels is %d; expected a besra_label_style",
                  whole.labels);
    besra_picture background = {0};
    if (whole.background) BESRA_TRY(read_background(whole.background, &background, error));
    besra_picture_free(&painter->background);
    besra_picture_free(&painter->fitted);
    painter->background = background;
    painter->options = whole;
    painter->options.background = NULL;
    return BESRA_OK;
}

/* ---- Drawing --------------------------------------------------------------------------------- */

static media_font *font_of(besra_painter *painter) {
    if (painter->has_sought_font) return painter->font;
    painter->has_sought_font = true;
    besra_error why;
    if (media_font_open(&painter->font, &why) != BESRA_OK)
        kit_notice(&painter->observer, "warning: boxes are drawn without labels, because %s",
                   why.message);
    return painter->font;
}

/* The video with that tag; or else a new one, or the one to forget. NULL if memory ran out. */
static video *find_video(besra_painter *painter, uint64_t tag) {
    video *oldest = painter->videos;
    for (size_t i = 0; i < painter->video_count; i++) {
        if (painter->videos[i].tag == tag) return &painter->videos[i];
        if (painter->videos[i].last_use < oldest->last_use) oldest = &painter->videos[i];
    }
    if (painter->video_count == MOST_VIDEOS) return oldest;
    video fresh = {0};
    if (KIT_APPEND(painter->videos, painter->video_count, fresh, NULL) != BESRA_OK) return NULL;
    return &painter->videos[painter->video_count - 1];
}

static besra_status find_scene(besra_painter *painter, media_drawing *d, besra_error *error) {
    const besra_record *record = d->record;
    video *found = find_video(painter, record->tag);
    if (!found) return BESRA_OUT_OF_MEMORY(error);
    bool goes_on = found->tag == record->tag && found->frame <= record->frame &&
                   found->width == d->picture->width && found->height == d->picture->height;
    if (!goes_on) {
        free(found->scene.trails);
        *found =
            (video){.tag = record->tag, .width = d->picture->width, .height = d->picture->height};
    }
    found->frame = record->frame;
    found->last_use = ++painter->uses;
    d->scene = &found->scene;
    return BESRA_OK;
}

static void choose_sizes(const besra_painter_options *options, media_drawing *d) {
    int text_size =
        BASE_TEXT_SIZE + (int)(d->picture->width + d->picture->height) / PIXELS_FOR_EACH_MORE;
    d->is_line_width_given = options->line_width != 0;
    if (d->is_line_width_given) text_size = (int)options->line_width * LINES_IN_TEXT;
    d->text_size = BESRA_MIN(BESRA_MAX(text_size, LEAST_TEXT_SIZE), GREATEST_TEXT_SIZE);
    d->line_width = options->line_width ? (int)options->line_width : d->text_size / LINES_IN_TEXT;
}

static besra_status draw_detections(media_drawing *d, besra_error *error) {
    media_choose_object_colours(d);
    media_draw_places(d);
    BESRA_TRY(media_draw_trails(d, error));
    BESRA_TRY(media_draw_objects(d, error));
    media_label_places(d);
    return media_label_objects(d, error);
}

static besra_status draw(besra_painter *painter, media_drawing *d, besra_error *error) {
    const besra_record *record = d->record;
    if (record->alpha) {
        BESRA_TRY(fit_background(painter, d->picture, error));
        media_replace_background(d, &painter->fitted);
        return BESRA_OK;
    }
    if (record->is_video) BESRA_TRY(find_scene(painter, d, error));
    choose_sizes(&painter->options, d);
    if (d->label_style != BESRA_LABELS_NONE) d->font = font_of(painter);
    if (d->font) BESRA_TRY(media_bitmap_create(d->picture, &d->taken, error));
    if (record->class_map)
        media_draw_class_map(d);
    else if (record->depth)
        media_draw_depth(d);
    else if (record->class_scores)
        media_draw_best_classes(d);
    else
        return draw_detections(d, error);
    return BESRA_OK;
}

besra_status besra_painter_draw(besra_painter *painter, const besra_picture *picture,
                                const besra_record *record, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, painter);
    besra_record whole;
    BESRA_TRY(media_record_read_for(picture, record, &whole, error));
    media_scene alone = {0};
    media_drawing d = {.picture = picture,
                       .record = &whole,
                       .scene = &alone,
                       .label_style = painter->options.labels};
    locale_t callers = uselocale(besra_c_locale());
    besra_status status = draw(painter, &d, error);
    uselocale(callers);
    free(d.taken.words);
    free(alone.trails);
    if (d.unwritable && !painter->has_warned_of_glyphs) {
        painter->has_warned_of_glyphs = true;
        kit_notice(&painter->observer,
                   "warning: no font has the characters of `%s`, so its id is drawn; install one, "
                   "such as fonts-noto-core or fonts-noto-cjk",
                   d.unwritable);
    }
    return status;
}
