/* mmdeploy's exports, with NMS inside: `dets` of corners and score, and `labels`. */
#include "heads/family.h"

static besra_fit fit(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    return besra_fit_of(evidence->decoded && evidence->picks, evidence->box_output_count == 2 &&
                                                                  !r->hints->takes_scale_factor &&
                                                                  !r->hints->task);
}

const besra_family besra_family_mmdeploy = {
    .name = "mmdeploy",
    .description = "mmdeploy: boxes and labels after NMS",
    .fit = fit,
    .read = besra_read_decoded,
    .preprocessings = "rtmdet|imagenet|yolox|ultralytics",
    .score_threshold = 0.3f,
    .iou_threshold = 0.5f,
};
