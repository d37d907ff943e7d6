/* dog-qiuqiu's FastestDet: one map of an objectness, a box and a softmax of the classes. */
#include "heads/family.h"

/* score = objectness^0.6 * class^0.4 */
static const float OBJECTNESS_POWER = 0.6f;
static const float CLASS_POWER = 0.4f;

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->objectness = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 1);
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_block(blocks, BESRA_ROLE_PROBABILITY, 0);
}

static besra_fit fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, 1);
    return besra_fit_of(parts && r->evidence->level_count == 1 &&
                            besra_passed(parts->objectness, BESRA_PASSED_SIGMOID) &&
                            besra_passed(parts->classes, BESRA_PASSED_SOFTMAX),
                        true);
}

/* centre = (tanh(t) + cell) * stride, and size = sigmoid(t) * the input's side */
static besra_value *decode(const besra_reading *r, const besra_table *table, besra_value *raw) {
    besra_builder *b = r->b;
    const float sides[] = {(float)r->hints->width, (float)r->hints->height};
    besra_value *centres = besra_build_activate(b, besra_build_slice(b, raw, 2, 0, 2),
                                                (besra_activation){.kind = BESRA_ACT_TANH, .a = 1});
    centres = besra_build_binary(b, BESRA_BINARY_MULTIPLY, centres,
                                 besra_build_reals(b, table->grids[0].stride, 2));
    centres = besra_build_binary(b, BESRA_BINARY_ADD, centres,
                                 besra_row_constants(r, table, 2, besra_cell_corner));
    besra_value *sizes = besra_build_activate(b, besra_build_slice(b, raw, 2, 2, 2),
                                              (besra_activation){.kind = BESRA_ACT_SIGMOID});
    sizes = besra_build_binary(b, BESRA_BINARY_MULTIPLY, sizes, besra_build_reals(b, sides, 2));
    return besra_build_concat(b, (besra_value *[]){centres, sizes}, 2, 2);
}

static void read_head(const besra_reading *r) {
    const besra_parts *parts = besra_match_tables(r, match);
    besra_rows rows = besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_YOLO_DECODED});
    rows.boxes = decode(r, parts->table, rows.boxes);
    rows.objectness = besra_build_with(r->b, BESRA_BINARY_POWER, rows.objectness, OBJECTNESS_POWER);
    rows.classes = besra_build_with(r->b, BESRA_BINARY_POWER, rows.classes, CLASS_POWER);
    besra_read_rows(r, rows);
}

const besra_family besra_family_fastestdet = {
    .name = "fastestdet",
    .description = "fastestdet",
    .fit = fit,
    .read = read_head,
    .preprocessings = "fastestdet",
    .score_threshold = 0.65f,
    .iou_threshold = 0.45f,
    .best_class = true,
};
