/* CenterNet: maps of heat, size and offset, in which only the peaks of the heat count. Its
 * 3D form adds maps of depth, rotation and dimensions. CenterTrack is either, with a map of motion.
 */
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

/* ---- CenterTrack (Zhou et al., Tracking Objects as Points, 2020) */

/* Four of its maps have two channels, and exporters differ in their order, so all go by name. The
 * first five are the field, in this order. */
enum { CENTRE_OFFSET = SOLID_BLOCKS, MOTION, HEAT, SIZE, OFFSET, TRACK_BLOCKS };
static const struct {
    const char *names;
    int64_t count;
    besra_role role;
} track_maps[TRACK_BLOCKS] = {{"dep", 1, BESRA_ROLE_DEPTH},
                              {"rot", ROTATION_FIELDS, BESRA_ROLE_ROTATION},
                              {"dim", DIMENSION_FIELDS, BESRA_ROLE_DIMENSION},
                              {"amodel_offset|amodal_offset", 2, BESRA_ROLE_OFFSET},
                              {"track", 2, BESRA_ROLE_MOTION},
                              {HEAT_NAMES},
                              {SIZE_NAMES, 2},
                              {OFFSET_NAMES, 2}};

static besra_columns take_named(const besra_reading *r, besra_blocks *blocks, const char *names,
                                int64_t count) {
    for (besra_columns *block = blocks->at; block < blocks->at + blocks->count; block++) {
        bool is_raw = block->at[0]->role == BESRA_ROLE_RAW;
        if ((count && (block->count != count || !is_raw)) ||
            !besra_is_named(r, block->at[0], names))
            continue;
        besra_columns taken = *block;
        *block = blocks->at[--blocks->count];
        return taken;
    }
    return (besra_columns){0};
}

/* False if the maps are neither all of the 3D form's nor those of the 2D one. */
static bool take_track_maps(const besra_reading *r, besra_blocks *blocks, besra_columns *maps) {
    int solid_count = 0;
    for (int i = 0; i < TRACK_BLOCKS; i++) {
        maps[i] = take_named(r, blocks, track_maps[i].names, track_maps[i].count);
        if (i >= MOTION && !maps[i].count) return false;
        solid_count += i < MOTION && maps[i].count;
    }
    /* These serve only nuScenes' own scores. */
    take_named(r, blocks, "nuscenes_att", 0);
    take_named(r, blocks, "velocity", 0);
    return solid_count == 0 || solid_count == MOTION;
}

static void match_track(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_columns maps[TRACK_BLOCKS];
    if (!take_track_maps(r, blocks, maps)) return;
    parts->classes = maps[HEAT];
    parts->boxes = maps[SIZE];
    parts->extras = maps[OFFSET];
}

static bool has_track_inputs(const besra_graph *graph) {
    if (graph->input_count != 2 && graph->input_count != 3) return false;
    besra_shape shape = graph->inputs[0].value->shape;
    for (int i = 1; i < graph->input_count; i++) {
        const besra_value *input = graph->inputs[i].value;
        if (input->type != BESRA_F32 || !besra_shape_equal(&input->shape, &shape)) return false;
        shape.dims[BESRA_AXIS_C] = 1;
    }
    return true;
}

static besra_fit fit_track(const besra_reading *r) {
    return has_track_inputs(r->b->graph) ? fit_with(r, match_track) : BESRA_MISFIT;
}

static void read_track(const besra_reading *r) {
    const besra_parts *parts = besra_match_tables(r, match_track);
    besra_blocks blocks = r->evidence->blocks[0];
    besra_columns maps[TRACK_BLOCKS];
    take_track_maps(r, &blocks, maps);
    bool is_solid = maps[DEPTH].count && besra_wants_field(r);
    besra_value *tensors[TRACK_BLOCKS];
    int count = 0;
    for (int i = is_solid ? DEPTH : MOTION; i <= MOTION; i++) {
        besra_set_role(maps[i], track_maps[i].role);
        tensors[count++] = besra_join_columns(r->b, maps[i]);
    }
    besra_value *extras = besra_build_concat(r->b, tensors, count, 2);
    r->head->fields[r->head->field_count++] =
        (besra_head_field){.kind = is_solid ? BESRA_HEAD_BOX_3D : BESRA_HEAD_MOTION,
                           .count = 1,
                           .width = (int)extras->shape.dims[2]};
    read_peaks(r, parts, extras);
    r->head->max_detections = KEPT_PEAKS;
    r->head->takes_previous_frame = true;
    if (maps[DEPTH].count) *r->used_settings |= BESRA_USES_CAMERA;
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

const besra_family besra_family_centertrack = {
    .name = "centertrack",
    .description = "centertrack: CenterNet that takes the previous frame too",
    .fit = fit_track,
    .read = read_track,
    .preprocessings = "centertrack",
    .score_threshold = 0.3f,
    .iou_threshold = 0.45f,
};
