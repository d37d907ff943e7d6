#include "heads/explain.h"

#include "heads/decoded_box.h"

enum { BOX_FIELDS = 4 };

bool besra_has_coordinates(const besra_table *table) {
    return besra_find_column(table, BESRA_ROLE_X) && besra_find_column(table, BESRA_ROLE_Y);
}

/* The tensors of which a best score is the largest, or by which that is multiplied. */
static bool collect_factors(const besra_term *term, besra_value **tensors, int *count) {
    if (*count == 2) return false;
    if (!(term->passed & BESRA_PASSED_LARGEST) || term->kind == BESRA_TERM_LARGEST) {
        tensors[(*count)++] =
            term->kind == BESRA_TERM_LARGEST ? term->operands[0]->place.value : term->place.value;
        return tensors[*count - 1] != NULL;
    }
    if (term->kind == BESRA_TERM_ACTIVATION)
        return (term->activation.kind == BESRA_ACT_SIGMOID ||
                term->activation.kind == BESRA_ACT_CLAMP) &&
               collect_factors(term->operands[0], tensors, count);
    return term->binary_kind == BESRA_BINARY_MULTIPLY &&
           collect_factors(term->operands[0], tensors, count) &&
           collect_factors(term->operands[1], tensors, count);
}

/* A tail may fill its batch up with zeros before it picks. */
static besra_value *without_padded_images(besra_builder *b, besra_value *scores,
                                          int64_t row_count) {
    const besra_shape *shape = &scores->shape;
    int64_t batch = besra_batch_of(b->graph);
    bool is_padded = shape->rank == 3 && shape->dims[0] > batch && shape->dims[1] == row_count;
    return is_padded ? besra_build_slice(b, scores, 0, 0, batch) : scores;
}

/* The engine picks the best class itself, so it reads the scores before their maximum. */
static const char *uncover_classes(besra_formula *formula, besra_decoded *decoded) {
    besra_table *table = decoded->table;
    const besra_traced_column *best = besra_find_column(table, BESRA_ROLE_BEST_SCORE);
    if (!best) return NULL;
    const char *hidden = "the scores of which it gives the best cannot be found";
    const besra_term *term = besra_formula_of(formula, besra_column_place(best, table->samples[0]));
    if (term) term = besra_past_threshold(term, &decoded->least_score);
    besra_value *tensors[2];
    int count = 0;
    if (!term || !collect_factors(term, tensors, &count)) return hidden;
    for (int i = 0; i < count; i++) {
        besra_value *tensor = without_padded_images(formula->b, tensors[i], table->row_count);
        tensor = besra_as_rows(formula, tensor, table->row_count);
        if (tensor->shape.dims[1] != table->row_count) return hidden;
        besra_extend_table(formula, table, tensor, -1);
    }
    decoded->gives_best_class = true;
    return NULL;
}

static bool is_copy(const besra_traced_column *a, const besra_traced_column *b) {
    return a->role == b->role && a->source.layer && besra_same_channel(&a->source, &b->source) &&
           besra_same_channel(&a->factor, &b->factor) && a->passed == b->passed &&
           a->number == b->number && a->falls == b->falls && a->slope == b->slope;
}

/* Of two tensors that hold the same column, the first is read. */
static void mark_copies(besra_builder *b, const besra_table *table) {
    BESRA_EACH_COLUMN (column, table) {
        const besra_traced_column *end = column - column->field;
        besra_build_spend(b, end - table->columns);
        for (const besra_traced_column *earlier = table->columns; earlier < end; earlier++)
            if (is_copy(earlier, column)) column->role = BESRA_ROLE_COPY;
    }
}

static const besra_source *box_source(const besra_decoded *decoded) {
    const besra_source *x = &decoded->box.at[0]->source;
    const besra_source *y = &decoded->box.at[1]->source;
    return besra_source_precedes(x, y) ? x : y;
}

static bool is_factor_of_another(besra_columns scores, int64_t index) {
    const besra_traced_column *other = scores.at[index == 0 ? scores.count - 1 : 0];
    return besra_same_channel(&other->factor, &scores.at[index]->source);
}

/* An objectness follows the box in its layer, as in Darknet; or has a layer to itself, as in YOLOX.
 * Heads that give distances have none, unless the graph shows it as a factor. Returns -1 for none.
 */
static int64_t find_objectness(const besra_decoded *decoded, besra_columns scores) {
    const besra_source *box = box_source(decoded);
    for (int64_t i = 0; scores.count > 1 && i < scores.count; i++) {
        const besra_source *source = &scores.at[i]->source;
        if (is_factor_of_another(scores, i)) return i;
        if (decoded->decode == BESRA_DECODE_DISTANCES || !source->has_cell) continue;
        if (source->layer == box->layer && source->channel == box->channel + BOX_FIELDS &&
            !source->bins)
            return i;
        if (decoded->decode == BESRA_DECODE_OFFSETS &&
            source->layer->shape.dims[BESRA_AXIS_C] == 1 &&
            box->layer->shape.dims[BESRA_AXIS_C] == BOX_FIELDS)
            return i;
    }
    return -1;
}

static bool serves_geometry(const besra_table *table, const besra_source *source) {
    BESRA_EACH_COLUMN (column, table)
        if ((column->channels || column->role == BESRA_ROLE_KEYPOINT ||
             column->role == BESRA_ROLE_OBJECTNESS) &&
            besra_same_channel(&column->source, source))
            return true;
    return false;
}

