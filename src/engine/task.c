#include "engine/task.h"

#include "post/nms_call.h"

static besra_plane plane_in(const besra_network *network, const char *arena, int number) {
    enum { IMAGES, CELLS, ANCHORS, FIELDS };
    const besra_graph *graph = &network->instance.graph;
    const besra_value *view =
        graph->outputs[graph->output_count - graph->plane_count + number].value;
    const int64_t *dims = view->shape.dims;
    /* An axis of length 1 may have any stride, which would hide that planes are packed. */
    return (besra_plane){.data = arena + view->arena_offset,
                         .image_stride = dims[IMAGES] > 1 ? view->strides[IMAGES] : 0,
                         .cell_stride = dims[CELLS] > 1 ? (int32_t)view->strides[CELLS] : 0,
                         .anchor_stride = dims[ANCHORS] > 1 ? (int32_t)view->strides[ANCHORS] : 0,
                         .field_stride = dims[FIELDS] > 1 ? (int32_t)view->strides[FIELDS] : 1,
                         .type = view->type};
}

static bool is_packed(const besra_level *level) {
    if (!level->form.objectness) return false;
    const besra_plane *boxes = &level->planes[BESRA_PLANE_BOXES];
    const char *next = boxes->data;
    for (int i = 0; i < BESRA_PLANE_COUNT; i++) {
        const besra_plane *plane = &level->planes[i];
        if (plane->data != next || plane->field_stride != 1 || plane->type != boxes->type ||
            plane->cell_stride != boxes->cell_stride ||
            plane->anchor_stride != boxes->anchor_stride ||
            plane->image_stride != boxes->image_stride)
            return false;
        next += (int64_t)besra_level_plane_fields(&level->form, i) * besra_real_size(plane->type);
    }
    return true;
}

void besra_task_levels(const besra_network *network, const char *arena, besra_level *levels) {
    const besra_head_layout *layout = &network->instance.layout;
    int32_t first_row = 0;
    for (int i = 0; i < layout->level_count; i++) {
        const besra_head_level *given = &layout->levels[i];
        besra_level *level = &levels[i];
        *level = (besra_level){.columns = given->columns,
                               .cell_count = given->cell_count,
                               .first_row = first_row,
                               .anchors_apart = given->anchors_apart,
                               .cell_width = given->cell_size[0],
                               .cell_height = given->cell_size[1],
                               .form = given->form};
        for (int plane = 0; plane < BESRA_PLANE_COUNT; plane++)
            if (besra_level_plane_fields(&level->form, plane))
                level->planes[plane] = plane_in(network, arena, given->planes[plane]);
        level->is_packed = is_packed(level);
        first_row += besra_level_row_count(level);
    }
}

void besra_task_field_planes(const besra_network *network, const char *arena, int field,
                             besra_plane *planes) {
    const besra_head_layout *layout = &network->instance.layout;
    if (!network->model->head.fields[field].count) return;
    for (int i = 0; i < layout->level_count; i++)
        planes[i] = plane_in(network, arena, layout->levels[i].field_planes[field]);
}

besra_plane besra_task_map_plane(const besra_network *network, const char *arena) {
    return plane_in(network, arena, network->instance.layout.map.plane);
}

static int32_t limit_of(uint32_t limit) {
    return limit && limit < INT32_MAX ? (int32_t)limit : INT32_MAX;
}

static besra_nms_job nms_for(const besra_head *head, const besra_detect_options *options,
                             int32_t row_count) {
    int32_t pair_count = head->best_class ? row_count : row_count * head->class_count;
    bool has_own_limits = options->max_detections == BESRA_MODELS_OWN;
    uint32_t most = besra_head_max_detections(head, options->max_detections);
    besra_nms_job nms = {.type = BESRA_F32,
                         .box_count = row_count,
                         .class_count = head->class_count,
                         .key_capacity = pair_count,
                         .max_kept = BESRA_MIN(limit_of(most), pair_count),
                         .top_k = INT32_MAX,
                         .top_k_per_class = INT32_MAX,
                         .max_per_class = INT32_MAX,
                         .sort_corners = head->sorts_corners,
                         .agnostic = options->agnostic || head->agnostic,
                         .overlap = head->overlap};
    if (options->skip_nms) {
        nms.overlap.measure = BESRA_OVERLAP_NONE;
        return nms;
    }
    nms.top_k = limit_of(head->top_k);
    if (head->top_k_per_class < (uint32_t)row_count)
        nms.top_k_per_class = limit_of(head->top_k_per_class);
    /* A caller who sets a limit replaces both of the model's. */
    if (has_own_limits && head->max_per_class < most && !options->agnostic)
        nms.max_per_class = limit_of(head->max_per_class);
    return nms;
}

static besra_status plan_selector(const besra_network *network, const besra_detect_options *options,
                                  besra_select_job *selector, besra_error *error) {
    const besra_head *head = &network->model->head;
    const besra_head_layout *layout = &network->instance.layout;
    int64_t cell_count = 0;
    int64_t row_count = 0;
    for (int i = 0; i < layout->level_count; i++) {
        const besra_head_level *level = &layout->levels[i];
        cell_count += level->cell_count;
        row_count += (int64_t)level->cell_count * level->form.anchor_count;
        if (row_count * head->class_count > INT32_MAX)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                              "its boxes times its classes are over the limit of %d; use a smaller "
                              "input size",
                              INT32_MAX);
    }
    *selector = (besra_select_job){.nms = nms_for(head, options, (int32_t)row_count),
                                   .level_count = layout->level_count,
                                   .cell_count = (int32_t)cell_count,
                                   .best_class = head->best_class,
                                   .score_inclusive = head->score.inclusive};
    return besra_nms_check_size(&selector->nms, error);
}

