/* YuNet: YOLOX's box, a class, an objectness and five landmarks, each in an output of its own. */
#include "heads/family.h"

enum { LANDMARKS = 5 };

/* Its score is the product of the two probabilities, so their order does not matter. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 1);
    parts->objectness = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 1);
    parts->extras = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)2 * LANDMARKS);
}

static besra_fit fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, 1);
    if (!parts || !parts->objectness.count || besra_passed(parts->boxes, ~0u)) return BESRA_MISFIT;
    /* Without the landmarks, it may as well be a YOLOX or an FCOS of one class. */
    return besra_fit_of(true, parts->extras.count &&
                                  parts->boxes.at[0]->output != parts->classes.at[0]->output);
}

static void read_head(const besra_reading *r) {
    if (besra_match_tables(r, match)->extras.count)
        besra_add_keypoints(
            r, (besra_head_field){.count = LANDMARKS, .width = 2, .cells_per_unit = 1});
    besra_read_levels(r, match, (besra_level_form){.box = BESRA_YOLO_OFFSETS});
}

const besra_family besra_family_yunet = {
    .name = "yunet",
    .description = "yunet",
    .condition = "for YuNet",
    .fit = fit,
    .read = read_head,
    .preprocessings = "yunet",
    .score_threshold = 0.5f,
    .iou_threshold = 0.45f,
    .best_class = true,
};
