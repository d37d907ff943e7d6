#include "heads/decoded_box.h"

#include "model/task.h"

/* How far a box may lie from its cell's centre when the layers give zeros. An SSD's priors drift
 * by nearly a cell where their step is not the map's. */
static const float MOST_CELLS_APART = 1.5f;

static bool lies_after(const besra_source *first, const besra_source *second, int64_t channels) {
    return first->layer == second->layer && second->channel == first->channel + channels;
}

/* Every head gives its four numbers, or its four runs of bins, as x, y, x, y or as y, x, y, x. */
static bool is_size_of(const besra_traced_column *centre, const besra_traced_column *size) {
    if (size->role != BESRA_ROLE_COMPUTED) return false;
    if (besra_same_channel(&centre->source, &size->source))
        return centre->falls && centre->channels == size->channels;
    return centre->channels == 1 && size->channels == 1 && !centre->falls && !size->falls &&
           lies_after(&centre->source, &size->source, 2);
}

static bool is_far_side_of(const besra_traced_column *near, const besra_traced_column *far) {
    if (far->role != near->role || !near->falls || near->channels != far->channels) return false;
    if (besra_same_channel(&near->source, &far->source)) return !far->falls;
    return lies_after(&near->source, &far->source, 2 * near->channels);
}

/* The two columns that give a box along one axis, which go to box[0] and box[2]. */
static bool find_extent(const besra_table *table, besra_role axis, bool as_corners,
                        besra_traced_column **box) {
    BESRA_EACH_COLUMN (first, table) {
        if (first->role != axis) continue;
        BESRA_EACH_COLUMN (second, table) {
            if (!(as_corners ? is_far_side_of(first, second) : is_size_of(first, second))) continue;
            box[0] = first;
            box[2] = second;
            return true;
        }
    }
    return false;
}

/* The column that holds the angle whose cosine moves the centre; or NULL. */
static besra_traced_column *find_angle(besra_formula *formula, const besra_table *table,
                                       const besra_traced_column *centre) {
    const besra_trial trial = {.is_arbitrary = true};
    if (!besra_formula_of(formula, besra_column_place(centre, table->samples[0]))) return NULL;
    besra_formula_evaluate(formula, trial);
    const besra_term *cosine = formula->terms;
    while (cosine < formula->root && cosine->activation.kind != BESRA_ACT_COS) cosine++;
    if (cosine == formula->root) return NULL;
    besra_source source = *cosine->source;
    float radians = cosine->operands[0]->number;
    BESRA_EACH_COLUMN (column, table) {
        if (!besra_same_channel(&column->source, &source) ||
            !besra_formula_of(formula, besra_column_place(column, table->samples[0])))
            continue;
        if (besra_formula_evaluate(formula, trial) == radians) return column;
    }
    return NULL;
}

/* The sum of two distances, of which the first is so many channels after `first`. */
static besra_traced_column *find_side(const besra_table *table, const besra_source *first,
                                      int64_t channels) {
    BESRA_EACH_COLUMN (column, table)
        if (column->role == BESRA_ROLE_COMPUTED && !column->falls && column->channels % 2 == 0 &&
            lies_after(first, &column->source, channels))
            return column;
    return NULL;
}

static besra_traced_column *find_turned(const besra_table *table, besra_role axis) {
    BESRA_EACH_COLUMN (column, table)
        if (column->role == axis && (column->passed & BESRA_PASSED_ROTATION)) return column;
    return NULL;
}

/* Ultralytics' dist2rbox: the distances to the four sides are measured along the box's own axes.
 * Returns the angle, or NULL. */
static besra_traced_column *find_turned_box(besra_formula *formula, const besra_table *table,
                                            besra_traced_column **box) {
    box[0] = find_turned(table, BESRA_ROLE_X);
    box[1] = find_turned(table, BESRA_ROLE_Y);
    if (!box[0] || !box[1]) return NULL;
    box[2] = find_side(table, &box[0]->source, 0);
    box[3] = box[2] ? find_side(table, &box[0]->source, box[2]->channels / 2) : NULL;
    return box[3] ? find_angle(formula, table, box[0]) : NULL;
}

