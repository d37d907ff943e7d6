/* YOLOX: centre = (t + cell) * stride and size = exp(t) * stride, with an objectness. */
#include "heads/family.h"
#include "heads/filters.h"

enum { MOST_LEVELS = 4 }; /* FCOS has the same parts on five. */

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->objectness = besra_take_scores(blocks, 1);
    parts->classes = besra_take_scores(blocks, 0);
    /* The objectness may be one more channel of the classes' layer, and they of the box's. */
    if (!parts->boxes.count) parts->boxes = besra_split_block(&parts->classes, 4);
    bool is_one_layer = parts->boxes.count && parts->classes.count &&
                        parts->boxes.at[0]->source.layer == parts->classes.at[0]->source.layer;
    if (!parts->objectness.count && is_one_layer)
        parts->objectness = besra_split_block(&parts->classes, 1);
    if (!parts->objectness.count ||
        besra_are_logits(parts->objectness) != besra_are_logits(parts->classes) ||
        besra_passed(parts->boxes, ~0u) || besra_passed(parts->classes, BESRA_PASSED_SOFTMAX))
        parts->boxes.count = 0;
}

static besra_fit fit(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    if (besra_decodes_as(r, BESRA_DECODE_OFFSETS)) {
        const besra_decoded *decoded = evidence->decoded;
        bool is_in_one_output = evidence->box_output_count == 1 && !r->hints->takes_scale_factor;
        return besra_fit_of(decoded->objectness.count || decoded->classes.at[0]->factor.layer,
                            is_in_one_output || besra_has_yolo_outputs(r));
    }
    const besra_parts *parts = besra_match_levels(r, match, 1);
    if (!parts || evidence->level_count < 2) return BESRA_MISFIT;
    return besra_fit_of(true, !besra_are_logits(parts->classes) &&
                                  evidence->level_count <= MOST_LEVELS &&
                                  parts->boxes.at[0]->output == parts->classes.at[0]->output);
}

/* The first layer has its batch norm folded in, so its filters shrink as its input grows. For
 * bytes, the median's length was 0.001 to 0.09 in a dozen trained networks. The normalised pixels
 * that YOLOX took until August 2021 make it 58 times as long. */
static bool may_take_normalised_pixels(const besra_graph *graph) {
    const float longest_for_bytes = 0.15f;
    const besra_node *node = graph->first;
    while (node && besra_op_is_movement(node->op)) node = node->next;
    if (!node || node->op != &besra_op_conv ||
        (node->next && node->next->op == &besra_op_batch_norm))
        return false;
    const besra_value *weights = node->inputs[BESRA_CONV_WEIGHTS];
    if (!weights->constant || weights->type != BESRA_F32 || node->inputs[BESRA_CONV_SCALE])
        return false;
    int64_t long_count = 0;
    for (int64_t filter = 0; filter < weights->shape.dims[0]; filter++)
        long_count += besra_filter_length(weights, filter) > longest_for_bytes;
    return 2 * long_count > weights->shape.dims[0];
}

static void read_head(const besra_reading *r) {
    if (may_take_normalised_pixels(r->b->graph)) r->head->preprocessings = "yolox|yolox-legacy";
    if (r->evidence->decoded)
        besra_read_decoded(r);
    else
        besra_read_levels(r, match, (besra_level_form){.box = BESRA_YOLO_OFFSETS});
}

const besra_family besra_family_yolox = {
    .name = "yolox",
    .description = "yolox",
    .condition = "for YOLOX",
    .fit = fit,
    .read = read_head,
    .preprocessings = "yolox",
    .score_threshold = 0.3f,
    .iou_threshold = 0.45f,
    .best_class = true,
};
