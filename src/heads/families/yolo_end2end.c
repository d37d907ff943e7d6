/* The YOLOs that pick their own boxes and give them in one output: with TopK, as YOLOv10 and 26
 * do, or with NMS. */
#include "heads/family.h"

enum { YOLOV7_FIELDS = 7 };

static bool is_of_ultralytics(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    return r->hints->task ||
           (evidence->box_output_count == 1 && !r->hints->takes_scale_factor &&
            (besra_decodes_as_yolov8(r) || besra_decodes_as(r, BESRA_DECODE_SQUARED)));
}

/* [K,7] of image, corners, class and score. */
static bool has_yolov7_rows(const besra_reading *r) {
    const besra_shape *shape = &r->hints->outputs[0].value->shape;
    return !r->hints->task && shape->rank == 2 && shape->dims[1] == YOLOV7_FIELDS;
}

static bool picks(const besra_reading *r) { return r->evidence->decoded && r->evidence->picks; }

static besra_fit end2end_fit(const besra_reading *r) {
    return besra_fit_of(picks(r), picks(r) && is_of_ultralytics(r) && !has_yolov7_rows(r));
}

static besra_fit yolov7_fit(const besra_reading *r) {
    return besra_fit_of(picks(r) && has_yolov7_rows(r), picks(r) && is_of_ultralytics(r));
}

static void read_head(const besra_reading *r) {
    besra_read_decoded(r);
    if (r->evidence->picks_on_host || r->evidence->rule.has_nms ||
        !besra_decodes_as(r, BESRA_DECODE_DISTANCES))
        return;
    r->head->overlap.measure = BESRA_OVERLAP_NONE;
    r->head->nms_description = "none; it was trained to need none";
}

const besra_family besra_family_yolo_end2end = {
    .name = "yolo-end2end",
    .description = "yolo-end2end: YOLOv10 or 26, or an Ultralytics export with NMS",
    .fit = end2end_fit,
    .read = read_head,
    .preprocessings = "ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.7f,
};

const besra_family besra_family_yolov7_nms = {
    .name = "yolov7-nms",
    .description = "yolov7-nms",
    .fit = yolov7_fit,
    .read = read_head,
    .preprocessings = "ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.45f,
};