/* Ultralytics' (sigmoid - 0.25) * pi, which is known by its value at 0; or NULL. */
static besra_traced_column *find_bounded_angle(const besra_table *table) {
    const float tolerance = 0.01f;
    const float eighth_turn = 0.7853982f;
    BESRA_EACH_COLUMN (column, table)
        if (column->role == BESRA_ROLE_COMPUTED && column->passed == BESRA_PASSED_SIGMOID &&
            fabsf(column->number - eighth_turn) < tolerance)
            return column;
    return NULL;
}

static bool find_upright_box(besra_decoded *decoded, besra_traced_column **box) {
    const besra_table *table = decoded->table;
    decoded->has_corners = !find_extent(table, BESRA_ROLE_X, false, box);
    return find_extent(table, BESRA_ROLE_X, decoded->has_corners, box) &&
           find_extent(table, BESRA_ROLE_Y, decoded->has_corners, box + 1);
}

static const char *find_box(besra_formula *formula, const besra_hints *hints,
                            besra_decoded *decoded, besra_traced_column **box) {
    const besra_table *table = decoded->table;
    bool turns = false;
    BESRA_EACH_COLUMN (column, table) turns |= (column->passed & BESRA_PASSED_ROTATION) != 0;
    besra_traced_column *angle =
        turns ? find_turned_box(formula, table, box) : find_bounded_angle(table);
    if (!angle && (turns || besra_task_named(hints->task) == BESRA_TASK_OBB))
        return "it gives rotated boxes, and not as a centre, a size and the angle in radians";
    if (!turns && !find_upright_box(decoded, box))
        return "its coordinates are neither two corners nor a centre and a size";
    if (!angle) return NULL;
    angle->role = BESRA_ROLE_ANGLE;
    decoded->is_rotated = true;
    decoded->extras = besra_columns_of_role(formula->b, table, BESRA_ROLE_ANGLE);
    return NULL;
}

static besra_decode_kind decode_of(const besra_decoded *decoded) {
    const besra_traced_column *first = decoded->box.at[0];
    const besra_traced_column *second = decoded->box.at[2];
    if (!first->source.has_cell) return BESRA_DECODE_OTHER;
    if (besra_same_channel(&first->source, &second->source) != decoded->has_corners)
        return BESRA_DECODE_DISTANCES;
    switch ((first->passed | second->passed) & (BESRA_PASSED_SIGMOID | BESRA_PASSED_EXP)) {
    case BESRA_PASSED_SIGMOID: return BESRA_DECODE_SQUARED;
    case BESRA_PASSED_SIGMOID | BESRA_PASSED_EXP: return BESRA_DECODE_EXPONENTIAL;
    case BESRA_PASSED_EXP: return BESRA_DECODE_OFFSETS;
    default: return BESRA_DECODE_OTHER;
    }
}

static float number_at(besra_formula *formula, const besra_traced_column *column, int64_t row) {
    if (!besra_formula_of(formula, besra_column_place(column, row))) return NAN;
    return besra_formula_evaluate(formula, (besra_trial){0});
}

static float centre_at(besra_formula *formula, const besra_decoded *decoded, int axis,
                       int64_t row) {
    float first = number_at(formula, decoded->box.at[axis], row);
    if (!decoded->has_corners) return first;
    return (first + number_at(formula, decoded->box.at[axis + 2], row)) / 2;
}

static float cells_along(const besra_source *source, int axis) {
    return (float)source->layer->shape.dims[axis ? BESRA_AXIS_H : BESRA_AXIS_W];
}

/* Whether the boxes of all levels lie at their cells, if the input is `unit` long. A grid may
 * overhang the input by a cell, and by more where the graph pads the picture itself. */
static bool fits_unit(besra_formula *formula, const besra_decoded *decoded, int axis, float unit) {
    const besra_table *table = decoded->table;
    float cells = cells_along(&table->sample_sources[0], axis);
    float span = decoded->box.at[axis]->slope * cells;
    float tolerance = unit > 1 ? 0.25f + 1 / cells : 0.01f + 1 / cells;
    if (!(fabsf(span / unit - 1) <= tolerance)) return false;
    for (int i = 0; i < table->sample_count; i++) {
        const besra_source *source = &table->sample_sources[i];
        if (!source->has_cell) return false;
        float centre = centre_at(formula, decoded, axis, table->samples[i]);
        float own_centre = (float)(axis ? source->y : source->x) + 0.5f;
        if (!(fabsf(centre / span * cells_along(source, axis) - own_centre) <= MOST_CELLS_APART))
            return false;
    }
    return true;
}

