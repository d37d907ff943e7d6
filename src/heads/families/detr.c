/* The heads of transformers, which give a box for each of their queries and need no NMS. */
#include "heads/best_queries.h"
#include "heads/planes.h"

enum { DEEPEST_SEARCH = 8, LEAST_PATCH = 8 };

typedef struct {
    besra_value *boxes, *classes; /* [B, queries, 4] in 0..1, and [B, queries, classes]. */
    besra_value *masks;           /* [B, queries, height, width] logits; or NULL. */
    bool are_corners, is_ultralytics;
    besra_columns pixel_box; /* For DeepStream-Yolo's form, whose boxes are not in 0..1. */
    int64_t kept; /* The best pairs of query and class that the model's own code keeps. */
} queries;

static bool graph_has(const besra_graph *graph, const besra_op *op) {
    BESRA_EACH_NODE (node, graph)
        if (node->op == op) return true;
    return false;
}

/* The linear layer that the first element comes from, past what is added to it; or NULL. */
static const besra_value *linear_origin(besra_value *value) {
    for (int i = 0; i < DEEPEST_SEARCH; i++) {
        value = besra_trace((besra_place){value}).value;
        if (besra_made_by(value, &besra_op_conv))
            return value->shape.dims[BESRA_AXIS_H] == 1 ? value : NULL;
        /* A layer with one output, as for one class, stays a product. */
        if (besra_made_by(value, &besra_op_matmul))
            return value->producer->inputs[1]->constant ? value : NULL;
        if (!besra_made_by(value, &besra_op_binary)) break;
        value = value->producer->inputs[value->producer->inputs[0]->constant != NULL];
    }
    return NULL;
}

static bool is_table(const besra_value *value, int64_t width) {
    return value->type == BESRA_F32 && value->shape.rank == 3 && value->shape.dims[2] == width;
}

static bool passed_sigmoid(besra_value *boxes) {
    return besra_trace((besra_place){boxes}).passed_sigmoid;
}

/* The output, if it holds real numbers and has three axes; otherwise NULL. */
static besra_value *output_table(const besra_hints *hints, int index) {
    besra_value *value =
        index < hints->output_count && !hints->tail ? hints->outputs[index].value : NULL;
    return value && value->type == BESRA_F32 && value->shape.rank == 3 ? value : NULL;
}

/* RF-DETR's: a map for each query, with the input's proportions. */
static bool are_mask_logits(const besra_hints *hints, besra_value *masks, const besra_value *rows) {
    const int64_t *dims = masks->shape.dims;
    return masks->type == BESRA_F32 && masks->shape.rank == 4 && dims[0] == rows->shape.dims[0] &&
           dims[1] == rows->shape.dims[1] && !passed_sigmoid(masks) &&
           dims[BESRA_AXIS_H] * hints->width == dims[BESRA_AXIS_W] * hints->height;
}

/* With three classes or four, only the names or the way that they were made tell the two apart. */
static bool find_in_two_outputs(const besra_hints *hints, queries *q) {
    besra_value *first = output_table(hints, 0), *second = output_table(hints, 1);
    if (!first || !second || hints->output_count > 3) return false;
    if (hints->output_count == 3) {
        q->masks = hints->outputs[2].value;
        if (!are_mask_logits(hints, q->masks, first)) return false;
    }
    const char *name = hints->outputs[0].name;
    bool boxes_lead = !is_table(second, 4) ||
                      (is_table(first, 4) &&
                       (passed_sigmoid(first) || strstr(name, "box") || strstr(name, "dets")));
    q->boxes = boxes_lead ? first : second, q->classes = boxes_lead ? second : first;
    return true;
}

