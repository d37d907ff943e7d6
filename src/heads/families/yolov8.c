/* YOLOv8 and its successors, with boxes alone or with keypoints, masks or angles: decoded, or cut
 * before the decode as Rockchip's and Hailo's tools want them. */
#include "heads/family.h"

enum { BINS = 16, SCORED_POINT = 3, BARE_POINT = 2 };

/* 0 if the columns are no keypoints. */
static int keypoint_width(const besra_reading *r, int64_t count) {
    int width = count % SCORED_POINT == 0 ? SCORED_POINT : BARE_POINT;
    if (r->hints->keypoint_width == BARE_POINT) width = BARE_POINT;
    return count % width == 0 ? width : 0;
}

/* The classes come first, unless only the other block has the length of the extras. */
static bool take_extras(besra_blocks *blocks, int64_t count, besra_parts *parts) {
    parts->extras = besra_take_scores(blocks, 0);
    if (parts->extras.count != count ||
        (parts->classes.count == count && parts->extras.at[0] < parts->classes.at[0]))
        besra_swap_blocks(&parts->extras, &parts->classes);
    return parts->extras.count == count;
}

/* YOLO26 has no bins. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    const besra_table *prototypes = r->evidence->prototypes;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)4 * BINS);
    if (!parts->boxes.count) parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_scores(blocks, 0);
    if (prototypes) {
        parts->has_masks =
            take_extras(blocks, prototypes->column_count, parts) && besra_are_logits(parts->extras);
    } else if (r->task == BESRA_TASK_OBB) {
        parts->has_angle = take_extras(blocks, 1, parts);
    } else if (r->evidence->decoded_keypoint_width) {
        parts->extras = besra_take_block(blocks, BESRA_ROLE_KEYPOINT, 0);
    } else {
        parts->extras = besra_take_block(blocks, BESRA_ROLE_RAW, 0);
        if (!keypoint_width(r, parts->extras.count)) parts->boxes.count = 0;
    }
}

/* Only the order of the outputs tells 32 classes from 32 coefficients, or one from an angle. */
static bool extras_resemble_classes(const besra_parts *parts) {
    return parts->extras.count == parts->classes.count && besra_are_logits(parts->extras) &&
           besra_are_logits(parts->classes) &&
           parts->extras.at[0]->output != parts->classes.at[0]->output;
}

/* Twelve numbers are four keypoints with scores, or six without. */
static bool has_clear_extras(const besra_reading *r, const besra_parts *parts) {
    int64_t count = parts->extras.count;
    if (!count || r->evidence->decoded_keypoint_width) return true;
    if (extras_resemble_classes(parts)) return false;
    if (parts->has_masks || parts->has_angle) return true;
    bool has_known_classes =
        parts->classes.count == 1 || parts->classes.count == r->hints->name_count;
    return has_known_classes && (count % BARE_POINT || r->hints->keypoint_width);
}

static bool is_clear(const besra_reading *r, const besra_parts *parts) {
    return (parts->boxes.count != 4 || r->hints->task) && besra_parts_are_distinct(parts) &&
           has_clear_extras(r, parts);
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

/* YOLO26 measures from the cell's centre, and YOLOv8 doubles its offsets. */
static void add_keypoints(const besra_reading *r, int64_t count, int32_t bins) {
    int width = r->evidence->decoded_keypoint_width;
    if (width) {
        besra_add_keypoints(
            r, (besra_head_field){.count = (int)count / width, .width = width, .is_decoded = true});
        return;
    }
    width = keypoint_width(r, count);
    besra_add_keypoints(r, (besra_head_field){.count = (int)count / width,
                                              .width = width,
                                              .cells_per_unit = bins == 1 ? 1 : 2,
                                              .shift = bins == 1 ? 0.5f : 0,
                                              .has_logits = width == SCORED_POINT});
}

/* The angle is (sigmoid - 0.25) * pi. */
static void read_rotated_levels(const besra_reading *r, const besra_parts *all,
                                besra_level_form form) {
    const float pi = 3.14159265f;
    besra_builder *b = r->b;
    bool is_logit = besra_are_logits(all->extras);
    BESRA_SUPPORT(b, form.bins > 1 || !is_logit,
                  "YOLO26 has had two rules for its angle, and the graph stops before either; "
                  "export it with its decode");
    besra_add_angle(r);
    form.turns = 1;
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        besra_rows rows = besra_rows_of_parts(r, parts, form);
        besra_set_role(parts->extras, BESRA_ROLE_ANGLE);
        besra_value *share = rows.extras;
        if (is_logit)
            share = besra_build_activate(b, share, (besra_activation){.kind = BESRA_ACT_SIGMOID});
        share = besra_build_with(b, BESRA_BINARY_SUBTRACT, share, 0.25f);
        rows.extras = besra_build_with(b, BESRA_BINARY_MULTIPLY, share, pi);
        besra_read_rows(r, rows);
    }
}

static void read_head(const besra_reading *r) {
    if (r->evidence->decoded) {
        if (r->evidence->has_auxiliary)
            r->head->description = "yolov8: YOLOv9, without its auxiliary branch";
        besra_read_decoded(r);
        return;
    }
    const besra_parts *parts = besra_match_tables(r, match);
    besra_level_form form = {.box = BESRA_YOLO_DISTANCES, .bins = (int32_t)parts->boxes.count / 4};
    if (parts->has_angle) {
        read_rotated_levels(r, parts, form);
        return;
    }
    if (parts->has_masks)
        besra_add_masks(r, r->evidence->prototypes);
    else if (parts->extras.count)
        add_keypoints(r, parts->extras.count, form.bins);
    besra_read_levels(r, match, form);
}

const besra_family besra_family_yolov8 = {
    .name = "yolov8",
    .description = "yolov8: YOLOv8, v9, 11 or 12",
    .condition = "for YOLOv8 to 26, with the box, the classes and any extras in that order",
    .fit = fit,
    .read = read_head,
    .preprocessings = "ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.7f,
    .best_class = true,
};