const char *besra_explain_box(besra_formula *formula, const besra_hints *hints,
                              besra_decoded *decoded) {
    const besra_table *table = decoded->table;
    besra_traced_column **box = BESRA_BUILD_NEW(formula->b, besra_traced_column *, 4);
    const char *problem = find_box(formula, hints, decoded, box);
    if (problem) return problem;
    decoded->box = (besra_columns){.at = box, .count = 4};
    for (int i = 0; i < 4; i++)
        box[i]->role = (decoded->has_corners ? BESRA_ROLE_LEFT : BESRA_ROLE_CENTRE_X) + i;
    decoded->decode = decode_of(decoded);
    decoded->bins = decoded->has_corners ? box[2]->channels : box[2]->channels / 2;
    decoded->point = centre_at(formula, decoded, 0, table->samples[0]) / box[0]->slope -
                     (float)table->sample_sources[0].x;
    decoded->in_fractions = fits_unit(formula, decoded, 0, 1) && fits_unit(formula, decoded, 1, 1);
    if (decoded->in_fractions || (fits_unit(formula, decoded, 0, (float)hints->width) &&
                                  fits_unit(formula, decoded, 1, (float)hints->height)))
        return NULL;
    return "its boxes are neither in the input's pixels nor in fractions of its sides";
}

static bool is_point(const besra_traced_column *column, const besra_traced_column *of_box) {
    const float tolerance = 0.02f;
    return column->channels == 1 && !column->falls &&
           !besra_same_channel(&column->source, &of_box->source) &&
           fabsf(column->slope / of_box->slope - 1) < tolerance;
}

static besra_traced_column *score_after(const besra_table *table, const besra_traced_column *y) {
    BESRA_EACH_COLUMN (column, table)
        if ((column->role == BESRA_ROLE_PROBABILITY || column->role == BESRA_ROLE_RAW) &&
            lies_after(&y->source, &column->source, 1))
            return column;
    return NULL;
}

const char *besra_explain_keypoints(besra_builder *b, besra_decoded *decoded) {
    const besra_table *table = decoded->table;
    besra_columns xs = besra_columns_of_role(b, table, BESRA_ROLE_X);
    besra_columns ys = besra_columns_of_role(b, table, BESRA_ROLE_Y);
    const char *unpaired = "it has coordinates that are neither its box nor keypoints in order";
    if (xs.count != ys.count) return unpaired;
    if (xs.count == 0) return NULL;
    if (decoded->is_rotated) return unpaired;
    besra_build_spend(b, xs.count * table->column_count);
    bool has_scores = true;
    for (int64_t i = 0; i < xs.count; i++) {
        if (!is_point(xs.at[i], decoded->box.at[0]) || !is_point(ys.at[i], decoded->box.at[1]) ||
            !lies_after(&xs.at[i]->source, &ys.at[i]->source, 1) ||
            (i > 0 && !besra_source_precedes(&xs.at[i - 1]->source, &xs.at[i]->source)))
            return unpaired;
        has_scores &= score_after(table, ys.at[i]) != NULL;
    }
    besra_columns *points = &decoded->extras;
    decoded->keypoint_width = 2 + has_scores;
    points->at = BESRA_BUILD_NEW(b, besra_traced_column *, 3 * xs.count);
    for (int64_t i = 0; i < xs.count; i++) {
        points->at[points->count++] = xs.at[i];
        points->at[points->count++] = ys.at[i];
        if (has_scores) points->at[points->count++] = score_after(table, ys.at[i]);
    }
    decoded->has_keypoint_logits = has_scores && points->at[2]->role == BESRA_ROLE_RAW;
    besra_set_role(*points, BESRA_ROLE_KEYPOINT);
    return NULL;
}
