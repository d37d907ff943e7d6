/* What a dense detection head means, YOLO's and its relatives', shared by the CPU and the GPU. A
 * row is one anchor of one cell; rows are numbered by cell, row-major, then by anchor; or with
 * anchors_apart the other way round. */
#ifndef BESRA_POST_LEVEL_H
#define BESRA_POST_LEVEL_H

#include "post/nms.h"

/* How a row's numbers become a box: one of post.h's besra_yolo_box, or one of these. */
typedef int32_t besra_box_code;
enum {
    BESRA_CODE_CORNERS = 64, /* Ready to use. */
    BESRA_CODE_CENTRES,      /* CenterNet: centre = (t + cell) * stride, size = t * stride */
    BESRA_CODE_PRIORS        /* SSD: offsets from a prior, which each row has in a plane. */
};

/* For BESRA_CODE_PRIORS, whose boxes are in 0..1. */
typedef struct {
    float variances[4]; /* x first */
    int32_t y_first;    /* Of the offsets. */
    int32_t clips, skips_outside;
} besra_prior_rule;

/* What does not depend on the input's size. */
typedef struct {
    besra_box_code box;
    besra_score_function class_function;
    int32_t activated; /* The network has applied the sigmoids of the box. */
    int32_t objectness, objectness_activated;
    int32_t peaks; /* A class counts only where none of the 8 cells around has more of it. */
    int32_t bins;  /* For each side of BESRA_YOLO_DISTANCES. */
    int32_t anchor_count, class_count;
    float scale_xy;
    /* From the predicted point to the centre, in box sizes; for distances, from the cell's centre
     * to the point, in cells. */
    float point_shift;
    float anchors[BESRA_YOLO_MAX_ANCHORS][2];
    besra_prior_rule priors;
    int32_t background; /* 1 if a field before the classes takes part in their softmax. */
    /* For distances along a rotated box's own axes: each row has its angle in a plane. */
    int32_t turns;
} besra_level_form;

/* Some of each row's fields. */
typedef struct {
    const void *data;
    int64_t image_stride;
    int32_t cell_stride, anchor_stride, field_stride;
    besra_type type;
} besra_plane;

enum { BESRA_PLANE_BOXES, BESRA_PLANE_OBJECTNESS, BESRA_PLANE_CLASSES, BESRA_PLANE_COUNT };
/* No head has two of these. */
enum { BESRA_PLANE_PRIORS = BESRA_PLANE_OBJECTNESS, BESRA_PLANE_ANGLES = BESRA_PLANE_OBJECTNESS };

typedef struct {
    besra_plane planes[BESRA_PLANE_COUNT];
    int32_t is_packed; /* A cell's fields of all planes and anchors are one run, boxes first. */
    int32_t columns, cell_count;
    int32_t first_row; /* Among the rows of all levels. */
    int32_t anchors_apart;
    float cell_width, cell_height; /* In the units of the anchors and of the result. */
    besra_level_form form;
} besra_level;

typedef struct {
    const besra_level *level;
    int32_t image, cell, anchor;
} besra_level_row;

BESRA_INLINE int32_t besra_level_box_fields(const besra_level_form *form) {
    if (form->box == BESRA_YOLO_DISTANCES) return 4 * form->bins;
    return form->box == BESRA_YOLO_GAUSSIAN ? 8 : 4;
}

BESRA_INLINE int32_t besra_level_fields(const besra_level_form *form) {
    return besra_level_box_fields(form) + form->objectness + form->class_count;
}

BESRA_INLINE int32_t besra_level_plane_fields(const besra_level_form *form, int plane) {
    if (plane == BESRA_PLANE_BOXES) return besra_level_box_fields(form);
    if (plane == BESRA_PLANE_CLASSES) return form->background + form->class_count;
    return form->box == BESRA_CODE_PRIORS ? 4 : form->objectness + form->turns;
}

/* A cell's fields in one plane, as runs that start at its first anchors. */
typedef struct {
    int32_t count, length;
} besra_plane_runs;

BESRA_INLINE besra_plane_runs besra_level_runs(const besra_level *level, int plane) {
    const besra_level_form *form = &level->form;
    besra_plane_runs runs = {.count = form->anchor_count,
                             .length = besra_level_plane_fields(form, plane)};
    if (level->is_packed) runs.length = plane == BESRA_PLANE_BOXES ? besra_level_fields(form) : 0;
    if (level->planes[plane].anchor_stride == runs.length * level->planes[plane].field_stride) {
        runs.length *= runs.count;
        runs.count = 1;
    }
    if (runs.length == 0) runs.count = 0;
    return runs;
}

/* The index of a row's first field. */
BESRA_INLINE int64_t besra_plane_start(const besra_plane *plane, besra_level_row row) {
    return row.image * plane->image_stride + (int64_t)row.cell * plane->cell_stride +
           (int64_t)row.anchor * plane->anchor_stride;
}

BESRA_INLINE float besra_plane_read(const besra_plane *plane, besra_level_row row, int32_t field) {
    return besra_load_real(plane->data, plane->type,
                           besra_plane_start(plane, row) + (int64_t)field * plane->field_stride);
}

