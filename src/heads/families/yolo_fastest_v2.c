/* dog-qiuqiu's Yolo-FastestV2: YOLOv5's box and an objectness for each of a cell's anchors, which
 * share one softmax of the classes. */
#include "heads/anchors.h"

enum { ANCHORS = 3 };

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, (int64_t)4 * ANCHORS);
    parts->objectness = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, ANCHORS);
    parts->classes = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 0);
}

static besra_fit fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, 1);
    return besra_fit_of(parts && besra_passed(parts->boxes, BESRA_PASSED_SIGMOID) &&
                            besra_passed(parts->objectness, BESRA_PASSED_SIGMOID) &&
                            besra_passed(parts->classes, BESRA_PASSED_SOFTMAX),
                        true);
}

static void read_head(const besra_reading *r) {
    besra_builder *b = r->b;
    const besra_parts *all = besra_match_tables(r, match);
    besra_require_anchors(r, ANCHORS);
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        besra_rows rows = besra_rows_of_parts(
            r, parts, (besra_level_form){.box = BESRA_YOLO_SQUARED, .activated = 1, .scale_xy = 2});
        besra_value *shared[ANCHORS] = {rows.classes, rows.classes, rows.classes};
        rows.boxes = besra_split_anchors(b, rows.boxes, ANCHORS);
        rows.objectness = besra_split_anchors(b, rows.objectness, ANCHORS);
        rows.classes = besra_split_anchors(b, besra_build_concat(b, shared, ANCHORS, 2), ANCHORS);
        besra_add_anchored_rows(r, parts->table, rows);
    }
}

const besra_family besra_family_yolo_fastest_v2 = {
    .name = "yolo-fastestv2",
    .description = "yolo-fastestv2",
    .fit = fit,
    .read = read_head,
    .preprocessings = "fastestdet",
    .score_threshold = 0.3f,
    .iou_threshold = 0.4f,
    .best_class = true,
};
