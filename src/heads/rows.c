#include "heads/rows.h"

#include "heads/extras.h"
#include "heads/planes.h"
#include "model/task.h"

enum { SAMPLES = 24, MOST_BOX_FIELDS = 256 };

besra_head_level *besra_new_level(besra_builder *b, besra_head *head) {
    if (!head->levels) head->levels = BESRA_BUILD_NEW(b, besra_head_level, BESRA_MAX_LEVELS);
    if (head->level_count == BESRA_MAX_LEVELS)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED, "its head has more levels than the limit of %d",
                         BESRA_MAX_LEVELS);
    return &head->levels[head->level_count++];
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

/* The engine's box for one row of a map of arbitrary numbers. */
static besra_box decode(const besra_head_level *level, const source *from, int64_t cell,
                        int64_t anchor, float angle) {
    float fields[MOST_BOX_FIELDS];
    for (int i = 0; i < besra_level_box_fields(&level->form); i++)
        fields[i] = besra_arbitrary_number(from->first + anchor * from->step + i, cell);
    besra_level bound = {{{fields, .field_stride = 1}, {&angle}},
                         .columns = level->columns,
                         .cell_width = level->cell_size[0],
                         .cell_height = level->cell_size[1],
                         .form = level->form};
    besra_level_row row = {&bound, 0, (int32_t)cell, (int32_t)anchor};
    return besra_level_turn(row, besra_level_corners(row));
}

/* The boxes that the graph decodes, computed for arbitrary results of its layers. */
typedef struct {
    besra_formula *formula;
    besra_value *boxes;
    bool are_corners;
    besra_value *angles; /* Or NULL. */
    float angle;         /* Of the row that was probed last. */
    float slack;         /* Of that row's four fields together. */
    const besra_value *angle_layer;
    besra_source first; /* The least channel that was read, of the first layer. */
    bool has_failed;    /* A formula was too long, or read several layers. */
} probe;

static float probe_field(probe *p, int64_t row, int64_t field) {
    besra_formula *formula = p->formula;
    p->has_failed |= !besra_formula_of(formula, (besra_place){p->boxes, {0, row, field}});
    for (int i = 0; i < formula->source_count; i++) {
        const besra_source *read = &formula->sources[i];
        if (read->layer == p->angle_layer) continue;
        if (!p->first.layer) p->first = *read;
        p->has_failed |= read->layer != p->first.layer || !read->has_cell;
        p->first.channel = BESRA_MIN(p->first.channel, read->channel);
    }
    if (p->has_failed) return NAN;
    besra_trial trial = {.is_arbitrary = true, .are_clamped = true};
    float number = besra_formula_evaluate(formula, trial);
    p->slack += formula->root->slack;
    return number;
}

static besra_box probe_box(probe *p, int64_t row) {
    const besra_term *angle =
        p->angles ? besra_formula_of(p->formula, (besra_place){p->angles, {0, row}}) : NULL;
    if (angle && angle->source) {
        p->angle_layer = angle->source->layer;
        p->angle = besra_formula_evaluate(p->formula,
                                          (besra_trial){.is_arbitrary = true, .are_clamped = true});
    }
    float v[4];
    p->slack = 0;
    for (int i = 0; i < 4; i++) v[i] = probe_field(p, row, i);
    return p->are_corners ? (besra_box){v[0], v[1], v[2], v[3]}
                          : besra_box_from_centre(v[0], v[1], v[2], v[3]);
}

/* What the graph gives for some of a level's rows. Each is probed when a code first needs it. */
typedef struct {
    besra_box box;
    float angle, slack;
    bool is_probed;
} sample_box;

/* The distance between the two decodes, summed over some rows; infinite if a row is too far apart.
 * A quantiser rounds the grid and the strides too, and the engine's code is what they stood for. */
