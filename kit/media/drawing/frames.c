/* Results of a frame as a whole: its best classes, a class map, a depth map, or a matte. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "media/drawing/drawing.h"
#include "media/results/maps.h"

enum { OVERLAY_COVERAGE = 115, DEPTH_SAMPLES = 2048, DEPTH_LEVELS = 256 };

void media_draw_best_classes(media_drawing *d) {
    int32_t ids[MEDIA_BEST_CLASSES];
    media_legend_row rows[MEDIA_BEST_CLASSES];
    size_t count = besra_record_best_classes(d->record, ids, MEDIA_BEST_CLASSES);
    for (size_t i = 0; i < count; i++) {
        rows[i] = media_legend_row_of(d, d->record, ids[i], media_usual_colour(0));
        float score = d->record->class_scores[ids[i]];
        rows[i].bar = fmaxf(score, 0);
        if (d->label_style == BESRA_LABELS_FULL)
            snprintf(rows[i].value, sizeof rows[i].value, "%.2f", score);
    }
    media_draw_legend(d, rows, count, true);
}

static uint8_t *row_under_map(const media_drawing *d, size_t row) {
    return media_pixel(d->picture, d->record->map_x, d->record->map_y + row);
}

/* ---- Classes --------------------------------------------------------------------------------- */

static bool is_background(const besra_record *record, int32_t class_id) {
    static const char *const names[] = {"background", "_background_", "__background__", "bg"};
    const char *name = besra_record_class_name(record, class_id);
    for (size_t i = 0; name && i < BESRA_COUNT(names); i++)
        if (strcasecmp(name, names[i]) == 0) return true;
    return false;
}

void media_draw_class_map(media_drawing *d) {
    const besra_record *record = d->record;
    media_palette *palette = &d->scene->palette;
    media_class_area areas[MEDIA_MAP_CLASSES];
    size_t present = media_class_areas(record, areas), count = 0;
    media_palette_begin(palette);
    for (size_t i = 0; i < present; i++) {
        if (is_background(record, areas[i].class_id)) continue;
        areas[count++] = areas[i];
        media_palette_add(palette, areas[i].class_id);
    }
    media_palette_choose(palette);
    media_colour paints[MEDIA_MAP_CLASSES] = {0};
    uint8_t coverages[MEDIA_MAP_CLASSES] = {0};
    media_legend_row rows[MEDIA_LEGEND_ROWS];
    for (size_t i = 0; i < count; i++) {
        int32_t id = areas[i].class_id;
        paints[id] = media_palette_colour(palette, id);
        coverages[id] = OVERLAY_COVERAGE;
        if (i >= MEDIA_LEGEND_ROWS) continue;
        rows[i] = media_legend_row_of(d, record, id, paints[id]);
        if (d->label_style == BESRA_LABELS_FULL)
            snprintf(rows[i].value, sizeof rows[i].value, "%.1f%%",
                     100 * (double)areas[i].pixels / (double)media_map_size(record));
    }
    const uint8_t *id = record->class_map;
    for (size_t row = 0; row < record->map_height; row++) {
        uint8_t *pixel = row_under_map(d, row);
        for (size_t x = 0; x < record->map_width; x++, id++, pixel += MEDIA_RGB_BYTES)
            media_blend(pixel, paints[*id].channels, coverages[*id]);
    }
    media_draw_legend(d, rows, BESRA_MIN(count, MEDIA_LEGEND_ROWS), true);
}

/* ---- Depth ----------------------------------------------------------------------------------- */

/* Dark blue through purple and orange to pale yellow, ever lighter, as depth is usually shown. */
static media_colour depth_colour(int level) {
    static const media_colour stops[] = {{{4, 4, 24}},     {{48, 16, 104}},  {{116, 30, 128}},
                                         {{186, 54, 116}}, {{240, 100, 84}}, {{254, 176, 104}},
                                         {{252, 250, 190}}};
    int position = level * ((int)BESRA_COUNT(stops) - 1);
    int stop = position / DEPTH_LEVELS;
    media_colour colour = stops[stop];
    media_blend(colour.channels, stops[stop + 1].channels, (unsigned)(position % DEPTH_LEVELS));
    return colour;
}

static int compare_depths(const void *a, const void *b) {
    float left = *(const float *)a, right = *(const float *)b;
    return (left > right) - (left < right);
}

/* From the 1st percentile to the 99th, so that a few outliers do not darken the rest. In a video it
 * moves slowly, so that the picture does not flicker. */