/* The last TopK runs over all pairs, and its boxes may have been scaled by the second input. */
static bool find_before_top_k(const besra_reading *r, queries *q) {
    const besra_hints *hints = r->hints;
    if (!hints->tail || hints->tail_has_nms || hints->nms_count) return false;
    for (int i = 0; i < hints->boundary_count; i++) {
        besra_value *value = hints->boundary[i].value;
        if (value->shape.rank == 2 && besra_made_by(value, &besra_op_reshape))
            q->classes = value->producer->inputs[0];
        if (is_table(value, 4)) q->boxes = value;
    }
    if (!q->boxes || !q->classes || hints->outputs[0].value->shape.rank < 2) return false;
    const besra_node *scaling =
        besra_made_by(q->boxes, &besra_op_binary) ? q->boxes->producer : NULL;
    if (r->b->graph->input_count > 1) {
        if (!scaling || ((const besra_binary_attrs *)scaling->attrs)->kind != BESRA_BINARY_MULTIPLY)
            return false;
        q->boxes = scaling->inputs[besra_needs_other_inputs(r->b->graph, scaling->inputs[0])];
    }
    q->is_ultralytics = hints->output_count == 1 && r->b->graph->input_count == 1;
    q->are_corners = !q->is_ultralytics && !passed_sigmoid(q->boxes);
    q->kept = hints->outputs[0].value->shape.dims[1];
    return r->b->graph->input_count > 1 || !q->are_corners;
}

static besra_place origin_of(besra_value *table, int64_t field) {
    return besra_trace((besra_place){.value = table, .at = {0, 0, field}});
}

/* Whether the columns are those of one activation, of which nothing was moved within a row. */
static bool is_activated_together(besra_value *table) {
    besra_place first = {0};
    for (int64_t field = 0; field < table->shape.dims[2]; field++) {
        besra_place own = {.value = table, .at = {0, 0, field}};
        while (besra_step_back(&own)) continue;
        if (!field) first = own;
        if (own.value != first.value || besra_place_index(own) != field) return false;
    }
    return besra_made_by(first.value, &besra_op_activation);
}

/* Whether those of its columns that are computed together are still in that order. */
static bool is_in_order(besra_value *table, bool from_one_value) {
    /* Before the sigmoid, Conditional and Deformable DETR add to their centres in place. */
    if (!from_one_value && is_activated_together(table)) return true;
    for (int64_t field = 1; field < table->shape.dims[2]; field++) {
        besra_place before = origin_of(table, field - 1);
        besra_place own = origin_of(table, field);
        if (own.value == before.value ? besra_place_index(own) <= besra_place_index(before)
                                      : from_one_value || own.value->id < before.value->id)
            return false;
    }
    return true;
}

/* A model's own boxes are centres and sizes in 0..1. A right side is a sum, which no size is; and
 * boxes that were scaled come from one product. */
static bool are_centres_and_sizes(besra_value *boxes) {
    besra_place width = origin_of(boxes, 2);
    if (width.passed_sigmoid) return true;
    if (besra_is_binary(width.value, BESRA_BINARY_MULTIPLY))
        return width.value != origin_of(boxes, 0).value;
    return besra_is_binary(width.value, BESRA_BINARY_SUBTRACT);
}

static bool find_queries(const besra_reading *r, queries *q) {
    const besra_graph *graph = r->b->graph;
    besra_value *joined = r->hints->output_count == 1 ? output_table(r->hints, 0) : NULL;
    *q = (queries){0};
    if (r->evidence->decoded) return false;
    if (!graph_has(graph, &besra_op_matmul) && !graph_has(graph, &besra_op_attention)) return false;
    besra_best_queries best = besra_find_best_queries(r);
    if (best.box.count) {
        *q = (queries){.boxes = besra_join_columns(r->b, best.box),
                       .classes = best.classes,
                       .are_corners = best.has_corners,
                       .pixel_box = best.box};
    } else if (joined && joined->shape.dims[2] > 4 &&
               besra_trace((besra_place){joined, {0, 0, 4}}).passed_sigmoid) {
        *q = (queries){besra_build_slice(r->b, joined, 2, 0, 4),
                       besra_build_slice(r->b, joined, 2, 4, joined->shape.dims[2] - 4),
                       .is_ultralytics = true};
    } else if (!find_in_two_outputs(r->hints, q) && !find_before_top_k(r, q)) {
        return false;
    }
    return is_table(q->boxes, 4) && is_table(q->classes, q->classes->shape.dims[2]) &&
           memcmp(q->boxes->shape.dims, q->classes->shape.dims, 2 * sizeof(int64_t)) == 0 &&
           linear_origin(q->classes) && is_in_order(q->classes, true) &&
           (q->kept || q->pixel_box.count ||
            (is_in_order(q->boxes, false) && are_centres_and_sizes(q->boxes)));
}