static float compare_decodes(probe *p, sample_box *samples, const span *s, const source *from) {
    const float tolerance = 0.004f; /* In cells, over all four sides. */
    if (!fits(from, &s->level, besra_level_box_fields(&s->level.form))) return INFINITY;
    float total = 0;
    for (int i = 0; i < SAMPLES; i++) {
        int64_t cell = sample(i, 4, s->level.cell_count);
        int64_t anchor = i % s->level.form.anchor_count;
        if (!samples[i].is_probed) {
            besra_box box = probe_box(p, row_of(s, cell, anchor));
            samples[i] =
                (sample_box){.box = box, .angle = p->angle, .slack = p->slack, .is_probed = true};
        }
        besra_box theirs = samples[i].box;
        besra_box ours = decode(&s->level, from, cell, anchor, samples[i].angle);
        float apart = fabsf(ours.x1 - theirs.x1) + fabsf(ours.y1 - theirs.y1) +
                      fabsf(ours.x2 - theirs.x2) + fabsf(ours.y2 - theirs.y2);
        /* A centre moves two sides. */
        if (!(apart < tolerance * s->level.cell_size[0] + 2 * samples[i].slack)) return INFINITY;
        total += apart;
    }
    return total;
}

/* The anchors are whatever makes YOLOv5's box as large as the graph's. */
static void measure_anchors(probe *p, span *s, const source *from) {
    besra_level_form *form = &s->level.form;
    form->box = BESRA_YOLO_SQUARED;
    form->scale_xy = 2;
    for (int a = 0; a < form->anchor_count; a++) {
        form->anchors[a][0] = form->anchors[a][1] = 1;
        besra_box unit = decode(&s->level, from, 0, a, 0);
        besra_box theirs = probe_box(p, row_of(s, 0, a));
        form->anchors[a][0] = (theirs.x2 - theirs.x1) / (unit.x2 - unit.x1);
        form->anchors[a][1] = (theirs.y2 - theirs.y1) / (unit.y2 - unit.y1);
    }
}

