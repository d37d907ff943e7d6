/* YOLOv5-face, and the plate detectors made from it: landmarks lie between the objectness and
 * the classes. */
#include "heads/anchors.h"

enum { FACE_NUMBERS = 10, PLATE_NUMBERS = 8, PLATE_CLASSES = 2 };

/* A face has five landmarks and one class, and a plate four corners and two. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_match_darknet_fields(r, blocks, parts);
    parts->has_masks = false;
    int64_t count = besra_are_logits(parts->classes) ? parts->classes.count : 0;
    if (count == FACE_NUMBERS + 1)
        parts->extras = besra_split_block(&parts->classes, FACE_NUMBERS);
    else if (count == PLATE_NUMBERS + PLATE_CLASSES)
        parts->extras = besra_split_block(&parts->classes, PLATE_NUMBERS);
    else
        parts->classes.count = 0;
}

static besra_fit fit(const besra_reading *r) {
    if (besra_decodes_as(r, BESRA_DECODE_SQUARED))
        return besra_fit_of(r->evidence->decoded->keypoint_width == 2, !r->evidence->picks);
    return besra_fit_of(r->evidence->anchors > 1 && besra_match_levels(r, match, 0), false);
}

static float anchor_side(const besra_reading *r, besra_row_cell row, int64_t field) {
    return besra_given_anchor(r, row.grid, row.anchor)[field % 2];
}

/* landmark = t * anchor + cell * stride */
static void read_raw(const besra_reading *r) {
    const besra_parts *all = besra_match_tables(r, match);
    int64_t count = all->extras.count;
    besra_require_anchors(r, r->evidence->anchors);
    besra_add_keypoints(
        r, (besra_head_field){.count = (int)count / 2, .width = 2, .is_decoded = true});
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        besra_rows rows = besra_rows_of_parts(
            r, parts, (besra_level_form){.box = BESRA_YOLO_SQUARED, .scale_xy = 2});
        rows.extras = besra_build_binary(r->b, BESRA_BINARY_MULTIPLY, rows.extras,
                                         besra_row_constants(r, parts->table, count, anchor_side));
        rows.extras =
            besra_build_binary(r->b, BESRA_BINARY_ADD, rows.extras,
                               besra_row_constants(r, parts->table, count, besra_cell_corner));
        besra_add_anchored_rows(r, parts->table, rows);
    }
}

static void read_head(const besra_reading *r) {
    r->head->agnostic = true; /* Its classes are kinds of one thing. */
    if (r->evidence->decoded)
        besra_read_decoded(r);
    else
        read_raw(r);
}

const besra_family besra_family_yolov5_face = {
    .name = "yolov5-face",
    .description = "yolov5-face: faces or plates with landmarks",
    .condition = "if landmarks come before its classes",
    .fit = fit,
    .read = read_head,
    .preprocessings = "ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.5f,
    .best_class = true,
};
