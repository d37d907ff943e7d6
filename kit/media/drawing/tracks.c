/* What a tracker knows: where each object has been, and the lines and zones with their counts. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "media/drawing/drawing.h"

enum { TRAIL_POINTS = 32, ZONE_COVERAGE = 40 };
static const double TRAIL_SECONDS = 2;

struct media_trail {
    int64_t id;
    size_t count;
    media_point points[TRAIL_POINTS]; /* The oldest first. */
    double times[TRAIL_POINTS];
};

static media_point anchor_of(const besra_record *record, const besra_track *track) {
    bool is_centre = record->anchor == BESRA_ANCHOR_CENTRE;
    return (media_point){.x = (track->x1 + track->x2) / 2,
                         .y = is_centre ? (track->y1 + track->y2) / 2 : track->y2};
}

/* Its points are spaced in time, so that it is as long at any frame rate. */
static void extend(media_trail *trail, media_point point, double time) {
    if (trail->count && time - trail->times[trail->count - 1] < TRAIL_SECONDS / TRAIL_POINTS)
        return;
    size_t old = trail->count == TRAIL_POINTS;
    while (old < trail->count && time - trail->times[old] > TRAIL_SECONDS) old++;
    trail->count -= old;
    memmove(trail->points, trail->points + old, trail->count * sizeof *trail->points);
    memmove(trail->times, trail->times + old, trail->count * sizeof *trail->times);
    trail->points[trail->count] = point;
    trail->times[trail->count++] = time;
}

/* It narrows towards its oldest end. */
static void draw_trail(const media_drawing *d, const media_trail *trail, const besra_track *track) {
    media_colour paint = media_palette_colour(&d->scene->palette, track->class_id);
    for (size_t i = 0; i < trail->count; i++) {
        media_point to = i + 1 < trail->count ? trail->points[i + 1] : anchor_of(d->record, track);
        float age = (float)((d->record->time - trail->times[i]) / TRAIL_SECONDS);
        float width = (float)d->line_width * fmaxf(1.25f - age, 0.25f);
        media_draw_line(d->picture, trail->points[i], to, width, paint);
    }
}

besra_status media_draw_trails(media_drawing *d, besra_error *error) {
    const besra_record *record = d->record;
    media_scene *scene = d->scene;
    media_trail *trails = calloc(record->track_count + 1, sizeof *trails);
    if (!trails) return BESRA_OUT_OF_MEMORY(error);
    size_t earlier = 0;
    for (size_t i = 0; i < record->track_count; i++) {
        const besra_track *track = &record->tracks[i];
        while (earlier < scene->trail_count && scene->trails[earlier].id < track->id) earlier++;
        if (earlier < scene->trail_count && scene->trails[earlier].id == track->id)
            trails[i] = scene->trails[earlier];
        trails[i].id = track->id;
        if (track->detection < 0) continue;
        extend(&trails[i], anchor_of(record, track), record->time);
        draw_trail(d, &trails[i], track);
    }
    free(scene->trails);
    scene->trails = trails;
    scene->trail_count = record->track_count;
    return BESRA_OK;
}

/* ---- Lines and zones ------------------------------------------------------------------------- */

static const media_point *points_of(const besra_place *place) {
    return (const media_point *)place->points;
}

/* White with a dark rim shows on any scene, and is no class's colour. */
static void draw_path(const media_drawing *d, const media_point *points, size_t count,
                      bool is_closed) {
    size_t lines = is_closed ? count : count - 1;
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < lines; i++)
            media_draw_line(d->picture, points[i], points[(i + 1) % count],
                            (float)d->line_width + (pass ? 0.0f : 2.0f),
                            pass ? MEDIA_WHITE : MEDIA_BLACK);
}

/* From a line's middle: so many text sizes along it, and so many towards the side that is "in". */
static media_point beside_line(const media_drawing *d, const media_point *ends, float along,
                               float inwards) {
    float dx = ends[1].x - ends[0].x, dy = ends[1].y - ends[0].y;
    float scale = (float)d->text_size / hypotf(dx, dy);
    return (media_point){.x = ends[0].x + dx / 2 + (along * dx + inwards * dy) * scale,
                         .y = ends[0].y + dy / 2 + (along * dy - inwards * dx) * scale};
}

void media_draw_places(media_drawing *d) {
    for (size_t i = 0; i < d->record->place_count; i++) {
        const besra_place *place = &d->record->places[i];
        const media_point *points = points_of(place);
        bool is_zone = media_is_zone(place);
        if (is_zone)
            media_fill_polygon(d->picture, points, place->point_count, MEDIA_WHITE, ZONE_COVERAGE);
        draw_path(d, points, place->point_count, is_zone);
        if (is_zone) continue;
        media_point arrow[] = {beside_line(d, points, -0.5f, 0.4f), beside_line(d, points, 0, 1),
                               beside_line(d, points, 0.5f, 0.4f)};
        draw_path(d, arrow, BESRA_COUNT(arrow), false);
    }
}

/* A line's sign is at its first point, and a zone's at its highest. */
void media_label_places(media_drawing *d) {
    for (size_t i = 0; i < d->record->place_count; i++) {
        const besra_place *place = &d->record->places[i];
        const media_point *points = points_of(place);
        besra_count total = media_record_total(d->record, i);
        media_point at = points[0];
        char text[192];
        if (media_is_zone(place)) {
            for (size_t p = 1; p < place->point_count; p++)
                if (points[p].y < at.y) at = points[p];
            snprintf(text, sizeof text, "%.100s: %" PRIu64 " inside", place->name,
                     total.in - total.out);
        } else {
            snprintf(text, sizeof text, "%.100s: %" PRIu64 " in, %" PRIu64 " out", place->name,
                     total.in, total.out);
        }
        media_draw_sign(d, at, text, MEDIA_WHITE);
    }
}
