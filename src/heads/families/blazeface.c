/* MediaPipe's BlazeFace: a box and six keypoints in pixels, from the centre of each cell. */
#include "heads/family.h"

enum { KEYPOINTS = 6, FINE_ROWS_PER_CELL = 2, COARSE_ROWS_PER_CELL = 6 };

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->extras = besra_take_block(blocks, BESRA_ROLE_RAW, 4 + (int64_t)2 * KEYPOINTS);
    parts->boxes = besra_split_block(&parts->extras, 4);
    parts->classes = besra_take_scores(blocks, 1);
}

/* The models for near faces have two levels, and the one for the full range has one. */
static besra_fit fit(const besra_reading *r) {
    const besra_evidence *evidence = r->evidence;
    if (!besra_match_levels(r, match, 0)) return BESRA_MISFIT;
    const besra_table *last = &evidence->tables.at[evidence->tables.count - 1];
    return besra_fit_of(true,
                        evidence->level_count == 2 &&
                            evidence->tables.at[0].grids[0].anchors == FINE_ROWS_PER_CELL &&
                            last->grids[last->grid_count - 1].anchors == COARSE_ROWS_PER_CELL);
}

static float box_origin(const besra_reading *r, besra_row_cell row, int64_t field) {
    return field < 2 ? besra_cell_centre(r, row, field) : 0;
}

static void read_head(const besra_reading *r) {
    const besra_parts *all = besra_match_tables(r, match);
    besra_add_keypoints(r, (besra_head_field){.count = KEYPOINTS, .width = 2, .is_decoded = true});
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        besra_rows rows =
            besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_YOLO_DECODED});
        rows.boxes = besra_build_binary(r->b, BESRA_BINARY_ADD, rows.boxes,
                                        besra_row_constants(r, parts->table, 4, box_origin));
        rows.extras = besra_build_binary(
            r->b, BESRA_BINARY_ADD, rows.extras,
            besra_row_constants(r, parts->table, parts->extras.count, besra_cell_centre));
        besra_read_rows(r, rows);
    }
}

const besra_family besra_family_blazeface = {
    .name = "blazeface",
    .description = "blazeface",
    .condition = "for BlazeFace",
    .fit = fit,
    .read = read_head,
    .preprocessings = "tensorflow",
    .score_threshold = 0.5f,
    .iou_threshold = 0.3f,
    .best_class = true,
};
