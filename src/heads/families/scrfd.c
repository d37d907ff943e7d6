/* InsightFace's SCRFD: two rows for each cell, with distances and landmarks from its corner. */
#include "heads/family.h"

enum { LANDMARKS = 5, ROWS_PER_CELL = 2 };

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_scores(blocks, 1);
    parts->extras = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)2 * LANDMARKS);
}

static besra_fit fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, ROWS_PER_CELL);
    return besra_fit_of(parts, parts && parts->classes.at[0]->passed == BESRA_PASSED_SIGMOID);
}

static void read_head(const besra_reading *r) {
    if (besra_match_tables(r, match)->extras.count)
        besra_add_keypoints(
            r, (besra_head_field){.count = LANDMARKS, .width = 2, .cells_per_unit = 1});
    besra_read_levels(
        r, match, (besra_level_form){.box = BESRA_YOLO_DISTANCES, .bins = 1, .point_shift = -0.5f});
}

const besra_family besra_family_scrfd = {
    .name = "scrfd",
    .description = "scrfd",
    .condition = "for SCRFD",
    .fit = fit,
    .read = read_head,
    .preprocessings = "scrfd",
    .score_threshold = 0.5f,
    .iou_threshold = 0.4f,
    .best_class = true,
};
