/* What a YOLO head means, shared by the CPU and the GPU. A row is one anchor of one cell; rows
 * are numbered by cell, row-major, then by anchor. */
#ifndef BESRA_POST_YOLO_H
#define BESRA_POST_YOLO_H

#include "post/box.h"

/* What does not depend on the input's size. */
typedef struct {
    besra_yolo_box box;
    besra_score_function class_function;
    int32_t activated;  /* The network has applied the sigmoids of the box and the objectness. */
    int32_t objectness; /* A field between the box and the classes. */
    int32_t bins;       /* For each side of BESRA_YOLO_DISTANCES. */
    int32_t anchor_count, class_count;
    float scale_xy;
    float point_shift; /* From the predicted point to the centre, in box sizes. */
    float anchors[BESRA_YOLO_MAX_ANCHORS][2];
} besra_yolo_form;

typedef struct {
    const void *data;
    int64_t image_stride;
    int32_t cell_stride, anchor_stride, field_stride;
    int32_t is_half;
    int32_t columns, cell_count;
    int32_t first_row;             /* Among the rows of all levels. */
    float cell_width, cell_height; /* In the units of the anchors and of the result. */
    besra_yolo_form form;
} besra_yolo_level;

typedef struct {
    const besra_yolo_level *level;
    int64_t start;
    int32_t cell, anchor;
} besra_yolo_row;

BESRA_INLINE int32_t besra_yolo_box_fields(const besra_yolo_form *form) {
    if (form->box == BESRA_YOLO_DISTANCES) return 4 * form->bins;
    return form->box == BESRA_YOLO_GAUSSIAN ? 8 : 4;
}

BESRA_INLINE int32_t besra_yolo_fields(const besra_yolo_form *form) {
    return besra_yolo_box_fields(form) + form->objectness + form->class_count;
}

BESRA_INLINE besra_yolo_row besra_yolo_row_at(const besra_yolo_level *level, int image,
                                              int32_t cell, int32_t anchor) {
    besra_yolo_row row = {level,
                          image * level->image_stride + (int64_t)cell * level->cell_stride +
                              (int64_t)anchor * level->anchor_stride,
                          cell, anchor};
    return row;
}

BESRA_INLINE int32_t besra_yolo_row_number(besra_yolo_row row) {
    return row.level->first_row + row.cell * row.level->form.anchor_count + row.anchor;
}

BESRA_INLINE float besra_yolo_field(besra_yolo_row row, int32_t field) {
    return besra_load_real(row.level->data, row.level->is_half,
                           row.start + (int64_t)field * row.level->field_stride);
}

BESRA_INLINE float besra_yolo_unit_field(besra_yolo_row row, int32_t field) {
    float value = besra_yolo_field(row, field);
    return row.level->form.activated ? value : besra_sigmoid(value);
}

BESRA_INLINE besra_softmax_terms besra_yolo_softmax(besra_yolo_row row, int32_t first,
                                                    int32_t count) {
    int64_t stride = row.level->field_stride;
    return besra_softmax_over(row.level->data, row.level->is_half, row.start + first * stride,
                              stride, count);
}

/* A side's distance in cells: given outright, or as the mean of a distribution over bins. */
BESRA_INLINE float besra_yolo_distance(besra_yolo_row row, int32_t side) {
    int32_t bins = row.level->form.bins;
    if (bins == 1) return besra_yolo_field(row, side);
    besra_softmax_terms terms = besra_yolo_softmax(row, side * bins, bins);
    float total = 0;
    for (int32_t bin = 1; bin < bins; bin++)
        total += (float)bin * besra_exp(besra_yolo_field(row, side * bins + bin) - terms.largest);
    return total / terms.sum;
}

BESRA_INLINE besra_box besra_yolo_corners(besra_yolo_row row) {
    const besra_yolo_level *level = row.level;
    const besra_yolo_form *form = &level->form;
    int32_t grid_row = row.cell / level->columns, step = form->box == BESRA_YOLO_GAUSSIAN ? 2 : 1;
    float cell[2] = {(float)(row.cell % level->columns), (float)grid_row};
    float unit[2] = {level->cell_width, level->cell_height}, low[2], high[2];
    for (int32_t axis = 0; axis < 2; axis++) {
        if (form->box == BESRA_YOLO_DISTANCES) {
            low[axis] = (cell[axis] + 0.5f - besra_yolo_distance(row, axis)) * unit[axis];
            high[axis] = (cell[axis] + 0.5f + besra_yolo_distance(row, 2 + axis)) * unit[axis];
            continue;
        }
        float centre = besra_yolo_field(row, axis), size = besra_yolo_field(row, (2 + axis) * step);
        if (form->box == BESRA_YOLO_OFFSETS) {
            centre = (centre + cell[axis]) * unit[axis];
            size = besra_exp(size) * unit[axis];
        } else if (form->box != BESRA_YOLO_DECODED) {
            float offset = besra_yolo_unit_field(row, axis * step) * form->scale_xy;
            centre = (cell[axis] + offset - (form->scale_xy - 1) * 0.5f) * unit[axis];
            if (form->box == BESRA_YOLO_SQUARED) {
                float root = 2 * besra_yolo_unit_field(row, 2 + axis);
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
    besra_box box = {low[0], low[1], high[0], high[1]};
    return box;
}

BESRA_INLINE float besra_yolo_objectness(besra_yolo_row row) {
    const besra_yolo_form *form = &row.level->form;
    return form->objectness ? besra_yolo_unit_field(row, besra_yolo_box_fields(form)) : 1;
}

/* What the scores of one row have in common. */
typedef struct {
    float factor;
    besra_softmax_terms softmax;
    int32_t first_class;
} besra_yolo_scorer;

BESRA_INLINE besra_yolo_scorer besra_yolo_scorer_for(besra_yolo_row row, float objectness) {
    const besra_yolo_form *form = &row.level->form;
    besra_yolo_scorer scorer = {objectness, {0, 1}, besra_yolo_box_fields(form) + form->objectness};
    if (form->box == BESRA_YOLO_GAUSSIAN) {
        float doubt = 0;
        for (int32_t field = 1; field < 8; field += 2) doubt += besra_yolo_unit_field(row, field);
        scorer.factor *= 1 - doubt * 0.25f;
    }
    if (form->class_function == BESRA_SCORES_SOFTMAX)
        scorer.softmax = besra_yolo_softmax(row, scorer.first_class, form->class_count);
    return scorer;
}

BESRA_INLINE float besra_yolo_score(besra_yolo_row row, besra_yolo_scorer scorer,
                                    int32_t class_id) {
    float value = besra_yolo_field(row, scorer.first_class + class_id);
    besra_score_function function = row.level->form.class_function;
    if (function == BESRA_SCORES_SIGMOID) value = besra_sigmoid(value);
    if (function == BESRA_SCORES_SOFTMAX) value = besra_softmax(scorer.softmax, value);
    return scorer.factor * value;
}

/* Whether a row's classes are worth scoring. Raw class values may exceed 1, so a region head
 * without a softmax gives no bound. */
BESRA_INLINE bool besra_yolo_may_pass(const besra_yolo_form *form, float objectness,
                                      float threshold) {
    return objectness > threshold || (form->class_function == BESRA_SCORES_RAW && !form->activated);
}

#endif
