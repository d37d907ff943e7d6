#include "heads/rows.h"

#include "graph/trace.h"
#include "heads/planes.h"

enum { SAMPLES = 24, MOST_BOX_FIELDS = 256 };

besra_head_level *besra_new_level(besra_builder *b, besra_head *head) {
    if (!head->levels) head->levels = BESRA_BUILD_NEW(b, besra_head_level, BESRA_MAX_LEVELS);
    if (head->level_count == BESRA_MAX_LEVELS)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED, "its head has more levels than the limit of %d",
                         BESRA_MAX_LEVELS);
    return &head->levels[head->level_count++];
}

int64_t besra_cells_at(const besra_hints *hints, int64_t stride) {
    return besra_ceil_div(hints->width, stride) * besra_ceil_div(hints->height, stride);
}

/* A level, and where its rows start in the tensors. */
typedef struct {
    besra_head_level level;
    int64_t first_row;
} span;

static int64_t row_of(const span *s, int64_t cell, int64_t anchor) {
    return s->first_row + (s->level.anchors_apart ? anchor * s->level.cell_count + cell
                                                  : cell * s->level.form.anchor_count + anchor);
}

/* The first and the last, then some in between. */
static int64_t sample(int number, int salt, int64_t count) {
    return number < 2 ? number * (count - 1)
                      : (int64_t)((uint32_t)(number * 7 + salt) * 0x9e3779b1u >> 8) % count;
}

static besra_place trace_row(besra_value *tensor, int64_t row, int64_t field) {
    return besra_trace((besra_place){tensor, {0, row, field}});
}

static bool starts_map(besra_place place) {
    return place.value->shape.rank == 4 && place.value->producer && place.at[0] == 0 &&
           place.at[2] == 0 && place.at[3] == 0;
}

/* The grid and the anchors of the map that the classes come from, at s->first_row. */
static bool trace_grid(besra_value *classes, span *s) {
    besra_place first = trace_row(classes, s->first_row, 0);
    if (!starts_map(first)) return false;
    besra_head_level *level = &s->level;
    int64_t rows = classes->shape.dims[1] - s->first_row;
    level->columns = (int32_t)first.value->shape.dims[BESRA_AXIS_W];
    level->cell_count = (int32_t)first.value->shape.dims[BESRA_AXIS_H] * level->columns;
    int32_t *anchors = &level->form.anchor_count;
    for (int apart = 0; apart < 2 && *anchors <= 1; apart++) {
        int64_t step = apart ? level->cell_count : 1;
        level->anchors_apart = apart;
        for (*anchors = 1; *anchors * step < rows && *anchors < BESRA_YOLO_MAX_ANCHORS;
             ++*anchors) {
            besra_place next = trace_row(classes, s->first_row + *anchors * step, 0);
            if (next.value != first.value || !starts_map(next)) break;
        }
    }
    return (int64_t)level->cell_count * *anchors <= rows;
}

/* Where a plane lies in a map. */
typedef struct {
    besra_value *map;
    int64_t first, step;
    bool passed_sigmoid;
} source;

static bool fits(const source *found, const besra_head_level *level, int64_t fields) {
    const int64_t *dims = found->map->shape.dims, anchors = level->form.anchor_count,
                  step = anchors > 1 ? found->step : fields;
    return dims[BESRA_AXIS_W] == level->columns &&
           dims[BESRA_AXIS_H] * dims[BESRA_AXIS_W] == level->cell_count && step >= fields &&
           anchors * step <= dims[BESRA_AXIS_C] &&
           found->first + (anchors - 1) * step + fields <= dims[BESRA_AXIS_C];
}

static bool locate(besra_value *tensor, const span *s, source *found) {
    const besra_head_level *level = &s->level;
    int64_t fields = tensor->shape.dims[2], anchors = level->form.anchor_count;
    besra_place first = trace_row(tensor, s->first_row, 0);
    if (!starts_map(first) || first.value->type != BESRA_F32 ||
        first.value->shape.dims[0] != tensor->shape.dims[0])
        return false;
    *found = (source){first.value, first.at[1],
                      trace_row(tensor, row_of(s, 0, anchors > 1), 0).at[1] - first.at[1],
                      first.passed_sigmoid};
    if (!fits(found, level, fields)) return false;
    /* Every field is tried, since a tensor may join them in any order. */
    for (int i = 0; i < SAMPLES + fields; i++) {
        int64_t image = sample(i, 1, tensor->shape.dims[0]), cell = sample(i, 2, level->cell_count),
                anchor = sample(i, 3, anchors);
        besra_place at =
            besra_trace((besra_place){tensor, {image, row_of(s, cell, anchor), i % fields}});
        const int64_t expected[] = {image, found->first + anchor * found->step + i % fields,
                                    cell / level->columns, cell % level->columns};
        if (at.value != found->map || at.passed_sigmoid != found->passed_sigmoid ||
            memcmp(at.at, expected, sizeof expected) != 0)
            return false;
    }
    return true;
}

