#include "heads/joined_extras.h"

/* NULL if no table has just that grid. */
static besra_table *table_of_grid(const besra_tables *tables, const besra_level_grid *grid) {
    for (besra_table *table = tables->at; table < tables->at + tables->count; table++)
        if (table->grid_count == 1 && table->grids[0].columns == grid->columns &&
            table->grids[0].rows == grid->rows && table->grids[0].anchors == grid->anchors)
            return table;
    return NULL;
}

static bool joins_the_others(const besra_tables *tables, const besra_table *table) {
    if (table->grid_count < 2 || table->grid_count != tables->count - 1 ||
        table->column_count != table->columns[0].tensor->shape.dims[2])
        return false;
    for (int i = 0; i < table->grid_count; i++)
        if (!table_of_grid(tables, &table->grids[i])) return false;
    return true;
}

/* Whether each run of so many columns is x and y in pixels, and then a score. */
static bool holds_keypoints(const besra_table *table, int width) {
    static const besra_role roles[] = {BESRA_ROLE_X, BESRA_ROLE_Y, BESRA_ROLE_PROBABILITY};
    BESRA_EACH_COLUMN (column, table) {
        besra_role role = roles[column->field % width];
        bool is_in_pixels = role == BESRA_ROLE_PROBABILITY || column->slope > 1;
        if (column->role != role || column->falls || !is_in_pixels) return false;
    }
    return table->column_count % width == 0;
}

int besra_share_out_extras(besra_formula *formula, besra_tables *tables) {
    besra_table *joined = tables->at;
    besra_table *end = tables->at + tables->count;
    while (joined < end && !joins_the_others(tables, joined)) joined++;
    if (joined == end) return 0;
    int width = holds_keypoints(joined, 3) ? 3 : holds_keypoints(joined, 2) ? 2 : 0;
    if (!width && joined->column_count != 1) return 0;
    const besra_traced_column *first = joined->columns;
    for (int i = 0; i < joined->grid_count; i++) {
        besra_table *table = table_of_grid(tables, &joined->grids[i]);
        int64_t own_count = table->column_count;
        besra_value *rows = besra_build_slice(formula->b, first->tensor, 1,
                                              joined->grids[i].first_row, table->row_count);
        besra_extend_table(formula, table, rows, first->output);
        for (int64_t column = own_count; width && column < table->column_count; column++) {
            table->columns[column].role = BESRA_ROLE_KEYPOINT;
            table->columns[column].passed = 0;
        }
    }
    memmove(joined, joined + 1, (size_t)(end - joined - 1) * sizeof *joined);
    tables->count--;
    return width;
}
