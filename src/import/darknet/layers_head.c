/* [yolo], [Gaussian_yolo] and [region]. A head's input becomes an output of the graph. */
#include "import/darknet/builder.h"

static besra_status read_anchors(besra_darknet_builder *builder, bool has_mask,
                                 besra_level_form *form) {
    const besra_cfg_section *section = builder->section;
    besra_region *region = &builder->graph->region;
    besra_error *error = builder->error;
    double *sizes, *mask = NULL;
    int total, size_count, mask_count = 0;
    BESRA_TRY(besra_cfg_int(section, "num", 1, 1, BESRA_DARKNET_MAX_COUNT, &total, error));
    BESRA_TRY(besra_cfg_list(section, "anchors", region, &sizes, &size_count, error));
    if (has_mask) BESRA_TRY(besra_cfg_list(section, "mask", region, &mask, &mask_count, error));
    form->anchor_count = mask_count ? mask_count : total;
    if (form->anchor_count > BESRA_YOLO_MAX_ANCHORS)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "has %d anchors, over the limit of %d for one head", form->anchor_count,
                          BESRA_YOLO_MAX_ANCHORS);
    for (int i = 0; i < form->anchor_count; i++) {
        int pair = mask_count ? (int)mask[i] : i;
        if (pair < 0 || pair >= total || (size_count && 2 * pair + 1 >= size_count))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "uses anchor %d, counted from 0, but num=%d and `anchors` has %d "
                              "numbers; expected a width and a height for each",
                              pair, total, size_count);
        for (int axis = 0; axis < 2; axis++)
            form->anchors[i][axis] = size_count ? (float)sizes[2 * pair + axis] : 0.5f;
    }
    return BESRA_OK;
}

static besra_status check_channels(besra_darknet_builder *builder, const besra_level_form *form) {
    int64_t found = builder->value->shape.dims[BESRA_AXIS_C];
    int expected = form->anchor_count * besra_level_fields(form);
    if (found == expected) return BESRA_OK;
    const besra_cfg_section *previous = builder->section - 1;
    const besra_cfg_entry *filters = besra_cfg_find(previous, "filters");
    return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                      "the layer before it gives %lld channels (line %d); expected filters=%d, for "
                      "%d anchors of classes=%d plus %d fields. Change filters or classes",
                      (long long)found, filters ? filters->line : previous->line, expected,
                      form->anchor_count, form->class_count, besra_level_box_fields(form) + 1);
}

/* Darknet takes the kind of NMS from the last head. */
static besra_status read_nms_kind(besra_darknet_builder *builder, const char *kind) {
    besra_model *model = builder->survey;
    besra_head *head = builder->head;
    bool is_greedy = strcmp(kind, "greedynms") == 0, is_diou = strcmp(kind, "diounms") == 0;
    head->overlap.measure = is_greedy || is_diou ? BESRA_OVERLAP_DISTANCE : BESRA_OVERLAP_IOU;
    head->nms_description = is_greedy ? "IoU less a distance penalty (greedynms)"
                            : is_diou ? "IoU less a distance penalty (diounms)"
                                      : "IoU";
    head->overlap.beta = 0.6f;
    if (is_diou)
        BESRA_TRY(besra_cfg_float(builder->section, "beta_nms", 0.6f, &head->overlap.beta,
                                  builder->error));
    if (head->overlap.beta <= 0)
        return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED, "expected a beta_nms above 0");
    if (!is_greedy && !is_diou && strcmp(kind, "default") != 0 && strcmp(kind, "cornersnms") != 0)
        besra_model_warn(model, "%s line %d: nms_kind=%.40s is unknown; using IoU, as Darknet does",
                         model->name, besra_cfg_find(builder->section, "nms_kind")->line, kind);
    return BESRA_OK;
}

static besra_status describe_level(besra_darknet_builder *builder, const besra_head_level *level,
                                   const char *description) {
    besra_head *head = builder->head;
    if (head->level_count > 0 && head->class_count != level->form.class_count)
        return BESRA_FAIL(builder->error, BESRA_ERR_MALFORMED,
                          "classes=%d; expected %d, as in the heads before it",
                          level->form.class_count, head->class_count);
    head->class_count = level->form.class_count;
    head->kind = "darknet";
    head->description = description;
    builder->darknet->head_inputs[head->level_count] = builder->layer - 1;
    head->levels[head->level_count++] = *level;
    return read_nms_kind(builder, level->anchors_in_cells
                                      ? "default"
                                      : besra_cfg_string(builder->section, "nms_kind", "default"));
}

static besra_status add_head(besra_darknet_builder *builder, besra_head_level *level,
                             const char *description) {
    besra_level_form *form = &level->form;
    bool is_region = level->anchors_in_cells;
    form->objectness = 1;
    form->scale_xy = 1;
    BESRA_TRY(besra_cfg_int(builder->section, "classes", 20, 1, BESRA_DARKNET_MAX_COUNT,
                            &form->class_count, builder->error));
    if (!is_region)
        BESRA_TRY(
            besra_cfg_float(builder->section, "scale_x_y", 1, &form->scale_xy, builder->error));
    BESRA_TRY(read_anchors(builder, !is_region, form));
    BESRA_TRY(check_channels(builder, form));
    if (builder->survey) BESRA_TRY(describe_level(builder, level, description));
    besra_graph *graph = builder->graph;
    graph->outputs[graph->output_count++] =
        (besra_port){builder->value->name, BESRA_F32, builder->value};
    builder->value = NULL;
    return BESRA_OK;
}

besra_status besra_darknet_yolo(besra_darknet_builder *builder) {
    bool new_coords;
    BESRA_TRY(besra_cfg_flag(builder->section, "new_coords", &new_coords, builder->error));
    besra_head_level level = {
        .form = {.box = new_coords ? BESRA_YOLO_SQUARED : BESRA_YOLO_EXPONENTIAL,
                 .class_function = new_coords ? BESRA_SCORES_RAW : BESRA_SCORES_SIGMOID,
                 .activated = new_coords,
                 .objectness_activated = new_coords}};
    return add_head(builder, &level, new_coords ? "yolo with new_coords" : "yolo");
}

besra_status besra_darknet_gaussian_yolo(besra_darknet_builder *builder) {
    const char *point = besra_cfg_string(builder->section, "yolo_point", "center");
    besra_head_level level = {
        .form = {.box = BESRA_YOLO_GAUSSIAN, .class_function = BESRA_SCORES_SIGMOID}};
    if (strcmp(point, "left_top") == 0) level.form.point_shift = 0.5f;
    if (strcmp(point, "right_bottom") == 0) level.form.point_shift = -0.5f;
    return add_head(builder, &level, "Gaussian yolo");
}

besra_status besra_darknet_region(besra_darknet_builder *builder) {
    int coords;
    bool softmax;
    BESRA_TRY(besra_cfg_int(builder->section, "coords", 4, 4, 4, &coords, builder->error));
    BESRA_TRY(besra_cfg_flag(builder->section, "softmax", &softmax, builder->error));
    besra_head_level level = {
        .form = {.box = BESRA_YOLO_EXPONENTIAL,
                 .class_function = softmax ? BESRA_SCORES_SOFTMAX : BESRA_SCORES_RAW},
        .anchors_in_cells = true};
    return add_head(builder, &level, "region");
}
