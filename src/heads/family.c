#include "heads/family.h"

#include "heads/extras.h"
#include "heads/filters.h"
#include "heads/planes.h"

enum { YOLOV8_BINS = 16 };

void besra_read_rows(const besra_reading *r, besra_rows rows) {
    besra_add_rows(r->evidence->formula, rows, r->head);
}

void besra_in_fractions(besra_head *head) { head->unit[0] = head->unit[1] = 1; }

bool besra_graph_has_activation(const besra_graph *graph, int32_t kind) {
    BESRA_EACH_NODE (node, graph)
        if (besra_is_activation(node->output, kind) &&
            (kind != BESRA_ACT_LEAKY || ((const besra_activation *)node->attrs)->a != 0))
            return true;
    return false;
}

besra_value *besra_without_class(besra_builder *b, besra_value *scores, int64_t class_id) {
    int64_t count = scores->shape.dims[2];
    if (class_id < 0) return scores;
    if (count < 2) BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED, "its only class is the background");
    besra_value *sides[] = {besra_build_slice(b, scores, 2, 0, class_id),
                            besra_build_slice(b, scores, 2, class_id + 1, count - class_id - 1)};
    return besra_build_concat(b, sides, 2, 2);
}

bool besra_is_named(const besra_reading *r, const besra_traced_column *column, const char *words) {
    const char *name = r->hints->outputs[column->output].name;
    for (size_t length; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        for (const char *at = name; *at; at++)
            if (strncmp(at, words, length) == 0) return true;
    }
    return false;
}

bool besra_wants_field(const besra_reading *r) { return r->settings->task != BESRA_TASK_DETECT; }

void besra_add_field(const besra_reading *r, besra_head_field field) {
    if (besra_wants_field(r)) r->head->fields[r->head->field_count++] = field;
}

void besra_add_keypoints(const besra_reading *r, besra_head_field field) {
    field.kind = BESRA_HEAD_KEYPOINTS;
    besra_add_field(r, field);
}

void besra_add_masks(const besra_reading *r, const besra_table *prototypes) {
    BESRA_EACH_COLUMN (column, prototypes) column->role = BESRA_ROLE_PROTOTYPE;
    if (!besra_wants_field(r)) return;
    besra_value *rows = prototypes->columns[0].tensor;
    const int64_t *dims = rows->shape.dims;
    besra_value *view = besra_build_reshape(r->b, besra_build_cast(r->b, rows, BESRA_F32),
                                            (besra_shape){4, {dims[0], dims[1], 1, dims[2]}});
    r->head->map = (besra_head_map){.plane = besra_add_plane(r->b, view),
                                    .width = (int32_t)prototypes->grids[0].columns,
                                    .height = (int32_t)prototypes->grids[0].rows,
                                    .channels = (int32_t)dims[2]};
    besra_add_field(r,
                    (besra_head_field){.kind = BESRA_HEAD_MASK, .count = (int)dims[2], .width = 1});
}

void besra_add_angle(const besra_reading *r) {
    besra_head *head = r->head;
    head->hides_angle = !besra_wants_field(r);
    head->fields[head->field_count++] =
        (besra_head_field){.kind = BESRA_HEAD_ANGLE, .count = 1, .width = 1, .is_decoded = true};
    head->overlap.measure = BESRA_OVERLAP_PROBIOU;
    head->nms_description = head->agnostic ? "ProbIoU across classes" : "ProbIoU";
}

/* ---- Boxes that the graph decodes */

bool besra_decodes_as(const besra_reading *r, besra_decode_kind kind) {
    return r->evidence->decoded && r->evidence->decoded->decode == kind;
}

bool besra_decodes_as_yolov8(const besra_reading *r) {
    const float tolerance = 0.1f;
    const besra_decoded *decoded = r->evidence->decoded;
    return besra_decodes_as(r, BESRA_DECODE_DISTANCES) &&
           (decoded->bins == YOLOV8_BINS || decoded->bins == 1) &&
           fabsf(decoded->point - 0.5f) < tolerance;
}

