#include "heads/table.h"

#include <stdlib.h>

enum { LONGEST_PADDING = 32 }; /* Of rows between two real ones, in a sketch's choice. */
enum { HALVINGS = 10, KEY_COLUMNS = 8 };
/* More than any head has classes. An output that is wider is something else, such as a picture. */
enum { MOST_FIELDS = 1 << 15 };

static int64_t cells_of(const besra_source *source) {
    const int64_t *dims = source->layer->shape.dims;
    return dims[BESRA_AXIS_H] * dims[BESRA_AXIS_W];
}

static besra_source source_at(besra_formula *formula, besra_place place) {
    const besra_term *term = besra_formula_of(formula, place);
    return term && term->source ? *term->source : (besra_source){0};
}

/* That of the next place along the axis that has a cell, if one is near. */
static besra_source next_source(besra_formula *formula, besra_place place, int axis,
                                int64_t position) {
    int64_t end = BESRA_MIN(position + LONGEST_PADDING, place.value->shape.dims[axis]);
    besra_source source = {0};
    for (place.at[axis] = position; place.at[axis] < end && !source.has_cell; place.at[axis]++)
        source = source_at(formula, place);
    return source;
}

/* Some columns are constants and some rows are padding, so several places are tried. */
static bool changes_cell(besra_formula *formula, besra_value *value, int axis) {
    const besra_shape *shape = &value->shape;
    int64_t length = shape->dims[axis];
    for (int halves = 0; halves <= 2; halves++) {
        besra_place place = {.value = value};
        for (int other = 1; other < shape->rank; other++)
            if (other != axis) place.at[other] = (shape->dims[other] - 1) * halves / 2;
        besra_source first = source_at(formula, place);
        const int64_t positions[] = {1, length / 2, length - 1, length / 3, length / 4};
        for (size_t i = 0; first.has_cell && i < BESRA_COUNT(positions); i++) {
            besra_source next = next_source(formula, place, axis, positions[i]);
            if (next.has_cell && !besra_sources_line_up(&first, &next)) return true;
        }
    }
    return false;
}

/* With the batch first, and no other axis of length 1. */
static besra_value *squeezed(besra_builder *b, besra_value *value) {
    int64_t batch = besra_batch_of(b->graph);
    bool has_batch = value->shape.rank > 0 && value->shape.dims[0] == batch;
    besra_shape shape = {1, {has_batch ? batch : 1}};
    for (int axis = has_batch; axis < value->shape.rank && shape.rank < BESRA_MAX_RANK; axis++)
        if (value->shape.dims[axis] != 1) shape.dims[shape.rank++] = value->shape.dims[axis];
    return besra_build_reshape(b, value, shape);
}

besra_value *besra_as_rows(besra_formula *formula, besra_value *value, int64_t usual_rows) {
    besra_builder *b = formula->b;
    value = squeezed(b, value);
    const besra_shape shape = value->shape;
    bool has_rows = false;
    int field_axis = 0;
    for (int axis = 1; axis < shape.rank; axis++) {
        if (changes_cell(formula, value, axis))
            has_rows = true;
        else
            field_axis = axis;
    }
    int64_t count = besra_shape_count(&shape) / shape.dims[0];
    int64_t fields = field_axis ? shape.dims[field_axis] : 1;
    if (!has_rows) {
        bool rows_lead = shape.rank > 1 && shape.dims[1] == usual_rows;
        bool rows_end = !rows_lead && shape.rank == 3 && shape.dims[2] == usual_rows;
        field_axis = rows_end;
        fields = rows_lead || rows_end ? count / usual_rows : count;
    }
    if (field_axis) value = besra_build_move_axis(b, value, field_axis, shape.rank - 1);
    return besra_build_reshape(b, value, (besra_shape){3, {shape.dims[0], count / fields, fields}});
}

