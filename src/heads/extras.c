#include "heads/extras.h"

/* The row-major index in `earlier` of a row of the column; -1 if it does not come from there. */
static int64_t index_in(const besra_value *earlier, besra_value *column, int64_t row) {
    besra_place place = {.value = column, .at = {0, row}};
    while (place.value != earlier)
        if (!besra_step_back(&place)) return -1;
    return besra_place_index(place);
}

besra_value *besra_before_joining(besra_builder *b, besra_value *column) {
    enum { SAMPLES = 64 };
    int64_t last_row = column->shape.dims[1] - 1;
    besra_value *earliest = column;
    for (besra_place place = {.value = column}; besra_step_back(&place);)
        if (besra_shape_count(&place.value->shape) == besra_shape_count(&column->shape) &&
            place.value->shape.dims[0] == column->shape.dims[0] && place.value->type == BESRA_F32)
            earliest = place.value;
    for (int64_t i = 0; i <= SAMPLES; i++)
        if (index_in(earliest, column, last_row * i / SAMPLES) != last_row * i / SAMPLES)
            return column;
    return besra_build_reshape(b, earliest, column->shape);
}

/* Where one level's keypoints lie: in a run of a layer's channels. */
static besra_source first_source(besra_formula *formula, const besra_decoded *decoded,
                                 const besra_level_grid *grid) {
    besra_traced_column first = {.tensor = decoded->extras.at[0]->tensor,
                                 .field = decoded->extras.at[0]->field};
    besra_trace_source(formula, &first, grid->first_row);
    return first.source;
}

/* Whether the graph gives one cell what the engine would, for arbitrary results of the layer. */
static bool cell_agrees(besra_formula *formula, const besra_decoded *decoded,
                        const besra_level_grid *grid, const float *unit,
                        const besra_head_field *code, int64_t cell) {
    const float tolerance = 0.002f;
    /* In cells. A quantiser rounds the grid, but the first cell must still tell the codes apart. */
    const float most_slack = cell ? INFINITY : 0.2f;
    besra_source first = first_source(formula, decoded, grid);
    const int64_t place[] = {cell % grid->columns, cell / grid->columns};
    const int64_t cells[] = {grid->columns, grid->rows};
    for (int64_t i = 0; i < decoded->extras.count; i++) {
        const besra_term *term = besra_formula_of(
            formula, besra_column_place(decoded->extras.at[i], grid->first_row + cell));
        if (!term || formula->source_count != 1 || term->source->layer != first.layer) return false;
        float theirs = besra_formula_evaluate(formula, (besra_trial){.is_arbitrary = true});
        float ours = besra_arbitrary_number(first.channel + i, cell);
        int64_t axis = i % code->width;
        float slack = 0;
        if (axis < 2) {
            ours = ours * code->cells_per_unit + (float)place[axis] + code->shift;
            theirs *= (float)cells[axis] / unit[axis];
            slack = fminf(term->slack * (float)cells[axis] / unit[axis], most_slack);
        } else if (!decoded->has_keypoint_logits) {
            ours = besra_sigmoid(ours);
        }
        if (!(fabsf(ours - theirs) < tolerance + slack)) return false;
    }
    return true;
}

static bool code_agrees(besra_formula *formula, const besra_decoded *decoded, const float *unit,
                        const besra_head_field *code) {
    const besra_table *table = decoded->table;
    for (const besra_level_grid *grid = table->grids; grid < table->grids + table->grid_count;
         grid++)
        if (grid->anchors != 1 || !cell_agrees(formula, decoded, grid, unit, code, 0) ||
            !cell_agrees(formula, decoded, grid, unit, code, grid->columns * grid->rows - 1))
            return false;
    return table->grid_count > 0;
}

static besra_value *raw_rows(besra_formula *formula, const besra_decoded *decoded) {
    besra_builder *b = formula->b;
    const besra_table *table = decoded->table;
    besra_value *levels[BESRA_MAX_LEVELS];
    for (int i = 0; i < table->grid_count; i++) {
        const besra_level_grid *grid = &table->grids[i];
        besra_source first = first_source(formula, decoded, grid);
        besra_value *map =
            besra_build_slice(b, first.layer, BESRA_AXIS_C, first.channel, decoded->extras.count);
        besra_shape rows = {3,
                            {map->shape.dims[0], grid->columns * grid->rows, map->shape.dims[1]}};
        levels[i] = besra_build_reshape(b, besra_build_move_axis(b, map, BESRA_AXIS_C, 3), rows);
    }
    return besra_build_concat(b, levels, table->grid_count, 1);
}

besra_value *besra_undo_keypoint_decode(besra_formula *formula, const besra_decoded *decoded,
                                        const float *unit, besra_head_field *field) {
    /* YOLOv8's and YOLO26's. */
    static const besra_head_field codes[] = {{.cells_per_unit = 2},
                                             {.cells_per_unit = 1, .shift = 0.5f}};
    for (size_t i = 0; i < BESRA_COUNT(codes); i++) {
        besra_head_field code = codes[i];
        code.count = field->count;
        code.width = field->width;
        code.has_logits = field->width > 2;
        if (!code_agrees(formula, decoded, unit, &code)) continue;
        *field = code;
        return raw_rows(formula, decoded);
    }
    return NULL;
}