bool besra_has_yolo_outputs(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    return evidence->decoded && !evidence->picks && !r->hints->takes_scale_factor &&
           (evidence->box_output_count == 1 || evidence->decoded->gives_best_class ||
            r->hints->task);
}

/* PaddleDetection divides its boxes by a second input. With ones for it, they stay in the
 * network's pixels, so the nodes that read it are made again with those. */
static besra_value *without_scale_factor(besra_builder *b, besra_value *boxes) {
    besra_graph *graph = b->graph;
    if (!besra_needs_other_inputs(graph, boxes)) return boxes;
    besra_value **copies = BESRA_BUILD_NEW(b, besra_value *, graph->value_count);
    const besra_value *factor = graph->inputs[1].value;
    copies[factor->id] =
        besra_build_broadcast(b, besra_build_scalar(b, BESRA_F32, 1), factor->shape);
    for (const besra_node *node = graph->first; !copies[boxes->id]; node = node->next) {
        if (!node->output->needs_other_inputs) continue;
        besra_value **inputs = BESRA_BUILD_NEW(b, besra_value *, node->input_count);
        for (int i = 0; i < node->input_count; i++) {
            besra_value *input = node->inputs[i];
            inputs[i] = input && copies[input->id] ? copies[input->id] : input;
        }
        copies[node->output->id] =
            besra_build_node(b, node->op, node->attrs, inputs, node->input_count);
    }
    return copies[boxes->id];
}

besra_rows besra_rows_of_decoded(const besra_reading *r, const besra_decoded *decoded) {
    besra_builder *b = r->b;
    besra_value *boxes = besra_join_columns(b, decoded->box);
    return (besra_rows){
        .boxes = r->hints->takes_scale_factor ? without_scale_factor(b, boxes) : boxes,
        .objectness = besra_join_columns(b, decoded->objectness),
        .classes = besra_join_columns(b, decoded->classes),
        .extras = besra_join_columns(b, decoded->extras),
        .form = {.box = decoded->has_corners ? BESRA_CODE_CORNERS : BESRA_YOLO_DECODED},
        .are_logits = decoded->are_logits};
}

static void pick_on_host(const besra_reading *r) {
    besra_head *head = r->head;
    head->from_tail = true;
    head->rows = r->evidence->final_rows;
    head->has_background = head->rows.has_background;
    head->class_count = (int)r->evidence->final_class_count;
    head->nms_description = "the model's own, on the CPU";
}

static void pick_as_the_file(besra_head *head, const besra_selection_rule *rule) {
    head->score.value = besra_clamp(rule->score_threshold, head->score.value, 1);
    head->top_k = rule->top_k;
    head->max_per_class = rule->max_per_class;
    head->max_detections = rule->max_detections;
    if (!rule->has_nms) return;
    head->overlap.threshold = rule->iou_threshold;
    head->agnostic = rule->is_agnostic;
    head->nms_description = rule->is_agnostic ? "IoU across classes, in place of the model's own"
                                              : "IoU, in place of the model's own";
}

static void add_decoded_field(const besra_reading *r, const besra_decoded *decoded) {
    if (decoded->prototypes)
        besra_add_masks(r, decoded->prototypes);
    else if (decoded->is_rotated)
        besra_add_angle(r);
    else if (decoded->keypoint_width)
        besra_add_keypoints(
            r, (besra_head_field){.count = (int)decoded->extras.count / decoded->keypoint_width,
                                  .width = decoded->keypoint_width,
                                  .is_decoded = true,
                                  .has_logits = decoded->has_keypoint_logits});
}