static bool starts_with_patches(const besra_graph *graph) {
    BESRA_EACH_NODE (node, graph)
        if (node->op == &besra_op_conv)
            return ((const besra_conv_attrs *)node->attrs)->window.x.stride >= LEAST_PATCH;
    return false;
}

/* Later models add their boxes to reference points, and it is those that score with a sigmoid. */
static besra_fit detr_fit(const besra_reading *r) {
    queries q;
    if (!find_queries(r, &q) || q.kept || q.is_ultralytics || q.pixel_box.count ||
        q.classes->shape.dims[2] < 2)
        return BESRA_MISFIT;
    besra_value *raw = besra_trace((besra_place){q.boxes}).value;
    const besra_node *bias = besra_made_by(raw, &besra_op_binary) ? raw->producer : NULL;
    bool is_plain =
        !bias || (besra_shape_count(&bias->inputs[0]->shape) == 4 && bias->inputs[0]->constant) ||
        (besra_shape_count(&bias->inputs[1]->shape) == 4 && bias->inputs[1]->constant);
    return passed_sigmoid(q.boxes) && is_plain && linear_origin(raw) &&
                   !graph_has(r->b->graph, &besra_op_sample)
               ? BESRA_SHOWN
               : BESRA_ALLOWED;
}

/* Deformable DETR and DINO sample in their encoders too, and take other pixels than RT-DETR. */
static bool picks_before_sampling(const besra_graph *graph) {
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_sample) return false;
        if (node->op == &besra_op_top_k) return true;
    }
    return false;
}

static besra_fit sigmoid_fit(const besra_reading *r, bool has_patches) {
    queries q;
    if (!find_queries(r, &q)) return BESRA_MISFIT;
    const besra_graph *graph = r->b->graph;
    return picks_before_sampling(graph) && !r->hints->takes_mask &&
                   starts_with_patches(graph) == has_patches
               ? BESRA_SHOWN
               : BESRA_ALLOWED;
}

static besra_fit rt_detr_fit(const besra_reading *r) { return sigmoid_fit(r, false); }
static besra_fit rf_detr_fit(const besra_reading *r) { return sigmoid_fit(r, true); }

static void name_columns(const besra_reading *r, const queries *q) {
    const besra_tables tables = r->evidence->all_tables;
    for (int i = 0; i < q->pixel_box.count; i++)
        q->pixel_box.at[i]->role = (q->are_corners ? BESRA_ROLE_LEFT : BESRA_ROLE_CENTRE_X) + i;
    for (int i = 0; i < tables.count && !q->kept && !q->pixel_box.count; i++) {
        BESRA_EACH_COLUMN (column, &tables.at[i]) {
            bool is_box = q->is_ultralytics ? column->field < 4
                                            : r->hints->outputs[column->output].value == q->boxes;
            column->role = is_box ? BESRA_ROLE_CENTRE_X + column->field % 4 : BESRA_ROLE_CLASS;
            if (q->masks && r->hints->outputs[column->output].value == q->masks)
                column->role = BESRA_ROLE_MASK_LOGIT;
        }
    }
}

static void add_masks(const besra_reading *r, besra_value *masks) {
    const int64_t *dims = masks->shape.dims;
    besra_shape plane = {4, {dims[0], dims[BESRA_AXIS_H] * dims[BESRA_AXIS_W], 1, dims[1]}};
    besra_value *view = besra_build_reshape(r->b, besra_build_move_axis(r->b, masks, 1, 3), plane);
    r->head->map = (besra_head_map){.plane = besra_add_plane(r->b, view),
                                    .width = (int32_t)dims[BESRA_AXIS_W],
                                    .height = (int32_t)dims[BESRA_AXIS_H],
                                    .channels = (int32_t)dims[1]};
    besra_add_field(r, (besra_head_field){.kind = BESRA_HEAD_MASK, .width = 1});
}

