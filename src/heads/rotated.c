#include "heads/rotated.h"

#include "graph/recipes.h"

enum { FIELDS = 2, BINS_AXIS = 3 };

static float cell_side(const besra_reading *r, besra_row_cell row, int64_t field) {
    (void)r;
    return row.grid->stride[field % 2];
}

static besra_value *activated(besra_builder *b, besra_value *x, int32_t kind) {
    return besra_build_activate(b, x, (besra_activation){.kind = kind});
}

static besra_value *times(besra_builder *b, besra_value *x, besra_value *y) {
    return besra_build_binary(b, BESRA_BINARY_MULTIPLY, x, y);
}

static besra_value *mean_of_bins(besra_builder *b, besra_value *logits, int64_t bins) {
    if (bins == 1) return logits;
    const int64_t *dims = logits->shape.dims;
    logits = besra_build_reshape(b, logits, (besra_shape){4, {dims[0], dims[1], 4, bins}});
    besra_value *shares = BESRA_BUILD(b, softmax, &(besra_along_attrs){.axis = BINS_AXIS}, logits);
    shares = times(b, shares, besra_build_range(b, BESRA_F32, 0, (double)bins, 1));
    besra_value *means = besra_build_reduce(b, shares, BESRA_BINARY_ADD, BINS_AXIS);
    return besra_build_reshape(b, means, (besra_shape){3, {dims[0], dims[1], 4}});
}

/* (sigmoid - 0.25) * pi */
static besra_value *radians_of(besra_builder *b, besra_value *angle, bool is_logit) {
    const float pi = 3.14159265f;
    if (is_logit) angle = activated(b, angle, BESRA_ACT_SIGMOID);
    angle = besra_build_with(b, BESRA_BINARY_SUBTRACT, angle, 0.25f);
    return besra_build_with(b, BESRA_BINARY_MULTIPLY, angle, pi);
}

/* (x cos - y sin, x sin + y cos) */
static besra_value *rotated(besra_builder *b, besra_value *point, besra_value *radians) {
    besra_value *x = besra_build_slice(b, point, FIELDS, 0, 1);
    besra_value *y = besra_build_slice(b, point, FIELDS, 1, 1);
    besra_value *normal[] = {besra_build_with(b, BESRA_BINARY_MULTIPLY, y, -1), x};
    besra_value *along = times(b, point, activated(b, radians, BESRA_ACT_COS));
    besra_value *across =
        times(b, besra_build_concat(b, normal, 2, FIELDS), activated(b, radians, BESRA_ACT_SIN));
    return besra_build_binary(b, BESRA_BINARY_ADD, along, across);
}

/* As dist2rbox: the distances are measured along the box's own axes. */
static besra_value *centres_and_sizes(const besra_reading *r, const besra_table *table,
                                      besra_value *distances, besra_value *radians) {
    besra_builder *b = r->b;
    distances = times(b, distances, besra_row_constants(r, table, 4, cell_side));
    besra_value *near = besra_build_slice(b, distances, FIELDS, 0, 2);
    besra_value *far = besra_build_slice(b, distances, FIELDS, 2, 2);
    besra_value *offset = besra_build_binary(b, BESRA_BINARY_SUBTRACT, far, near);
    offset = rotated(b, besra_build_with(b, BESRA_BINARY_MULTIPLY, offset, 0.5f), radians);
    besra_value *cells = besra_row_constants(r, table, 2, besra_cell_centre);
    besra_value *box[] = {besra_build_binary(b, BESRA_BINARY_ADD, cells, offset),
                          besra_build_binary(b, BESRA_BINARY_ADD, near, far)};
    return besra_build_concat(b, box, 2, FIELDS);
}

void besra_read_rotated_levels(const besra_reading *r, const besra_parts *all,
                               besra_level_form form) {
    bool is_logit = besra_are_logits(all->extras);
    BESRA_SUPPORT(r->b, form.bins > 1 || !is_logit,
                  "YOLO26 has had two rules for its angle, and the graph stops before either; "
                  "export it with its decode");
    besra_add_angle(r->head);
    for (const besra_parts *parts = all; parts < all + r->evidence->tables.count; parts++) {
        besra_rows rows =
            besra_rows_of_parts(r, parts, (besra_level_form){.box = BESRA_YOLO_DECODED});
        besra_set_role(parts->extras, BESRA_ROLE_ANGLE);
        rows.extras = radians_of(r->b, rows.extras, is_logit);
        rows.boxes = centres_and_sizes(r, parts->table, mean_of_bins(r->b, rows.boxes, form.bins),
                                       rows.extras);
        besra_read_rows(r, rows);
    }
}