/* The first and the last; then ever nearer the end, where the small levels are; then any. */
static int64_t sampled_row(int number, int64_t count) {
    if (count <= BESRA_MOST_SAMPLES) return number;
    if (number < 2) return number * (count - 1);
    if (number < 2 + HALVINGS) return count - 1 - (count >> (number - 1));
    return (int64_t)((uint32_t)number * 0x9e3779b1u >> 4) % count;
}

/* The column whose layer tells a row's cell and anchor: best a box's, and no class's. */
static besra_place key_place(besra_formula *formula, besra_value *const *tensors, int count) {
    besra_place key = {.value = tensors[0]};
    int key_rank = 0;
    for (int i = 0; i < count; i++) {
        int64_t fields = tensors[i]->shape.dims[2];
        for (int64_t tried = 0; tried < BESRA_MIN(fields, KEY_COLUMNS); tried++) {
            int64_t field =
                tried < KEY_COLUMNS / 2 ? tried : fields - 1 - (tried - KEY_COLUMNS / 2);
            besra_place place = {.value = tensors[i], .at = {0, 0, field}};
            const besra_term *term = besra_formula_of(formula, place);
            if (!term || !term->source) continue;
            bool is_of_map = besra_source_is_of_map(term->source);
            int rank = 1 + is_of_map + (is_of_map && term->value_kind == BESRA_VALUE_COMPUTED);
            if (rank > key_rank) key = place;
            key_rank = BESRA_MAX(key_rank, rank);
        }
    }
    return key;
}

static void swap_samples(besra_table *table, int a, int b) {
    int64_t row = table->samples[a];
    besra_source source = table->sample_sources[a];
    table->samples[a] = table->samples[b];
    table->sample_sources[a] = table->sample_sources[b];
    table->samples[b] = row;
    table->sample_sources[b] = source;
}

/* Of the triangle that three cells make, twice. */
static int64_t area_between(const besra_source *a, const besra_source *b, const besra_source *c) {
    if (!besra_same_channel(a, b) || !besra_same_channel(a, c)) return 0;
    return llabs((b->x - a->x) * (c->y - a->y) - (b->y - a->y) * (c->x - a->x));
}

/* Cells that lie far apart show a slope even where a quantised file has rounded its grid. */
static bool find_axes_from(besra_table *table, int first) {
    const besra_source *sources = table->sample_sources;
    int64_t largest = 0;
    int second = 0;
    int third = 0;
    for (int i = first + 1; i < table->sample_count && sources[first].has_cell; i++) {
        for (int j = i + 1; j < table->sample_count; j++) {
            int64_t area = area_between(&sources[first], &sources[i], &sources[j]);
            if (area <= largest) continue;
            largest = area;
            second = i;
            third = j;
        }
    }
    if (largest == 0) return false;
    swap_samples(table, 0, first);
    swap_samples(table, 1, second);
    swap_samples(table, 2, third);
    return true;
}

/* If a channel's first sample makes no triangle, all of that channel's lie on one line. */
static bool is_first_of_channel(const besra_table *table, int sample) {
    const besra_source *sources = table->sample_sources;
    for (int i = 0; i < sample; i++)
        if (sources[i].has_cell && besra_same_channel(&sources[i], &sources[sample])) return false;
    return true;
}

static bool row_has_layer(besra_formula *formula, besra_place key, int64_t row) {
    key.at[1] = row;
    return source_at(formula, key).layer != NULL;
}

/* Ultralytics appends rows of zeros, which for a small input are most of the table. */
static int64_t count_unpadded_rows(besra_formula *formula, besra_place key, int64_t row_count) {
    int64_t real = 0;
    int64_t padding = row_count - 1;
    if (!row_has_layer(formula, key, real) || row_has_layer(formula, key, padding))
        return row_count;
    while (padding - real > 1) {
        int64_t middle = (real + padding) / 2;
        if (row_has_layer(formula, key, middle))
            real = middle;
        else
            padding = middle;
    }
    return padding;
}

