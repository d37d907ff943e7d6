/* YOLO-NAS, and the others that give the corners in one output and the scores in another. DAMO-YOLO
 * and PP-YOLOE do so too, and the three take different input. */
#include "heads/family.h"

static besra_fit fit(const besra_reading *r) {
    const float least_point = 0.25f; /* RTMDet measures from the cell's corner. */
    const besra_evidence *evidence = r->evidence;
    if (!besra_decodes_as(r, BESRA_DECODE_DISTANCES)) return BESRA_MISFIT;
    return besra_fit_of(
        true, evidence->box_output_count == 2 && !evidence->picks &&
                  !r->hints->takes_scale_factor && !besra_has_yolo_outputs(r) &&
                  (evidence->decoded->bins > 1 || evidence->decoded->point > least_point));
}

const besra_family besra_family_yolo_nas = {
    .name = "yolo-nas",
    .description = "yolo-nas: YOLO-NAS, or a head like it",
    .fit = fit,
    .read = besra_read_decoded,
    .preprocessings = "yolo-nas|damo-yolo|unit-stretch|picodet",
    .score_threshold = 0.25f,
    .iou_threshold = 0.7f,
    .best_class = true,
};
