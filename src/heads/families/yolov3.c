/* Darknet's YOLOv3 and v4 as others have converted them: sizes are exp(t) times an anchor. */
#include "heads/anchors.h"

/* pytorch-YOLOv4 gives corners in 0..1, and scores that hold the objectness. Its models with
 * new_coords have squared sizes. */
static bool is_pytorch_yolov4(const besra_reading *r) {
    const besra_decoded *decoded = r->evidence->decoded;
    return (besra_decodes_as(r, BESRA_DECODE_EXPONENTIAL) ||
            besra_decodes_as(r, BESRA_DECODE_SQUARED)) &&
           decoded->has_corners && decoded->in_fractions && decoded->classes.at[0]->factor.layer &&
           r->evidence->box_output_count == 2 && !r->evidence->picks && !besra_has_yolo_outputs(r);
}

static besra_fit yolov4_fit(const besra_reading *r) {
    return besra_fit_of(is_pytorch_yolov4(r), true);
}

static besra_fit yolov3_fit(const besra_reading *r) {
    if (besra_decodes_as(r, BESRA_DECODE_EXPONENTIAL))
        return besra_fit_of(true, !is_pytorch_yolov4(r) && !r->evidence->picks);
    const besra_parts *parts = besra_match_darknet_levels(r);
    return besra_fit_of(parts && besra_are_logits(parts->classes), false);
}

static void yolov3_read(const besra_reading *r) {
    if (r->evidence->decoded)
        besra_read_decoded(r);
    else
        besra_read_darknet_levels(r,
                                  (besra_level_form){.box = BESRA_YOLO_EXPONENTIAL, .scale_xy = 1});
}

const besra_family besra_family_yolov3 = {
    .name = "yolov3",
    .description = "yolov3: YOLOv3, converted",
    .condition = "for YOLOv3, which has no scale_x_y",
    .fit = yolov3_fit,
    .read = yolov3_read,
    .preprocessings = "unit-stretch|ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.45f,
    .best_class = true,
};

const besra_family besra_family_pytorch_yolov4 = {
    .name = "pytorch-yolov4",
    .description = "pytorch-yolov4",
    .fit = yolov4_fit,
    .read = besra_read_decoded,
    .preprocessings = "unit-stretch",
    .score_threshold = 0.4f,
    .iou_threshold = 0.6f,
    .best_class = true,
};
