/* YOLOv8 and its successors, with or without keypoints: decoded, or cut before the decode as
 * Rockchip's and Hailo's tools want them. */
#include "heads/family.h"

enum { BINS = 16, KEYPOINT_WIDTH = 3 };

/* YOLO26 has no bins. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)4 * BINS);
    if (!parts->boxes.count) parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_scores(blocks, 0);
    if (parts->boxes.count == 4) return;
    parts->keypoints = besra_take_block(blocks, BESRA_ROLE_RAW, 0);
    if (parts->keypoints.count % KEYPOINT_WIDTH) parts->boxes.count = 0;
}

static bool is_clear(const besra_reading *r, const besra_parts *parts) {
    bool has_known_classes =
        parts->classes.count == 1 || parts->classes.count == r->hints->name_count;
    return parts->boxes.count != 4 && besra_parts_are_distinct(parts) &&
           (!parts->keypoints.count || has_known_classes);
}

static besra_fit fit(const besra_reading *r) {
    if (besra_decodes_as(r, BESRA_DECODE_DISTANCES)) {
        const besra_traced_column *constant =
            besra_find_column(r->evidence->decoded->table, BESRA_ROLE_CONSTANT);
        bool is_yolov6 = constant && constant->number == 1;
        return besra_fit_of(true,
                            besra_decodes_as_yolov8(r) && besra_has_yolo_outputs(r) && !is_yolov6);
    }
    const besra_parts *parts = besra_match_levels(r, match, 1);
    return besra_fit_of(parts, parts && is_clear(r, parts));
}

static void read_head(const besra_reading *r) {
    if (r->evidence->decoded) {
        if (r->evidence->has_auxiliary)
            r->head->description = "yolov8: YOLOv9, without its auxiliary branch";
        besra_read_decoded(r);
        return;
    }
    const besra_parts *parts = besra_match_tables(r, match);
    if (parts->keypoints.count)
        besra_add_keypoints(
            r->head, (besra_head_field){.count = (int)parts->keypoints.count / KEYPOINT_WIDTH,
                                        .width = KEYPOINT_WIDTH,
                                        .cells_per_unit = 2,
                                        .has_logits = true});
    besra_read_levels(
        r, match,
        (besra_level_form){.box = BESRA_YOLO_DISTANCES, .bins = (int32_t)parts->boxes.count / 4});
}

const besra_family besra_family_yolov8 = {
    .name = "yolov8",
    .description = "yolov8: YOLOv8, v9, 11 or 12",
    .condition = "for YOLOv8 to 26, with the box before the classes",
    .fit = fit,
    .read = read_head,
    .preprocessings = "ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.7f,
    .best_class = true,
};