static const char *check_classes(const besra_decoded *decoded) {
    besra_columns classes = decoded->classes;
    const besra_traced_column *first = classes.at[0];
    for (int64_t i = 1; i < classes.count; i++) {
        const besra_traced_column *next = classes.at[i];
        if (next->source.layer != first->source.layer || next->passed != first->passed)
            return "its scores come from several layers, and which are the classes' is not seen";
        if (!besra_source_precedes(&classes.at[i - 1]->source, &next->source))
            return "its scores are not in the order of their layer, so their classes are not known";
    }
    if (serves_geometry(decoded->table, &first->source) ||
        serves_geometry(decoded->table, &classes.at[classes.count - 1]->source))
        return "one of its scores is made of a number that is something else too";
    const besra_source *box = box_source(decoded);
    bool has_objectness = decoded->objectness.count || first->factor.layer;
    bool follows_box =
        first->source.layer == box->layer && first->source.channel == box->channel + BOX_FIELDS;
    bool is_yolo =
        decoded->decode == BESRA_DECODE_SQUARED || decoded->decode == BESRA_DECODE_EXPONENTIAL;
    if (is_yolo && !has_objectness && !follows_box && first->source.layer == box->layer)
        return "its objectness is not among its outputs";
    return NULL;
}

static const char *explain_scores(besra_builder *b, besra_decoded *decoded) {
    besra_columns scores = besra_columns_of_role(b, decoded->table, BESRA_ROLE_PROBABILITY);
    decoded->are_logits = scores.count == 0;
    if (decoded->are_logits) scores = besra_columns_of_role(b, decoded->table, BESRA_ROLE_RAW);
    if (scores.count == 0) return "it has boxes, and no scores for them";
    int64_t index = find_objectness(decoded, scores);
    if (index >= 0) {
        besra_traced_column *objectness = scores.at[index];
        bool is_applied = is_factor_of_another(scores, index);
        memmove(scores.at + 1, scores.at, (size_t)index * sizeof(besra_traced_column *));
        scores.at[0] = objectness;
        objectness->role = BESRA_ROLE_OBJECTNESS;
        decoded->objectness = (besra_columns){.at = scores.at, .count = !is_applied};
        scores = (besra_columns){.at = scores.at + 1, .count = scores.count - 1};
    }
    decoded->classes = scores;
    const char *problem = check_classes(decoded);
    if (problem) return problem;
    besra_set_role(scores, BESRA_ROLE_CLASS);
    const besra_traced_column *first = scores.at[0];
    decoded->has_background =
        index < 0 && !first->factor.layer && scores.count > 1 && first->source.bins == scores.count;
    if (!decoded->has_background) return NULL;
    scores.at[0]->role = BESRA_ROLE_BACKGROUND;
    decoded->classes = (besra_columns){.at = scores.at + 1, .count = scores.count - 1};
    return NULL;
}

bool besra_may_be_prototypes(besra_builder *b, const besra_table *table) {
    const besra_traced_column *first = table->columns;
    besra_columns all = besra_columns_of_role(b, table, first->role);
    return table->grid_count == 1 && table->grids[0].anchors == 1 &&
           all.count == table->column_count && all.count == first->tensor->shape.dims[2] &&
           besra_are_in_layer_order(all);
}

static const char *explain_masks(besra_builder *b, besra_decoded *decoded, besra_tables others) {
    besra_columns raw = besra_columns_of_role(b, decoded->table, BESRA_ROLE_RAW);
    if (raw.count == 0) return NULL;
    for (const besra_table *table = others.at; table < others.at + others.count; table++)
        if (table != decoded->table && table->column_count == raw.count &&
            besra_may_be_prototypes(b, table))
            decoded->prototypes = table;
    if (!decoded->prototypes)
        return "it has raw numbers that may be logits or a mask's coefficients, and no prototypes";
    if (decoded->extras.count) return "it has masks, and keypoints or angles too";
    if (!besra_are_in_layer_order(raw))
        return "its masks' coefficients are not in the order of their layer";
    besra_set_role(raw, BESRA_ROLE_MASK);
    decoded->extras = raw;
    return NULL;
}

static const char *find_unexplained(const besra_decoded *decoded) {
    const besra_source *classes = &decoded->classes.at[0]->source;
    BESRA_EACH_COLUMN (column, decoded->table) {
        bool is_summary = column->role == BESRA_ROLE_BEST_SCORE ||
                          column->role == BESRA_ROLE_CLASS_INDEX || column->role == BESRA_ROLE_SUM;
        if (is_summary && column->source.layer && column->source.layer != classes->layer)
            return "it has a class index or a best score that is not of its classes";
        if (column->role == BESRA_ROLE_UNKNOWN || column->role == BESRA_ROLE_COMPUTED ||
            (column->role == BESRA_ROLE_ROW_CONSTANT && !decoded->table->is_selected))
            return "some of its columns are not explained";
    }
    return NULL;
}

besra_decoded besra_explain_table(besra_formula *formula, const besra_hints *hints,
                                  besra_table *table, besra_tables others) {
    besra_builder *b = formula->b;
    besra_decoded decoded = {.table = table};
    const char *problem = table->is_selected ? NULL : uncover_classes(formula, &decoded);
    mark_copies(b, table);
    besra_traced_column *best = besra_find_column(table, BESRA_ROLE_BEST_SCORE);
    if (best && table->is_selected) best->role = BESRA_ROLE_PROBABILITY;
    if (!problem) problem = besra_explain_box(formula, hints, &decoded);
    if (!problem) problem = besra_explain_keypoints(b, &decoded);
    if (!problem) problem = explain_scores(b, &decoded);
    if (!problem) problem = explain_masks(b, &decoded, others);
    if (!problem) problem = find_unexplained(&decoded);
    decoded.problem = problem;
    return decoded;
}
