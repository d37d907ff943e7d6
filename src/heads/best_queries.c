#include "heads/best_queries.h"

enum { BOX_FIELDS = 4, ROW_FIELDS = 6 };

/* How much a column changes with the model's own size, which is the last thing that it reads. NaN
 * unless so many numbers change it. */
static float size_factor(besra_formula *formula, const besra_traced_column *column, int causes) {
    formula->only_affine = true;
    const besra_term *term = besra_formula_of(formula, besra_column_place(column, 0));
    formula->only_affine = false;
    float factor = NAN;
    for (int i = 0; term && i < formula->source_count; i++) {
        float change =
            besra_formula_evaluate(formula, (besra_trial){.raised = &formula->sources[i]});
        if (change == 0) continue;
        factor = change;
        causes--;
    }
    return causes == 0 ? factor : NAN;
}

/* A corner is the centre less or plus half the size. */
static bool spans_side(besra_formula *formula, const besra_best_queries *found, int axis,
                       float side) {
    besra_traced_column **box = found->box.at + axis;
    if (!found->has_corners) return size_factor(formula, box[2], 1) == side;
    return size_factor(formula, box[0], 2) == -side / 2 &&
           size_factor(formula, box[2], 2) == side / 2;
}

static bool is_in_pixels(const besra_reading *r, const besra_best_queries *found) {
    return spans_side(r->evidence->formula, found, 0, (float)r->hints->width) &&
           spans_side(r->evidence->formula, found, 1, (float)r->hints->height);
}

besra_best_queries besra_find_best_queries(const besra_reading *r) {
    const besra_best_queries none = {0};
    const besra_table *table = r->evidence->tables.at;
    if (r->hints->tail || r->evidence->tables.count != 1 || table->column_count != ROW_FIELDS)
        return none;
    const besra_traced_column *best = table->columns + BOX_FIELDS;
    if (best[1].role != BESRA_ROLE_CLASS_INDEX) return none;
    const besra_term *term = besra_formula_of(r->evidence->formula, besra_column_place(best, 0));
    if (!term || term->kind != BESRA_TERM_LARGEST) return none;
    besra_best_queries found = {
        .box = {.at = BESRA_BUILD_NEW(r->b, besra_traced_column *, BOX_FIELDS),
                .count = BOX_FIELDS},
        .classes = term->operands[0]->place.value};
    for (int i = 0; i < BOX_FIELDS; i++) found.box.at[i] = &table->columns[i];
    found.has_corners = !is_in_pixels(r, &found);
    return is_in_pixels(r, &found) ? found : none;
}