/* An angle means something only where x and y have one unit. */
static besra_value *in_pixels(const besra_reading *r, besra_value *boxes) {
    const float *unit = r->head->unit;
    besra_value *sides = besra_build_reals(r->b, (float[]){unit[0], unit[1], unit[0], unit[1]}, 4);
    return besra_build_binary(r->b, BESRA_BINARY_MULTIPLY, boxes, sides);
}

/* The engine then decodes those of the kept rows only, for which its levels need their grids. */
static void read_keypoints_raw(const besra_reading *r, besra_rows *rows) {
    const besra_decoded *decoded = r->evidence->decoded;
    besra_head *head = r->head;
    if (!head->field_count || !decoded->keypoint_width) return;
    besra_value *raw =
        besra_undo_keypoint_decode(r->evidence->formula, decoded, head->unit, head->fields);
    if (!raw) return;
    const besra_table *table = decoded->table;
    besra_level_grid *grids = BESRA_BUILD_NEW(r->b, besra_level_grid, table->grid_count);
    for (int i = 0; i < table->grid_count; i++) {
        grids[i] = table->grids[i];
        grids[i].stride[0] = head->unit[0] / (float)grids[i].columns;
        grids[i].stride[1] = head->unit[1] / (float)grids[i].rows;
    }
    rows->extras = raw;
    rows->grids = grids;
    rows->grid_count = table->grid_count;
}

void besra_read_decoded(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    const besra_decoded *decoded = evidence->decoded;
    besra_head *head = r->head;
    if (decoded->in_fractions && !decoded->is_rotated) besra_in_fractions(head);
    if (evidence->picks_on_host) {
        BESRA_SUPPORT(r->b, !decoded->is_rotated,
                      "it picks its rotated boxes in a way that Besra cannot take over; export it "
                      "without NMS");
        BESRA_SUPPORT(r->b, !decoded->extras.count || !besra_wants_field(r),
                      "it picks its boxes in a way that Besra cannot take over, and then only the "
                      "boxes are read; export it without NMS, or give `task=detect`");
        pick_on_host(r);
        return;
    }
    head->has_background = decoded->has_background;
    head->score.value = besra_clamp(decoded->least_score, head->score.value, 1);
    head->best_class = decoded->gives_best_class || (head->best_class && !evidence->picks);
    if (evidence->picks) pick_as_the_file(head, &evidence->rule);
    add_decoded_field(r, decoded);
    for (int i = 0; i < evidence->decoded_count; i++) {
        besra_rows rows = besra_rows_of_decoded(r, &decoded[i]);
        if (!evidence->picks && besra_class_is_untrained(decoded->objectness, decoded->classes))
            besra_score_by_objectness(&rows);
        if (decoded->is_rotated && decoded->in_fractions) rows.boxes = in_pixels(r, rows.boxes);
        if (evidence->decoded_count == 1) read_keypoints_raw(r, &rows);
        besra_read_rows(r, rows);
    }
}

/* ---- Boxes that it does not */

/* Classes are numbered as the outputs have them and as their layer has them, so both must agree. */
static bool is_in_order(besra_columns columns) {
    for (int64_t i = 1; i < columns.count; i++)
        if (columns.at[i] < columns.at[i - 1]) return false;
    return true;
}

static bool is_alike(const besra_parts *a, const besra_parts *b) {
    return a->boxes.count == b->boxes.count && a->objectness.count == b->objectness.count &&
           a->classes.count == b->classes.count && a->extras.count == b->extras.count &&
           a->classes.at[0]->passed == b->classes.at[0]->passed;
}

const besra_parts *besra_match_tables(const besra_reading *r, besra_matcher matcher) {
    const besra_evidence *evidence = r->evidence;
    if (!evidence->blocks || evidence->tables.count == 0) return NULL;
    besra_parts *all = BESRA_BUILD_NEW(r->b, besra_parts, evidence->tables.count);
    for (int i = 0; i < evidence->tables.count; i++) {
        besra_blocks blocks = evidence->blocks[i];
        besra_parts *parts = &all[i];
        parts->table = &evidence->tables.at[i];
        matcher(r, &blocks, parts);
        if (blocks.count || !parts->boxes.count || !parts->classes.count ||
            !is_in_order(parts->classes) || !is_in_order(parts->extras) || !is_alike(all, parts))
            return NULL;
        if (evidence->prototypes && !parts->has_masks) return NULL;
        if (r->task == BESRA_TASK_OBB && !parts->has_angle) return NULL;
    }
    return all;
}

