#include "heads/columns.h"

enum { CHECKED_SAMPLES = 16 };

/* A coordinate crosses the input, which is at least 1 in any unit. */
static const float LEAST_SPAN = 0.2f;
/* Below this share of the largest, a change is rounding. */
static const float NEGLIGIBLE = 0.002f;

bool besra_sources_line_up(const besra_source *a, const besra_source *b) {
    const int64_t *a_dims = a->layer->shape.dims;
    const int64_t *b_dims = b->layer->shape.dims;
    if (a_dims[BESRA_AXIS_H] * a_dims[BESRA_AXIS_W] != b_dims[BESRA_AXIS_H] * b_dims[BESRA_AXIS_W])
        return false;
    return a->y * a_dims[BESRA_AXIS_W] + a->x == b->y * b_dims[BESRA_AXIS_W] + b->x;
}

const besra_term *besra_past_threshold(const besra_term *term, float *threshold) {
    const besra_term *test = term->operands[1];
    if (term->binary_kind != BESRA_BINARY_MULTIPLY || !test ||
        test->binary_kind != BESRA_BINARY_LESS || test->source != term->source ||
        test->operands[0]->value_kind != BESRA_VALUE_CONSTANT)
        return term;
    *threshold = fmaxf(*threshold, test->operands[0]->number);
    return term->operands[0];
}

static besra_role role_of(const besra_term *term) {
    if (!term) return BESRA_ROLE_UNKNOWN;
    bool is_best = term->passed & BESRA_PASSED_LARGEST;
    switch (term->value_kind) {
    case BESRA_VALUE_CONSTANT: return BESRA_ROLE_CONSTANT;
    case BESRA_VALUE_RAW: return is_best ? BESRA_ROLE_BEST_SCORE : BESRA_ROLE_RAW;
    case BESRA_VALUE_PROBABILITY: return is_best ? BESRA_ROLE_BEST_SCORE : BESRA_ROLE_PROBABILITY;
    case BESRA_VALUE_SUM: return BESRA_ROLE_SUM;
    case BESRA_VALUE_POSITION: return BESRA_ROLE_CLASS_INDEX;
    default: return BESRA_ROLE_COMPUTED;
    }
}

/* Raises each source in turn, since a formula may read one that cancels out. */
static void find_causes(besra_formula *formula, besra_traced_column *column) {
    float changes[BESRA_MOST_SOURCES];
    float largest = 0;
    for (int i = 0; i < formula->source_count; i++) {
        besra_trial trial = {.raised = &formula->sources[i]};
        changes[i] = besra_formula_evaluate(formula, trial) - column->number;
        largest = fmaxf(largest, fabsf(changes[i]));
    }
    for (int i = 0; i < formula->source_count; i++) {
        const besra_source *source = &formula->sources[i];
        if (!(fabsf(changes[i]) > NEGLIGIBLE * largest)) continue;
        if (!column->channels || besra_source_precedes(source, &column->source))
            column->source = *source;
        column->channels += BESRA_MAX(source->bins, 1);
        column->falls |= changes[i] < 0;
    }
}

/* All the results of a softmax have one source, so each is given the channel of its own bin. */
static void add_bin(const besra_formula *formula, besra_traced_column *column) {
    for (const besra_term *term = formula->terms; term <= formula->root; term++)
        if (term->kind == BESRA_TERM_SHARE && term->source == formula->root->source)
            column->source.channel =
                term->source->channel + term->bin * BESRA_MAX(term->source->bin_step, 1);
}

/* Solves number = slope_x * x + slope_y * y + constant from the table's first three samples. */
static void find_slope(besra_formula *formula, const besra_table *table,
                       besra_traced_column *column) {
    const besra_source *cells = table->sample_sources;
    float dx[2], dy[2], change[2];
    for (int i = 0; i < 2; i++) {
        if (!besra_formula_of(formula, besra_column_place(column, table->samples[i + 1]))) return;
        change[i] = besra_formula_evaluate(formula, (besra_trial){0}) - column->number;
        dx[i] = (float)(cells[i + 1].x - cells[0].x);
        dy[i] = (float)(cells[i + 1].y - cells[0].y);
    }
    float determinant = dx[0] * dy[1] - dx[1] * dy[0];
    float slope_x = (change[0] * dy[1] - change[1] * dy[0]) / determinant;
    float slope_y = (dx[0] * change[1] - dx[1] * change[0]) / determinant;
    float span_x = slope_x * (float)cells->layer->shape.dims[BESRA_AXIS_W];
    float span_y = slope_y * (float)cells->layer->shape.dims[BESRA_AXIS_H];
    bool follows_x = !(fabsf(span_x) < LEAST_SPAN + fabsf(span_y) * 0.05f);
    bool follows_y = !(fabsf(span_y) < LEAST_SPAN + fabsf(span_x) * 0.05f);
    if (!follows_x && !follows_y) return;
    column->span = fmaxf(fabsf(span_x), fabsf(span_y));
    column->slope = follows_x ? slope_x : slope_y;
    column->role = follows_x ? BESRA_ROLE_X : BESRA_ROLE_Y;
    if (follows_x == follows_y || !(column->slope > 0)) column->role = BESRA_ROLE_UNKNOWN;
}

