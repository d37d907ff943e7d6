/* The heads of models that choose their own boxes. Where the engine can choose the same ones, it
 * takes over before the tail; otherwise the tail runs, and its outputs are the boxes. */
#include "heads/family.h"

static int output_named(const besra_hints *hints, const char *name) {
    for (int i = 0; i < hints->output_count; i++)
        if (strcmp(hints->outputs[i].name, name) == 0) return i;
    return -1;
}

static void read_from_tail(const besra_reading *r, besra_final_rows rows) {
    r->head->rows = rows;
    r->head->has_background = rows.has_background;
    r->head->background = rows.background;
    r->head->from_tail = true;
    r->head->nms_description = "the model's own, on the CPU";
}

static besra_fit plugin_fit(const besra_reading *r) {
    return r->hints->nms_count == 1 ? BESRA_FITS : BESRA_MISFIT;
}

static void read_plugin_outputs(const besra_reading *r, const besra_nms_plugin *nms) {
    int at[4];
    for (int i = 0; i < (nms->gives_ssd_rows ? 1 : 4); i++)
        if ((at[i] = output_named(r->hints, nms->outputs[i])) < 0)
            BESRA_BUILD_FAIL(
                r->b, BESRA_ERR_UNSUPPORTED,
                "its %s has a box for each class, and so its outputs must be the model's",
                nms->name);
    besra_final_rows rows = {{at[0], 3, 7}, {at[0], 2, 7}, {at[0], 1, 7}};
    if (!nms->gives_ssd_rows)
        rows = (besra_final_rows){{at[1], 0, 4}, {at[2], 0, 1}, {at[3], 0, 1}, {at[0], 0, 1}};
    rows.has_background = nms->options.background_class >= 0,
    rows.background = nms->options.background_class;
    r->head->class_count = (int)nms->options.class_count - rows.has_background;
    read_from_tail(r, rows);
}

static void plugin_read(const besra_reading *r) {
    const besra_nms_plugin *nms = &r->hints->nms;
    const besra_nms_options *o = &nms->options;
    besra_head *head = r->head;
    besra_value *boxes = besra_build_reshape(
        r->b, nms->boxes,
        (besra_shape){3, {o->batch, (int64_t)o->box_count * nms->boxes->shape.dims[2], 4}});
    bool in_pixels = besra_boxes_are_pixels(boxes, nms->in_pixels);
    if (!in_pixels) besra_in_fractions(head);

    head->description = nms->name;
    head->score = (besra_threshold){besra_clamp(o->score_threshold, 0, 1), o->score_inclusive != 0};
    if (in_pixels && o->clip)
        head->warning = "its NMS clips boxes to 0..1, though they are pixels; `besra run` does so "
                        "too, and `besra detect` does not";
    if (o->boxes_per_class) {
        read_plugin_outputs(r, nms);
        return;
    }
    head->overlap =
        (besra_overlap_rule){.threshold = besra_clamp(o->iou_threshold, 0, 1),
                             .area_extra = (float)(o->sides != BESRA_SIDES_CONTINUOUS),
                             .intersection_extra = (float)(o->sides == BESRA_SIDES_PLUS_ONE),
                             .inclusive = o->iou_inclusive != 0};
    head->top_k = o->top_k, head->top_k_per_class = o->top_k_per_class,
    head->max_detections = o->max_detections;
    head->agnostic = o->agnostic, head->sorts_corners = true;
    besra_add_rows(
        r->b, r->hints,
        (besra_rows){
            {boxes, NULL, besra_without_class(r->b, nms->scores, o->background_class)},
            {o->box_format == BESRA_BOXES_CENTRE ? BESRA_YOLO_DECODED : BESRA_CODE_CORNERS},
            .expects_logits = o->logits,
            .as_given = true},
        head);
}

static bool is_table(const besra_hints *hints, int index, int rank, int64_t width) {
    const besra_value *value = hints->outputs[index].value;
    return value->type != BESRA_BOOL && value->shape.rank == rank &&
           (rank == 1 || value->shape.dims[rank - 1] == width);
}

static bool has_own_nms(const besra_hints *hints) { return hints->has_tail && !hints->nms_count; }

/* Ultralytics' [B,K,6] of corners, score and class. */
static besra_fit end_to_end_fit(const besra_reading *r) {
    const besra_hints *hints = r->hints;
    return has_own_nms(hints) && hints->output_count == 1 && is_table(hints, 0, 3, 6) &&
                   !hints->takes_scale_factor
               ? BESRA_FITS
               : BESRA_MISFIT;
}