/* The engine's box for one row of the probe's made-up map. */
static besra_box decode(const besra_head_level *level, const source *from, int64_t cell,
                        int64_t anchor) {
    float fields[MOST_BOX_FIELDS];
    for (int i = 0; i < besra_level_box_fields(&level->form); i++)
        fields[i] = besra_probe_input(from->first + anchor * from->step + i, cell);
    besra_level bound = {{{fields, .field_stride = 1}},
                         .columns = level->columns,
                         .cell_width = level->cell_size[0],
                         .cell_height = level->cell_size[1],
                         .form = level->form};
    return besra_level_corners((besra_level_row){&bound, 0, (int32_t)cell, (int32_t)anchor});
}

static besra_box probe_box(besra_probe *probe, besra_value *boxes, bool are_corners, int64_t row) {
    float v[4];
    for (int i = 0; i < 4; i++) v[i] = besra_probe_at(probe, (besra_place){boxes, {0, row, i}});
    return are_corners ? (besra_box){v[0], v[1], v[2], v[3]}
                       : besra_box_from_centre(v[0], v[1], v[2], v[3]);
}

bool besra_boxes_are_pixels(besra_value *boxes, bool fallback) {
    besra_probe probe = {0};
    besra_box last = probe_box(&probe, boxes, true, boxes->shape.dims[1] - 1);
    bool is_decoded = !besra_made_by(trace_row(boxes, 0, 0).value, &besra_op_conv);
    return probe.has_failed || !is_decoded
               ? fallback
               : fmaxf(fabsf(last.x1) + fabsf(last.y1), fabsf(last.x2) + fabsf(last.y2)) > 16;
}

static bool decodes_alike(besra_value *boxes, bool are_corners, const span *s, const source *from) {
    besra_probe probe = {0};
    if (!fits(from, &s->level, besra_level_box_fields(&s->level.form))) return false;
    for (int i = 0; i < SAMPLES; i++) {
        int64_t cell = sample(i, 4, s->level.cell_count), anchor = i % s->level.form.anchor_count;
        besra_box theirs = probe_box(&probe, boxes, are_corners, row_of(s, cell, anchor)),
                  ours = decode(&s->level, from, cell, anchor);
        float apart = fabsf(ours.x1 - theirs.x1) + fabsf(ours.y1 - theirs.y1) +
                      fabsf(ours.x2 - theirs.x2) + fabsf(ours.y2 - theirs.y2);
        if (probe.has_failed || probe.reads_several || probe.map != from->map ||
            !(apart < 0.004f * s->level.cell_size[0]))
            return false;
    }
    return true;
}

/* Tries the engine's own kinds of box against what the graph computes, and takes one that agrees.
 */
static bool find_decoder(besra_value *boxes, span *s, source *found) {
    bool are_corners = s->level.form.box == BESRA_CODE_CORNERS;
    span trial = *s;
    besra_level_form *form = &trial.level.form;
    besra_probe probe = {0};
    probe_box(&probe, boxes, are_corners, s->first_row);
    if (probe.has_failed || !probe.map || probe.map->shape.dims[0] != boxes->shape.dims[0])
        return false;
    int64_t channels = probe.map->shape.dims[BESRA_AXIS_C];
    *found = (source){probe.map, probe.least_channel, channels / form->anchor_count};
    form->box = BESRA_YOLO_SQUARED, form->scale_xy = 2;
    for (int a = 0; a < form->anchor_count; a++) {
        form->anchors[a][0] = form->anchors[a][1] = 1;
        besra_box unit = decode(&trial.level, found, 0, a),
                  theirs = probe_box(&probe, boxes, are_corners, row_of(s, 0, a));
        form->anchors[a][0] = (theirs.x2 - theirs.x1) / (unit.x2 - unit.x1),
        form->anchors[a][1] = (theirs.y2 - theirs.y1) / (unit.y2 - unit.y1);
    }
    const struct {
        besra_yolo_box box;
        int64_t bins;
    } kinds[] = {{BESRA_YOLO_SQUARED, 1},
                 {BESRA_YOLO_OFFSETS, 1},
                 {BESRA_YOLO_DISTANCES, 1},
                 {BESRA_YOLO_DISTANCES, 16},
                 {BESRA_YOLO_DISTANCES, channels / 4}};
    for (size_t i = 0; i < BESRA_COUNT(kinds); i++) {
        form->box = kinds[i].box, form->bins = (int32_t)kinds[i].bins;
        if (form->bins < 1 || 4 * form->bins > MOST_BOX_FIELDS ||
            !decodes_alike(boxes, are_corners, &trial, found))
            continue;
        *s = trial;
        return true;
    }
    return false;
}

