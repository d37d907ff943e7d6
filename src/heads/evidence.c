#include "heads/evidence.h"
#include "heads/explain.h"
#include "heads/joined_extras.h"

static bool is_alike(const besra_decoded *a, const besra_decoded *b) {
    return a->in_fractions == b->in_fractions && a->decode == b->decode &&
           a->classes.count == b->classes.count && a->extras.count == b->extras.count &&
           a->keypoint_width == b->keypoint_width;
}

static int count_outputs(const besra_table *table) {
    int count = 0;
    BESRA_EACH_COLUMN (column, table) count += column->field == 0 && column->output >= 0;
    return count;
}

/* Tables without coordinates, such as prototypes or the raw maps, do not bear on the boxes. */
static void explain_all(besra_evidence *evidence, const besra_hints *hints, besra_tables tables,
                        besra_tables others) {
    besra_decoded *all = BESRA_BUILD_NEW(evidence->formula->b, besra_decoded, tables.count);
    int count = 0;
    evidence->problem = NULL;
    for (besra_table *table = tables.at; table < tables.at + tables.count; table++) {
        if (!besra_has_coordinates(table) || evidence->problem) continue;
        all[count] = besra_explain_table(evidence->formula, hints, table, others);
        evidence->problem = all[count].problem;
        if (!evidence->problem && !is_alike(all, &all[count]))
            evidence->problem = "it has several heads that differ";
        count++;
    }
    evidence->decoded_count = evidence->problem ? 0 : count;
    evidence->decoded = evidence->decoded_count ? all : NULL;
}

/* YOLOv9 gives its auxiliary head first, under the name output0, and computes it first. Returns
 * that output's number, or -1 unless there are two outputs of boxes that look like that. */
static int find_auxiliary(const besra_hints *hints, besra_tables tables) {
    const besra_traced_column *heads[2];
    int count = 0;
    for (const besra_table *table = tables.at; table < tables.at + tables.count; table++) {
        BESRA_EACH_COLUMN (column, table) {
            bool has_bins = column->source.bins && column->role == BESRA_ROLE_X;
            if (!has_bins || (count && heads[count - 1]->output == column->output)) continue;
            if (count == 2) return -1;
            heads[count++] = column;
        }
    }
    if (count != 2 || hints->task || heads[0]->source.layer == heads[1]->source.layer ||
        !besra_shape_equal(&heads[0]->tensor->shape, &heads[1]->tensor->shape))
        return -1;
    for (int i = 0; i < 2; i++)
        if (strcmp(hints->outputs[heads[i]->output].name, "output0") == 0) return heads[i]->output;
    return besra_source_precedes(&heads[0]->source, &heads[1]->source) ? heads[0]->output : -1;
}

/* They are the finest map, and unlike any level's map they have passed an activation. */
static void set_prototypes_aside(besra_evidence *evidence) {
    const besra_table *finest = evidence->tables.at;
    if (evidence->tables.count < 2 || finest->columns[0].role != BESRA_ROLE_COMPUTED ||
        !besra_may_be_prototypes(evidence->formula->b, finest))
        return;
    evidence->prototypes = finest;
    evidence->tables.at++;
    evidence->tables.count--;
}

static void find_blocks(besra_evidence *evidence) {
    besra_builder *b = evidence->formula->b;
    set_prototypes_aside(evidence);
    besra_blocks *blocks = BESRA_BUILD_NEW(b, besra_blocks, evidence->tables.count);
    bool has_grids = true;
    evidence->blocks = blocks;
    for (int i = 0; i < evidence->tables.count; i++) {
        const besra_table *table = &evidence->tables.at[i];
        blocks[i] = besra_blocks_of(b, table);
        has_grids &=
            table->grid_count && (i > 0 || besra_source_is_of_map(&table->sample_sources[0]));
        for (const besra_level_grid *grid = table->grids; grid < table->grids + table->grid_count;
             grid++) {
            if (evidence->level_count++ == 0) evidence->anchors = grid->anchors;
            if (grid->anchors != evidence->anchors) evidence->anchors = 0;
        }
    }
    if (!has_grids || evidence->level_count > BESRA_MAX_LEVELS) evidence->level_count = 0;
}