/* Its two TopK nodes find the best pairs of box and class, which the engine does by itself. */
static bool take_over_top_k(const besra_reading *r) {
    const besra_hints *hints = r->hints;
    besra_value *scores = NULL, *boxes = NULL;
    for (int i = 0; i < hints->boundary_count && !scores; i++) {
        besra_value *largest = besra_trace((besra_place){hints->boundary[i].value}).value;
        const besra_along_attrs *along =
            besra_made_by(largest, &besra_op_reduce) ? largest->producer->attrs : NULL;
        if (along && along->kind == BESRA_BINARY_MAXIMUM && along->axis == 2 &&
            largest->shape.rank == 3)
            scores = largest->producer->inputs[0];
    }
    for (int i = 0; i < hints->boundary_count && scores; i++) {
        besra_value *value = hints->boundary[i].value;
        if (value != scores && value->type == BESRA_F32 &&
            besra_shape_equal(&value->shape,
                              &(besra_shape){3, {scores->shape.dims[0], scores->shape.dims[1], 4}}))
            boxes = value;
    }
    if (!boxes || hints->tail_has_nms || scores->type != BESRA_F32) return false;
    besra_add_rows(r->b, hints,
                   (besra_rows){{boxes, NULL, scores}, {BESRA_CODE_CORNERS}, .as_given = true},
                   r->head);
    r->head->overlap.measure = BESRA_OVERLAP_NONE;
    r->head->nms_description = "none; it was trained to need none";
    r->head->max_detections = (uint32_t)hints->outputs[0].value->shape.dims[1];
    return true;
}

static void end_to_end_read(const besra_reading *r) {
    if (!take_over_top_k(r)) read_from_tail(r, (besra_final_rows){{0, 0, 6}, {0, 4, 6}, {0, 5, 6}});
}

/* [n,7] of image, corners, class and score. */
static besra_fit v7_fit(const besra_reading *r) {
    return has_own_nms(r->hints) && r->hints->output_count == 1 && is_table(r->hints, 0, 2, 7)
               ? BESRA_FITS
               : BESRA_MISFIT;
}

static void v7_read(const besra_reading *r) {
    read_from_tail(r, (besra_final_rows){{0, 1, 7}, {0, 6, 7}, {0, 5, 7}});
}

/* [n,6] of class, score and corners. */
static besra_fit paddle_fit(const besra_reading *r) {
    return has_own_nms(r->hints) && is_table(r->hints, 0, 2, 6)
               ? r->hints->takes_scale_factor ? BESRA_FITS : BESRA_READABLE
               : BESRA_MISFIT;
}

static void paddle_read(const besra_reading *r) {

    read_from_tail(r, (besra_final_rows){{0, 2, 6}, {0, 1, 6}, {0, 0, 6}});
}

static bool find_torchvision_outputs(const besra_hints *hints, besra_final_rows *rows) {
    *rows = (besra_final_rows){0};
    for (int i = 0; i < 3 && hints->output_count == 3 && has_own_nms(hints); i++) {
        if (is_table(hints, i, 2, 4)) rows->boxes = (besra_column){i, 0, 4};
        if (is_table(hints, i, 1, 0))
            *(besra_type_is_real(hints->outputs[i].type) ? &rows->scores : &rows->classes) =
                (besra_column){i, 0, 1};
    }
    return rows->boxes.width && rows->scores.width && rows->classes.width;
}

static besra_fit torchvision_fit(const besra_reading *r) {
    besra_final_rows rows;
    return find_torchvision_outputs(r->hints, &rows) ? BESRA_FITS : BESRA_MISFIT;
}

/* Its scores are the widest table after the network. An SSD's softmax has a background column. */
static void torchvision_read(const besra_reading *r) {
    besra_final_rows rows;
    find_torchvision_outputs(r->hints, &rows);
    BESRA_EACH_NODE (node, r->b->graph) {
        const besra_shape *shape = &node->output->shape;
        bool is_softmax = node->op == &besra_op_softmax;
        bool is_sigmoid = node->op == &besra_op_activation &&
                          ((const besra_activation *)node->attrs)->kind == BESRA_ACT_SIGMOID;
        if (!(is_softmax || is_sigmoid) || shape->rank < 2 || shape->rank > 3 ||
            shape->dims[shape->rank - 1] - is_softmax < r->head->class_count)
            continue;
        r->head->class_count = (int)shape->dims[shape->rank - 1] - is_softmax;
        rows.has_background = is_softmax;
    }
    read_from_tail(r, rows);
}

const besra_family besra_tail_families[] = {
    {"nms-plugin", "", plugin_fit, plugin_read, NULL},
    {"yolo-end2end", "yolo-end2end: YOLOv10 or 26, or an Ultralytics export with NMS",
     end_to_end_fit, end_to_end_read, "ultralytics", 0.25f, 0.7f},
    {"yolov7-nms", "yolov7-nms", v7_fit, v7_read, "ultralytics", 0.25f},
    {"picodet-nms", "picodet-nms", paddle_fit, paddle_read, "picodet|unit-stretch", 0.35f},
    {"torchvision", "torchvision: SSD, RetinaNet or FCOS", torchvision_fit, torchvision_read,
     "unit-stretch", 0.25f},
    {0},
};
