#include "compose/tile_merge.h"

#include <stdlib.h>

#define SAME_OBJECT_IOU 0.5f
#define EDGE_FRACTION 0.01f   /* A box is cut if it ends within this much of its tile's side. */
#define CUT_SCORE_FACTOR 0.5f /* For a box that no other view completes. */

typedef struct {
    const besra_tile_rules *rules;
    besra_box whole;
    besra_merged_object *objects;
    size_t object_count;
    besra_merged_object **in_view; /* For each view, a list of the objects that it saw best. */
    besra_merged_object *grown;    /* A list of those that now reach beyond that view. */
} merger;

typedef struct {
    bool left, top, right, bottom;
} cut_sides;

static cut_sides find_cut_sides(const merger *m, besra_box box, besra_box view) {
    float across = EDGE_FRACTION * (float)m->rules->grid.x.tile_size;
    float down = EDGE_FRACTION * (float)m->rules->grid.y.tile_size;
    return (cut_sides){.left = view.x1 > m->whole.x1 &&
                               box.x1<view.x1 + across, .top = view.y1> m->whole.y1 &&
                               box.y1 < view.y1 + down,
                       .right = view.x2 < m->whole.x2 && box.x2 > view.x2 - across,
                       .bottom = view.y2 < m->whole.y2 && box.y2 > view.y2 - down};
}

static bool is_cut(const merger *m, besra_box box, besra_box view) {
    cut_sides cut = find_cut_sides(m, box, view);
    return cut.left || cut.top || cut.right || cut.bottom;
}

typedef struct {
    const besra_sighting *sighting;
    besra_box box, view;
    besra_merged_object *best;
    float best_iou;
} search;

/* Within one view, the model's own NMS has decided already. */
static void compare(const merger *m, besra_merged_object *object, search *s) {
    static const besra_overlap_rule plain = {0};
    if (object->first_view == s->sighting->view) return;
    if (!m->rules->is_agnostic && object->detection.class_id != s->sighting->detection.class_id)
        return;
    float iou =
        besra_iou(&plain, besra_box_common(besra_detection_box(&object->detection), s->view),
                  besra_box_common(s->box, object->view));
    if (iou <= s->best_iou) return;
    s->best = object;
    s->best_iou = iou;
}

static void compare_view(const merger *m, int64_t view, search *s) {
    for (besra_merged_object *object = m->in_view[view]; object; object = object->next_in_view)
        compare(m, object, s);
}

static besra_merged_object *find_object(const merger *m, const besra_sighting *sighting) {
    const besra_tile_grid *grid = &m->rules->grid;
    search s = {.sighting = sighting,
                .box = besra_detection_box(&sighting->detection),
                .view = besra_tile_view(grid, sighting->view),
                .best_iou = SAME_OBJECT_IOU};
    int32_t left, right, top, bottom;
    besra_tiles_meeting(&grid->x, s.box.x1, s.box.x2, &left, &right);
    besra_tiles_meeting(&grid->y, s.box.y1, s.box.y2, &top, &bottom);
    for (int64_t row = top; row <= bottom; row++)
        for (int64_t column = left; column <= right; column++)
            compare_view(m, row * grid->x.count + column, &s);
    compare_view(m, besra_tile_count(grid), &s);
    for (besra_merged_object *object = m->grown; object; object = object->next_grown)
        compare(m, object, &s);
    return s.best;
}

static void start_object(merger *m, besra_sighting *sighting) {
    besra_merged_object *object = &m->objects[m->object_count++];
    *object = (besra_merged_object){.detection = sighting->detection,
                                    .parts = sighting,
                                    .view = besra_tile_view(&m->rules->grid, sighting->view),
                                    .first_view = sighting->view,
                                    .next_in_view = m->in_view[sighting->view]};
    m->in_view[sighting->view] = object;
}

/* Whether the view sees past any side at which the object is cut. */
static bool sees_further(const merger *m, const besra_merged_object *object, besra_box view) {
    cut_sides cut = find_cut_sides(m, besra_detection_box(&object->detection), object->view);
    return (cut.left && view.x1 < object->view.x1) || (cut.top && view.y1 < object->view.y1) ||
           (cut.right && view.x2 > object->view.x2) || (cut.bottom && view.y2 > object->view.y2);
}