static void update_depth_range(const media_drawing *d) {
    const double golden_fraction = 0.6180339887498949;
    const float adaptation = 0.2f;
    float samples[DEPTH_SAMPLES];
    size_t count = 0;
    for (int i = 0; i < DEPTH_SAMPLES; i++) {
        double place = fmod(i * golden_fraction, 1) * (double)media_map_size(d->record);
        samples[count] = d->record->depth[(size_t)place];
        count += isfinite(samples[count]) != 0;
    }
    if (!count) return;
    qsort(samples, count, sizeof *samples, compare_depths);
    media_scene *scene = d->scene;
    float weight = scene->has_depth_range ? adaptation : 1;
    scene->least_depth += weight * (samples[count / 100] - scene->least_depth);
    scene->greatest_depth += weight * (samples[count - 1 - count / 100] - scene->greatest_depth);
    scene->has_depth_range = true;
}

void media_draw_depth(media_drawing *d) {
    const besra_record *record = d->record;
    if (!media_map_size(record)) return;
    update_depth_range(d);
    media_colour paints[DEPTH_LEVELS];
    for (int level = 0; level < DEPTH_LEVELS; level++) paints[level] = depth_colour(level);
    float least = d->scene->least_depth, range = d->scene->greatest_depth - least;
    float scale = range > 0 ? DEPTH_LEVELS / range : 0;
    const float *depth = record->depth;
    for (size_t row = 0; row < record->map_height; row++) {
        uint8_t *pixel = row_under_map(d, row);
        for (size_t x = 0; x < record->map_width; x++, depth++, pixel += MEDIA_RGB_BYTES) {
            float level = (*depth - least) * scale;
            int index = level > 0 ? (int)BESRA_MIN(level, DEPTH_LEVELS - 1) : 0;
            memcpy(pixel, paints[index].channels, MEDIA_RGB_BYTES);
        }
    }
    media_legend_row rows[] = {{.colour = paints[DEPTH_LEVELS - 1], .bar = MEDIA_NO_BAR},
                               {.colour = paints[DEPTH_LEVELS / 2], .bar = MEDIA_NO_BAR},
                               {.colour = paints[0], .bar = MEDIA_NO_BAR}};
    for (int i = 0; i < 3; i++)
        snprintf(rows[i].value, sizeof rows[i].value, "%.4g", least + range * (float)(2 - i) / 2);
    if (d->label_style == BESRA_LABELS_FULL) media_draw_legend(d, rows, BESRA_COUNT(rows), true);
}

/* ---- Mattes ---------------------------------------------------------------------------------- */

/* What lies outside the map is background. */
static unsigned alpha_at(const besra_record *record, size_t x, size_t y) {
    size_t column = x - record->map_x, row = y - record->map_y;
    if (column >= record->map_width || row >= record->map_height) return 0;
    return record->alpha[row * record->map_width + column];
}

void media_replace_background(const media_drawing *d, const besra_picture *background) {
    for (size_t y = 0; y < d->picture->height; y++)
        for (size_t x = 0; x < d->picture->width; x++)
            media_blend(media_pixel(d->picture, x, y), media_pixel(background, x, y),
                        MEDIA_OPAQUE - alpha_at(d->record, x, y));
}

besra_status besra_picture_cut_out(const besra_picture *picture, const besra_record *record,
                                   void **data, size_t *size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, data);
    *data = NULL;
    BESRA_REQUIRE_POINTER(error, size);
    besra_record whole;
    BESRA_TRY(media_record_read_for(picture, record, &whole, error));
    BESRA_REQUIRE(error, whole.alpha, "%s: the record has no alpha; expected a matte's", __func__);
    uint8_t *rgba = calloc((size_t)picture->width * picture->height, MEDIA_RGBA_BYTES);
    if (!rgba) return BESRA_OUT_OF_MEMORY(error);
    uint8_t *pixel = rgba;
    for (size_t y = 0; y < picture->height; y++) {
        for (size_t x = 0; x < picture->width; x++, pixel += MEDIA_RGBA_BYTES) {
            pixel[MEDIA_RGB_BYTES] = (uint8_t)alpha_at(&whole, x, y);
            /* The background that was cut away must not stay in the file. */
            if (pixel[MEDIA_RGB_BYTES]) memcpy(pixel, media_pixel(picture, x, y), MEDIA_RGB_BYTES);
        }
    }
    besra_samples samples = {.width = picture->width,
                             .height = picture->height,
                             .channels = MEDIA_RGBA_BYTES,
                             .data = rgba};
    besra_status status = media_samples_to_png(&samples, data, size, error);
    free(rgba);
    return status;
}
