/* CenterNet: maps of heat, size and offset, in which only the peaks of the heat count. */
#include "heads/family.h"

#define HEAT_NAMES "hm|heat"
#define SIZE_NAMES "wh|size"
#define OFFSET_NAMES "reg|offset"

static void swap(besra_columns *a, besra_columns *b) {
    besra_columns first = *a;
    *a = *b;
    *b = first;
}

/* The sizes and the offsets look alike, and with two classes so does the heat. They go by their
 * names, and otherwise in that order. The offsets are kept in place of keypoints. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_columns heat = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 0);
    besra_columns sizes = besra_take_block(blocks, BESRA_ROLE_RAW, 2);
    besra_columns offsets = besra_take_block(blocks, BESRA_ROLE_RAW, 2);
    if (!heat.count) heat = besra_take_block(blocks, BESRA_ROLE_RAW, 0);
    if (!heat.count || !offsets.count || besra_passed(heat, BESRA_PASSED_SOFTMAX)) return;
    if (heat.count == 2 && besra_are_logits(heat) && !besra_is_named(r, heat.at[0], HEAT_NAMES)) {
        swap(&heat, &offsets);
        if (!besra_is_named(r, heat.at[0], HEAT_NAMES)) swap(&heat, &sizes);
    }
    if (besra_is_named(r, offsets.at[0], SIZE_NAMES)) swap(&sizes, &offsets);
    parts->classes = heat;
    parts->boxes = sizes;
    parts->keypoints = offsets;
}

static besra_fit fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, 1);
    if (!parts || r->evidence->level_count != 1) return BESRA_MISFIT;
    return besra_fit_of(true, besra_is_named(r, parts->boxes.at[0], SIZE_NAMES) &&
                                  besra_is_named(r, parts->keypoints.at[0], OFFSET_NAMES));
}

static void read_head(const besra_reading *r) {
    const besra_parts *parts = besra_match_tables(r, match);
    besra_rows rows =
        besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_CODE_CENTRES, .peaks = 1});
    besra_set_role(parts->keypoints, BESRA_ROLE_OFFSET);
    rows.boxes = besra_build_concat(r->b, (besra_value *[]){rows.keypoints, rows.boxes}, 2, 2);
    rows.keypoints = NULL;
    besra_read_rows(r, rows);
    r->head->overlap.measure = BESRA_OVERLAP_NONE;
    r->head->nms_description = "none; only peaks count";
}

const besra_family besra_family_centernet = {
    .name = "centernet",
    .description = "centernet",
    .condition = "if its maps are heat, size and offset, in that order",
    .fit = fit,
    .read = read_head,
    .preprocessings = "centernet",
    .score_threshold = 0.3f,
    .iou_threshold = 0.45f,
};