/* Graphs that were converted from Caffe have outputs of [B, rows * fields]. */
static besra_value *folded(besra_builder *b, besra_value *output, int64_t row_count) {
    const int64_t *dims = output->shape.dims;
    if (!row_count || output->shape.rank != 2 || dims[0] == row_count || dims[1] % row_count)
        return output;
    return besra_build_reshape(b, output,
                               (besra_shape){3, {dims[0], row_count, dims[1] / row_count}});
}

/* Rockchip's keypoints are [B, points, 2 or 3, rows]. No map is wider than the input. */
static besra_value *with_points_joined(besra_builder *b, const besra_hints *hints,
                                       besra_value *output) {
    const int64_t *dims = output->shape.dims;
    if (output->shape.rank != 4 || (dims[2] != 2 && dims[2] != 3) || dims[3] <= hints->width)
        return output;
    return besra_build_reshape(b, output, (besra_shape){3, {dims[0], dims[1] * dims[2], dims[3]}});
}

static void trace_outputs(besra_evidence *evidence, const besra_hints *hints, int64_t row_count) {
    besra_formula *formula = evidence->formula;
    besra_value **outputs = BESRA_BUILD_NEW(formula->b, besra_value *, hints->output_count);
    for (int i = 0; i < hints->output_count; i++) {
        outputs[i] = folded(formula->b, hints->outputs[i].value, row_count);
        outputs[i] = with_points_joined(formula->b, hints, outputs[i]);
    }
    evidence->tables = besra_trace_tables(formula, hints, outputs, hints->output_count);
    int auxiliary = find_auxiliary(hints, evidence->tables);
    if (auxiliary >= 0) {
        evidence->has_auxiliary = true;
        outputs[auxiliary] = NULL;
        evidence->tables = besra_trace_tables(formula, hints, outputs, hints->output_count);
    }
    evidence->decoded_keypoint_width = besra_share_out_extras(formula, &evidence->tables);
    explain_all(evidence, hints, evidence->tables, evidence->tables);
    if (evidence->decoded) evidence->box_output_count = count_outputs(evidence->decoded->table);
}

/* With only a row or two, its coordinates do not show as such. A mask's prototypes have a grid. */
static besra_table *table_of_picked(besra_tables tables) {
    besra_table *picked = NULL;
    for (besra_table *table = tables.at; table < tables.at + tables.count; table++) {
        if (besra_has_coordinates(table)) return table;
        if (!table->grid_count && besra_find_column(table, BESRA_ROLE_COMPUTED)) picked = table;
    }
    return picked;
}

/* Whether the engine can pick from these tensors as the tail does. */
static bool picks_from(besra_evidence *evidence, const besra_hints *hints,
                       const besra_sketch *sketch, const besra_table *picked,
                       besra_value *const *tensors, int count) {
    besra_tables candidates = besra_trace_tables(evidence->formula, hints, tensors, count);
    if (candidates.count != 1) return false;
    explain_all(evidence, hints, candidates, evidence->tables);
    return evidence->decoded && besra_read_selection_rule(evidence->formula, sketch, picked,
                                                          evidence->decoded, &evidence->rule);
}

static bool take_over(besra_evidence *evidence, const besra_hints *hints,
                      const besra_sketch *sketch, const besra_table *picked) {
    besra_builder *b = evidence->formula->b;
    int64_t batch = besra_batch_of(b->graph);
    besra_value *tensors[BESRA_MOST_OUTPUTS];
    int64_t images = besra_count_picked_images(sketch, batch);
    int count = besra_find_candidates(picked, sketch->first_id, images, tensors);
    for (int i = 0; i < count && images > batch; i++)
        tensors[i] = besra_build_slice(b, tensors[i], 0, 0, batch);
    return count && picks_from(evidence, hints, sketch, picked, tensors, count);
}