/* Tries the engine's own box codes against what the graph computes, and takes the nearest. */
static bool find_decoder(besra_formula *formula, besra_value *boxes, besra_value *angles, span *s,
                         source *found) {
    probe p = {.formula = formula,
               .boxes = boxes,
               .angles = angles,
               .are_corners = s->level.form.box == BESRA_CODE_CORNERS};
    probe_box(&p, s->first_row);
    besra_value *map = p.first.clamped ? p.first.clamped : p.first.layer;
    if (p.has_failed || !map || map->shape.dims[0] != boxes->shape.dims[0]) return false;
    span trial = *s;
    besra_level_form *form = &trial.level.form;
    int64_t channels = map->shape.dims[BESRA_AXIS_C];
    *found = (source){.map = map, .first = p.first.channel, .step = channels / form->anchor_count};
    measure_anchors(&p, &trial, found);
    const struct {
        besra_yolo_box box;
        int64_t bins;
        float point_shift;
    } codes[] = {{BESRA_YOLO_SQUARED, 1},    {BESRA_YOLO_OFFSETS, 1},
                 {BESRA_YOLO_DISTANCES, 1},  {BESRA_YOLO_DISTANCES, 1, -0.5f},
                 {BESRA_YOLO_DISTANCES, 16}, {BESRA_YOLO_DISTANCES, channels / 4}};
    sample_box samples[SAMPLES] = {0};
    float least = INFINITY;
    for (size_t i = 0; i < BESRA_COUNT(codes); i++) {
        form->box = codes[i].box;
        form->bins = (int32_t)codes[i].bins;
        form->point_shift = codes[i].point_shift;
        form->turns = angles && form->box == BESRA_YOLO_DISTANCES && form->point_shift == 0;
        if (form->bins < 1 || 4 * form->bins > MOST_BOX_FIELDS) continue;
        float apart = compare_decodes(&p, samples, &trial, found);
        if (apart >= least) continue;
        least = apart;
        *s = trial;
    }
    return least < INFINITY;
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

static void add_boxes(besra_formula *formula, besra_value *boxes, besra_value *angles, span *s) {
    besra_builder *b = formula->b;
    besra_level_form *form = &s->level.form;
    source found;
    bool is_located = locate(boxes, s, &found) && (!found.passed_sigmoid || form->activated);
    if (is_located && found.passed_sigmoid) form->activated = 0;
    if (!is_located && (form->box == BESRA_YOLO_DECODED || form->box == BESRA_CODE_CORNERS))
        is_located = find_decoder(formula, boxes, angles, s, &found);
    if (is_located)
        besra_set_plane_of_map(b, &s->level, BESRA_PLANE_BOXES, found.map, found.first, found.step);
    else
        besra_set_plane(b, &s->level, BESRA_PLANE_BOXES, slice_rows(b, boxes, s));
    if (form->turns) besra_set_plane(b, &s->level, BESRA_PLANE_ANGLES, slice_rows(b, angles, s));
}

/* Returns whether the plane holds logits. */
static bool add_scores(besra_builder *b, besra_value *scores, bool are_logits, span *s, int plane) {
    source found;
    if (!locate(scores, s, &found) || (found.passed_sigmoid && are_logits)) {
        besra_set_plane(b, &s->level, plane, slice_rows(b, scores, s));
        return are_logits;
    }
    besra_set_plane_of_map(b, &s->level, plane, found.map, found.first, found.step);
    return are_logits || found.passed_sigmoid;
}

static int add_field(besra_builder *b, besra_value *tensor, const span *s) {
    source found;
    if (!locate(tensor, s, &found) || found.passed_sigmoid)
        return besra_add_plane(b, slice_rows(b, tensor, s));
    return besra_add_plane(b, besra_view_of_map(b, &s->level, found.map, found.first, found.step,
                                                tensor->shape.dims[2]));
}

static span span_of_grid(const besra_rows *rows, const besra_level_grid *grid, int64_t first_row) {
    span s = {.level = {.form = rows->form,
                        .anchors_apart = grid->anchors_apart,
                        .columns = (int32_t)grid->columns,
                        .cell_count = (int32_t)(grid->columns * grid->rows),
                        .cell_size = {grid->stride[0], grid->stride[1]}},
              .first_row = first_row};
    s.level.form.anchor_count = (int32_t)grid->anchors;
    return s;
}

/* The next map's rows; or all that are left, as one level without a grid. */
static span traced_span(const float *unit, const besra_rows *rows, int64_t first_row,
                        bool is_last) {
    span s = {.level = {.form = rows->form}, .first_row = first_row};
    span traced = s;
    besra_head_level *level = &traced.level;
    source unused;
    if (!is_last && trace_grid(rows->classes, &traced) && locate(rows->classes, &traced, &unused)) {
        level->cell_size[0] = unit[0] / (float)level->columns;
        level->cell_size[1] = unit[1] * (float)level->columns / (float)level->cell_count;
        return traced;
    }
    s.level.form.anchor_count = 1;
    s.level.cell_count = (int32_t)(rows->classes->shape.dims[1] - first_row);
    s.level.columns = s.level.cell_count;
    return s;
}

void besra_add_rows(besra_formula *formula, besra_rows rows, besra_head *head) {
    besra_builder *b = formula->b;
    const int64_t *dims = rows.classes->shape.dims;
    int64_t batch = besra_batch_of(b->graph);
    BESRA_SUPPORT(b, dims[0] == batch && rows.boxes->shape.dims[0] == batch,
                  "its outputs have no axis for a batch of %lld; use a batch of 1, or export it "
                  "with that axis",
                  (long long)batch);
    rows.form.class_count = head->class_count = (int32_t)dims[2];
    rows.form.objectness = rows.objectness != NULL;
    besra_build_spend(b, dims[2] * 1024);
    bool has_angles = besra_head_find_field(head, BESRA_HEAD_ANGLE) && !rows.objectness;
    if (has_angles) rows.extras = besra_before_joining(b, rows.extras);
    besra_value *angles = has_angles ? rows.extras : NULL;
    const besra_level_grid *grid = rows.grids;
    for (int64_t row = 0; row < dims[1];) {
        span s = rows.grid_count ? span_of_grid(&rows, grid++, row)
                                 : traced_span(head->unit, &rows, row,
                                               head->level_count == BESRA_MAX_LEVELS - 1);
        besra_level_form *form = &s.level.form;
        row += (int64_t)s.level.cell_count * form->anchor_count;
        add_boxes(formula, rows.boxes, angles, &s);
        if (rows.objectness)
            form->objectness_activated =
                !add_scores(b, rows.objectness, rows.are_logits, &s, BESRA_PLANE_OBJECTNESS);
        bool are_logits = add_scores(b, rows.classes, rows.are_logits, &s, BESRA_PLANE_CLASSES);
        form->class_function = are_logits ? BESRA_SCORES_SIGMOID : BESRA_SCORES_RAW;
        if (rows.extras && head->field_count)
            s.level.field_planes[0] = add_field(b, rows.extras, &s);
        *besra_new_level(b, head) = s.level;
    }
}
