/* The heads whose boxes belong to the cells of a few grids: the YOLOs, NanoDet, YuNet, CenterNet.
 */
#include "heads/family.h"

enum { NANODET_BINS = 8, YUNET_KEYPOINTS = 5 };

static besra_value *fields_of(const besra_reading *r, besra_value *rows, int64_t first,
                              int64_t count) {
    return besra_build_slice(r->b, rows, 2, first, count < 0 ? rows->shape.dims[2] - first : count);
}

static besra_place origin_of(besra_value *rows, int64_t field) {
    return besra_trace((besra_place){rows, {0, 0, field}});
}

static bool is_computed(besra_place origin) {
    return besra_made_by(origin.value, &besra_op_binary);
}

/* The levels of a pyramid with so many rows, and this many for each cell; or 0. */
static int levels_of(const besra_reading *r, int64_t rows, int64_t per_cell) {
    int levels;
    return rows % per_cell == 0 && besra_pyramid_of(r->hints, rows / per_cell, &levels) ? levels
                                                                                        : 0;
}

static int64_t first_stride(const besra_reading *r, int64_t rows) {
    int levels;
    return besra_pyramid_of(r->hints, rows, &levels);
}

/* Pose and segmentation exports have more fields after their classes. */
static int64_t class_count(const besra_reading *r, int64_t fields) {
    bool has_more =
        r->hints->name_count > 0 && r->hints->name_count < fields &&
        (r->hints->task ? strcmp(r->hints->task, "detect") != 0 : r->hints->output_count == 2);
    if (has_more) r->head->warning = "only its boxes are read, not its masks or key points";
    return has_more ? r->hints->name_count : fields;
}

static bool has_plain_boxes(const besra_reading *r) {
    const char *task = r->hints->task;
    return !r->hints->yolo_count &&
           (!task || (strcmp(task, "obb") != 0 && strcmp(task, "classify") != 0));
}

static besra_value *rows_with_objectness(const besra_reading *r) {
    besra_value *rows = besra_output_of_rank(r->hints, 0, 3);
    return rows && rows->shape.dims[2] > 5 && has_plain_boxes(r) ? rows : NULL;
}

static void read_with_objectness(const besra_reading *r, besra_value *rows, besra_yolo_box box,
                                 int64_t stride) {
    besra_value *boxes = fields_of(r, rows, 0, 4);
    if (box == BESRA_YOLO_DECODED && !besra_boxes_are_pixels(boxes, true))
        besra_in_fractions(r->head);
    /* YOLOv6 gives a constant for the objectness. */
    besra_place objectness = origin_of(rows, 4);
    bool is_constant = objectness.value->constant &&
                       besra_probe_at(&(besra_probe){0}, (besra_place){rows, {0, 0, 4}}) == 1;
    besra_add_rows(r->b, r->hints,
                   (besra_rows){{boxes, is_constant ? NULL : fields_of(r, rows, 4, 1),
                                 fields_of(r, rows, 5, class_count(r, rows->shape.dims[2] - 5))},
                                {box},
                                .first_stride = stride},
                   r->head);
}

static bool has_raw_levels(const besra_reading *r) {
    const besra_value *first = besra_output_of_rank(r->hints, 0, 5);
    for (int i = 0; first && i < r->hints->output_count; i++) {
        const besra_value *level = besra_output_of_rank(r->hints, i, 5);
        if (!level || level->shape.dims[1] != first->shape.dims[1] ||
            level->shape.dims[4] != first->shape.dims[4])
            return false;
    }
    return first && first->shape.dims[4] > 5 && first->shape.dims[1] <= BESRA_YOLO_MAX_ANCHORS;
}

static besra_fit v5_fit(const besra_reading *r) {
    besra_value *rows = rows_with_objectness(r);
    if (!rows) return has_raw_levels(r) ? BESRA_FITS : BESRA_MISFIT;
    int64_t count = rows->shape.dims[1];
    if (r->hints->task && r->hints->name_count + 4 == rows->shape.dims[2]) return BESRA_READABLE;
    bool is_v6 = levels_of(r, count, 1) && is_computed(origin_of(rows, 0)) &&
                 !besra_follows_activation(rows, BESRA_ACT_EXP);
    return is_v6 || (levels_of(r, count, 3) && !levels_of(r, count, 1)) ? BESRA_FITS
           : count > rows->shape.dims[2]                                ? BESRA_READABLE
                                                                        : BESRA_MISFIT;
}