static void choose_samples(besra_formula *formula, besra_table *table, besra_place key) {
    int64_t row_count = count_unpadded_rows(formula, key, table->row_count);
    for (int i = 0; i < BESRA_MIN(row_count, BESRA_MOST_SAMPLES); i++) {
        key.at[1] = sampled_row(i, row_count);
        besra_source source = source_at(formula, key);
        if (!source.layer && i > 0) continue;
        table->samples[table->sample_count] = key.at[1];
        table->sample_sources[table->sample_count++] = source;
    }
    for (int i = 0; i < table->sample_count && !table->has_axes; i++)
        table->has_axes = is_first_of_channel(table, i) && find_axes_from(table, i);
}

/* A power of two where one gives the grid, since a map's last cells may overhang the input. */
static float stride_of(int64_t side, int64_t cells) {
    for (int64_t stride = 1; stride < 2 * side; stride *= 2)
        if (besra_ceil_div(side, stride) == cells) return (float)stride;
    return (float)side / (float)cells;
}

static bool starts_map(const besra_source *source, const besra_value *layer) {
    return source->has_cell && source->layer == layer && source->x == 0 && source->y == 0;
}

static int64_t count_anchors(besra_formula *formula, besra_place key, int64_t step) {
    const besra_value *layer = source_at(formula, key).layer;
    int64_t anchors = 1;
    for (key.at[1] += step; key.at[1] < key.value->shape.dims[1]; key.at[1] += step) {
        besra_source next = source_at(formula, key);
        if (!starts_map(&next, layer) || anchors == BESRA_YOLO_MAX_ANCHORS) break;
        anchors++;
    }
    return anchors;
}

static bool samples_follow(const besra_table *table, const besra_level_grid *grid,
                           const besra_value *layer) {
    int64_t cells = grid->columns * grid->rows;
    for (int i = 0; i < table->sample_count; i++) {
        const besra_source *source = &table->sample_sources[i];
        int64_t row = table->samples[i] - grid->first_row;
        if (row < 0 || row >= cells * grid->anchors) continue;
        int64_t cell = grid->anchors_apart ? row % cells : row / grid->anchors;
        if (source->layer != layer || source->y * grid->columns + source->x != cell) return false;
    }
    return true;
}

static int find_grids(besra_formula *formula, const besra_hints *hints, besra_table *table,
                      besra_place key) {
    int count = 0;
    while (key.at[1] < table->row_count) {
        besra_source first = source_at(formula, key);
        if (!starts_map(&first, first.layer) || count == BESRA_MAX_LEVELS) return 0;
        besra_level_grid grid = {.first_row = key.at[1],
                                 .columns = first.layer->shape.dims[BESRA_AXIS_W],
                                 .rows = first.layer->shape.dims[BESRA_AXIS_H],
                                 .anchors = count_anchors(formula, key, 1)};
        if (grid.anchors == 1) {
            grid.anchors = count_anchors(formula, key, cells_of(&first));
            grid.anchors_apart = grid.anchors > 1;
        }
        grid.stride[0] = stride_of(hints->width, grid.columns);
        grid.stride[1] = stride_of(hints->height, grid.rows);
        /* One cell covers a short side at any stride. */
        if (grid.columns == 1 || grid.rows == 1)
            grid.stride[0] = grid.stride[1] = fmaxf(grid.stride[0], grid.stride[1]);
        if (!samples_follow(table, &grid, first.layer)) return 0;
        table->grids[count++] = grid;
        key.at[1] += cells_of(&first) * grid.anchors;
    }
    return key.at[1] == table->row_count ? count : 0;
}

