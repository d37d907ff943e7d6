/* RetinaFace, as biubug6's Pytorch_Retinaface has it: an SSD with two square priors for each cell
 * of three levels, and five landmarks. */
#include "heads/family.h"

enum { LANDMARKS = 5, PRIORS_PER_CELL = 2, LEVELS = 3, FINEST_STRIDE = 8 };

static const float CENTRE_VARIANCE = 0.1f;
static const float SIZE_VARIANCE = 0.2f;

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_scores(blocks, 2);
    parts->extras = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)2 * LANDMARKS);
}

static besra_fit fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, PRIORS_PER_CELL);
    return besra_fit_of(parts && parts->extras.count && r->evidence->level_count == LEVELS &&
                            !besra_passed(parts->classes, BESRA_PASSED_SIGMOID) &&
                            parts->table->grids[0].stride[0] == FINEST_STRIDE,
                        true);
}

/* 16 and 32 at stride 8, 64 and 128 at 16, and 256 and 512 at 32. */
static float prior_side(besra_row_cell row) {
    return row.grid->stride[0] * row.grid->stride[0] / 4 * (float)(1 + row.anchor);
}

static float prior_corner(const besra_reading *r, besra_row_cell row, int64_t field) {
    return besra_cell_centre(r, row, field) + prior_side(row) * (field < 2 ? -0.5f : 0.5f);
}

static float landmark_scale(const besra_reading *r, besra_row_cell row, int64_t field) {
    (void)r;
    (void)field;
    return CENTRE_VARIANCE * prior_side(row);
}

static void read_head(const besra_reading *r) {
    besra_builder *b = r->b;
    const besra_parts *all = besra_match_tables(r, match);
    const float variances[] = {CENTRE_VARIANCE, CENTRE_VARIANCE, SIZE_VARIANCE, SIZE_VARIANCE};
    bool are_logits = besra_are_logits(all->classes);
    besra_add_keypoints(r, (besra_head_field){.count = LANDMARKS, .width = 2, .is_decoded = true});
    r->head->has_background = true;
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        const besra_table *table = parts->table;
        besra_rows rows =
            besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_CODE_CORNERS});
        parts->classes.at[0]->role = BESRA_ROLE_BACKGROUND;
        if (are_logits)
            rows.classes = BESRA_BUILD(b, softmax, &(besra_along_attrs){2}, rows.classes);
        rows.classes = besra_without_class(b, rows.classes, 0);
        rows.are_logits = false;
        rows.boxes = besra_build_unprior(b, BESRA_SSD_CENTRE_SIZE, rows.boxes,
                                         besra_row_constants(r, table, 4, prior_corner),
                                         besra_build_reals(b, variances, 4));
        rows.extras = besra_build_binary(b, BESRA_BINARY_MULTIPLY, rows.extras,
                                         besra_row_constants(r, table, 1, landmark_scale));
        rows.extras = besra_build_binary(
            b, BESRA_BINARY_ADD, rows.extras,
            besra_row_constants(r, table, parts->extras.count, besra_cell_centre));
        besra_read_rows(r, rows);
    }
}

const besra_family besra_family_retinaface = {
    .name = "retinaface",
    .description = "retinaface",
    .fit = fit,
    .read = read_head,
    .preprocessings = "caffe",
    .score_threshold = 0.6f,
    .iou_threshold = 0.4f,
    .best_class = true,
};