/* Outputs of [B, anchors, H, W, fields], from an export without the decoding. */
static void read_raw_levels(const besra_reading *r) {
    const besra_settings *settings = r->settings;
    const int64_t *first = r->hints->outputs[0].value->shape.dims;
    int64_t needed = 2 * first[1] * r->hints->output_count;
    if (settings->anchors.count != needed)
        BESRA_BUILD_FAIL(r->b, BESRA_ERR_UNSUPPORTED,
                         "it was exported without its anchors; give their %lld widths and heights, "
                         "in the order of its outputs, with `anchors`",
                         (long long)needed);
    for (int i = 0; i < r->hints->output_count; i++) {
        besra_value *raw = r->hints->outputs[i].value;
        const int64_t *dims = raw->shape.dims;
        bool activated = besra_trace((besra_place){raw}).passed_sigmoid;
        besra_head_level *level = besra_new_level(r->b, r->head);
        *level = (besra_head_level){
            {.box = BESRA_YOLO_SQUARED,
             .class_function = activated ? BESRA_SCORES_RAW : BESRA_SCORES_SIGMOID,
             .activated = activated,
             .objectness = 1,
             .objectness_activated = activated,
             .anchor_count = (int32_t)dims[1],
             .class_count = r->head->class_count = (int32_t)dims[4] - 5,
             .scale_xy = 2},
            .anchors_apart = true,
            .cell_size = {(float)r->hints->width / (float)dims[3],
                          (float)r->hints->height / (float)dims[2]}};
        memcpy(level->form.anchors, settings->anchors.values + 2 * dims[1] * i,
               (size_t)dims[1] * sizeof level->form.anchors[0]);
        besra_set_packed_planes(
            r->b, level,
            besra_build_reshape(r->b, besra_build_move_axis(r->b, raw, 4, 2),
                                (besra_shape){4, {dims[0], dims[1] * dims[4], dims[2], dims[3]}}));
    }
}

static void v5_read(const besra_reading *r) {
    besra_value *rows = rows_with_objectness(r);
    if (rows)
        read_with_objectness(r, rows, BESRA_YOLO_DECODED, 0);
    else
        read_raw_levels(r);
}

static besra_fit yolox_fit(const besra_reading *r) {
    besra_value *rows = r->hints->output_count == 1 ? rows_with_objectness(r) : NULL;
    int levels = rows ? levels_of(r, rows->shape.dims[1], 1) : 0;
    if (!levels) return BESRA_MISFIT;
    besra_place box = origin_of(rows, 0);
    if (is_computed(box))
        return besra_follows_activation(rows, BESRA_ACT_EXP) ? BESRA_FITS : BESRA_READABLE;
    return !box.passed_sigmoid && !r->hints->task ? BESRA_FITS : BESRA_READABLE;
}

static void yolox_read(const besra_reading *r) {
    besra_value *rows = rows_with_objectness(r);
    bool is_decoded =
        is_computed(origin_of(rows, 0)) && besra_follows_activation(rows, BESRA_ACT_EXP);
    read_with_objectness(r, rows, is_decoded ? BESRA_YOLO_DECODED : BESRA_YOLO_OFFSETS,
                         is_decoded ? 0 : first_stride(r, rows->shape.dims[1]));
}

static bool is_row_major_v8(const besra_reading *r, const besra_value *output) {
    return r->hints->task && output->shape.dims[2] == r->hints->name_count + 4 &&
           levels_of(r, output->shape.dims[1], 1);
}

