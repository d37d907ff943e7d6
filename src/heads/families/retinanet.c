/* RetinaNet's heads: sigmoids without a background, and offsets from nine anchors for each cell of
 * five levels. */
#include "heads/offsets.h"
#include "post/priors.h"

enum { LEVELS = 5, ANCHORS = 9, FINEST_STRIDE = 8, SMALLEST_SIDE = 32 };

/* Whole maps have each cell's anchors side by side. */
static void match_maps(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)4 * ANCHORS);
    parts->classes = besra_take_scores(blocks, 0);
    if (parts->classes.count % ANCHORS || !besra_parts_are_distinct(parts)) parts->boxes.count = 0;
}

static bool has_torchvision_grids(const besra_reading *r) {
    const besra_tables tables = r->evidence->tables;
    int level = 0;
    for (const besra_table *table = tables.at; table < tables.at + tables.count; table++)
        for (const besra_level_grid *grid = table->grids; grid < table->grids + table->grid_count;
             grid++, level++)
            if (level == LEVELS || grid->anchors_apart ||
                grid->columns != besra_ceil_div(r->hints->width, FINEST_STRIDE << level) ||
                grid->rows != besra_ceil_div(r->hints->height, FINEST_STRIDE << level))
                return false;
    return level == LEVELS;
}

static const besra_parts *match(const besra_reading *r) {
    const besra_parts *parts = besra_match_levels(r, match_maps, 1);
    if (!parts) parts = besra_match_tables(r, besra_match_offsets);
    return parts && !besra_passed(parts->classes, BESRA_PASSED_SOFTMAX) ? parts : NULL;
}

static bool has_own_anchors(const besra_reading *r, const besra_parts *parts) {
    return has_torchvision_grids(r) &&
           parts->boxes.count * r->evidence->anchors == (int64_t)4 * ANCHORS;
}

/* EfficientDet has the same outputs with y first, and is told by its Swish. Exports of whole maps
 * are mostly NVIDIA's, whose anchors are others. */
static besra_fit fit(const besra_reading *r) {
    if (besra_decodes_as(r, BESRA_DECODE_OFFSETS)) {
        const besra_decoded *decoded = r->evidence->decoded;
        return besra_fit_of(
            !decoded->objectness.count && !besra_passed(decoded->classes, BESRA_PASSED_SOFTMAX),
            !r->evidence->picks && !decoded->in_fractions && decoded->table->grid_count == LEVELS &&
                decoded->table->grids[0].anchors == ANCHORS);
    }
    const besra_parts *parts = match(r);
    if (!parts) return BESRA_MISFIT;
    if (!has_own_anchors(r, parts)) return besra_fit_of(r->evidence->anchors != 1, false);
    return besra_fit_of(true, r->evidence->anchors == ANCHORS && !r->hints->y_first &&
                                  !r->settings->priors.count &&
                                  !besra_graph_has_activation(r->b->graph, BESRA_ACT_SWISH));
}

/* As torchvision makes them: three sizes in whole pixels, by three ratios. */
static besra_value *torchvision_anchors(const besra_reading *r, int64_t row_count) {
    static const float ratios[] = {0.5f, 1, 2};
    float *next;
    besra_value *anchors =
        besra_build_blank(r->b, BESRA_F32, (besra_shape){2, {row_count, 4}}, &next);
    for (int level = 0; level < LEVELS; level++) {
        int64_t columns = besra_ceil_div(r->hints->width, FINEST_STRIDE << level);
        int64_t rows = besra_ceil_div(r->hints->height, FINEST_STRIDE << level);
        int64_t across = r->hints->width / columns;
        int64_t down = r->hints->height / rows;
        float side = (float)(SMALLEST_SIDE << level);
        const float sizes[] = {side, floorf(side * exp2f(1.0f / 3)),
                               floorf(side * exp2f(2.0f / 3))};
        besra_retina_anchors tiles = {
            sizeof tiles,  3,          sizes, ratios, 3, 1, {(uint32_t)columns, (uint32_t)rows},
            (float)across, (float)down};
        besra_output output = {next, (size_t)(columns * rows) * ANCHORS * 4 * sizeof(float)};
        size_t count;
        BESRA_BUILD_CHECK(r->b, besra_make_retina_anchors(&tiles, output, &count, r->b->error));
        next += 4 * count;
    }
    return anchors;
}

static void read_head(const besra_reading *r) {
    static const float variances[] = {1, 1, 1, 1};
    if (r->evidence->decoded) {
        besra_read_decoded(r);
        return;
    }
    const besra_parts *parts = match(r);
    bool has_anchors = has_own_anchors(r, parts) && !r->settings->priors.count;
    besra_rows rows = besra_join_offsets(r, parts);
    int64_t count = rows.boxes->shape.dims[1];
    besra_value *priors =
        has_anchors ? torchvision_anchors(r, count) : besra_given_priors(r, count);
    rows.boxes = besra_apply_priors(r, BESRA_SSD_CENTRE_SIZE, rows.boxes, priors, variances);
    besra_read_rows(r, rows);
}

const besra_family besra_family_retinanet = {
    .name = "retinanet",
    .description = "retinanet",
    .condition =
        "if it has no background column, and torchvision's anchors or those in `priors_path`",
    .fit = fit,
    .read = read_head,
    .preprocessings = "imagenet",
    .score_threshold = 0.3f,
    .iou_threshold = 0.5f,
};