static besra_value *slice_rows(besra_builder *b, besra_value *tensor, const span *s) {
    int64_t cells = s->level.cell_count, anchors = s->level.form.anchor_count;
    bool apart = s->level.anchors_apart;
    besra_value *view = besra_build_slice(b, tensor, 1, s->first_row, cells * anchors);
    view = besra_build_reshape(b, view,
                               (besra_shape){4,
                                             {tensor->shape.dims[0], apart ? anchors : cells,
                                              apart ? cells : anchors, tensor->shape.dims[2]}});
    return apart ? besra_build_move_axis(b, view, 1, 2) : view;
}

/* Returns whether the plane holds logits. */
static bool add_plane(besra_builder *b, const besra_rows *rows, span *s, int plane) {
    besra_value *tensor = rows->tensors[plane];
    besra_yolo_box box = s->level.form.box;
    besra_place origin = trace_row(tensor, s->first_row, 0);
    bool is_raw =
        !origin.passed_sigmoid &&
        (rows->expects_logits || (!rows->as_given && besra_made_by(origin.value, &besra_op_conv)));
    source found;
    bool is_located = locate(tensor, s, &found) &&
                      (!found.passed_sigmoid ||
                       (plane != BESRA_PLANE_BOXES && !(rows->as_given && rows->expects_logits)));
    if (!is_located && plane == BESRA_PLANE_BOXES &&
        (box == BESRA_YOLO_DECODED || box == BESRA_CODE_CORNERS))
        is_located = find_decoder(tensor, s, &found);
    if (is_located)
        besra_set_plane_of_map(b, &s->level, plane, found.map, found.first, found.step);
    else
        besra_set_plane(b, &s->level, plane, slice_rows(b, tensor, s));
    return is_raw || (is_located && found.passed_sigmoid) ||
           (rows->as_given && rows->expects_logits);
}

static int add_field(besra_builder *b, besra_value *tensor, const span *s) {
    source found;
    if (!locate(tensor, s, &found) || found.passed_sigmoid)
        return besra_add_plane(b, slice_rows(b, tensor, s));
    return besra_add_plane(b, besra_view_of_map(b, &s->level, found.map, found.first, found.step,
                                                tensor->shape.dims[2]));
}

static span next_span(const besra_hints *hints, const besra_rows *rows, int64_t first_row,
                      int64_t stride, bool is_last) {
    besra_value *classes = rows->tensors[BESRA_PLANE_CLASSES];
    span s = {{rows->form}, first_row}, traced = s;
    besra_head_level *level = &s.level;
    source unused;
    if (!stride && !is_last && trace_grid(classes, &traced) && locate(classes, &traced, &unused)) {
        traced.level.cell_size[0] = (float)hints->width / (float)traced.level.columns;
        traced.level.cell_size[1] =
            (float)hints->height * (float)traced.level.columns / (float)traced.level.cell_count;
        return traced;
    }
    level->form.anchor_count = 1;
    level->cell_count =
        (int32_t)(stride ? besra_cells_at(hints, stride) : classes->shape.dims[1] - first_row);
    level->columns = stride ? (int32_t)besra_ceil_div(hints->width, stride) : level->cell_count;
    level->cell_size[0] = level->cell_size[1] = (float)stride;
    return s;
}

void besra_add_rows(besra_builder *b, const besra_hints *hints, besra_rows rows, besra_head *head) {
    const int64_t *dims = rows.tensors[BESRA_PLANE_CLASSES]->shape.dims;
    rows.form.class_count = head->class_count = (int32_t)dims[2];
    rows.form.objectness = rows.tensors[BESRA_PLANE_OBJECTNESS] != NULL;
    besra_build_spend(b, dims[2] * 1024);
    for (int64_t row = 0, stride = rows.first_stride; row < dims[1]; stride *= 2) {
        span s = next_span(hints, &rows, row, stride, head->level_count == BESRA_MAX_LEVELS - 1);
        row += (int64_t)s.level.cell_count * s.level.form.anchor_count;
        if (row > dims[1])
            BESRA_BUILD_FAIL(
                b, BESRA_ERR_MALFORMED,
                "its head has %lld rows, which do not make whole grids over an input of %lldx%lld",
                (long long)dims[1], (long long)hints->width, (long long)hints->height);
        add_plane(b, &rows, &s, BESRA_PLANE_BOXES);
        if (rows.form.objectness)
            s.level.form.objectness_activated = !add_plane(b, &rows, &s, BESRA_PLANE_OBJECTNESS);
        s.level.form.class_function =
            add_plane(b, &rows, &s, BESRA_PLANE_CLASSES) ? BESRA_SCORES_SIGMOID : BESRA_SCORES_RAW;
        for (int i = 0; i < head->field_count; i++)
            s.level.field_planes[i] = add_field(b, rows.fields[i], &s);
        *besra_new_level(b, head) = s.level;
    }
}