static besra_fit v8_fit(const besra_reading *r) {
    const besra_value *output = besra_output_of_rank(r->hints, 0, 3);
    if (!output || output->shape.dims[1] < 5 || !has_plain_boxes(r)) return BESRA_MISFIT;
    if (levels_of(r, output->shape.dims[2], 1) || is_row_major_v8(r, output))
        return r->hints->output_count == 1 || r->hints->task ? BESRA_FITS : BESRA_READABLE;
    return output->shape.dims[2] > output->shape.dims[1] ? BESRA_READABLE : BESRA_MISFIT;
}

static void v8_read(const besra_reading *r) {
    besra_value *rows = r->hints->outputs[0].value;
    if (!is_row_major_v8(r, rows)) rows = besra_build_move_axis(r->b, rows, 1, 2);
    besra_value *boxes = fields_of(r, rows, 0, 4);
    if (!besra_boxes_are_pixels(boxes, true)) besra_in_fractions(r->head);
    besra_add_rows(
        r->b, r->hints,
        (besra_rows){{boxes, NULL, fields_of(r, rows, 4, class_count(r, rows->shape.dims[2] - 4))},
                     {BESRA_YOLO_DECODED}},
        r->head);
}

/* The outputs of [B, cells, fields] for one stride, in their order. Returns how many there are. */
static int outputs_at(const besra_reading *r, int64_t stride, besra_value **found, int room) {
    int count = 0;
    for (int i = 0; i < r->hints->output_count; i++) {
        besra_value *output = besra_output_of_rank(r->hints, i, 3);
        if (output && output->shape.dims[1] == besra_cells_at(r->hints, stride) && count++ < room)
            found[count - 1] = output;
    }
    return count;
}

/* The classes, then the bins. */
static bool nanodet_level(const besra_reading *r, int64_t stride, besra_value **pair) {
    if (outputs_at(r, stride, pair, 2) != 2) return false;
    besra_value *first = pair[0];
    if (pair[1]->shape.dims[2] != (int64_t)4 * NANODET_BINS || origin_of(pair[1], 0).passed_sigmoid)
        pair[0] = pair[1], pair[1] = first;
    return pair[1]->shape.dims[2] == (int64_t)4 * NANODET_BINS;
}

static besra_fit fit_with_bins(const besra_reading *r, int usual_levels) {
    besra_value *pair[2];
    int levels = 0;
    for (int64_t classes = 0; levels < 5 && nanodet_level(r, 8 << levels, pair) &&
                              (!classes || classes == pair[0]->shape.dims[2]);
         levels++)
        classes = pair[0]->shape.dims[2];
    return !levels || 2 * levels != r->hints->output_count ? BESRA_MISFIT
           : levels == usual_levels                        ? BESRA_FITS
                                                           : BESRA_READABLE;
}

static besra_fit nanodet_fit(const besra_reading *r) { return fit_with_bins(r, 3); }
static besra_fit picodet_fit(const besra_reading *r) { return fit_with_bins(r, 4); }

static void read_with_bins(const besra_reading *r) {
    besra_value *pair[2];
    for (int i = 0; 2 * i < r->hints->output_count && nanodet_level(r, 8 << i, pair); i++)
        besra_add_rows(r->b, r->hints,
                       (besra_rows){{pair[1], NULL, pair[0]},
                                    {BESRA_YOLO_DISTANCES, .bins = NANODET_BINS},
                                    .first_stride = 8 << i},
                       r->head);
}

static besra_fit nanodet_plus_fit(const besra_reading *r) {
    besra_value *rows = r->hints->output_count == 1 ? besra_output_of_rank(r->hints, 0, 3) : NULL;
    int levels = rows && rows->shape.dims[2] > (int64_t)4 * NANODET_BINS
                     ? levels_of(r, rows->shape.dims[1], 1)
                     : 0;
    if (!levels) return BESRA_MISFIT;
    bool ends_raw = !origin_of(rows, rows->shape.dims[2] - 1).passed_sigmoid &&
                    !is_computed(origin_of(rows, 0));
    return ends_raw && (levels == 4 || origin_of(rows, 0).passed_sigmoid) ? BESRA_FITS
                                                                          : BESRA_READABLE;
}

