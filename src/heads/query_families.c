/* The heads of transformers, which give a box for each of their queries and need no NMS. */
#include "heads/family.h"

enum { DEEPEST_SEARCH = 8, LEAST_PATCH = 8 };

typedef struct {
    besra_value *boxes, *classes; /* [B, queries, 4] in 0..1, and [B, queries, classes]. */
    bool are_corners, is_ultralytics;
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

/* With three classes or four, only the names or the way that they were made tell the two apart. */
static bool find_in_two_outputs(const besra_hints *hints, queries *q) {
    besra_value *first = besra_output_of_rank(hints, 0, 3),
                *second = besra_output_of_rank(hints, 1, 3);
    if (!first || !second || hints->output_count != 2) return false;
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
    if (!hints->has_tail || hints->tail_has_nms || hints->nms_count) return false;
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

static bool find_queries(const besra_reading *r, queries *q) {
    const besra_graph *graph = r->b->graph;
    besra_value *joined = r->hints->output_count == 1 ? besra_output_of_rank(r->hints, 0, 3) : NULL;
    *q = (queries){0};
    if (!graph_has(graph, &besra_op_matmul) && !graph_has(graph, &besra_op_attention)) return false;
    if (joined && joined->shape.dims[2] > 4 &&
        besra_trace((besra_place){joined, {0, 0, 4}}).passed_sigmoid) {
        *q = (queries){besra_build_slice(r->b, joined, 2, 0, 4),
                       besra_build_slice(r->b, joined, 2, 4, joined->shape.dims[2] - 4),
                       .is_ultralytics = true};
    } else if (!find_in_two_outputs(r->hints, q) && !find_before_top_k(r, q)) {
        return false;
    }
    return is_table(q->boxes, 4) && is_table(q->classes, q->classes->shape.dims[2]) &&
           memcmp(q->boxes->shape.dims, q->classes->shape.dims, 2 * sizeof(int64_t)) == 0 &&
           linear_origin(q->classes);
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
    if (!find_queries(r, &q) || q.kept || q.is_ultralytics || q.classes->shape.dims[2] < 2)
        return BESRA_MISFIT;
    besra_value *raw = besra_trace((besra_place){q.boxes}).value;
    const besra_node *bias = besra_made_by(raw, &besra_op_binary) ? raw->producer : NULL;
    bool is_plain =
        !bias || (besra_shape_count(&bias->inputs[0]->shape) == 4 && bias->inputs[0]->constant) ||
        (besra_shape_count(&bias->inputs[1]->shape) == 4 && bias->inputs[1]->constant);
    return passed_sigmoid(q.boxes) && is_plain && linear_origin(raw) &&
                   !graph_has(r->b->graph, &besra_op_sample)
               ? BESRA_FITS
               : BESRA_READABLE;
}

static besra_fit sigmoid_fit(const besra_reading *r, bool has_patches) {
    queries q;
    if (!find_queries(r, &q)) return BESRA_MISFIT;
    const besra_graph *graph = r->b->graph;
    return graph_has(graph, &besra_op_top_k) && !r->hints->takes_mask &&
                   starts_with_patches(graph) == has_patches
               ? BESRA_FITS
               : BESRA_READABLE;
}

static besra_fit rt_detr_fit(const besra_reading *r) { return sigmoid_fit(r, false); }
static besra_fit rf_detr_fit(const besra_reading *r) { return sigmoid_fit(r, true); }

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
    besra_in_fractions(head);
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

const besra_family besra_query_families[] = {
    {"detr", "detr", detr_fit, detr_read, "detr", 0.5f, 1, true},
    {"rt-detr", "rt-detr: RT-DETR or D-FINE", rt_detr_fit, sigmoid_read, "rt-detr", 0.5f, 1},
    {"rf-detr", "rf-detr: RF-DETR or LW-DETR", rf_detr_fit, sigmoid_read, "rf-detr", 0.5f, 1},
    {0},
};

bool besra_has_queries(const besra_reading *r) { return find_queries(r, &(queries){0}); }