BESRA_INLINE int32_t besra_level_row_count(const besra_level *level) {
    return level->cell_count * level->form.anchor_count;
}

BESRA_INLINE int32_t besra_level_row_number(besra_level_row row) {
    const besra_level *level = row.level;
    return level->first_row + (level->anchors_apart
                                   ? row.anchor * level->cell_count + row.cell
                                   : row.cell * level->form.anchor_count + row.anchor);
}

/* The inverse of besra_level_row_number, among all levels. */
BESRA_INLINE besra_level_row besra_level_find_row(const besra_level *level, int image,
                                                  int32_t number) {
    while (number >= level->first_row + besra_level_row_count(level)) level++;
    int32_t own = number - level->first_row;
    besra_level_row row = {.level = level, .image = image};
    row.cell = level->anchors_apart ? own % level->cell_count : own / level->form.anchor_count;
    row.anchor = level->anchors_apart ? own / level->cell_count : own % level->form.anchor_count;
    return row;
}

BESRA_INLINE float besra_level_read(besra_level_row row, int plane, int32_t field) {
    return besra_plane_read(&row.level->planes[plane], row, field);
}

BESRA_INLINE float besra_level_field(besra_level_row row, int32_t field) {
    return besra_level_read(row, BESRA_PLANE_BOXES, field);
}

BESRA_INLINE float besra_level_unit_field(besra_level_row row, int32_t field) {
    float value = besra_level_field(row, field);
    return row.level->form.activated ? value : besra_sigmoid(value);
}

BESRA_INLINE besra_softmax_terms besra_level_softmax(besra_level_row row, int plane, int32_t first,
                                                     int32_t count) {
    const besra_plane *p = &row.level->planes[plane];
    return besra_softmax_over(p->data, p->type,
                              besra_plane_start(p, row) + (int64_t)first * p->field_stride,
                              p->field_stride, count);
}

/* A side's distance in cells: given outright, or as the mean of a distribution over bins. */
BESRA_INLINE float besra_level_distance(besra_level_row row, int32_t side) {
    int32_t bins = row.level->form.bins;
    if (bins == 1) return besra_level_field(row, side);
    besra_softmax_terms terms = besra_level_softmax(row, BESRA_PLANE_BOXES, side * bins, bins);
    float total = 0;
    for (int32_t bin = 1; bin < bins; bin++)
        total += (float)bin * besra_exp(besra_level_field(row, side * bins + bin) - terms.largest);
    return total / terms.sum;
}

/* With the same bits as besra_decode_ssd. */
BESRA_INLINE besra_box besra_level_prior_corners(besra_level_row row) {
    const besra_prior_rule *rule = &row.level->form.priors;
    float p[4], deltas[4];
    for (int32_t i = 0; i < 4; i++) {
        p[i] = besra_level_read(row, BESRA_PLANE_PRIORS, i);
        int32_t other_axis = i ^ 1;
        deltas[i] = besra_level_field(row, rule->y_first ? other_axis : i) * rule->variances[i];
    }
    besra_box box = besra_box_from_prior((p[0] + p[2]) * 0.5f, (p[1] + p[3]) * 0.5f, p[2] - p[0],
                                         p[3] - p[1], deltas);
    return rule->clips ? besra_box_clipped(box, 1, 1) : box;
}

BESRA_INLINE besra_box besra_level_corners(besra_level_row row) {
    const besra_level *level = row.level;
    const besra_level_form *form = &level->form;
    if (form->box == BESRA_CODE_PRIORS) return besra_level_prior_corners(row);
    int32_t grid_row = row.cell / level->columns;
    int32_t stride = form->box == BESRA_YOLO_GAUSSIAN ? 2 : 1; /* Past each uncertainty. */
    float cell[2] = {(float)(row.cell % level->columns), (float)grid_row};
    float unit[2] = {level->cell_width, level->cell_height};
    float low[2], high[2];
    for (int32_t axis = 0; axis < 2; axis++) {
        if (form->box == BESRA_YOLO_DISTANCES) {
            float point = cell[axis] + 0.5f + form->point_shift;
            low[axis] = (point - besra_level_distance(row, axis)) * unit[axis];
            high[axis] = (point + besra_level_distance(row, 2 + axis)) * unit[axis];
            continue;
        }
        float centre = besra_level_field(row, axis);
        float size = besra_level_field(row, (2 + axis) * stride);
        if (form->box == BESRA_CODE_CORNERS) {
            low[axis] = centre;
            high[axis] = size;
            continue;
        }
        if (form->box == BESRA_YOLO_OFFSETS || form->box == BESRA_CODE_CENTRES) {
            centre = (centre + cell[axis]) * unit[axis];
            size = (form->box == BESRA_YOLO_OFFSETS ? besra_exp(size) : size) * unit[axis];
        } else if (form->box != BESRA_YOLO_DECODED) {
            float offset = besra_level_unit_field(row, axis * stride) * form->scale_xy;
            centre = (cell[axis] + offset - (form->scale_xy - 1) * 0.5f) * unit[axis];
            if (form->box == BESRA_YOLO_SQUARED) {
                float root = 2 * besra_level_unit_field(row, 2 + axis);
                size = root * root;
            } else {
                size = besra_exp(size);
            }
            size *= form->anchors[row.anchor][axis];
        }
        size = size > 1e30f ? 1e30f : size; /* An infinite size would give NaN corners. */
        low[axis] = centre + size * (form->point_shift - 0.5f);
        high[axis] = centre + size * (form->point_shift + 0.5f);
    }
    return besra_box_of(low[0], low[1], high[0], high[1]);
}