static void nanodet_plus_read(const besra_reading *r) {
    besra_value *rows = r->hints->outputs[0].value;
    int64_t classes = rows->shape.dims[2] - (int64_t)4 * NANODET_BINS;
    besra_add_rows(
        r->b, r->hints,
        (besra_rows){{fields_of(r, rows, classes, -1), NULL, fields_of(r, rows, 0, classes)},
                     {BESRA_YOLO_DISTANCES, .bins = NANODET_BINS, .point_shift = -0.5f},
                     .first_stride = first_stride(r, rows->shape.dims[1])},
        r->head);
}

/* Its score is the product of the two outputs of one field, so their order does not matter. */
static bool yunet_level(const besra_reading *r, int64_t stride, besra_rows *rows) {
    besra_value *found[4], **planes = rows->tensors;
    int count = outputs_at(r, stride, found, 4);
    *rows = (besra_rows){.form = {BESRA_YOLO_OFFSETS}, .first_stride = stride};
    for (int i = 0; i < count && count <= 4; i++) {
        if (found[i]->shape.dims[2] == 4) planes[BESRA_PLANE_BOXES] = found[i];
        if (found[i]->shape.dims[2] == 1)
            planes[planes[BESRA_PLANE_CLASSES] ? BESRA_PLANE_OBJECTNESS : BESRA_PLANE_CLASSES] =
                found[i];
    }
    return planes[BESRA_PLANE_BOXES] && planes[BESRA_PLANE_OBJECTNESS];
}

static besra_fit yunet_fit(const besra_reading *r) {
    besra_rows rows;
    return yunet_level(r, 8, &rows) && yunet_level(r, 16, &rows) && yunet_level(r, 32, &rows)
               ? BESRA_FITS
               : BESRA_MISFIT;
}

static besra_value *yunet_keypoints(const besra_reading *r, int64_t stride) {
    besra_value *found[4];
    int count = outputs_at(r, stride, found, 4);
    for (int i = 0; i < BESRA_MIN(count, 4); i++)
        if (found[i]->shape.dims[2] == (int64_t)2 * YUNET_KEYPOINTS) return found[i];
    return NULL;
}

static void yunet_read(const besra_reading *r) {
    besra_head *head = r->head;
    if (yunet_keypoints(r, 8) && yunet_keypoints(r, 16) && yunet_keypoints(r, 32))
        head->fields[head->field_count++] =
            (besra_head_field){.kind = BESRA_HEAD_KEYPOINTS, .count = YUNET_KEYPOINTS, .width = 2};
    besra_rows rows;
    for (int64_t stride = 8; stride <= 32 && yunet_level(r, stride, &rows); stride *= 2) {
        if (head->field_count) rows.fields[0] = yunet_keypoints(r, stride);
        besra_add_rows(r->b, r->hints, rows, head);
    }
}

enum { HEAT, SIZES, OFFSETS };

/* By name where the names are the usual ones, and otherwise in that order. */
static bool centernet_maps(const besra_reading *r, besra_value **maps) {
    static const char *const names[] = {"hm", "wh", "reg"};
    const besra_hints *hints = r->hints;
    if (hints->output_count != 3) return false;
    int heat = 0;
    for (int i = 0; i < 3; i++) {
        if (!besra_output_of_rank(hints, i, 4)) return false;
        if (hints->outputs[i].value->shape.dims[BESRA_AXIS_C] != 2) heat = i;
    }
    for (int i = 0; i < 3; i++) {
        maps[i] = hints->outputs[i == HEAT ? heat : i - (i <= heat)].value;
        for (int named = 0; named < 3; named++)
            if (strcmp(hints->outputs[named].name, names[i]) == 0)
                maps[i] = hints->outputs[named].value;
    }
    besra_shape pair = maps[HEAT]->shape;
    pair.dims[BESRA_AXIS_C] = 2;
    return besra_shape_equal(&pair, &maps[SIZES]->shape) &&
           besra_shape_equal(&pair, &maps[OFFSETS]->shape);
}

static besra_fit centernet_fit(const besra_reading *r) {
    besra_value *maps[3];
    return centernet_maps(r, maps) ? BESRA_FITS : BESRA_MISFIT;
}