void besra_extend_table(besra_formula *formula, besra_table *table, besra_value *tensor,
                        int output) {
    int64_t fields = tensor->shape.dims[2];
    besra_traced_column *columns =
        BESRA_BUILD_NEW(formula->b, besra_traced_column, table->column_count + fields);
    if (table->column_count)
        memcpy(columns, table->columns, (size_t)table->column_count * sizeof *columns);
    table->columns = columns;
    for (int64_t field = 0; field < fields; field++) {
        besra_traced_column *column = &columns[table->column_count++];
        *column = (besra_traced_column){.tensor = tensor, .field = field, .output = output};
        besra_trace_column(formula, table, column);
    }
    besra_drop_slight_slopes(table);
}

/* The cells of the map that a tensor's first row comes from; 0 if that is not seen. */
static int64_t first_cells(besra_formula *formula, besra_value *tensor) {
    besra_source source = source_at(formula, key_place(formula, &tensor, 1));
    return besra_source_is_of_map(&source) ? cells_of(&source) : 0;
}

static int most_cells_first(const void *left, const void *right) {
    const besra_table *a = left;
    const besra_table *b = right;
    int64_t a_cells = a->grid_count ? a->grids[0].columns * a->grids[0].rows : 0;
    int64_t b_cells = b->grid_count ? b->grids[0].columns * b->grids[0].rows : 0;
    if (a_cells != b_cells) return a_cells < b_cells ? 1 : -1;
    return a->columns[0].output - b->columns[0].output;
}

/* Takes the first tensor that is left, and all that have the same rows. */
static besra_table take_table(besra_formula *formula, const besra_hints *hints,
                              besra_value **tensors, int count) {
    besra_value *members[BESRA_MOST_OUTPUTS];
    int outputs[BESRA_MOST_OUTPUTS];
    int member_count = 0;
    besra_table table = {0};
    int64_t cells = 0;
    for (int i = 0; i < count; i++) {
        if (!tensors[i] || (member_count && tensors[i]->shape.dims[1] != table.row_count)) continue;
        int64_t own_cells = first_cells(formula, tensors[i]);
        if (cells && own_cells && own_cells != cells) continue;
        cells = BESRA_MAX(cells, own_cells);
        table.row_count = tensors[i]->shape.dims[1];
        outputs[member_count] = i;
        members[member_count++] = tensors[i];
        tensors[i] = NULL;
    }
    if (member_count == 0) return table;
    besra_place key = key_place(formula, members, member_count);
    choose_samples(formula, &table, key);
    table.grid_count = find_grids(formula, hints, &table, key);
    for (int i = 0; i < member_count; i++)
        besra_extend_table(formula, &table, members[i], outputs[i]);
    return table;
}

besra_tables besra_trace_tables(besra_formula *formula, const besra_hints *hints,
                                besra_value *const *outputs, int output_count) {
    besra_builder *b = formula->b;
    BESRA_SUPPORT(b, output_count <= BESRA_MOST_OUTPUTS,
                  "it has %d outputs, and a head has at most %d", output_count, BESRA_MOST_OUTPUTS);
    besra_value *tensors[BESRA_MOST_OUTPUTS] = {0};
    int64_t usual_rows = 0;
    for (int i = 0; i < output_count; i++) {
        if (!outputs[i] || besra_shape_count(&outputs[i]->shape) == 0) continue;
        tensors[i] = besra_as_rows(formula, outputs[i], 0);
        if (usual_rows <= 1) usual_rows = tensors[i]->shape.dims[1];
    }
    for (int i = 0; i < output_count; i++)
        if (tensors[i] && tensors[i]->shape.dims[1] == 1)
            tensors[i] = besra_as_rows(formula, outputs[i], usual_rows);
    for (int i = 0; i < output_count; i++)
        if (tensors[i] && tensors[i]->shape.dims[2] > MOST_FIELDS) tensors[i] = NULL;
    besra_tables tables = {.at = BESRA_BUILD_NEW(b, besra_table, output_count)};
    for (int i = 0; i < output_count; i++)
        if (tensors[i])
            tables.at[tables.count++] = take_table(formula, hints, tensors, output_count);
    qsort(tables.at, (size_t)tables.count, sizeof *tables.at, most_cells_first);
    return tables;
}
