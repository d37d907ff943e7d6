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
                        evidence->decodes_after_picking && evidence->box_output_count == 3 &&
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

/* Its second stage cannot be traced, so it is known by torchvision's own outputs. */
enum { BOXES, LABELS, SCORES, BOX_OUTPUTS };

static bool is_list(const besra_port *port, besra_type type, int rank) {
    return port->type == type && port->value->shape.rank == rank;
}

static besra_fit two_stage_fit(const besra_reading *r) {
    const besra_hints *hints = r->hints;
    return besra_fit_of(hints->second_stage_classes > 1 && hints->output_count == BOX_OUTPUTS &&
                            is_list(&hints->outputs[BOXES], BESRA_F32, 2) &&
                            is_list(&hints->outputs[LABELS], BESRA_I64, 1) &&
                            is_list(&hints->outputs[SCORES], BESRA_F32, 1) &&
                            prepares_own_input(r->b->graph),
                        true);
}

static void two_stage_read(const besra_reading *r) {
    besra_head *head = r->head;
    head->from_tail = head->has_background = true;
    head->rows = (besra_final_rows){.boxes = {.output = BOXES, .width = 4},
                                    .scores = {.output = SCORES, .width = 1},
                                    .classes = {.output = LABELS, .width = 1},
                                    .has_background = true};
    head->class_count = r->hints->second_stage_classes - 1;
    head->nms_description = "the model's own, on the CPU";
}

const besra_family besra_family_faster_rcnn = {
    .name = "faster-rcnn",
    .description = "faster-rcnn: torchvision's, with its second stage on the CPU",
    .fit = two_stage_fit,
    .read = two_stage_read,
    .preprocessings = "unit-stretch",
    .score_threshold = 0.25f,
    .iou_threshold = 0.5f,
};
