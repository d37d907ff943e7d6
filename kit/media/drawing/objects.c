/* Detections: boxes, rotated boxes, cuboids, masks, skeletons, and the words beside them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "media/drawing/drawing.h"

enum { COCO_KEYPOINTS = 17, FRONT_COVERAGE = 70 };
/* A line takes at most this part of an object's shorter side, and a dot's radius of its longer. */
enum { LINES_IN_SIDE = 10, RADII_IN_SIDE = 45 };

/* A detection of the record, or one that the second model found inside such a one. */
typedef struct {
    const besra_record *record;
    size_t index;
    int64_t key; /* Of its class, for the palette. */
} object;

/* Start from zeros. */
typedef struct {
    size_t parent, child;
} cursor;

/* A second model's classes come after the first's. */
static const int64_t SECOND_KEYS = (int64_t)INT32_MAX + 1;

/* A second model's skeleton is drawn as part of the detection that it was found in. */
static size_t count_children(const besra_record *record, size_t parent) {
    if (!record->second) return 0;
    const besra_record *second = &record->second[parent];
    return second->keypoint_count == COCO_KEYPOINTS && !record->keypoints ? 0 : second->count;
}

static bool next_object(const besra_record *record, cursor *at, object *o) {
    if (at->parent < record->count && at->child > count_children(record, at->parent))
        *at = (cursor){.parent = at->parent + 1};
    if (at->parent >= record->count) return false;
    *o = at->child ? (object){&record->second[at->parent], at->child - 1, SECOND_KEYS}
                   : (object){record, at->parent, 0};
    o->key += o->record->detections[o->index].class_id;
    at->child++;
    return true;
}

static media_rectangle box_of(object o) {
    const besra_detection *box = &o.record->detections[o.index];
    return media_rectangle_of((media_point){box->x1, box->y1}, (media_point){box->x2, box->y2});
}

static media_colour colour_of(const media_drawing *d, object o) {
    return media_palette_colour(&d->scene->palette, o.key);
}

static int line_width_of(const media_drawing *d, object o) {
    if (d->is_line_width_given) return d->line_width;
    media_rectangle box = box_of(o);
    int fitting = BESRA_MIN(box.width, box.height) / LINES_IN_SIDE;
    return BESRA_MAX(BESRA_MIN(d->line_width, fitting), (d->line_width + 2) / 3);
}

void media_choose_object_colours(media_drawing *d) {
    media_palette *palette = &d->scene->palette;
    media_palette_begin(palette);
    object o;
    for (cursor at = {0}; next_object(d->record, &at, &o);) media_palette_add(palette, o.key);
    media_palette_choose(palette);
}

/* ---- Shapes ---------------------------------------------------------------------------------- */

/* Its front is tinted, to show which way it faces. */
static void draw_cuboid(const media_drawing *d, const float *values, float width,
                        media_colour paint) {
    media_point corners[8];
    memcpy(corners, values, sizeof corners);
    media_point front[] = {corners[0], corners[1], corners[5], corners[4]};
    media_fill_polygon(d->picture, front, BESRA_COUNT(front), paint, FRONT_COVERAGE);
    media_draw_outline(d->picture, corners, 4, width, paint);
    media_draw_outline(d->picture, corners + 4, 4, width, paint);
    for (int i = 0; i < 4; i++)
        media_draw_line(d->picture, corners[i], corners[i + 4], width, paint);
}

static void draw_shape(const media_drawing *d, object o) {
    const besra_record *record = o.record;
    media_colour paint = colour_of(d, o);
    int width = line_width_of(d, o);
    besra_mask mask;
    if (besra_record_mask(record, o.index, &mask)) {
        media_outline_mask(d->picture, &mask, width, paint);
        media_draw_frame(d->picture, box_of(o), (width + 1) / 2, paint);
    } else if (record->oriented_boxes) {
        media_point corners[4];
        media_oriented_corners(record->oriented_boxes + o.index * MEDIA_ORIENTED_VALUES, corners);
        media_draw_outline(d->picture, corners, 4, (float)width, paint);
    } else if (record->corners_3d) {
        draw_cuboid(d, record->corners_3d + o.index * MEDIA_CORNER_3D_VALUES, (float)width, paint);
    } else {
        media_draw_frame(d->picture, box_of(o), width, paint);
    }
}

/* After the nose, COCO's keypoints are a person's left and right in turn. */
static media_colour colour_of_side(size_t first, size_t second) {
    const media_colour left = {{60, 230, 90}}, right = {{255, 145, 30}}, both = {{255, 245, 150}};
    bool is_left = first % 2 || second % 2;
    bool is_right = (first && first % 2 == 0) || (second && second % 2 == 0);
    if (is_left == is_right) return both;
    return is_left ? left : right;
}