const besra_parts *besra_match_levels(const besra_reading *r, besra_matcher matcher,
                                      int64_t anchors) {
    if (!r->evidence->level_count || (anchors && r->evidence->anchors != anchors)) return NULL;
    return besra_match_tables(r, matcher);
}

bool besra_parts_are_distinct(const besra_parts *parts) {
    return !besra_are_logits(parts->classes) || parts->classes.count != parts->boxes.count;
}

besra_rows besra_rows_of_parts(const besra_reading *r, const besra_parts *parts,
                               besra_level_form form) {
    besra_set_role(parts->boxes, BESRA_ROLE_OFFSET);
    besra_set_role(parts->objectness, BESRA_ROLE_OBJECTNESS);
    besra_set_role(parts->classes, BESRA_ROLE_CLASS);
    besra_set_role(parts->extras, r->evidence->prototypes ? BESRA_ROLE_MASK : BESRA_ROLE_KEYPOINT);
    return (besra_rows){.boxes = besra_join_columns(r->b, parts->boxes),
                        .objectness = besra_join_columns(r->b, parts->objectness),
                        .classes = besra_join_columns(r->b, parts->classes),
                        .extras = besra_join_columns(r->b, parts->extras),
                        .form = form,
                        .are_logits = besra_are_logits(parts->classes),
                        .grids = parts->table->grids,
                        .grid_count = parts->table->grid_count};
}

void besra_read_levels(const besra_reading *r, besra_matcher matcher, besra_level_form form) {
    const besra_parts *parts = besra_match_tables(r, matcher);
    for (int i = 0; i < r->evidence->tables.count; i++)
        besra_read_rows(r, besra_rows_of_parts(r, &parts[i], form));
}

besra_value *besra_split_anchors(besra_builder *b, besra_value *tensor, int64_t anchors) {
    const int64_t *dims = tensor->shape.dims;
    return besra_build_reshape(b, tensor,
                               (besra_shape){3, {dims[0], dims[1] * anchors, dims[2] / anchors}});
}

besra_value *besra_row_constants(const besra_reading *r, const besra_table *table, int64_t fields,
                                 float (*number)(const besra_reading *r, besra_row_cell row,
                                                 int64_t field)) {
    float *next;
    besra_value *constants =
        besra_build_blank(r->b, BESRA_F32, (besra_shape){3, {1, table->row_count, fields}}, &next);
    for (const besra_level_grid *grid = table->grids; grid < table->grids + table->grid_count;
         grid++) {
        int64_t cells = grid->columns * grid->rows;
        for (int64_t i = 0; i < cells * grid->anchors; i++) {
            int64_t cell = grid->anchors_apart ? i % cells : i / grid->anchors;
            int64_t line = cell / grid->columns;
            besra_row_cell row = {.grid = grid,
                                  .anchor = grid->anchors_apart ? i / cells : i % grid->anchors,
                                  .cell = {(float)(cell % grid->columns), (float)line}};
            for (int64_t field = 0; field < fields; field++) *next++ = number(r, row, field);
        }
    }
    return constants;
}

float besra_cell_corner(const besra_reading *r, besra_row_cell row, int64_t field) {
    (void)r;
    return row.cell[field % 2] * row.grid->stride[field % 2];
}

float besra_cell_centre(const besra_reading *r, besra_row_cell row, int64_t field) {
    (void)r;
    return (row.cell[field % 2] + 0.5f) * row.grid->stride[field % 2];
}
