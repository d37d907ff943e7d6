#include "heads/anchors.h"

#include "heads/filters.h"

enum { BOX_FIELDS = 4, USUAL_ANCHORS = 3 };

static int64_t given_per_level(const besra_reading *r) {
    return r->settings->anchors.count / 2 / r->evidence->level_count;
}

void besra_require_anchors(const besra_reading *r, int64_t per_level) {
    int64_t needed = 2 * per_level * r->evidence->level_count;
    *r->used_settings |= BESRA_USES_ANCHORS;
    BESRA_SUPPORT(r->b, r->settings->anchors.count == needed,
                  "its boxes are not decoded, and it was exported without its anchors; give their "
                  "%lld widths and heights in pixels, a level after another, with `anchors`",
                  (long long)needed);
}

static float total_area(const besra_reading *r, int group) {
    const float *sides = r->settings->anchors.values + 2 * given_per_level(r) * group;
    float area = 0;
    for (int64_t i = 0; i < given_per_level(r); i++) area += sides[2 * i] * sides[2 * i + 1];
    return area;
}

static int count_finer_grids(const besra_reading *r, const besra_level_grid *grid) {
    besra_tables tables = r->evidence->tables;
    int count = 0;
    for (const besra_table *table = tables.at; table < tables.at + tables.count; table++)
        for (int i = 0; i < table->grid_count; i++)
            count += table->grids[i].columns * table->grids[i].rows > grid->columns * grid->rows;
    return count;
}

static int count_smaller_groups(const besra_reading *r, int group) {
    int count = 0;
    for (int other = 0; other < r->evidence->level_count; other++)
        count += total_area(r, other) < total_area(r, group) ||
                 (total_area(r, other) == total_area(r, group) && other < group);
    return count;
}

const float *besra_given_anchor(const besra_reading *r, const besra_level_grid *grid,
                                int64_t anchor) {
    int rank = count_finer_grids(r, grid);
    int group = 0;
    while (group + 1 < r->evidence->level_count && count_smaller_groups(r, group) != rank) group++;
    return r->settings->anchors.values + 2 * (given_per_level(r) * group + anchor);
}

void besra_add_anchored_rows(const besra_reading *r, const besra_table *table, besra_rows rows) {
    besra_level_grid grids[BESRA_MAX_LEVELS];
    int64_t anchors = given_per_level(r);
    for (int i = 0; i < table->grid_count; i++) {
        grids[i] = table->grids[i];
        grids[i].anchors = anchors;
    }
    rows.grids = grids;
    rows.grid_count = table->grid_count;
    besra_read_rows(r, rows);
    besra_head_level *levels = r->head->levels + r->head->level_count - table->grid_count;
    for (int i = 0; i < table->grid_count; i++)
        memcpy(levels[i].form.anchors, besra_given_anchor(r, &grids[i], 0),
               (size_t)anchors * sizeof levels->form.anchors[0]);
}

/* How many anchors' fields lie side by side in a row: 1, unless the outputs are whole maps. */
static int64_t anchors_in_row(const besra_reading *r) {
    if (r->evidence->anchors > 1) return 1;
    return given_per_level(r) ? given_per_level(r) : USUAL_ANCHORS;
}

/* For whole maps, the parts are those of the first anchor, and the classes run on to the end,
 * over a mask's coefficients too. */
void besra_match_darknet_fields(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_columns fields = besra_take_scores(blocks, 0);
    int64_t anchors = anchors_in_row(r);
    const besra_table *prototypes = r->evidence->prototypes;
    int64_t coefficients = prototypes ? prototypes->column_count : 0;
    if (prototypes && !besra_are_logits(fields)) return;
    if (besra_passed(fields, ~(unsigned)BESRA_PASSED_SIGMOID) || fields.count % anchors ||
        fields.count / anchors <= BOX_FIELDS + 1 + coefficients || anchors > BESRA_YOLO_MAX_ANCHORS)
        return;
    parts->boxes = besra_split_block(&fields, BOX_FIELDS);
    parts->objectness = besra_split_block(&fields, 1);
    parts->classes = fields;
    parts->has_masks = prototypes != NULL;
}

const besra_parts *besra_match_darknet_levels(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    bool may_be_any_map = evidence->anchors == 1 && evidence->level_count == 1;
    if (!evidence->anchors || (may_be_any_map && !r->settings->anchors.count)) return NULL;
    return besra_match_levels(r, besra_match_darknet_fields, 0);
}

void besra_read_darknet_levels(const besra_reading *r, besra_level_form form) {
    besra_builder *b = r->b;
    const besra_parts *all = besra_match_darknet_levels(r);
    int64_t side_by_side = anchors_in_row(r);
    besra_require_anchors(r, side_by_side * r->evidence->anchors);
    int64_t coefficients = all->has_masks ? r->evidence->prototypes->column_count : 0;
    if (all->has_masks) besra_add_masks(r, r->evidence->prototypes);
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        int64_t count = BOX_FIELDS + 1 + parts->classes.count;
        int64_t fields = count / side_by_side;
        int64_t classes_end = fields - coefficients;
        besra_columns columns = {.at = parts->boxes.at, .count = count};
        besra_value *joined = besra_split_anchors(b, besra_join_columns(b, columns), side_by_side);
        form.activated = !besra_are_logits(columns);
        besra_rows rows = {.boxes = besra_build_slice(b, joined, 2, 0, BOX_FIELDS),
                           .objectness = besra_build_slice(b, joined, 2, BOX_FIELDS, 1),
                           .classes = besra_build_slice(b, joined, 2, BOX_FIELDS + 1,
                                                        classes_end - BOX_FIELDS - 1),
                           .extras = besra_build_slice(b, joined, 2, classes_end, coefficients),
                           .form = form,
                           .are_logits = !form.activated};
        if (besra_class_is_untrained(all->objectness, all->classes))
            besra_score_by_objectness(&rows);
        besra_add_anchored_rows(r, parts->table, rows);
        for (int64_t i = 0; i < count; i++)
            columns.at[i]->role = i % fields < BOX_FIELDS    ? BESRA_ROLE_OFFSET
                                  : i % fields == BOX_FIELDS ? BESRA_ROLE_OBJECTNESS
                                  : i % fields < classes_end ? BESRA_ROLE_CLASS
                                                             : BESRA_ROLE_MASK;
    }
}