static void centernet_read(const besra_reading *r) {
    besra_value *maps[3];
    if (!centernet_maps(r, maps)) return;
    const int64_t *dims = maps[HEAT]->shape.dims;
    /* Peaks are found among logits where possible, since sigmoids saturate into ties. */
    besra_place heat = besra_trace((besra_place){maps[HEAT]});
    bool sees_logits = heat.passed_sigmoid && maps[HEAT]->producer->inputs[0] == heat.value;
    bool is_activated = !sees_logits && besra_follows_activation(maps[HEAT], BESRA_ACT_SIGMOID) &&
                        !besra_made_by(maps[HEAT], &besra_op_conv);
    besra_head_level *level = besra_new_level(r->b, r->head);
    *level = (besra_head_level){
        {.box = BESRA_CODE_CENTRES,
         .class_function = is_activated ? BESRA_SCORES_RAW : BESRA_SCORES_SIGMOID,
         .peaks = 1,
         .anchor_count = 1,
         .class_count = r->head->class_count = (int32_t)dims[1]},
        .columns = (int32_t)dims[3],
        .cell_count = (int32_t)(dims[2] * dims[3]),
        .cell_size = {(float)r->hints->width / (float)dims[3],
                      (float)r->hints->height / (float)dims[2]}};
    besra_set_plane_of_map(
        r->b, level, BESRA_PLANE_BOXES,
        besra_build_concat(r->b, (besra_value *[]){maps[OFFSETS], maps[SIZES]}, 2, BESRA_AXIS_C), 0,
        0);
    besra_set_plane_of_map(r->b, level, BESRA_PLANE_CLASSES, sees_logits ? heat.value : maps[HEAT],
                           0, 0);
    r->head->overlap.measure = BESRA_OVERLAP_NONE;
    r->head->nms_description = "none; only peaks count";
}

static besra_fit yolo_layer_fit(const besra_reading *r) {
    for (int i = 1; i < r->hints->yolo_count; i++)
        if (r->hints->yolo[i].form.class_count != r->hints->yolo[0].form.class_count)
            return BESRA_MISFIT;
    return r->hints->yolo_count && !r->hints->nms_count ? BESRA_FITS : BESRA_MISFIT;
}

static void yolo_layer_read(const besra_reading *r) {
    for (const besra_yolo_plugin *yolo = r->hints->yolo;
         yolo < r->hints->yolo + r->hints->yolo_count; yolo++) {
        besra_head_level *level = besra_new_level(r->b, r->head);
        *level = (besra_head_level){yolo->form, .anchors_apart = true,
                                    .cell_size = {yolo->stride, yolo->stride}};
        besra_set_packed_planes(r->b, level, yolo->map);
        r->head->class_count = yolo->form.class_count;
    }
}

const besra_family besra_grid_families[] = {
    {"yolov5", "yolov5: YOLOv5, v6 or v7", v5_fit, v5_read, "ultralytics", 0.25f, 0.45f, true},
    {"yolov8", "yolov8: YOLOv8, v9, 11 or 12", v8_fit, v8_read, "ultralytics", 0.25f, 0.7f, true},
    {"yolox", "yolox", yolox_fit, yolox_read, "yolox", 0.3f, 0.45f, true},
    {"nanodet", "nanodet", nanodet_fit, read_with_bins, "nanodet", 0.35f, 0.6f, true},
    {"nanodet-plus", "nanodet-plus", nanodet_plus_fit, nanodet_plus_read, "nanodet-plus", 0.35f,
     0.6f, true},
    {"picodet", "picodet", picodet_fit, read_with_bins, "picodet", 0.35f, 0.6f, true},
    {"yunet", "yunet", yunet_fit, yunet_read, "yunet", 0.5f, 0.45f, true},
    {"centernet", "centernet", centernet_fit, centernet_read, "centernet", 0.3f, 0.45f},
    {"yolo-layer", "yolo-layer: YoloLayer_TRT", yolo_layer_fit, yolo_layer_read, "unit-stretch",
     0.3f, 0.5f, true},
    {0},
};