static void draw_limbs(const media_drawing *d, const float *points, float width) {
    /* The `skeleton` of COCO's person category, counted from 0. */
    static const size_t limbs[][2] = {
        {15, 13}, {13, 11}, {16, 14}, {14, 12}, {11, 12}, {5, 11}, {6, 12}, {5, 6}, {5, 7}, {6, 8},
        {7, 9},   {8, 10},  {1, 2},   {0, 1},   {0, 2},   {1, 3},  {2, 4},  {3, 5}, {4, 6}};
    for (size_t i = 0; i < BESRA_COUNT(limbs); i++) {
        const float *from = points + limbs[i][0] * MEDIA_KEYPOINT_VALUES;
        const float *to = points + limbs[i][1] * MEDIA_KEYPOINT_VALUES;
        if (!media_is_visible(from) || !media_is_visible(to)) continue;
        media_draw_line(d->picture, (media_point){from[0], from[1]}, (media_point){to[0], to[1]},
                        width, colour_of_side(limbs[i][0], limbs[i][1]));
    }
}

/* Dots shrink on a small object, so that they do not hide it. */
static void draw_keypoints(const media_drawing *d, object o) {
    const float least_radius = 1.25f;
    size_t count;
    const float *points = media_record_keypoints(o.record, o.index, &count);
    if (!points || (!o.record->keypoints && count != COCO_KEYPOINTS)) return;
    media_rectangle box = box_of(o);
    float side = (float)BESRA_MAX(box.width, box.height);
    float radius = fmaxf(fminf(1.5f * (float)d->line_width, side / RADII_IN_SIDE), least_radius);
    if (count == COCO_KEYPOINTS) draw_limbs(d, points, radius * 0.8f);
    for (size_t i = 0; i < count; i++, points += MEDIA_KEYPOINT_VALUES) {
        if (!media_is_visible(points)) continue;
        media_colour paint =
            count == COCO_KEYPOINTS ? colour_of_side(i, i) : media_usual_colour((int64_t)i + 1);
        media_draw_dot(d->picture, (media_point){points[0], points[1]}, radius, paint);
    }
}

static int compare_sizes(const void *a, const void *b) {
    const object *first = a, *second = b;
    media_rectangle left = box_of(*first), right = box_of(*second);
    int64_t difference = (int64_t)left.width * left.height - (int64_t)right.width * right.height;
    if (!difference) difference = (int64_t)first->index - (int64_t)second->index;
    return (difference > 0) - (difference < 0);
}

/* Each pixel is tinted once, by the smallest object: a tie, and not the person who wears it. */
static besra_status tint_masks(const media_drawing *d, const object *by_size, size_t count,
                               besra_error *error) {
    media_bitmap tinted = {0};
    for (size_t i = 0; i < count; i++) {
        besra_mask mask;
        if (!besra_record_mask(by_size[i].record, by_size[i].index, &mask)) continue;
        if (!tinted.words) BESRA_TRY(media_bitmap_create(d->picture, &tinted, error));
        media_tint_mask(d->picture, &mask, colour_of(d, by_size[i]), &tinted);
    }
    free(tinted.words);
    return BESRA_OK;
}

besra_status media_draw_objects(media_drawing *d, besra_error *error) {
    size_t count = 0;
    object o;
    for (cursor at = {0}; next_object(d->record, &at, &o);) count++;
    object *objects = calloc(count + 1, sizeof *objects);
    if (!objects) return BESRA_OUT_OF_MEMORY(error);
    cursor at = {0};
    for (size_t i = 0; i < count; i++) next_object(d->record, &at, &objects[i]);
    qsort(objects, count, sizeof *objects, compare_sizes);
    besra_status status = tint_masks(d, objects, count, error);
    /* Small objects lie on top. */
    for (size_t i = count; i-- > 0;) {
        draw_shape(d, objects[i]);
        draw_keypoints(d, objects[i]);
        media_rectangle box = box_of(objects[i]);
        if (d->font && media_is_small(d, box))
            media_bitmap_set(&d->taken, media_clip(d->picture, box));
    }
    free(objects);
    return status;
}

/* ---- Labels ---------------------------------------------------------------------------------- */

typedef enum { WITH_SCORES, WITH_NAMES, WITH_TRACK_ALONE } detail;