/* A column must be the same thing in every row, and belong to that row's cell. */
static besra_role role_in_all_rows(besra_formula *formula, const besra_table *table,
                                   const besra_traced_column *column) {
    besra_role role = column->role;
    int count = role == BESRA_ROLE_CONSTANT ? table->sample_count
                                            : BESRA_MIN(table->sample_count, CHECKED_SAMPLES);
    for (int i = 0; i < count; i++) {
        const besra_source *key = &table->sample_sources[i];
        const besra_term *term =
            besra_formula_of(formula, besra_column_place(column, table->samples[i]));
        if (!term || role_of(term) != column->role) return BESRA_ROLE_UNKNOWN;
        if (role == BESRA_ROLE_CONSTANT && term->number != column->number)
            role = BESRA_ROLE_ROW_CONSTANT;
        if (term->source && besra_source_is_of_map(term->source) && key->has_cell &&
            !besra_sources_line_up(term->source, key))
            return BESRA_ROLE_UNKNOWN;
    }
    return role;
}

const besra_term *besra_trace_source(besra_formula *formula, besra_traced_column *column,
                                     int64_t row) {
    const besra_term *term = besra_formula_of(formula, besra_column_place(column, row));
    if (!term) return NULL;
    column->passed = term->passed;
    if (term->source) column->source = *term->source;
    if (term->factor) column->factor = *term->factor;
    if (term->value_kind == BESRA_VALUE_PROBABILITY) add_bin(formula, column);
    return term;
}

void besra_trace_column(besra_formula *formula, const besra_table *table,
                        besra_traced_column *column) {
    column->role = role_of(besra_trace_source(formula, column, table->samples[0]));
    if (column->role == BESRA_ROLE_UNKNOWN) return;
    if (column->role == BESRA_ROLE_CONSTANT || column->role == BESRA_ROLE_COMPUTED)
        column->number = besra_formula_evaluate(formula, (besra_trial){0});
    if (column->role == BESRA_ROLE_COMPUTED) find_causes(formula, column);
    column->role = role_in_all_rows(formula, table, column);
    if (column->role == BESRA_ROLE_COMPUTED && table->has_axes) find_slope(formula, table, column);
}

void besra_drop_slight_slopes(const besra_table *table) {
    const float least_share = 0.03f;
    float largest = 0;
    BESRA_EACH_COLUMN (column, table) largest = fmaxf(largest, column->span);
    BESRA_EACH_COLUMN (column, table) {
        if (column->span == 0 || column->span >= least_share * largest) continue;
        column->role = BESRA_ROLE_COMPUTED;
        column->span = column->slope = 0;
    }
}

besra_traced_column *besra_find_column(const besra_table *table, besra_role role) {
    BESRA_EACH_COLUMN (column, table)
        if (column->role == role) return column;
    return NULL;
}

besra_columns besra_columns_of_role(besra_builder *b, const besra_table *table, besra_role role) {
    besra_columns found = {.at = BESRA_BUILD_NEW(b, besra_traced_column *, table->column_count)};
    BESRA_EACH_COLUMN (column, table)
        if (column->role == role) found.at[found.count++] = column;
    return found;
}

bool besra_are_in_layer_order(besra_columns columns) {
    for (int64_t i = 1; i < columns.count; i++)
        if (!besra_source_precedes(&columns.at[i - 1]->source, &columns.at[i]->source))
            return false;
    return true;
}

void besra_set_role(besra_columns columns, besra_role role) {
    for (int64_t i = 0; i < columns.count; i++) columns.at[i]->role = role;
}

static bool is_next(const besra_traced_column *column, const besra_traced_column *next) {
    return next->tensor == column->tensor && next->field == column->field + 1;
}

besra_value *besra_join_columns(besra_builder *b, besra_columns columns) {
    if (columns.count == 0) return NULL;
    besra_value **runs = BESRA_BUILD_NEW(b, besra_value *, columns.count);
    int run_count = 0;
    for (int64_t start = 0, end = 1; start < columns.count; start = end++) {
        while (end < columns.count && is_next(columns.at[end - 1], columns.at[end])) end++;
        const besra_traced_column *first = columns.at[start];
        besra_value *run = besra_build_slice(b, first->tensor, 2, first->field, end - start);
        runs[run_count++] = besra_build_cast(b, run, BESRA_F32);
    }
    return besra_build_concat(b, runs, run_count, 2);
}