/* torchvision decodes the rows that it has picked. Without its choices, the same nodes decode all
 * rows. Its scores are then one list: row after row, or for an SSD class after class, which come
 * from a softmax that has the background too. */
static bool take_over_decoding(besra_evidence *evidence, const besra_hints *hints,
                               const besra_sketch *sketch, const besra_decoded *kept) {
    besra_builder *b = evidence->formula->b;
    const besra_final_rows *rows = &evidence->final_rows;
    besra_sketch whole = {.keeps_all = true};
    if (kept->extras.count || rows->boxes.width != 4 || rows->scores.width != 1 ||
        b->graph->input_count > 1 || !besra_sketch_tail(b, hints, &whole))
        return false;
    besra_value *boxes = whole.outputs[rows->boxes.output];
    besra_value *scores = whole.outputs[rows->scores.output];
    if (!boxes || !scores) return false;
    int64_t row_count = besra_shape_count(&boxes->shape) / 4;
    int64_t class_count = evidence->final_class_count;
    if (!row_count || besra_shape_count(&scores->shape) != row_count * class_count) return false;
    if (rows->has_background) {
        scores = besra_trace((besra_place){.value = scores}).value;
        if (besra_shape_count(&scores->shape) != row_count * ++class_count) return false;
    }
    besra_value *tensors[] = {
        besra_build_reshape(b, boxes, (besra_shape){3, {1, row_count, 4}}),
        besra_build_reshape(b, scores, (besra_shape){3, {1, row_count, class_count}})};
    return picks_from(evidence, hints, sketch, kept->table, tensors, 2) &&
           evidence->decoded->has_background == rows->has_background &&
           evidence->decoded->classes.count == evidence->final_class_count;
}

static void trace_tail(besra_evidence *evidence, const besra_hints *hints) {
    besra_formula *formula = evidence->formula;
    besra_sketch sketch = {0};
    evidence->problem = besra_trace_tail(formula, hints, &sketch, &evidence->tables);
    besra_table *picked = table_of_picked(evidence->tables);
    if (!picked) return;
    evidence->picks = sketch.choice_count > 0;
    evidence->box_output_count = count_outputs(picked);
    besra_labels labels = besra_find_labels(formula, &sketch, picked);
    bool has_other_labels = !labels.column && besra_find_column(picked, BESRA_ROLE_ROW_CONSTANT);
    bool is_on_device = !has_other_labels && take_over(evidence, hints, &sketch, picked);
    if (labels.column) labels.column->role = BESRA_ROLE_CLASS_INDEX;
    /* On the device, this only names the columns for people. */
    besra_decoded *kept = BESRA_BUILD_NEW(formula->b, besra_decoded, 1);
    *kept = besra_explain_table(formula, hints, picked, evidence->tables);
    if (is_on_device) return;
    evidence->decodes_after_picking = true;
    evidence->final_class_count = labels.class_count;
    const char *problem = kept->problem;
    if (!problem) problem = besra_locate_final_rows(&sketch, kept, labels, &evidence->final_rows);
    if (!problem && take_over_decoding(evidence, hints, &sketch, kept)) return;
    evidence->picks_on_host = true;
    evidence->problem = problem;
    evidence->decoded = problem ? NULL : kept;
    evidence->decoded_count = !problem;
}

besra_evidence besra_gather_evidence(besra_builder *b, const besra_hints *hints,
                                     int64_t row_count) {
    besra_evidence evidence = {.formula = besra_formula_create(b)};
    evidence.tables.at = BESRA_BUILD_NEW(b, besra_table, 0); /* Loops add to it, even if empty. */
    evidence.all_tables = evidence.tables;
    if (hints->nms_count || hints->yolo_count || hints->second_stage_classes) return evidence;
    if (hints->tail)
        trace_tail(&evidence, hints);
    else
        trace_outputs(&evidence, hints, row_count);
    evidence.all_tables = evidence.tables;
    if (!hints->tail && !evidence.decoded && !evidence.problem) find_blocks(&evidence);
    return evidence;
}
