/* CenterNet: maps of heat, size and offset, in which only the peaks of the heat count. Its
 * 3D form adds maps of depth, rotation and dimensions. */
#include "heads/family.h"

#define HEAT_NAMES "hm|heat"
#define SIZE_NAMES "wh|size"
#define OFFSET_NAMES "reg|offset"

/* The sizes and the offsets look alike, and with two classes so does the heat. They go by their
 * names, and otherwise in that order. The offsets are the extras. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_columns heat = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 0);
    besra_columns sizes = besra_take_block(blocks, BESRA_ROLE_RAW, 2);
    besra_columns offsets = besra_take_block(blocks, BESRA_ROLE_RAW, 2);
    if (!heat.count) heat = besra_take_block(blocks, BESRA_ROLE_RAW, 0);
    if (!heat.count || !offsets.count || besra_passed(heat, BESRA_PASSED_SOFTMAX)) return;
    if (heat.count == 2 && besra_are_logits(heat) && !besra_is_named(r, heat.at[0], HEAT_NAMES)) {
        besra_swap_blocks(&heat, &offsets);
        if (!besra_is_named(r, heat.at[0], HEAT_NAMES)) besra_swap_blocks(&heat, &sizes);
    }
    if (besra_is_named(r, offsets.at[0], SIZE_NAMES)) besra_swap_blocks(&sizes, &offsets);
    parts->classes = heat;
    parts->boxes = sizes;
    parts->extras = offsets;
}

static besra_fit fit_with(const besra_reading *r, besra_matcher matcher) {
    const besra_parts *parts = besra_match_levels(r, matcher, 1);
    if (!parts || r->evidence->level_count != 1) return BESRA_MISFIT;
    return besra_fit_of(true, besra_is_named(r, parts->boxes.at[0], SIZE_NAMES) &&
                                  besra_is_named(r, parts->extras.at[0], OFFSET_NAMES));
}

static besra_fit fit(const besra_reading *r) { return fit_with(r, match); }

static void read_peaks(const besra_reading *r, const besra_parts *parts, besra_value *extras) {
    besra_rows rows =
        besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_CODE_CENTRES, .peaks = 1});
    besra_set_role(parts->extras, BESRA_ROLE_OFFSET);
    rows.boxes = besra_build_concat(r->b, (besra_value *[]){rows.extras, rows.boxes}, 2, 2);
    rows.extras = extras;
    besra_read_rows(r, rows);
    r->head->overlap.measure = BESRA_OVERLAP_NONE;
    r->head->nms_description = "none; only peaks count";
}

static void read_head(const besra_reading *r) { read_peaks(r, besra_match_tables(r, match), NULL); }

/* ---- 3D */

enum { DEPTH, ROTATION, DIMENSIONS, SOLID_BLOCKS };
enum { ROTATION_FIELDS = 8, DIMENSION_FIELDS = 3, KEPT_PEAKS = 100 };

/* The heat may have as many channels as one of these, and comes first unless it is named. */
static besra_columns take_unless_heat(const besra_reading *r, besra_blocks *blocks, int64_t count) {
    besra_columns taken = besra_take_block(blocks, BESRA_ROLE_RAW, count);
    besra_columns heat = besra_take_block(blocks, BESRA_ROLE_RAW, count);
    if (!heat.count) return taken;
    if (!besra_is_named(r, heat.at[0], HEAT_NAMES)) besra_swap_blocks(&taken, &heat);
    blocks->at[blocks->count++] = heat;
    return taken;
}

static bool take_solid(const besra_reading *r, besra_blocks *blocks, besra_columns *solid) {
    solid[DEPTH] = take_unless_heat(r, blocks, 1);
    solid[ROTATION] = take_unless_heat(r, blocks, ROTATION_FIELDS);
    solid[DIMENSIONS] = take_unless_heat(r, blocks, DIMENSION_FIELDS);
    return solid[DEPTH].count && solid[ROTATION].count && solid[DIMENSIONS].count;
}

static void match_3d(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_columns solid[SOLID_BLOCKS];
    if (take_solid(r, blocks, solid)) match(r, blocks, parts);
}

static besra_fit fit_3d(const besra_reading *r) { return fit_with(r, match_3d); }

static void read_3d(const besra_reading *r) {
    static const besra_role roles[] = {BESRA_ROLE_DEPTH, BESRA_ROLE_ROTATION, BESRA_ROLE_DIMENSION};
    const besra_parts *parts = besra_match_tables(r, match_3d);
    besra_blocks blocks = r->evidence->blocks[0];
    besra_columns solid[SOLID_BLOCKS];
    besra_value *tensors[SOLID_BLOCKS];
    take_solid(r, &blocks, solid);
    for (int i = 0; i < SOLID_BLOCKS; i++) {
        besra_set_role(solid[i], roles[i]);
        tensors[i] = besra_join_columns(r->b, solid[i]);
    }
    besra_value *extras = besra_build_concat(r->b, tensors, SOLID_BLOCKS, 2);
    besra_add_field(r, (besra_head_field){.kind = BESRA_HEAD_BOX_3D,
                                          .count = 1,
                                          .width = (int)extras->shape.dims[2]});
    read_peaks(r, parts, extras);
    r->head->max_detections = KEPT_PEAKS;
    *r->used_settings |= BESRA_USES_CAMERA;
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

const besra_family besra_family_centernet_3d = {
    .name = "centernet-3d",
    .description = "centernet-3d: CenterNet with 3D boxes",
    .condition = "if its heat comes first, and its size before its offset",
    .fit = fit_3d,
    .read = read_3d,
    .preprocessings = "centernet-3d",
    .score_threshold = 0.3f,
    .iou_threshold = 0.45f,
};
