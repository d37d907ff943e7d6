/* RTMDet without NMS: distances to the four sides, from the cell's corner. */
#include "heads/family.h"

/* The larger models take the exponential of their distances. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_COMPUTED, 4);
    if (!parts->boxes.count) parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    parts->classes = besra_take_scores(blocks, 0);
    if (besra_passed(parts->boxes, ~(unsigned)(BESRA_PASSED_EXP | BESRA_PASSED_RELU)) ||
        besra_passed(parts->classes, BESRA_PASSED_SOFTMAX))
        parts->boxes.count = 0;
}

/* MMDetection multiplies by the stride, which shows as the layer's scale unless a tool has folded
 * it into the weights. MMYOLO leaves that to the decode. */
static bool is_scaled_by_stride(const besra_parts *parts) {
    const besra_traced_column *left = parts->boxes.at[0];
    float stride = parts->table->grids[0].stride[0];
    if (left->role == BESRA_ROLE_COMPUTED) return left->number == stride;
    const besra_value *layer = left->source.layer;
    const besra_value *scale =
        besra_made_by(layer, &besra_op_conv) ? layer->producer->inputs[BESRA_CONV_SCALE] : NULL;
    return scale && *(const float *)scale->constant == stride;
}

static besra_fit in_pixels_fit(const besra_reading *r) {
    const float tolerance = 0.1f;
    const besra_decoded *decoded = r->evidence->decoded;
    if (besra_decodes_as(r, BESRA_DECODE_DISTANCES))
        return besra_fit_of(decoded->bins == 1 && fabsf(decoded->point) < tolerance,
                            !r->evidence->picks && !r->hints->takes_scale_factor &&
                                !besra_find_column(decoded->table, BESRA_ROLE_CONSTANT));
    const besra_parts *parts = besra_match_levels(r, match, 1);
    return besra_fit_of(parts,
                        parts && is_scaled_by_stride(parts) && besra_parts_are_distinct(parts));
}

static void in_pixels_read(const besra_reading *r) {
    if (r->evidence->decoded) {
        besra_read_decoded(r);
        return;
    }
    const besra_parts *all = besra_match_tables(r, match);
    besra_value *signs = besra_build_reals(r->b, (const float[]){-1, -1, 1, 1}, 4);
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        besra_rows rows =
            besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_CODE_CORNERS});
        rows.boxes = besra_build_binary(r->b, BESRA_BINARY_MULTIPLY, rows.boxes, signs);
        rows.boxes = besra_build_binary(r->b, BESRA_BINARY_ADD, rows.boxes,
                                        besra_row_constants(r, parts->table, 4, besra_cell_corner));
        besra_read_rows(r, rows);
    }
}

static besra_fit in_strides_fit(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match, 1);
    return besra_fit_of(parts && !is_scaled_by_stride(parts), false);
}

static void in_strides_read(const besra_reading *r) {
    besra_read_levels(
        r, match, (besra_level_form){.box = BESRA_YOLO_DISTANCES, .bins = 1, .point_shift = -0.5f});
}

const besra_family besra_family_rtmdet = {
    .name = "rtmdet",
    .description = "rtmdet",
    .condition = "for MMDetection's RTMDet",
    .fit = in_pixels_fit,
    .read = in_pixels_read,
    .preprocessings = "rtmdet",
    .score_threshold = 0.3f,
    .iou_threshold = 0.65f,
};

const besra_family besra_family_rtmdet_mmyolo = {
    .name = "rtmdet-mmyolo",
    .description = "rtmdet-mmyolo",
    .condition = "for MMYOLO's RTMDet",
    .fit = in_strides_fit,
    .read = in_strides_read,
    .preprocessings = "rtmdet",
    .score_threshold = 0.3f,
    .iou_threshold = 0.65f,
};