/* A sighting that is not cut takes the place of all parts. Any other joins them. */
static void complete_object(merger *m, besra_merged_object *object, besra_sighting *sighting) {
    besra_box view = besra_tile_view(&m->rules->grid, sighting->view);
    besra_box box = besra_detection_box(&sighting->detection);
    if (!sees_further(m, object, view)) return;
    if (is_cut(m, box, view)) {
        box = besra_box_around(box, besra_detection_box(&object->detection));
        view = besra_box_around(view, object->view);
        sighting->next_part = object->parts;
    }
    object->parts = sighting;
    object->view = view;
    besra_detection_set_box(&object->detection, box);
    if (object->has_grown) return;
    object->has_grown = true;
    object->next_grown = m->grown;
    m->grown = object;
}

/* Ties keep the order of the views, and of their rows. */
static int by_falling_score(const void *first, const void *second) {
    const besra_sighting *a = first, *b = second;
    if (a->detection.score != b->detection.score)
        return a->detection.score < b->detection.score ? 1 : -1;
    return a->view != b->view ? a->view - b->view : a->row - b->row;
}

static int objects_by_falling_score(const void *first, const void *second) {
    const besra_merged_object *a = first, *b = second;
    if (a->detection.score != b->detection.score)
        return a->detection.score < b->detection.score ? 1 : -1;
    return by_falling_score(a->parts, b->parts);
}

static size_t list_sightings(const besra_results *views, besra_sighting *sightings) {
    size_t count = 0;
    for (size_t view = 0; view < views->frame_count; view++) {
        const besra_detection *found = besra_results_rows(views, view, BESRA_COLUMN_DETECTIONS);
        for (size_t row = 0; row < views->frames[view].row_count; row++)
            sightings[count++] = (besra_sighting){
                .detection = found[row], .view = (int32_t)view, .row = (int32_t)row};
    }
    qsort(sightings, count, sizeof *sightings, by_falling_score);
    return count;
}

/* A part of an object often passes for a whole one, or for another class. */
static void doubt_cut_objects(merger *m) {
    size_t kept_count = 0;
    for (size_t i = 0; i < m->object_count; i++) {
        besra_merged_object object = m->objects[i];
        if (is_cut(m, besra_detection_box(&object.detection), object.view)) {
            object.detection.score *= CUT_SCORE_FACTOR;
            if (object.detection.score <= m->rules->score_threshold) continue;
        }
        m->objects[kept_count++] = object;
    }
    m->object_count = kept_count;
    qsort(m->objects, kept_count, sizeof *m->objects, objects_by_falling_score);
}

besra_status besra_merge_views(besra_region *region, const besra_results *views,
                               const besra_tile_rules *rules, besra_merged_object **objects,
                               size_t *count, besra_error *error) {
    besra_sighting *sightings = BESRA_NEW(region, besra_sighting, views->row_count);
    merger m = {.rules = rules,
                .whole = besra_tile_view(&rules->grid, (int32_t)besra_tile_count(&rules->grid)),
                .objects = BESRA_NEW(region, besra_merged_object, views->row_count),
                .in_view = BESRA_NEW(region, besra_merged_object *, views->frame_count)};
    if (!sightings || !m.objects || !m.in_view) return BESRA_OUT_OF_MEMORY(error);
    size_t sighting_count = list_sightings(views, sightings);
    for (besra_sighting *sighting = sightings; sighting < sightings + sighting_count; sighting++) {
        besra_merged_object *object = find_object(&m, sighting);
        if (!object)
            start_object(&m, sighting);
        else if (sighting->detection.score > rules->firm_score ||
                 object->detection.score <= rules->firm_score)
            complete_object(&m, object, sighting);
    }
    doubt_cut_objects(&m);
    *objects = m.objects;
    *count = m.object_count;
    return BESRA_OK;
}
