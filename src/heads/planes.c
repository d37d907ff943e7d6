#include "heads/planes.h"

int besra_add_plane(besra_builder *b, besra_value *view) {
    if (view->constant)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                         "a part of its head, `%s`, does not depend on the picture", view->name);
    besra_build_output(b, (besra_port){view->name, BESRA_F32, view});
    return b->graph->plane_count++;
}

void besra_set_plane(besra_builder *b, besra_head_level *level, int plane, besra_value *view) {
    level->planes[plane] = besra_add_plane(b, view);
}

besra_value *besra_view_of_map(besra_builder *b, const besra_head_level *level, besra_value *map,
                               int64_t first, int64_t step, int64_t fields) {
    const int64_t *dims = map->shape.dims, anchors = level->form.anchor_count;
    if (anchors == 1) step = fields;
    /* Whole steps are cut out, which must not pass the last channel. */
    int64_t start = BESRA_MIN(first, dims[BESRA_AXIS_C] - anchors * step);
    besra_value *view = besra_build_slice(b, besra_build_move_axis(b, map, BESRA_AXIS_C, 3), 3,
                                          start, anchors * step);
    view = besra_build_reshape(
        b, view, (besra_shape){4, {dims[BESRA_AXIS_N], level->cell_count, anchors, step}});
    return besra_build_slice(b, view, 3, first - start, fields);
}

void besra_set_plane_of_map(besra_builder *b, besra_head_level *level, int plane, besra_value *map,
                            int64_t first, int64_t step) {
    int64_t fields = besra_level_plane_fields(&level->form, plane);
    besra_set_plane(b, level, plane, besra_view_of_map(b, level, map, first, step, fields));
}

void besra_set_packed_planes(besra_builder *b, besra_head_level *level, besra_value *map) {
    level->columns = (int32_t)map->shape.dims[BESRA_AXIS_W];
    level->cell_count = (int32_t)map->shape.dims[BESRA_AXIS_H] * level->columns;
    for (int plane = 0, first = 0; plane < BESRA_PLANE_COUNT;
         first += besra_level_plane_fields(&level->form, plane++))
        besra_set_plane_of_map(b, level, plane, map, first, besra_level_fields(&level->form));
}
