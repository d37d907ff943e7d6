#include "heads/enlargement.h"

#include <stdlib.h>

#include "graph/build.h"
#include "post/dense_map.h"

#define TAP_TOLERANCE 1e-3f /* Of a cell. */

/* Exporters write ids as bytes, integers or floats, and a class map has at most 256 of them. */
static bool keeps_elements(const besra_value *value, bool holds_ids) {
    if (besra_made_by(value, &besra_op_reshape)) return true;
    if (!besra_made_by(value, &besra_op_convert)) return false;
    if (!besra_shape_equal(&value->shape, &value->producer->inputs[0]->shape)) return false;
    besra_type type = value->type;
    return type == BESRA_F32 ||
           (holds_ids && (type == BESRA_U8 || type == BESRA_I32 || type == BESRA_I64));
}

static besra_value *origin_of(besra_value *value, bool holds_ids) {
    while (keeps_elements(value, holds_ids)) value = value->producer->inputs[0];
    return value;
}

static bool is_best_channel(const besra_value *value) {
    if (!besra_made_by(value, &besra_op_reduce)) return false;
    const besra_along_attrs *along = value->producer->attrs;
    return along->kind == BESRA_REDUCE_FIRST_LARGEST && along->axis == BESRA_AXIS_C;
}

static bool is_bilinear(const besra_node *resample, int axis, bool aligns_corners) {
    const besra_value *table = resample->inputs[axis == BESRA_AXIS_H ? 1 : 2];
    besra_map_axis wanted = {.cells = (int32_t)resample->inputs[0]->shape.dims[axis],
                             .enlarged_cells = (int32_t)table->shape.dims[0],
                             .aligns_corners = aligns_corners};
    if (table->shape.dims[1] != 2 || wanted.enlarged_cells <= wanted.cells) return false;
    const besra_tap *taps = table->constant;
    for (int32_t cell = 0; cell < wanted.enlarged_cells; cell++, taps += 2) {
        besra_tap first = taps[0], second = taps[1];
        int32_t apart = second.position - first.position;
        float point = (float)first.position + (float)apart * second.weight;
        float expected = besra_map_point_before_enlarging(wanted, (float)cell);
        if (abs(apart) > 1 || fabsf(first.weight + second.weight - 1) > TAP_TOLERANCE ||
            fabsf(point - expected) > TAP_TOLERANCE)
            return false;
    }
    return true;
}

besra_enlargement besra_find_enlargement(besra_value *map, int64_t height, int64_t width,
                                         bool holds_ids) {
    const besra_enlargement none = {0};
    map = origin_of(map, holds_ids);
    if (holds_ids && !is_best_channel(map)) return none;
    if (holds_ids) map = map->producer->inputs[0];
    if (!besra_made_by(map, &besra_op_resample)) return none;
    const int64_t *dims = map->shape.dims;
    if (dims[BESRA_AXIS_C] == 1 || dims[BESRA_AXIS_H] != height || dims[BESRA_AXIS_W] != width)
        return none;
    const besra_node *resample = map->producer;
    for (int aligns = 0; aligns <= 1; aligns++)
        if (is_bilinear(resample, BESRA_AXIS_H, aligns) &&
            is_bilinear(resample, BESRA_AXIS_W, aligns))
            return (besra_enlargement){.scores = resample->inputs[0], .aligns_corners = aligns};
    return none;
}