static void add_level(const besra_reading *r, const queries *q, besra_score_function function) {
    const int64_t *dims = q->classes->shape.dims;
    besra_head *head = r->head;
    besra_head_level *level = besra_new_level(r->b, head);
    *level =
        (besra_head_level){{q->are_corners ? BESRA_CODE_CORNERS : BESRA_YOLO_DECODED, function,
                            .anchor_count = 1, .class_count = head->class_count = (int32_t)dims[2]},
                           .columns = (int32_t)dims[1],
                           .cell_count = (int32_t)dims[1]};
    besra_set_plane(
        r->b, level, BESRA_PLANE_BOXES,
        besra_build_reshape(r->b, q->boxes, (besra_shape){4, {dims[0], dims[1], 1, 4}}));
    besra_set_plane(
        r->b, level, BESRA_PLANE_CLASSES,
        besra_build_reshape(r->b, q->classes, (besra_shape){4, {dims[0], dims[1], 1, dims[2]}}));
    if (q->masks && besra_wants_field(r)) add_masks(r, q->masks);
    if (q->pixel_box.count)
        head->best_class = true;
    else
        besra_in_fractions(head);
    name_columns(r, q);
    head->has_queries = true;
    head->overlap.measure = BESRA_OVERLAP_NONE;
    head->nms_description = "none; it was trained to need none";
    head->max_detections = (uint32_t)(q->kept ? q->kept : dims[1]);
}

/* The last column is "no object". */
static void detr_read(const besra_reading *r) {
    queries q;
    if (!find_queries(r, &q)) return;
    besra_value *shares = BESRA_BUILD(r->b, softmax, &(besra_along_attrs){2}, q.classes);
    q.classes = besra_without_class(r->b, shares, shares->shape.dims[2] - 1);
    add_level(r, &q, BESRA_SCORES_RAW);
}

static void sigmoid_read(const besra_reading *r) {
    queries q;
    if (!find_queries(r, &q)) return;
    add_level(r, &q, passed_sigmoid(q.classes) ? BESRA_SCORES_RAW : BESRA_SCORES_SIGMOID);
    if (!q.is_ultralytics) return;
    r->head->preprocessings = "ultralytics-rt-detr";
    r->head->best_class = !q.kept;
    r->head->score.value = 0.25f;
}

/* Conditional DETR, DAB-DETR and Deformable DETR: as transformers' post_process_object_detection.
 */
static besra_fit conditional_fit(const besra_reading *r) {
    queries q;
    return besra_fit_of(find_queries(r, &q) && !q.kept && !q.is_ultralytics, false);
}

static void conditional_read(const besra_reading *r) {
    enum { KEPT_PAIRS = 100 };
    sigmoid_read(r);
    r->head->max_detections = KEPT_PAIRS;
}

const besra_family besra_family_detr = {
    .name = "detr",
    .description = "detr",
    .condition = "if its last class is \"no object\"",
    .fit = detr_fit,
    .read = detr_read,
    .preprocessings = "detr",
    .score_threshold = 0.5f,
    .iou_threshold = 1,
    .best_class = true,
};

const besra_family besra_family_conditional_detr = {
    .name = "conditional-detr",
    .description = "conditional-detr: Conditional or Deformable DETR",
    .condition = "for Conditional or Deformable DETR",
    .fit = conditional_fit,
    .read = conditional_read,
    .preprocessings = "detr",
    .score_threshold = 0.5f,
    .iou_threshold = 1,
};

const besra_family besra_family_rt_detr = {
    .name = "rt-detr",
    .description = "rt-detr: RT-DETR or D-FINE",
    .condition = "for RT-DETR or D-FINE",
    .fit = rt_detr_fit,
    .read = sigmoid_read,
    .preprocessings = "rt-detr",
    .score_threshold = 0.5f,
    .iou_threshold = 1,
};

const besra_family besra_family_rf_detr = {
    .name = "rf-detr",
    .description = "rf-detr: RF-DETR or LW-DETR",
    .condition = "for RF-DETR or LW-DETR",
    .fit = rf_detr_fit,
    .read = sigmoid_read,
    .preprocessings = "rf-detr",
    .score_threshold = 0.5f,
    .iou_threshold = 1,
};