static void write_class(media_drawing *d, const besra_record *record, int32_t class_id, float score,
                        detail wanted, FILE *out) {
    media_label_buffer buffer;
    fprintf(out, "%.100s", media_class_text(d, record, class_id, &buffer));
    if (wanted == WITH_SCORES) fprintf(out, " %.2f", score);
}

/* "#12 car 0.91: taxi 0.83" */
static void write_label(media_drawing *d, object o, detail wanted, FILE *out) {
    int64_t track_id = media_record_track_id(o.record, o.index);
    if (track_id) fprintf(out, "#%" PRId64 "%s", track_id, wanted == WITH_TRACK_ALONE ? "" : " ");
    if (wanted == WITH_TRACK_ALONE) return;
    const besra_detection *detection = &o.record->detections[o.index];
    write_class(d, o.record, detection->class_id, detection->score, wanted, out);
    const besra_record *second = o.record->second ? &o.record->second[o.index] : NULL;
    int32_t best;
    if (!second || !besra_record_best_classes(second, &best, 1)) return;
    fputs(": ", out);
    write_class(d, second, best, second->class_scores[best], wanted, out);
}

/* A large rotated box is far from its enclosing box's corners, so its label goes at one of its own.
 */
static bool place_label(media_drawing *d, object o, const char *text) {
    if (!o.record->oriented_boxes || media_is_small(d, box_of(o)))
        return media_draw_label(d, box_of(o), text, colour_of(d, o));
    media_point corners[4];
    media_oriented_corners(o.record->oriented_boxes + o.index * MEDIA_ORIENTED_VALUES, corners);
    int top = 0;
    for (int i = 1; i < 4; i++)
        if (corners[i].y < corners[top].y) top = i;
    for (int i = 0; i < 4; i++) {
        media_point at = corners[(top + i) % 4];
        if (media_draw_label(d, media_rectangle_of(at, at), text, colour_of(d, o))) return true;
    }
    return false;
}

/* Where the whole label finds no place, a shorter one may. False if it does not name the class. */
static bool label_object(media_drawing *d, object o) {
    detail wanted = d->label_style == BESRA_LABELS_FULL ? WITH_SCORES : WITH_NAMES;
    for (; wanted <= WITH_TRACK_ALONE; wanted++) {
        char text[256] = "";
        FILE *out = fmemopen(text, sizeof text - 1, "w");
        if (!out) return false;
        write_label(d, o, wanted, out);
        fclose(out);
        if (*text && place_label(d, o, text)) break;
    }
    return wanted < WITH_TRACK_ALONE;
}

/* The classes, each with its count. False if it would cover a small object. */
static bool draw_legend(media_drawing *d) {
    media_legend_row rows[MEDIA_LEGEND_ROWS];
    int64_t keys[MEDIA_LEGEND_ROWS];
    size_t counts[MEDIA_LEGEND_ROWS] = {0}, row_count = 0;
    object o;
    for (cursor at = {0}; next_object(d->record, &at, &o);) {
        size_t row = 0;
        while (row < row_count && keys[row] != o.key) row++;
        if (row == MEDIA_LEGEND_ROWS) continue;
        if (row == row_count) {
            keys[row_count++] = o.key;
            rows[row] = media_legend_row_of(d, o.record, o.record->detections[o.index].class_id,
                                            colour_of(d, o));
        }
        snprintf(rows[row].value, sizeof rows[row].value, "%zu", ++counts[row]);
    }
    return media_draw_legend(d, rows, row_count, false);
}

/* The best detections choose first. It gives the share that went without. */
static double label_all(media_drawing *d) {
    size_t count = 0, unlabelled = 0;
    object o;
    for (cursor at = {0}; next_object(d->record, &at, &o); count++)
        unlabelled += !label_object(d, o);
    return unlabelled ? (double)unlabelled / (double)count : 0;
}

/* Where objects go without labels, a legend explains the colours. In a crowd, where most would, it
 * stands alone. A video has neither, since they would come and go. */
besra_status media_label_objects(media_drawing *d, besra_error *error) {
    const double crowded = 0.5;
    if (!d->font) return BESRA_OK;
    double unlabelled = 0;
    if (!d->record->is_video) {
        media_drawing trial = *d;
        trial.is_trial = true;
        BESRA_TRY(media_bitmap_create(d->picture, &trial.taken, error));
        memcpy(trial.taken.words, d->taken.words,
               d->taken.stride * d->picture->height * sizeof *d->taken.words);
        unlabelled = label_all(&trial);
        free(trial.taken.words);
    }
    bool has_legend = unlabelled > 0 && draw_legend(d);
    if (!has_legend || unlabelled <= crowded) label_all(d);
    return BESRA_OK;
}
