/* torchvision's detectors, which resize and normalise the picture themselves, and give boxes,
 * scores and labels. */
#include "heads/family.h"

static bool prepares_own_input(const besra_graph *graph) {
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_conv) break;
        if (node->op == &besra_op_binary) return true;
    }
    return false;
}

static besra_fit fit(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    return besra_fit_of(evidence->decoded && evidence->picks,
                        evidence->picks_on_host && evidence->box_output_count == 3 &&
                            !r->hints->task && !r->hints->takes_scale_factor &&
                            prepares_own_input(r->b->graph));
}

const besra_family besra_family_torchvision = {
    .name = "torchvision",
    .description = "torchvision: SSD, RetinaNet or FCOS",
    .fit = fit,
    .read = besra_read_decoded,
    .preprocessings = "unit-stretch",
    .score_threshold = 0.25f,
    .iou_threshold = 0.5f,
};