/* A row of item_count items is a matrix, but a row that is one item is a vector. */
static besra_gather_job *add_field(besra_task_plan *task, int head_field, besra_field field,
                                   int item_count, int item_values) {
    bool has_items = field == BESRA_FIELD_KEYPOINTS || field == BESRA_FIELD_CORNERS_3D;
    besra_task_field *added = &task->fields[task->field_count++];
    *added = (besra_task_field){
        .head_field = head_field,
        .row = {.size = (size_t)item_count * (size_t)item_values * sizeof(float),
                .type = BESRA_F32,
                .rank = has_items ? 2 : 1,
                .dims = {has_items ? item_count : item_values, has_items ? item_values : 0}},
        .job = {.field = field, .item_count = item_count, .item_values = item_values}};
    return &added->job;
}

static besra_dense_map dense_map_of(const besra_network *network) {
    const besra_head_map *map = &network->instance.layout.map;
    const besra_head *head = &network->model->head;
    besra_map_sampling sampling = BESRA_MAP_HALF_PIXEL;
    if (head->map_aligns_corners) sampling = BESRA_MAP_ALIGNED_CORNERS;
    if (head->map_holds_ids) sampling = BESRA_MAP_NEAREST;
    besra_map_axis x = {.cells = map->width,
                        .input_size = network->width,
                        .enlarged_cells = map->enlarged_width,
                        .aligns_corners = map->enlarges_with_aligned_corners};
    besra_map_axis y = {.cells = map->height,
                        .input_size = network->height,
                        .enlarged_cells = map->enlarged_height,
                        .aligns_corners = map->enlarges_with_aligned_corners};
    return (besra_dense_map){.x = x, .y = y, .channels = map->channels, .sampling = sampling};
}

static void plan_field(const besra_network *network, int index, besra_task_plan *task) {
    const besra_head_field *given = &network->model->head.fields[index];
    besra_numbers matrix = network->model->settings.camera;
    besra_camera camera = {0};
    if (matrix.count) memcpy(&camera, matrix.values, sizeof camera);
    switch (given->kind) {
    case BESRA_HEAD_KEYPOINTS:
        add_field(task, index, BESRA_FIELD_KEYPOINTS, given->count, BESRA_KEYPOINT_VALUES)
            ->keypoints = (besra_keypoint_code){.width = given->width,
                                                .is_decoded = given->is_decoded,
                                                .cells_per_unit = given->cells_per_unit,
                                                .shift = given->shift,
                                                .has_logits = given->has_logits};
        break;
    case BESRA_HEAD_ANGLE:
        add_field(task, index, BESRA_FIELD_ORIENTED_BOXES, 1, BESRA_ORIENTED_VALUES);
        task->fields[task->field_count - 1].is_hidden = network->model->head.hides_angle;
        task->angle_field = index;
        break;
    case BESRA_HEAD_BOX_3D:
        add_field(task, index, BESRA_FIELD_BOXES_3D, 1, BESRA_BOX_3D_VALUES)->camera = camera;
        add_field(task, index, BESRA_FIELD_CORNERS_3D, BESRA_CUBOID_CORNERS, BESRA_CORNER_VALUES)
            ->camera = camera;
        break;
    case BESRA_HEAD_MASK:
        task->has_masks = true;
        task->mask_field = index;
        task->masks = (besra_mask_job){.map = dense_map_of(network),
                                       .coefficient_count = given->count * given->width};
        break;
    case BESRA_HEAD_MOTION: break;
    }
    if (!network->model->head.takes_previous_frame) return;
    enum { MOTION_FIELDS = 2 }; /* x and y, which end the row. */
    add_field(task, index, BESRA_FIELD_MOTIONS, 1, BESRA_MOTION_VALUES);
    for (int i = 0; i < task->field_count; i++)
        task->fields[i].job.motion_field = given->width - MOTION_FIELDS;
}

static besra_field field_of_map(besra_task task) {
    switch (task) {
    case BESRA_TASK_CLASSIFY: return BESRA_FIELD_CLASS_SCORES;
    case BESRA_TASK_SEMANTIC: return BESRA_FIELD_CLASS_MAP;
    case BESRA_TASK_DEPTH: return BESRA_FIELD_DEPTH;
    default: return BESRA_FIELD_ALPHA;
    }
}

besra_status besra_task_plan_for(const besra_network *network, const besra_detect_options *options,
                                 besra_task_plan *task, besra_error *error) {
    const besra_head *head = &network->model->head;
    *task = (besra_task_plan){.has_selector =
                                  !head->from_tail && !head->map_task && !network->model->cascade,
                              .has_map = head->map_task != BESRA_TASK_NONE};
    if (task->has_map)
        task->map = (besra_map_job){.map = dense_map_of(network),
                                    .field = field_of_map(head->map_task),
                                    .threshold = head->map_threshold};
    if (!task->has_selector) return BESRA_OK;
    for (int i = 0; i < head->field_count; i++) plan_field(network, i, task);
    besra_status status = plan_selector(network, options, &task->selector, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", network->model->name);
    return status;
}