/* Ultralytics' dist2rbox: the box's centre turns about its cell's point by the row's angle. */
BESRA_INLINE besra_box besra_level_turn(besra_level_row row, besra_box box) {
    const besra_level *level = row.level;
    if (!level->form.turns) return box;
    besra_direction along = besra_direction_of(besra_level_read(row, BESRA_PLANE_ANGLES, 0));
    int32_t grid_row = row.cell / level->columns;
    float point_x = ((float)(row.cell % level->columns) + 0.5f) * level->cell_width;
    float point_y = ((float)grid_row + 0.5f) * level->cell_height;
    float x = (box.x1 + box.x2) * 0.5f - point_x;
    float y = (box.y1 + box.y2) * 0.5f - point_y;
    return besra_box_from_centre(point_x + x * along.cos - y * along.sin,
                                 point_y + x * along.sin + y * along.cos, box.x2 - box.x1,
                                 box.y2 - box.y1);
}

BESRA_INLINE float besra_level_objectness(besra_level_row row) {
    const besra_level_form *form = &row.level->form;
    if (!form->objectness) return 1;
    float value = besra_level_read(row, BESRA_PLANE_OBJECTNESS, 0);
    return form->objectness_activated ? value : besra_sigmoid(value);
}

/* What the scores of one row have in common. */
typedef struct {
    float factor;
    besra_softmax_terms softmax;
} besra_level_scorer;

BESRA_INLINE besra_level_scorer besra_level_scorer_for(besra_level_row row, float objectness) {
    const besra_level_form *form = &row.level->form;
    besra_level_scorer scorer = {.factor = objectness, .softmax = {.largest = 0, .sum = 1}};
    if (form->box == BESRA_YOLO_GAUSSIAN) {
        float uncertainty = 0;
        for (int32_t field = 1; field < 8; field += 2)
            uncertainty += besra_level_unit_field(row, field);
        scorer.factor *= 1 - uncertainty * 0.25f;
    }
    if (form->priors.skips_outside && !besra_box_is_in_view(besra_level_prior_corners(row)))
        scorer.factor = 0;
    if (form->class_function == BESRA_SCORES_SOFTMAX)
        scorer.softmax =
            besra_level_softmax(row, BESRA_PLANE_CLASSES, 0, form->background + form->class_count);
    return scorer;
}

BESRA_INLINE bool besra_level_is_peak(besra_level_row row, int32_t class_id, float value) {
    int32_t width = row.level->columns;
    int32_t height = row.level->cell_count / width;
    int32_t x = row.cell % width;
    int32_t y = row.cell / width;
    for (int32_t line = BESRA_MAX(y - 1, 0); line <= BESRA_MIN(y + 1, height - 1); line++) {
        for (int32_t column = BESRA_MAX(x - 1, 0); column <= BESRA_MIN(x + 1, width - 1);
             column++) {
            row.cell = line * width + column;
            if (besra_level_read(row, BESRA_PLANE_CLASSES, class_id) > value) return false;
        }
    }
    return true;
}

BESRA_INLINE float besra_level_score(besra_level_row row, besra_level_scorer scorer,
                                     int32_t class_id) {
    float value = besra_level_read(row, BESRA_PLANE_CLASSES, row.level->form.background + class_id);
    if (row.level->form.peaks && !besra_level_is_peak(row, class_id, value)) return 0;
    besra_score_function function = row.level->form.class_function;
    if (function == BESRA_SCORES_SIGMOID) value = besra_sigmoid(value);
    if (function == BESRA_SCORES_SOFTMAX) value = besra_softmax(scorer.softmax, value);
    return scorer.factor * value;
}

/* The best of the classes first, first + stride, ..., as a key whose pair is the class. */
BESRA_INLINE uint64_t besra_level_best_class(besra_level_row row, besra_level_scorer scorer,
                                             int32_t first, int32_t stride) {
    uint64_t best = 0;
    for (int32_t class_id = first; class_id < row.level->form.class_count; class_id += stride) {
        uint64_t key = besra_key(besra_level_score(row, scorer, class_id), (uint32_t)class_id);
        best = BESRA_MAX(best, key);
    }
    return best;
}

/* Whether a row's classes are worth scoring. Raw class values may exceed 1, so a region head
 * without a softmax gives no bound. */
BESRA_INLINE bool besra_level_may_pass(const besra_level_form *form, float objectness,
                                       float threshold) {
    return objectness >= threshold ||
           (form->class_function == BESRA_SCORES_RAW && !form->objectness_activated);
}

#endif
